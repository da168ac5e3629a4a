"""What crosses between the host and the GPU, and when."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from foreign import Counts, counted, kernels_of
from harness import assert_same, saved
from raw_cuda import needs_simulated_gpu
from torch import nn

import unjit

pytestmark = needs_simulated_gpu


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(3, 8, 3), nn.BatchNorm1d(8), nn.ReLU(), nn.ConvTranspose1d(8, 8, 4, 2))
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.rnn = nn.LSTM(8, 8, batch_first=True)

    def forward(self, x):
        return self.rnn(self.encoder(self.front(x).transpose(1, 2)))[0].mean(1).softmax(-1)


def test_a_steady_call_moves_only_its_argument_and_its_result():
    module = Mixed().eval()
    model = unjit.load(saved(module), "cuda")
    model(torch.randn(2, 3, 6))
    x = torch.randn(1, 3, 9)
    result, counts = counted(lambda: model(x))
    assert (counts.uploads, counts.downloads, counts.waits) == (1, 1, 1)
    assert_same(result, module(x).detach(), 1e-5)


def test_a_convolution_takes_in_its_batch_norm_and_its_activation():
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()).eval()
    module[1].running_mean.normal_()
    model, x = unjit.load(saved(module), "cuda"), torch.randn(1, 3, 6, 6)
    # The second gives the result PyTorch's strides.
    assert [name for name, _ in kernels_of(lambda: model(x))] == ["tiled_convolution", "move"]
    assert_same(model(x), module(x).detach(), 1e-5)
    with pytest.raises(unjit.Error, match="batch norm's 8 channels"):
        model.call("1.forward", x[:, :1])


def test_sizes_as_tensors_stay_on_the_host():
    source = "def forward(x: Tensor):\n    return int(torch.tensor(x.size(0)) * 3 // 2 + 1)"
    assert counted(lambda: unjit.load(saved(source), "cuda")(np.zeros(6))) == (10, (0,) * len(Counts._fields))


def test_host_arguments_that_share_memory_see_each_others_writes():
    source = "def forward(x: Tensor, y: Tensor):\n    old = y * 2\n    x.add_(1)\n    return old, y * 2"
    x = np.arange(6, dtype=np.float32)
    old, new = unjit.load(saved(source), "cuda")(x, x[2:4])
    assert (old.tolist(), new.tolist(), x.tolist()) == ([4, 6], [6, 8], [1, 2, 3, 4, 5, 6])


def test_device_memory_counts_against_the_limit():
    model = unjit.load(saved("def forward(x: Tensor):\n    return (x[:, None] + x).sum()"), "cuda", max_memory=10_000)
    assert model(np.ones(40, np.float32)) == 3200
    with pytest.raises(unjit.Error, match="memory limit"):
        model(np.ones(60, np.float32))


def test_threads_share_a_model_from_its_first_call():
    module, inputs = nn.Sequential(nn.Linear(8, 8), nn.Tanh()), torch.randn(16, 5, 8)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(unjit.load(saved(module), "cuda"), inputs))
    assert_same(torch.stack(results), module(inputs).detach(), 1e-5)
