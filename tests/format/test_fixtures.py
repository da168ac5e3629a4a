"""Files that earlier releases saved still open, and still give the results that PyTorch gave then."""

import subprocess
import sys
from pathlib import Path

import unjit


def test_every_fixture_replays_its_recording(tmp_path):
    paths = sorted(Path(__file__).parent.glob("*.unjit"))
    assert paths
    for path in paths:
        (calls := tmp_path / path.stem).mkdir()
        for name, contents in unjit.load(path).extra_files.items():
            (calls / name).write_bytes(contents)
        subprocess.run([sys.executable, "-m", "unjit", "check", path, "--recording", calls], check=True)
