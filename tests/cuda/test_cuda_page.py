"""Runs the example in docs/cuda.md."""

import re
import wave
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from raw_cuda import needs_gpu

PAGE = Path(__file__).parents[2] / "docs/cuda.md"


@needs_gpu
def test_a_wav_file_becomes_a_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = (torch.sin(torch.arange(8000.0) ** 2 / 8000) * 9000 + torch.randn(8000) * 30).short()
    with wave.open("speech.wav", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(samples.numpy().tobytes())

    (example,) = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE.read_text())
    exec(example, {})

    power = torch.stft(samples.float(), 512, 128, window=torch.hann_window(512), return_complex=True).abs() ** 2
    want = ((10 * (power / power.max()).log10()).clamp(min=-80).flip(0) + 80) * (255 / 80)
    np.testing.assert_allclose(np.asarray(Image.open("speech.png")), want, atol=1)
