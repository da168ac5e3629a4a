"""The harness must notice every kind of difference."""

import numpy as np
import pytest
import torch
from harness import Call, assert_same, check, check_expression

ONES = np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (ONES * 1.001, ONES),
        (np.array([1e6, 1.0, 1.1]), np.array([1e6, 1.0, 1.0])),
        (ONES * np.nan, ONES),
        (ONES, ONES * np.inf),
        (ONES.astype(np.float64), ONES),
        (ONES[None], ONES),
        (np.array([2**60 + 1]), np.array([2**60])),
        ([ONES], (ONES,)),
        ((ONES,), (ONES, ONES)),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (1, 1.0),
        (1.1, 1.0),
        (None, ONES),
    ],
)
def test_a_difference_fails(got, want):
    assert_same(want, want)
    with pytest.raises(AssertionError):
        assert_same(got, want)


def test_a_call_marked_as_raising_must_raise():
    source = "def forward(x: Tensor):\n    return x[2]"
    check(source, torch.randn(3), Call((torch.randn(2),), raises=True))
    with pytest.raises(pytest.fail.Exception):
        check(source, Call((torch.randn(3),), raises=True))


@pytest.mark.parametrize("loader", ["native", "tch"])
@pytest.mark.parametrize("trace", [False, True])
def test_each_way_to_give_a_model(loader, trace):
    layers = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU(inplace=True))
    check(layers, torch.randn(2, 4), torch.randn(4, 5).T, trace=trace, loader=loader)


def test_expressions():
    check_expression("F.relu(x).sum(dims) * math.sqrt(float(n))", x=torch.randn(2, 3), dims=[1], n=2)
    check_expression("x.mul_(2)", x=torch.randn(4, 3)[::2].bfloat16())
