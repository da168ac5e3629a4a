"""Pooling of every kind and rank."""

import itertools

import pytest
import torch
from harness import Call, check, check_expression


def images(rank):
    """With and without a batch, with few channels and with many, and channels-last."""
    sizes = (9, 7, 8)[:rank]
    many = torch.randn(2, *sizes, 21).movedim(-1, 1)
    return [torch.randn(2, *sizes), many, many.contiguous(), many[:, :2].double(), many[:0]]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_sliding_windows(rank):
    source = f"""
    def forward(x: Tensor, kernel: List[int], stride: List[int], padding: List[int], ceil: bool, flag: bool):
        dilation = [2 if flag else 1] * {rank}
        return (torch.max_pool{rank}d(x, kernel, stride, padding, dilation, ceil),
                F.max_pool{rank}d_with_indices(x, kernel, stride, padding, dilation, ceil),
                F.avg_pool{rank}d(x, kernel, stride, padding, ceil, flag))
    """
    windows = [
        ([3] * rank, [2] * rank, [1] * rank),
        ([2, 3, 4][:rank], [], [0] * rank),
        ([2] * rank, [3] * rank, [1] * rank),
    ]
    cases = itertools.product(images(rank), windows, (False, True), (False, True))
    too_much_padding = Call((images(rank)[1], [2] * rank, [], [2] * rank, False, False), raises=True)
    check(source, *((x, *window, ceil, flag) for x, window, ceil, flag in cases), too_much_padding)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_adaptive_windows(rank):
    source = f"""
    def forward(x: Tensor, sizes: List[int]):
        return F.adaptive_avg_pool{rank}d(x, sizes), F.adaptive_max_pool{rank}d_with_indices(x, sizes)
    """
    check(source, *itertools.product(images(rank), ([1] * rank, [4, 11, 3][:rank])))


def test_nan_and_ties_in_a_maximum():
    x = torch.randint(0, 2, (1, 5, 6, 6)).float()
    x[0, :, 2, 3], x[0, 1, :2] = torch.nan, -torch.inf
    check_expression("F.max_pool2d(x, 2), F.max_pool2d_with_indices(x, 2)", x=x)


def test_integers_and_a_fixed_divisor():
    x = torch.randint(-50, 50, (2, 5, 6, 6))
    check_expression("F.avg_pool2d(x, 3, 2, 1), F.avg_pool2d(x.float(), 6, divisor_override=5)", x=x)
    check_expression("F.max_pool2d(x, 2), F.max_pool2d(x.to(torch.uint8), 2)", x=x)


def test_fractional_windows_and_unpooling():
    source = """
    def forward(x: Tensor, samples: Tensor):
        values, indices = F.max_pool2d_with_indices(x, 2)
        fractional = F.fractional_max_pool2d_with_indices(x, [2, 3], [5, 4], None, True, samples)
        return fractional, F.max_unpool2d(values, indices, [2, 2])
    """
    check(source, (torch.randn(2, 3, 12, 10), torch.rand(2, 3, 2)))
