"""Matrix products, convolution and batch norm, with weights that come as arguments."""

import random

import pytest
import torch
from harness import Call, check, check_expression
from torch import nn

TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-12, torch.complex64: 1e-5, torch.int64: 0, torch.float16: 4e-3}


def values(*sizes, dtype=torch.float32):
    return torch.randint(-9, 10, sizes) if dtype == torch.int64 else torch.randn(sizes, dtype=dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_matmul_at_every_rank(dtype):
    sizes = [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 40), (40,)),
        ((2, 9, 5), (5, 70)),
        ((4, 5), (3, 5, 2)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((3, 0), (0, 4)),
        ((0, 3, 2), (2, 4)),
    ]
    calls = [(values(*a, dtype=dtype), values(*b, dtype=dtype)) for a, b in sizes]
    calls.append((values(6, 7, dtype=dtype).T, values(1, 5, dtype=dtype).expand(6, 5)))
    refused = [Call((values(2, 3, dtype=dtype), other), raises=True) for other in (values(4, 2), values(3, 2) > 0)]
    check("def forward(a: Tensor, b: Tensor): return a @ b", *calls, *refused, tol=TOLERANCES[dtype])


def test_small_integers_wrap():
    a = torch.full((2, 3), 100, dtype=torch.int8)
    check_expression("a @ a.t()", a=a)


def test_added_products():
    a, b = values(2, 3, 4), values(2, 4, 5)
    for addend in (values(5), values(3, 1), values(3, 5)):
        for beta, alpha in ((1.0, 1.0), (0.5, -2.0)):
            products = "c.addmm(a[0], b[0], beta=beta, alpha=alpha), c.baddbmm(a, b, beta=beta, alpha=alpha)"
            check_expression(products, a=a, b=b, c=addend, beta=beta, alpha=alpha)
    check_expression("c.addmm(a[0], b[0], beta=0)", a=a, b=b, c=torch.full((5,), torch.nan))
    check_expression("c.addmm(a, a, beta=2.5, alpha=1.5)", a=values(3, 3, dtype=torch.int64), c=torch.arange(3))
    check_expression("torch.mm(a, b)", a=a, b=b, raises=True)
    check_expression("torch.bmm(a[:1], b)", a=a, b=b, raises=True)


CONVOLUTION = """
def forward(x: Tensor, weight: Tensor, bias: Optional[Tensor], stride: List[int], padding: List[int],
            dilation: List[int], transposed: bool, output_padding: List[int], groups: int):
    return torch.convolution(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups)
"""


def random_convolution(rng, dtype):
    rank, transposed = rng.randint(1, 3), dtype != torch.int64 and rng.random() < 0.4
    groups, inputs, outputs = rng.choice([(1, 3, 20), (1, 17, 2), (3, 2, 4), (19, 1, 1), (4, 1, 2)])
    kernel, stride, dilation = ([rng.randint(1, most) for _ in range(rank)] for most in (4, 3, 2))
    x = values(rng.randint(0, 2), groups * inputs, *(rng.randint(7, 9) for _ in range(rank)), dtype=dtype)
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    # With much padding most outputs are the bias alone, and so set the tolerance. It must be about as large as a sum.
    bias = values(groups * outputs, dtype=dtype) + 5 if rng.random() < 0.7 else None
    padding, extra = [rng.randint(0, 3) for _ in stride], [rng.randrange(step) * transposed for step in stride]
    x = x.movedim(1, -1).contiguous().movedim(-1, 1) if rng.random() < 0.5 else x
    return x, values(*channels, *kernel, dtype=dtype), bias, stride, padding, dilation, transposed, extra, groups


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
def test_random_convolutions(dtype):
    rng = random.Random(0)
    calls = [random_convolution(rng, dtype) for _ in range(60 if dtype == torch.float32 else 12)]
    check(CONVOLUTION, *calls, tol=TOLERANCES[dtype])


def test_complex_and_half_convolutions():
    for dtype in (torch.complex64, torch.float16):
        tensors = dict(x=values(2, 4, 9, dtype=dtype), w=values(4, 2, 3, dtype=dtype), b=values(4, dtype=dtype))
        expression = "torch.conv1d(x, w, b, 2, 1, 1, 2), torch.conv_transpose1d(x, w, b, 2, 1, 1, 2)"
        check_expression(expression, tol=TOLERANCES[dtype], **tensors)


def test_convolution_refuses_what_does_not_fit():
    x, weight = values(1, 4, 5), values(6, 2, 3)
    arguments = dict(x=x, weight=weight, bias=None, s=[1], p=[0], d=[1], transposed=False, extra=[0], groups=2)
    faults = [{"groups": 1}, {"groups": 0}, {"bias": values(5)}, {"s": [0]}, {"p": [-1]}, {"d": [3]}, {"x": x.double()}]
    check(CONVOLUTION, *(Call(tuple((arguments | fault).values()), raises=True) for fault in faults))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("padding", ["same", "valid"])
def test_named_padding_with_and_without_a_batch(padding):
    for x in (values(2, 3, 9, 8), values(3, 9, 8)):
        expression = f"torch.conv2d(x, weight, None, [1], '{padding}', [1, 3])"
        check_expression(expression, x=x, weight=values(5, 3, 4, 2))


def test_results_have_pytorchs_strides():
    source = """
    def forward(x: Tensor, weight: Tensor):
        results = [torch.conv2d(x, weight), torch.max_pool2d(x, [2, 2]), F.batch_norm(x, x[0, :, 0, 0], torch.ones(4))]
        return [result.stride() for result in results]
    """
    x, weight = values(2, 4, 6, 6), values(5, 4, 3, 3)
    last = [tensor.contiguous(memory_format=torch.channels_last) for tensor in (x, weight)]
    check(source, (x, weight), (last[0], weight), (x, last[1]))


def test_batch_norm_without_running_statistics():
    check(nn.BatchNorm2d(3, track_running_stats=False), values(2, 3, 4, 5))


def test_batch_norm_in_training_updates_its_statistics():
    expression = "F.batch_norm(x, mean, variance, None, None, True, 0.25)"
    check_expression(expression, x=values(6, 3, 2), mean=values(3), variance=torch.rand(3))
