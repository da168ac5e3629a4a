"""Layers, norms and recurrent networks with constant weights, each of which is one kernel."""

import harness
import numpy as np
import pytest
import torch
from foreign import counted, kernels_of
from harness import assert_fused, check, check_expression, saved
from raw_cuda import needs_gpu, needs_simulated_gpu
from torch import nn
from torch.nn.utils import rnn

import unjit

pytestmark = needs_gpu

TOLERANCES = {torch.float32: 2e-5, torch.float16: 1e-2, torch.bfloat16: 8e-2}


@pytest.fixture(autouse=True)
def on_gpu(monkeypatch):
    monkeypatch.setattr(harness, "DEVICES", ["cuda"])


def batch_norm(channels: int, rank: int) -> nn.Module:
    norm = {1: nn.BatchNorm1d, 2: nn.BatchNorm2d, 3: nn.BatchNorm3d}[rank](channels)
    norm.running_mean.normal_()
    norm.running_var.uniform_(0.5, 2)
    return norm


class Residual(nn.Module):
    """The mean hides the layer's strides, which lets it take in the sum."""

    def __init__(self, *layers: nn.Module, after: nn.Module):
        super().__init__()
        self.layers, self.after = nn.Sequential(*layers), after

    def forward(self, x):
        return self.after(self.layers(x) + x).mean(0)


def check_fused(model: nn.Module, x: torch.Tensor, *steps: str):
    assert_fused(check(model.to(x.dtype), x, trace=True, tol=TOLERANCES[x.dtype]), (x,), *steps)


def test_every_activation():
    kinds = [nn.ReLU6(), nn.LeakyReLU(0.2), nn.Sigmoid(), nn.Tanh(), nn.SiLU(), nn.GELU(), nn.GELU("tanh")]
    for activation in [*kinds, nn.Hardsigmoid(), nn.Hardswish()]:
        x = 8 * torch.randn(7, 12)
        x[0, 0] = torch.nan
        check_fused(nn.Sequential(nn.Linear(12, 9), activation), x, "packed_linear[9, 12]+")


@pytest.mark.parametrize(
    ("rows", "width", "dtype"),
    [(3, 20, torch.float32), (9, 70, torch.float32), (40, 260, torch.float32), (6, 12, torch.float16)],
)
def test_linear_layers(rows, width, dtype):
    model = Residual(nn.Linear(width, width), batch_norm(width, 1), after=nn.ReLU())
    check_fused(model, torch.randn(rows, width, dtype=dtype), f"packed_linear[{width}, {width}]+residual+relu")


@pytest.mark.parametrize(
    ("convolution", "sizes", "dtype"),
    [
        (nn.Conv2d(36, 36, 3, padding=1), (1, 36, 6, 7), torch.float32),
        (nn.Conv2d(10, 10, (3, 2), padding=(2, 1), dilation=2, groups=2), (2, 10, 5, 4), torch.float32),
        (nn.ConvTranspose2d(8, 8, 3, padding=1, groups=2), (2, 8, 3, 4), torch.float32),
        (nn.Conv3d(4, 4, 3, padding=1, groups=4), (1, 4, 2, 3, 4), torch.float32),
        (nn.Conv1d(8, 8, 1), (2, 8, 5), torch.float16),
        (nn.Conv1d(8, 8, 5, padding=4, dilation=2, groups=8), (2, 8, 9), torch.float32),
        (nn.Conv2d(12, 12, 3, padding=1, groups=12), (2, 12, 5, 4), torch.float16),
        (nn.Conv2d(4, 4, (1, 3), padding=(0, 1), groups=4), (2, 4, 5, 4), torch.bfloat16),
    ],
    ids=str,
)
def test_convolutions(convolution, sizes, dtype):
    model = Residual(convolution, batch_norm(sizes[1], len(sizes) - 2), after=nn.Hardswish())
    x = torch.randn(sizes, dtype=dtype).movedim(1, -1).contiguous().movedim(-1, 1)
    check_fused(model, x, f"packed_convolution{list(convolution.weight.shape)}+residual+hardswish")


