"""Given the same integers, each quantized operator must give PyTorch's, over random shapes, scales and zero points."""

import io
import random

import numpy as np
import pytest
import torch
from harness import DEVICES, check_expression, saved
from torch.nn import functional as F

import unjit

ROUNDS = 12
#: `a` and `b` are quantized batches of images, `s` and `z` the output's scale and zero point, `w` a float for each
#: channel, `n` a small size, and `c` a real number. `ops` is `torch.ops.quantized`.
OPERATORS = [
    "ops.add(a, b, s, z)",
    "ops.add_relu(a, b[:, :, :1, :1], s, z)",
    "ops.mul(a, b, s, z)",
    "ops.mul_relu(a[:1, :1], b, s, z)",
    "ops.add_scalar(a, c)",
    "ops.add_scalar_relu(a, c / 8)",
    "ops.mul_scalar(a, c)",
    "ops.mul_scalar_relu(a, -abs(c))",
    "ops.mul_scalar(a, 0.0)",
    "ops.cat([a, b], n % 4, s, z)",
    "ops.cat_relu([a, b], 1, None, None)",
    "ops.matmul(a, b.transpose(2, 3), s * 30, z)",
    "ops.hardswish(a, s, z)",
    "ops.sigmoid(a, s / 20, z)",
    "ops.leaky_relu(a, 0.13, False, s, z)",
    "ops.elu(a, s, z, 1.3)",
    "ops.celu(a, s, z, 0.7)",
    "ops.prelu(a, torch.quantize_per_tensor(w, 0.013, 100, torch.quint8), s, z) if a.dtype == torch.quint8 else a",
    "ops.relu6(a)",
    "ops.threshold(a, c, 0.3)",
    "ops.dropout(a, s, z)",
    "ops.softmax(a, 1, s / 200, z)",
    "ops.batch_norm2d_relu(a, w, w.flip(0), w.sin(), w.exp(), 1e-5, s, z)",
    "ops.layer_norm(a, a.shape[2:], None, None, 1e-5, s, z)",
    "ops.group_norm(a, 1, w, w.cos(), 1e-5, s, z)",
    "ops.instance_norm(a, w, w.cos(), 1e-5, s, z)",
    "torch.relu(a)",
    "torch.clamp(a, -abs(c), 1.0)",
    "F.hardtanh(a, -1.0, abs(c))",
    "torch.sigmoid(a)",
    "torch.tanh(a)",
    "F.hardsigmoid(a)",
    "F.gelu(a)",
    "F.leaky_relu(a, 0.13)",
    "F.max_pool2d(a, 3, 2, 1, 1, n % 2 == 0)",
    "F.max_pool1d(a[:, :, 0], 2, 1, 0, 2)",
    "F.avg_pool2d(a, [n, 2], [2, 1], [n // 2, 1], False, n % 2 == 0)",
    "F.avg_pool2d(a, 2, 2, 0, True, True, n + 3)",
    "F.avg_pool3d(a.unsqueeze(2), [1, n, 2])",
    "F.adaptive_avg_pool2d(a, [n, 3])",
    "F.adaptive_avg_pool2d(a, 1)",
    "F.interpolate(a, scale_factor=n / 2, mode='nearest')",
    "F.interpolate(a, scale_factor=n / 2, mode='bilinear')",
    "F.interpolate(a, [3 * n, 17], mode='bilinear', align_corners=True)",
    "a.contiguous().mean([2, 3])",
    "F.pad(a, [1, 2, n, 0], value=c)",
    "F.pad(a, [1, 2, 2, 0], mode='reflect')",
    "a.masked_fill(b > c, 0.5)",
    "a.topk(n, -1)[0]",
    "a.max(1)[0]",
    "a.flip(2).permute(0, 2, 3, 1).reshape(-1, a.size(1))[1::2]",
    "torch.quantize_per_tensor(a.dequantize(), s, z, a.dtype)",
    "torch.quantize_per_tensor(F.silu(a.dequantize(), True) * 2.0, s, z, a.dtype)",
    "torch.quantize_per_tensor_dynamic(a.dequantize() * c, a.dtype, n % 2 == 0)",
]
SOURCE = """
def forward(x: Tensor, y: Tensor, scales: List[float], zeros: List[int], w: Tensor, n: int, c: float):
    a = torch._make_per_tensor_quantized_tensor(x, scales[0], zeros[0])
    b = torch._make_per_tensor_quantized_tensor(y, scales[1], zeros[1])
    s, z = scales[2], zeros[2]
    result = {}
    return result.int_repr(), result.q_scale(), result.q_zero_point()
"""


