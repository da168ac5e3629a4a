"""Files that earlier releases saved still open, and still give the results that PyTorch gave then."""

import lzma
import re
import subprocess
import sys
from pathlib import Path

import unjit

FIXTURES = {path.stem: lzma.decompress(path.read_bytes()) for path in Path(__file__).parent.glob("*.unjit.xz")}


def test_every_fixture_replays_its_recording(tmp_path):
    assert FIXTURES
    for name, file in FIXTURES.items():
        (tmp_path / name).write_bytes(file)
        (calls := tmp_path / f"{name}.calls").mkdir()
        for call, contents in unjit.load(file).extra_files.items():
            (calls / call).write_bytes(contents)
        subprocess.run([sys.executable, "-m", "unjit", "check", tmp_path / name, "--recording", calls], check=True)


def test_the_fixtures_hold_every_op():
    families = "".join(path.read_text() for path in (Path(__file__).parents[2] / "graph/src/ops").glob("*.rs"))
    declared = set(re.findall(r"^ +[A-Z]\w+ = (\w+)\(", families, re.MULTILINE))
    saved = {name.decode() for file in FIXTURES.values() for name in re.findall(rb'"primitive":"(\w+)"', file)}
    assert declared == saved, "add a parity case for a new op and run scripts/make-fixture; never remove an op"
