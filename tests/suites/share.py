"""The share of each suite that scripts/test runs. It prints the verdicts as JSON.

They are all in one process because importing PyTorch's databases takes longer than some of them do.
"""

import json

import torch

from .judge import verdicts

SHARES = {
    "layouts": {"stride": 4},
    "errors": {"stride": 4},
    "operators": {"stride": 5, "dtypes": ["float32", "int64"]},
    "modules": {"stride": 4, "dtypes": ["float32"]},
}

torch.set_num_threads(1)
print(json.dumps({suite: list(verdicts(suite, ["*"], samples=1, **share)) for suite, share in SHARES.items()}))
