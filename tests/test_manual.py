"""Runs the manual's Python and shell examples, page by page and in order. Cargo builds its Rust examples."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from models import accumulator, classifier, with_operators

ROOT = Path(__file__).parents[1]
SWISH = "def forward(x: Tensor):\n    return torch.ops.mine.swish(x, 2.0)"


@pytest.mark.parametrize("page", ["cli", "migrating", "python"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.pt").write_bytes(classifier())
    Path("stream.pt").write_bytes(accumulator())
    Path("swish.pt").write_bytes(with_operators(SWISH, "swish(Tensor x, float beta) -> Tensor"))
    os.mkdir("images")
    for name in ("image", "images/a", "images/b"):
        np.save(name, np.ones((1, 3, 32, 224), "float32"))
    np.save("rows", np.ones((2, 3), "float32"))
    np.save("signal", np.ones((1, 10), "float32"))

    examples = re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", (ROOT / f"docs/{page}.md").read_text())
    assert len(examples) > 3
    names = {}
    for language, code in examples:
        if language == "python":
            exec(code, names)
        else:
            command = f'unjit() {{ {shlex.quote(sys.executable)} -m unjit "$@"; }}\n{code}'
            subprocess.run(["bash", "-ec", command], check=True)


def test_the_rust_page_shows_the_example_as_it_is():
    code = (ROOT / "examples/classify.rs").read_text().split("\n", 2)[2]
    assert code in (ROOT / "docs/rust.md").read_text()
