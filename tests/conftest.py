import os
import signal

import pytest
import torch

# The tch loader starts a process for each file. Tests that are about it ask for it by name.
os.environ.setdefault("UNJIT_LOADER", "native")
torch.set_num_threads(1)
# A shell starts its background jobs with Ctrl-C ignored, and some tests send that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def seeded():
    torch.default_generator.manual_seed(0)
