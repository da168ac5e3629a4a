"""PyTorch's own test databases, through tests/suites. docs/migrating.md explains the differences listed here."""

import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

ONLY_PYTORCH_REFUSES = [
    "nn.functional.conv*",
    *("nn.functional.instance_norm", "*batch_norm*", "nn.functional.pad.re*"),
    "nn.functional.embedding_bag",
    "index_put",
]
OTHER_STRIDES = [
    *("fft.*", "stft", "einsum", "ldexp", "linalg.lstsq*"),
    *("nn.functional.conv_transpose3d", "nn.functional.max_unpool2d*", "nn.functional.channel_shuffle"),
]


@pytest.mark.parametrize(
    ("arguments", "excused", "least"),
    [
        ("layouts --samples 1", OTHER_STRIDES, 1500),
        ("errors --samples 1", ONLY_PYTORCH_REFUSES, 1500),
        ("operators [a-d]* --samples 1 --dtypes float32 int64", [], 150),
        ("modules nn.[A-G]* --samples 1 --dtypes float32", [], 50),
    ],
)
def test_no_case_is_wrong(arguments, excused, least):
    command = [sys.executable, "-m", "tests.suites", *arguments.split()]
    *lines, total = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, text=True
    ).stdout.splitlines()
    faults = [line for line in lines if line.startswith(("wrong", "crashed"))]
    assert not [line for line in faults if not any(fnmatchcase(line.split()[1], glob) for glob in excused)]
    assert int(total.split()[0]) >= least, total
