"""What an earlier release wrote still opens, and programs written for it still work. Its folder is never changed.

tests/format has files with every op, and tests/rust has the program for the Rust crate.
"""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from harness import assert_same

import unjit

RELEASES = sorted(path.name for path in Path(__file__).parent.glob("*.*.*") if path.is_dir())
ROWS = torch.tensor([[1.0, 2, 3]])


@pytest.fixture(params=RELEASES)
def release(request, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "release")
    monkeypatch.chdir(tmp_path / "release")


def assert_continues(model, calls_made):
    reference = torch.jit.load("stream.pt")
    for _ in range(calls_made):
        reference(ROWS)
    for _ in range(2):
        assert_same(model(ROWS), reference(ROWS))
    assert_same(model.summary(), reference.summary())


def test_the_first_release_is_kept():
    assert "0.1.0" in RELEASES


def test_its_file_opens_whole(release):
    model = unjit.load("stream.unjit")
    assert model.extra_files == {"labels.txt": b"left right"}
    with pytest.raises(unjit.Error, match="rows"):
        model(torch.ones(1, 4))
    assert_continues(model, 0)


def test_its_saved_state_loads(release):
    model = unjit.load("stream.unjit")
    model.load_state(Path("after_three_calls.state").read_bytes())
    assert_continues(model, 3)


def test_its_pickle_loads(release):
    assert_continues(pickle.loads(Path("after_three_calls.pickle").read_bytes()), 3)


def test_its_recording_replays(release):
    subprocess.run([sys.executable, "-m", "unjit", "check", "stream.pt", "--recording", "calls"], check=True)


def test_its_python_program_works(release):
    subprocess.run([sys.executable, "program.py"], check=True)


def test_its_shell_program_works(release):
    subprocess.run(["bash", "program.sh"], env=os.environ | {"PYTHON": sys.executable}, check=True)