def test_strided_layers_of_an_input_that_is_not_aligned():
    model = nn.Sequential(nn.Conv2d(8, 8, 3, 2, 1, groups=8), nn.Conv2d(8, 6, 2, (1, 2), bias=False))
    x = torch.randn(1 + 2 * 7 * 9 * 8)[1:].view(2, 7, 9, 8).movedim(-1, 1)
    check(model, x, x[0], tol=2e-5)
    check(nn.Linear(8, 6), x.movedim(1, -1), tol=2e-5)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_norms_of_sums(dtype):
    for norm in (nn.LayerNorm(70), nn.RMSNorm(70, 1e-5)):
        norm.weight.data.normal_()
        check_fused(Residual(nn.Tanh(), after=norm), torch.randn(1, 5, 70, dtype=dtype) + 3, "constant_")


class Packed(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x, lengths):
        packed, state = self.network(rnn.pack_padded_sequence(x, lengths))
        return packed.data, state


@pytest.mark.parametrize(("kind", "units", "batch"), [(nn.LSTM, 35, 6), (nn.GRU, 3, 70), (nn.RNN, 5, 2)])
def test_networks(kind, units, batch):
    arguments = torch.randn(4, batch, 3), torch.tensor([4] * (batch - 2) + [2, 1])
    assert_fused(check(Packed(kind(3, units, 2, bidirectional=True)), arguments), arguments, "packed_rnn")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_cells(dtype):
    x, hidden, memory = torch.randn(3, 5, 6, dtype=dtype)
    for cell, state in [(nn.LSTMCell(6, 6), (hidden, memory)), (nn.GRUCell(6, 6), hidden)]:
        assert_fused(check(cell.to(dtype), (x, state), tol=TOLERANCES[dtype]), (x, state), "packed_rnn_cell")
    check(nn.LSTM(6, 4).to(dtype), x[None], trace=True, tol=TOLERANCES[dtype])


@needs_simulated_gpu
def test_a_step_of_both_directions_is_one_launch():
    x = torch.randn(7, 2, 3)
    model = unjit.load(saved(nn.LSTM(3, 4, 2, bidirectional=True), (x,)), "cuda")
    assert [name for name, _ in kernels_of(lambda: model(x))].count("recurrent_step") == 2 * 7


DRAWS = """
def forward(x: Tensor):
    fixed = [torch.rand_like(x), torch.normal(x, 2.0), x.clone().log_normal_(), x.clone().cauchy_()]
    return fixed + [x.clone().exponential_(), x.clone().geometric_(0.3), x.bernoulli()]
"""


def test_a_seed_gives_the_numbers_that_it_gives_on_the_cpu():
    x, models = torch.rand(3, 50, dtype=torch.float64), [unjit.load(saved(DRAWS), device) for device in ("cuda", "cpu")]
    for model in models:
        model.seed(5)
    harness.assert_same(*(model(x) for model in models), tol=1e-9)


@pytest.mark.parametrize(
    ("draw", "mean", "variance"),
    [
        ("torch.poisson(x * 3)", 3, 3),
        ("torch.poisson(x * 90)", 90, 90),
        ("torch.binomial(x * 100, x * 0.3)", 30, 21),
        ("torch._standard_gamma(x * 0.5)", 0.5, 0.5),
        ("torch._standard_gamma(x * 7)", 7, 7),
        ("torch.randint_like(x, -3, 8)", 2, 10),
    ],
)
def test_draws_by_rejection(draw, mean, variance):
    model, count = unjit.load(saved(f"def forward(x: Tensor):\n    return {draw}"), "cuda"), 4000
    model.seed(0)
    numbers = model(np.ones(count))
    assert abs(numbers.mean() - mean) < 4 * (variance / count) ** 0.5 and abs(numbers.var() / variance - 1) < 0.2


def test_a_wrong_parameter_is_an_error():
    check_expression("torch.normal(x, x)", x=torch.tensor([1.0, -1.0]), raises=True)
    check_expression("x.exponential_(-1.0)", x=torch.ones(2), raises=True)


@needs_simulated_gpu
def test_draws_and_regions_stay_on_the_gpu():
    source = """
    def forward(x: Tensor, boxes: Tensor):
        return torch.ops.torchvision.roi_align(x + torch.randn_like(x), boxes * 1, 1.0, 2, 2, 2, True) + 1
    """
    import torchvision  # noqa: F401

    model, x = unjit.load(saved(source), "cuda"), torch.randn(1, 2, 5, 5)
    _, counts = counted(lambda: model(x, torch.tensor([[0.0, 1, 1, 3, 4]])))
    # The second download is the check for a region that names no image.
    assert (counts.uploads, counts.downloads) == (2, 2)