def random_arguments(rng: random.Random, signed: bool) -> tuple:
    shape = [rng.randint(1, 2), rng.choice([3, 8, 21, 40]), rng.randint(7, 15), rng.randint(7, 15)]
    low, layout = -128 * signed, rng.choice([torch.contiguous_format, torch.channels_last])
    x, y = (torch.randint(low, low + 256, shape).to(torch.int8 if signed else torch.uint8) for _ in "xy")
    scales, zeros = [10 ** rng.uniform(-2, -1) for _ in "abs"], [low + rng.randrange(256) for _ in "abz"]
    x = x.contiguous(memory_format=layout)
    return x, y, scales, zeros, torch.randn(shape[1]), rng.randint(2, 6), rng.uniform(-6, 6)


def assert_within_a_step(pairs: list[tuple[torch.Tensor, torch.Tensor]]) -> None:
    assert all((got.dtype, got.shape) == (want.dtype, want.shape) for got, want in pairs)
    errors = torch.cat([(got.int() - want.int()).abs().flatten() for got, want in pairs])
    assert errors.max() <= 1
    assert (errors == 0).double().mean() >= 0.999


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("device", DEVICES)
def test_operator_gives_pytorchs_integers(operator, device):
    file = saved(SOURCE.format(operator.replace("ops.", "torch.ops.quantized.")))
    ours, theirs, rng, pairs = unjit.load(file, device), torch.jit.load(io.BytesIO(file)), random.Random(operator), []
    for number in range(ROUNDS):
        arguments = random_arguments(rng, signed=number % 4 == 3)
        with torch.jit.optimized_execution(False):
            got, want = ours(*arguments), theirs(*arguments)
        assert got[1:] == pytest.approx(want[1:], rel=1e-12)
        pairs.append((got[0], want[0]))
    assert_within_a_step(pairs)


LAYER = """
def forward(x: Tensor, w: Tensor, bias: Tensor, scales: Tensor, zeros: Tensor, s: List[float], z: List[int],
            stride: List[int], padding: List[int], extra: List[int], dilation: List[int], groups: int):
    weight = torch._make_per_channel_quantized_tensor(w, scales, zeros, {axis})
    packed = torch.ops.quantized.{name}_prepack(weight, bias{settings})
    q = torch._make_per_tensor_quantized_tensor(x, s[0], z[0])
    return torch.ops.quantized.{name}(q, packed, s[1], z[1]).int_repr()
"""


