import os

import pytest
import torch

# The tch loader starts a process for each file. Tests that are about it ask for it by name.
os.environ.setdefault("UNJIT_LOADER", "native")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.default_generator.manual_seed(0)
