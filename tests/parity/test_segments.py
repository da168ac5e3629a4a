"""Reductions and products of runs of neighbouring slices."""

import pytest
import torch
from harness import Call, check, check_expression


@pytest.mark.parametrize("reduction", ["sum", "mean", "prod", "max", "min"])
def test_segment_reduce(reduction):
    source = f"""
    def forward(x: Tensor, lengths: Optional[Tensor], offsets: Optional[Tensor], axis: int):
        plain = torch.segment_reduce(x, "{reduction}", lengths=lengths, offsets=offsets, axis=axis)
        return plain, torch.segment_reduce(x, "{reduction}", lengths=lengths, offsets=offsets, axis=axis, initial=0.5)
    """
    x, tensor = torch.randn(2, 5, 3), torch.tensor
    x[0, 1, 1] = torch.nan
    check(
        source,
        (x[0], tensor([2, 0, 3]), None, 0),
        (x[0, :, 0].double(), None, tensor([1, 1, 3, 4]).int(), -1),
        (x, tensor([[1, 4], [5, 0]]), None, 1),
        (x, None, tensor([[0, 2, 5], [1, 2, 3]]), 1),
        Call((x[0], tensor([2, 2]), None, 0), raises=True),
        Call((x[0], tensor([6, -1]), None, 0), raises=True),
        Call((x, tensor([2, 3]), None, 1), raises=True),
        Call((x, None, None, 0), raises=True),
    )


def int32(*values):
    return torch.tensor(values, dtype=torch.int32)


def test_grouped_products():
    left, right, ends = torch.randn(3, 16, 16), torch.randn(3, 16, 16), int32(4, 4, 16)
    check(
        "def forward(a: Tensor, b: Tensor, ends: Optional[Tensor]):\n return torch._grouped_mm(a, b, ends)",
        (left[0], right, ends),
        (left, right[0], ends),
        (left[0], right[0], int32(4, 8, 16)),
        (left, right, None),
        Call((left[0], right, None), raises=True),
        Call((left[0], right, ends[:2]), raises=True),
    )


def test_rows_past_the_last_group_are_zeros():
    model = check_expression("torch._grouped_mm(a, b, n)[:4]", a=torch.ones(8, 4), b=torch.ones(1, 4, 4), n=int32(4))
    assert model(torch.ones(8, 4), torch.ones(1, 4, 4), int32(2))[:, 0].tolist() == [4, 4, 0, 0]
