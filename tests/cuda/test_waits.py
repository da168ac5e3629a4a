"""What a steady call asks of the driver, and how the errors that only a kernel sees reach the caller."""

import numpy as np
import pytest
import torch
import torchaudio.transforms as T
from foreign import counted
from harness import saved
from raw_cuda import needs_gpu, needs_simulated_gpu
from torch import Tensor, nn

import unjit

pytestmark = needs_gpu


def on_cuda(model):
    return unjit.load(saved(model), "cuda")


@needs_simulated_gpu
def test_a_decibel_mel_spectrogram_is_one_kernel():
    model = on_cuda(nn.Sequential(T.MelSpectrogram(n_fft=128, n_mels=12), T.AmplitudeToDB()))
    model(np.ones((1, 500), np.float32))
    _, counts = counted(lambda: model(np.ones((3, 700), np.float32)))
    assert (counts.kernels, counts.uploads, counts.downloads) == (1, 1, 1)


@needs_simulated_gpu
def test_lookups_wait_once_for_all_their_checks():
    model = on_cuda("def forward(x: Tensor, n: int):\n for _ in range(n):\n  x = x[x] // (x + 1)\n return x")
    assert counted(lambda: model(np.arange(5), 9))[1].downloads == 2


class Table(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(3))

    def forward(self, index: Tensor) -> Tensor:
        return self.rows.index_add_(0, index, torch.ones(2))


def test_a_stray_index_writes_nothing_and_fails_only_its_call():
    model = on_cuda(Table())
    with pytest.raises(unjit.Error, match="out of range.*device `cpu`"):
        model(np.array([3, 1]))
    assert model(np.array([2, 2])).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "body",
    [
        "while bool((x[i] == 0).any()):\n  x = x + 1",
        "assert bool((x[i] > 0).all()), 'a consequence'",
        "x[i] = 5.0",
        "x = x[i].new_ones(1)",
    ],
)
def test_nothing_follows_from_a_stray_index(body):
    model = on_cuda(f"def forward(x: Tensor, i: Tensor):\n {body}\n return x")
    model(np.ones(3, np.float32), np.array([0, -3]))
    with pytest.raises(unjit.Error, match="out of range"):
        model(np.ones(3, np.float32), np.array([0, -4]))


def test_windows_that_leave_a_gap():
    model = on_cuda("def forward(z: Tensor, w: Tensor):\n return torch.istft(z, 8, 8, window=w)")
    with pytest.raises(unjit.Error, match="overlap sum"):
        model(np.ones((5, 4), np.complex64), torch.hann_window(8).numpy())
