import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from harness import saved

import unjit

DOUBLE = "def forward(x: Tensor):\n    return x * 2"


@pytest.fixture
def python(tmp_path):
    """Runs code that has `load`, and returns what it printed or the error that it met. None unsets a variable."""

    def run(code: str, model=DOUBLE, **changes: str | None) -> str:
        unjit.from_pytorch(saved(model)).save(tmp_path / "m.unjit")
        start = "import functools, numpy as np, unjit\nload = functools.partial(unjit.load, 'm.unjit')\n"
        program = (
            f"{start}try:\n{textwrap.indent(textwrap.dedent(code), ' ')}\nexcept unjit.Error as error: print(error)"
        )
        changes["PYTHONPATH"] = os.pathsep.join([str(Path(unjit.__file__).parents[1]), str(Path(__file__).parent)])
        environment = {name: value for name, value in (os.environ | changes).items() if value is not None}
        done = subprocess.run(
            [sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path, env=environment
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
