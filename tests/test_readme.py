"""The README's example, and the demo's copy of it."""

import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from manual import ROOT, blocks, run_page


def test_the_example_prints_what_the_page_shows_and_what_pytorch_finds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("downloads").symlink_to(Path(find_spec("silero_vad").origin).parents[1])
    Path("examples").symlink_to(ROOT / "examples")
    assert run_page("README.md") >= 2
    shown = next(code for language, code in blocks("README.md") if language == "text")

    model = torch.jit.load("downloads/silero_vad/data/silero_vad.jit")
    with torch.no_grad():
        chunks = torch.from_numpy(np.load("voice.npy")).split(512, 1)[:-1]
        speech = [index * 512 / 16000 for index, chunk in enumerate(chunks) if model(chunk, 16000) > 0.5]
    assert shown == f"speech from {speech[0]:.1f} s to {speech[-1]:.1f} s\n"

    monkeypatch.setattr(sys, "argv", ["vad.py", "vad.unjit", "voice.npy"])
    runpy.run_path("examples/vad.py")
    assert capsys.readouterr().out == shown