@pytest.mark.parametrize("name", ["linear"] + [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in "123"])
@pytest.mark.parametrize("device", DEVICES)
def test_full_range_layer_equals_exact_integer_arithmetic(name, device):
    """PyTorch's own engine saturates here on AVX2, so the reference sums in float64, which is exact."""
    rank, transposed = (0 if name == "linear" else int(name[-2])), "transpose" in name
    settings = f", stride, padding{', extra' * transposed}, dilation, groups" if rank else ""
    model = unjit.load(saved(LAYER.format(name=name, axis=int(transposed), settings=settings)), device)
    rng = random.Random(name)
    for _ in range(ROUNDS):
        groups = rng.choice([1, 1, 3, 20]) if rank else 1
        inputs, outputs = (1, 1) if groups == 20 else (rng.randint(1, 20), rng.randint(1, 40))
        kernel, stride, dilation = ([rng.randint(1, 3) for _ in range(rank)] for _ in range(3))
        padding, extra = [rng.randint(0, 2) for _ in kernel], [rng.randrange(step) for step in stride]
        x = torch.randint(256, [2, groups * inputs, *(rng.randint(7, 9) for _ in kernel)], dtype=torch.uint8)
        channels = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
        w, bias = torch.randint(-128, 128, channels + kernel, dtype=torch.int8), torch.randn(groups * outputs)
        count = channels[transposed]
        scales, zeros = 0.001 + 0.002 * torch.rand(count), torch.randint(-9, 9, [count]) * rng.randrange(2)
        s, z = [rng.uniform(0.01, 0.1), rng.uniform(0.05, 0.2)], [rng.randrange(256), rng.randrange(256)]

        centered = x.double() - z[0], w.double() - zeros.view(-1, *[1] * (rank + 1 - transposed))
        options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups} if rank else {}
        sums = getattr(F, name)(*centered, **options, **({"output_padding": extra} if transposed else {}))
        step = (scales.repeat(groups if transposed else 1) * np.float32(s[0])).view(-1, *[1] * rank)
        want = ((sums.float() + bias.view_as(step) / step) * (step / torch.tensor(s[1]))).round() + z[1]
        got = model(x, w, bias, scales, zeros, s, z, stride, padding, extra, dilation, groups)
        assert torch.equal(got, want.clamp(0, 255).to(torch.uint8))


PER_CHANNEL = "torch.quantize_per_channel(x, s, z, 1, torch.qint8)"
WIDE = "torch.quantize_per_tensor(x, 0.001, 7, torch.qint32)"


@pytest.mark.parametrize(
    "expression",
    [
        f"{PER_CHANNEL}.int_repr(), {PER_CHANNEL}, {PER_CHANNEL}.q_per_channel_scales()",
        f"{PER_CHANNEL}.unsqueeze(0).q_per_channel_axis(), {PER_CHANNEL}[:, 1:4:2], {PER_CHANNEL}[:, 2].q_scale()",
        "torch.quantize_per_channel(x, s.float(), z + 0.3, 1, torch.quint8)",
        f"{WIDE}.int_repr(), torch.relu({WIDE}), torch.ops.quantized.add({WIDE}, {WIDE}, 0.003, -2)",
        "torch.quantize_per_tensor(x, s[0], z[0], torch.quint8).fill_(0.5)",
        "torch.dequantize(torch.quantize_per_tensor([x, -x], s[:2], z[:2], torch.quint8))",
        "torch.quantize_per_tensor(x[:0], 0.1, 3, torch.quint8).relu(), torch._choose_qparams_per_tensor(x, True)",
        "torch.fake_quantize_per_tensor_affine((x * 8).round() / 8, 0.25, 3, -4, 9)",
        "torch.fake_quantize_per_channel_affine(x, s.float(), z.int(), 1, -20, 20)",
        "torch._fake_quantize_learnable_per_tensor_affine(x, s[:1].float(), z[:1] + 0.4, -20, 20)",
    ],
)
def test_schemes_and_fake_quantization(expression):
    x, s = torch.randn(3, 5, 70), 0.01 + torch.rand(5, dtype=torch.float64) / 10
    check_expression(expression, x=x, s=s, z=torch.arange(5), tol=1e-6)


@pytest.mark.parametrize(
    "expression",
    [
        "torch.quantize_per_tensor(x, 0.1, 256, torch.quint8)",
        "torch.quantize_per_tensor(x.double(), 0.1, 0, torch.quint8)",
        "torch.quantize_per_tensor(x, 0.1, 0, torch.quint8).exp()",
        "torch.quantize_per_channel(x, x[0], x[0].long().abs(), 0, torch.quint8)",
        "x.q_scale()",
    ],
)
def test_what_pytorch_refuses_is_an_error(expression):
    check_expression(expression, x=torch.randn(3, 4), raises=True)
