"""PyTorch's own test databases, through tests/suites. docs/migrating.md explains the differences listed here."""

import json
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


@pytest.fixture(scope="module")
def verdicts():
    command = [sys.executable, "-m", "tests.suites.share"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    ("suite", "excused", "least"),
    [
        ("layouts", OTHER_STRIDES, 375),
        ("errors", ONLY_PYTORCH_REFUSES, 375),
        ("operators", [], 150),
        ("modules", [], 40),
    ],
)
def test_no_case_is_wrong(verdicts, suite, excused, least):
    faults = [text for kind, text in verdicts[suite] if kind in ("wrong", "crashed")]
    assert not [text for text in faults if not any(fnmatchcase(text.split()[0], glob) for glob in excused)]
    assert sum(kind == "passed" for kind, _ in verdicts[suite]) >= least
