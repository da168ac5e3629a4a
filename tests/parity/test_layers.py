"""Layers with constant weights, which are packed and fused with their neighbours."""

import pytest
import torch
from harness import Call, assert_fused, check
from torch import nn
from torch.nn import functional as F


class Graph(nn.Module):
    """Runs a function of itself and the arguments, so that it can be traced with named parts."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(part) if torch.is_tensor(part) else part)

    def forward(self, *args):
        return self.function(self, *args)


def norm(channels, kind=nn.BatchNorm2d):
    layer = kind(channels)
    for terms in (layer.weight, layer.bias, layer.running_mean):
        nn.init.normal_(terms)
    nn.init.uniform_(layer.running_var, 0.5, 2)
    return layer


def unit(inputs, outputs, kernel=1, stride=1, groups=1, activation=nn.ReLU6):
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, norm(outputs), activation(inplace=True))


ACTIVATIONS = [
    F.relu_,
    F.relu6,
    F.leaky_relu,
    F.sigmoid,
    F.tanh,
    F.silu,
    F.gelu,
    F.hardsigmoid,
    F.hardswish,
    F.mish,
    lambda x: F.gelu(x, approximate="tanh"),
    lambda x: x * x.sigmoid(),
    lambda x: x.clamp(max=0.5),
    lambda x: x.clamp(1, -1),
    lambda x: x.relu() + x,
]


def test_each_activation_after_each_product():
    def run(m, x):
        layers = (m.dense, m.depthwise, m.transposed, m.linear, m.norm)
        return [activation(layer(x * (1 + i))) for i, activation in enumerate(ACTIVATIONS) for layer in layers]

    parts = dict(dense=nn.Conv2d(5, 19, 3), depthwise=nn.Conv2d(5, 5, 3, groups=5), linear=nn.Linear(6, 7))
    model = Graph(run, transposed=nn.ConvTranspose2d(5, 4, 3, 2), norm=norm(5), **parts)
    check(model, torch.randn(2, 5, 6, 6), torch.randn(1, 7, 6, 5).movedim(-1, 1), trace=True)


@pytest.mark.parametrize("sizes", [(), (4,), (4, 1), (4, 1, 1), (1, 4, 1, 1), (4, 1, 1, 1), (1, 1, 4, 1, 1)])
def test_a_constant_folds_only_along_the_channels(sizes):
    def run(m, x):
        layers = (m.conv, m.linear)
        return [m.terms - f(x) * m.terms for f in layers] + [(f(x + 1) - m.terms) / m.terms + 2 for f in layers]

    model = Graph(run, conv=nn.Conv2d(4, 4, 1), linear=nn.Linear(4, 4), terms=torch.rand(sizes) + 1)
    check(model, torch.randn(4, 4, 4, 4), trace=True)
    check(model, torch.randn(4, 4, 4), trace=True)


def test_batch_norm_folds_only_when_it_normalizes_the_outputs():
    for layer in (nn.Linear(4, 4), nn.Conv1d(4, 4, 1)):
        check(nn.Sequential(layer, norm(4, nn.BatchNorm1d)), torch.randn(4, 4), torch.randn(3, 4, 4))


def test_residuals_of_other_sizes_and_dtypes():
    def run(m, x, residual):
        return F.relu(m.conv(x) + residual), F.gelu(residual + m.linear(x))

    model, x = Graph(run, conv=nn.Conv2d(5, 5, 3, padding=1), linear=nn.Linear(6, 6)), torch.randn(1, 5, 4, 6)
    residuals = [torch.randn(1, 5, 4, 6), torch.randn(6), torch.randn(3, 5, 4, 6), x.double(), x.mT.contiguous().mT]
    refused = [
        Call((x, torch.randn(7)), raises=True),
        Call((x.double(), x), raises=True),
        Call((x[:, 1:], x), raises=True),
    ]
    check(model, *((x, residual) for residual in residuals), (x[:0], x), *refused, trace=True)


def test_any_elementwise_work_after_a_convolution():
    def run(m, x, other):
        return other * F.mish(m.conv(x)) - m.shortcut(x).exp()

    model, x = Graph(run, conv=nn.Conv2d(5, 70, 3, padding=1), shortcut=nn.Conv2d(5, 70, 1)), torch.randn(2, 5, 9, 20)
    others = [torch.randn(2, 9, 20, 70).movedim(-1, 1), torch.randn(2, 70, 9, 20), torch.randn(70, 1, 1).double()]
    check(model, *((x, other) for other in others), trace=True)


def test_one_weight_under_two_batch_norms():
    model = Graph(lambda m, x: (m.a(m.conv(x)), m.b(m.conv(-x))), conv=nn.Conv2d(3, 4, 1), a=norm(4), b=norm(4))
    check(model, torch.randn(1, 3, 2, 2), trace=True)


def test_residual_block_by_winograd_keeps_an_infinity_local():
    def run(m, x):
        y = m.norm(m.conv(m.unit(x)))
        y += x
        return F.max_pool2d(y.relu_(), 3, 2, 1)

    model = Graph(run, unit=unit(32, 32, 3), conv=nn.Conv2d(32, 32, 3, padding=1), norm=norm(32))
    spoiled = torch.randn(1, 32, 20, 20)
    spoiled[0, 3, 9, 9] = torch.inf
    check(model, torch.randn(1, 32, 20, 20), torch.randn(3, 32, 9, 14), spoiled, trace=True, tol=5e-5)


@pytest.mark.parametrize("squeeze", [None, lambda x: F.adaptive_avg_pool2d(x, 1), lambda x: x.mean((2, 3), True)])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (5, 2)])
def test_inverted_residual(kernel, stride, squeeze):
    def run(m, x):
        y = m.depthwise(m.expand(x))
        y = m.project(m.gate(squeeze(y)).sigmoid() * y if squeeze else y)
        return y + x if stride == 1 else y

    parts = dict(
        expand=unit(8, 104), depthwise=unit(104, 104, kernel, stride, 104, nn.SiLU), project=nn.Conv2d(104, 8, 1)
    )
    sizes = [(1, 8, 33, 30), (3, 8, 15, 6), (2, 8, 2, 2)]
    model = check(Graph(run, gate=nn.Conv2d(104, 104, 1), **parts), *map(torch.randn, sizes), trace=True)
    assert_fused(model, (torch.randn(sizes[0]),), "bottleneck")


@pytest.mark.parametrize("stem", [dict(stride=2, padding=1), dict(padding=(0, 5), dilation=2), dict(stride=(3, 1))])
@pytest.mark.parametrize("channels", [32, 104])
def test_a_first_layer_joins_the_block_after_it(stem, channels):
    model = nn.Sequential(
        nn.Conv2d(3, channels, 3, **stem),
        nn.ReLU6(),
        unit(channels, channels, 3, 2, channels),
        nn.Conv2d(channels, 8, 1),
    )
    images = [torch.randn(sizes) for sizes in [(1, 3, 90, 77), (3, 3, 15, 6), (2, 3, 5, 5)]]
    assert_fused(check(model, *images, trace=True), (images[0],), f"bottleneck(packed_convolution[{channels}, 3, 3, 3]")


def test_concatenated_branches():
    def run(m, x, other):
        return m.after(torch.cat([m.a(x), other, m.b(x), m.c(x)], 1).float())

    model = Graph(run, a=unit(16, 5), b=unit(16, 16, 3), c=unit(16, 16, 3, groups=16), after=unit(40, 4))
    x, other = torch.randn(2, 16, 12, 12), torch.randn(2, 3, 12, 12)
    model = check(model, (x, other), (x, other.double()), Call((x, other[:1]), raises=True), trace=True, tol=5e-5)
    assert_fused(model, (x, other), "concat_channels")


class Viewed(nn.Module):
    def __init__(self):
        super().__init__()
        self.unit = unit(3, 6, 3)

    def forward(self, x):
        y = self.unit(x)
        y.reshape(-1)[1] = 100.0
        return y, y.stride()


def test_a_result_whose_strides_show_keeps_pytorchs():
    x = torch.randn(2, 3, 4, 5)
    check(Viewed(), x, x.contiguous(memory_format=torch.channels_last))
