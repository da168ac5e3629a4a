"""Sizes on both sides of the places where the kernels change how they share out their work."""

import random

import harness
import numpy as np
import pytest
import torch
from harness import check_expression, saved
from raw_cuda import needs_gpu

import unjit

pytestmark = needs_gpu


@pytest.fixture(autouse=True)
def on_gpu(monkeypatch):
    monkeypatch.setattr(harness, "DEVICES", ["cuda"])


@pytest.mark.parametrize(
    ("count", "rows", "depth", "columns"),
    [(1, 1, 700, 9), (2, 70, 300, 3), (3, 65, 33, 129), (1, 5, 0, 6), (32, 130, 17, 135)],
)
def test_products(count, rows, depth, columns):
    a, b = torch.randn(count, rows, depth), torch.randn(count, depth, columns)
    check_expression("a @ b, a.mT.contiguous().mT @ b.mT.contiguous().mT", a=a, b=b)


@pytest.mark.parametrize("seed", range(24))
def test_convolutions(seed):
    choose = random.Random(seed).choice
    rank, groups, transposed = choose([1, 2, 3]), choose([1, 1, 2]), seed % 2 == 1
    inputs, outputs = choose([1, 3, 20]), choose([1, 5, 66])
    kernel, stride, dilation = ([choose(options) for _ in range(rank)] for options in ([1, 2, 5], [1, 2, 4], [1, 2, 3]))
    reach = [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]
    sizes = [choose([1, 3]) + (0 if transposed else length) for length in reach]
    x = torch.randn(2, groups * inputs, *sizes)
    weight = torch.randn(*((groups * inputs, outputs) if transposed else (groups * outputs, inputs)), *kernel)
    padding = [choose(range(length // 2 + 1)) // 2 for length in reach]
    extra = [choose(range(step)) * transposed for step in stride]
    settings = f"w, b, {stride}, {padding}, {dilation}, {transposed}, {extra}, {groups}"
    both = (
        f"torch.convolution(x, {settings}), torch.convolution(x.movedim(1, -1).contiguous().movedim(-1, 1), {settings})"
    )
    check_expression(both, x=x, w=weight, b=torch.randn(groups * outputs))


def test_convolution_in_large_tiles():
    check_expression("F.conv1d(x, w, padding=1)", x=torch.randn(2, 2, 4100), w=torch.randn(130, 2, 3))


@pytest.mark.parametrize("sizes", [(1, 20011, 1), (3, 5000, 2), (2, 300, 70), (300, 3, 5)])
def test_lines(sizes):
    x = torch.randn(sizes) + 3
    check_expression("x.mean(1), x.amin([0, 1]), x.round().argmax(1), x.norm(2, [1, 2]), x.log_softmax(1)", x=x)
    check_expression("F.layer_norm(x, x.shape[1:]), F.group_norm(x.mT, 1)", x=x)


@pytest.mark.parametrize(("queries", "keys", "width"), [(2, 300, 260), (70, 135, 66)])
def test_attention(queries, keys, width):
    q, k, v = torch.randn(1, 2, queries, 19), torch.randn(1, 2, keys, 19), torch.randn(1, 2, keys, width)
    mask = torch.rand(queries, keys) < torch.linspace(0, 0.1, queries)[:, None]
    attend = "F.scaled_dot_product_attention"
    check_expression(f"{attend}(q, k, v, mask), {attend}(q, k, v, is_causal=True)", q=q, k=k, v=v, mask=mask)


def test_more_than_65535_blocks():
    x = np.random.default_rng(0).integers(0, 100, 65_540 * 256, np.uint8)
    assert np.array_equal(unjit.load(saved("def forward(x: Tensor):\n    return ~x"), "cuda")(x), ~x)


def test_many_parts_and_many_dimensions():
    check_expression("torch.cat(x.split(1)[::-1])", x=torch.randn(600, 2))
    reversed_dims = list(range(10))[::-1]
    check_expression(f"x + x.permute({reversed_dims}), x.sum([0, 2, 4, 6, 8])", x=torch.randn([2] * 10))


@pytest.mark.parametrize(("inputs", "zero_point"), [(32, 0), (8, 0), (6, 0), (8, 9)])
def test_quantized_convolutions(inputs, zero_point):
    """Four channels go at once if they come in fours and their weights fit in a byte, and sixteen are read at once."""
    layer = torch.ao.nn.quantized.Conv2d(2 * inputs, 14, 3, 2, 1, groups=2)
    weight = torch.quantize_per_tensor(torch.randn(14, inputs, 3, 3), 0.01, zero_point, torch.qint8)
    layer.set_weight_bias(weight, torch.randn(14))
    layer.scale, layer.zero_point = 0.5, 120
    model = torch.nn.Sequential(
        torch.ao.nn.quantized.Quantize(0.05, 60, torch.quint8), layer, torch.ao.nn.quantized.DeQuantize()
    )
    x = torch.randn(2, 2 * inputs, 6, 5).clamp(-3, 3).contiguous(memory_format=torch.channels_last)
    harness.check(model, x, trace=True)
