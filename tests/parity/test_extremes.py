"""Data at the edges of what floats hold, and NaN that must stay where it is."""

import pytest
import torch
from harness import check, check_expression

NAN = float("nan")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("level", [-23.025851, 1234.567, 3e7])
def test_constant_data_normalizes_to_zero(dtype, level):
    x = torch.full((2, 8, 30, 41), level, dtype=dtype)
    norms = "F.layer_norm(x, [41]), F.layer_norm(x, [8, 30, 41]), F.group_norm(x, 1), F.group_norm(x, 4)"
    model = check_expression(f"{norms}, x.var()", x=torch.randn_like(x), tol=1e-4)
    for layout in (torch.contiguous_format, torch.channels_last):
        assert not any(y.any() for y in model(x.contiguous(memory_format=layout)))


@pytest.mark.parametrize("fill", [-9999.0, 1e6, -1e9, 3e38])
def test_a_fill_value_reaches_only_the_outputs_that_read_it(fill):
    class FarFromTheFill(torch.nn.Conv2d):
        def forward(self, x):
            return self._conv_forward(x, self.weight, self.bias)[..., 11:, :]

    x = torch.randn(1, 32, 20, 20).index_fill(2, torch.tensor(9), fill)
    check(FarFromTheFill(32, 32, 3, padding=1), x, tol=1e-4)


@pytest.mark.parametrize("scale", [1e19, 1e-25])
def test_a_deviation_whose_square_is_out_of_range(scale):
    check_expression("x.std(), x.std(1)", x=torch.randn(3, 50) * scale)


def test_nan_spreads_no_further_than_in_pytorch():
    x = torch.randn(9).index_fill(0, torch.tensor(4), NAN)
    check_expression("torch.gradient(x), torch.gradient(x, spacing=0.5, edge_order=2)", x=x)
    bags = "F.embedding_bag(indices, x[:, None], offsets, mode='max')"
    check_expression(bags, x=x, indices=torch.tensor([4, 1, 2, 4, 3]), offsets=torch.tensor([0, 2]))


def test_what_pytorch_allows_of_empty_and_expanded_tensors():
    check_expression("F.adaptive_avg_pool2d(x, [1, 1])", x=torch.ones(2, 3, 4, 0))
    check_expression("F.instance_norm(x)", x=torch.ones(2, 5, 0))
    check_expression("x.clone().expand(3, 2).zero_(), x.clone().expand(3, 2).fill_(2.0)", x=torch.ones(1, 2))
