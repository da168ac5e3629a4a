"""Views, writes and state behave as PyTorch's do."""

import numpy as np
import pytest
import torch
from harness import Call, check, check_expression, saved
from torch import Tensor, nn

import unjit

VIEWS = [
    "x.permute(2, 0, 1)",
    "x.movedim([0, 1], [-1, 0])",
    "x.narrow(-1, -3, 2)",
    "x[1:, ::2, -9:3]",
    "x[:, 5:]",
    "x.diagonal(-1, 2, 1)",
    "x.unfold(2, 3, 1)",
    "x.unflatten(2, [-1, 2])",
    "x.flatten(1)",
    "x.reshape(4, 1, -1)",
    "x[:, :1].expand(3, -1, 5, -1)",
    "x.unsqueeze(1).squeeze([0, 1])",
    "x.split([1, 3], 2)[1]",
    "x.tensor_split([3, 1], -1)[2]",
    "x.mT",
    "x.contiguous()",
    "x.clone()",
    "x.to(torch.float64)",
    "x[None].contiguous(memory_format=torch.channels_last)",
    "x.as_strided([2, 2], [1, 3], 1)",
    "torch.view_as_complex(x.contiguous().view(-1, 2)).imag",
]


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_has_pytorchs_strides(view):
    source = f"def forward(x: Tensor):\n    y = {view}\n    return y, y.stride(), y.is_contiguous()"
    check(source, torch.randn(2, 3, 4), torch.randn(4, 3, 2).permute(2, 1, 0))


def test_out_resizes_its_target_under_all_its_names():
    source = """
    def forward(x: Tensor):
        out, indices = torch.empty(0), torch.empty(0, dtype=torch.long)
        same = [out]
        torch.add(x, 1, out=out)
        return same[0], same[0].dim(), torch.argmax(x, 0, out=indices), torch.arange(3, out=torch.zeros(3))
    """
    check(source, torch.randn(2, 3), torch.randn(4))


def test_an_in_place_operator_neither_grows_nor_widens_its_target():
    source = "def forward(x: Tensor, y: Tensor):\n    return x.clone().add_(y).relu_()"
    small, large = torch.randn(3), torch.randn(2, 3)
    check(source, (large, small.double()), Call((small, large), raises=True), Call((small.long(), small), raises=True))


def test_a_write_reaches_both_names_of_one_argument():
    model = unjit.from_pytorch(
        saved("def forward(a: Tensor, b: Tensor):\n    c = b + 1\n    a.mul_(2)\n    return c * b")
    )
    x = np.array([1.0, 2.0], np.float32)
    assert model(x, x).tolist() == [4.0, 12.0]


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        pool = torch.zeros(4)
        self.register_buffer("head", pool[:2])
        self.register_buffer("all", pool)
        self.register_buffer("gain", torch.full((2,), 3.0))
        self.last, self.rows = torch.zeros(2), [torch.ones(2)]

    def bump(self, targets: list[Tensor], x: Tensor):
        targets[0].add_(x)

    def forward(self, x: Tensor):
        self.bump([self.head.view(-1)], x * self.gain)
        self.rows[0].neg_()
        previous, self.last = self.last, x
        return self.all, previous, self.rows[0], self.gain


def test_whatever_a_write_may_reach_is_state():
    check(Accumulator(), *[torch.randn(2) for _ in range(3)])


def test_results_and_kept_arguments_are_copies():
    model, x = unjit.from_pytorch(saved(Accumulator())), np.ones(2, np.float32)
    for result in model(x):
        result.fill(99)
    x.fill(0)
    assert [result.tolist() for result in model(x)] == [[3, 3, 0, 0], [1, 1], [1, 1], [3, 3]]


def test_a_constant_of_a_trace_that_is_written_lasts_between_calls():
    total = torch.zeros(2)
    check(lambda x: total.add_(x) * 1, torch.ones(2), torch.ones(2), trace=True)


def test_a_tensor_made_from_constants_is_new_in_each_call():
    source = """
    def forward(x: Tensor, n: int):
        totals = [torch.zeros(2) + 1 for _ in range(2)]
        for i in range(n):
            totals[i % 2] += x
        return totals
    """
    check(source, (torch.ones(2), 3), (torch.ones(2), 3))


def test_a_write_through_a_view_of_a_convolution_shows_in_it():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 1)

        def forward(self, x):
            y = self.second(self.first(x).relu_())
            y.flatten(1)[:, ::2].zero_()
            return y, y.stride()

    x = torch.randn(2, 3, 6, 6)
    check(Net(), x, x.contiguous(memory_format=torch.channels_last))


@pytest.mark.parametrize(
    "statement",
    [
        "view[0] = x[1]",
        "z.mul_(2j)",
        "view.mul_(1j).t()[0].add_(z[:, 0])",
        "view.conj()[1].neg_()",
        "z.mH.index_put_([torch.tensor([0])], x[:, 1])",
        "view.reshape(-1).add_(1j)",
    ],
)
def test_a_conjugate_is_a_view(statement):
    source = f"""
    def forward(x: Tensor):
        z = x.clone()
        view = z.conj()
        {statement}
        return z, view, view * 2 + 1, torch.cat([view, z]), view.imag, view[0, 0].item()
    """
    check(source, torch.randn(2, 3, dtype=torch.complex64))


def test_an_einsum_that_sums_nothing_is_a_view():
    check_expression('torch.einsum("ii->i", x).add_(1), torch.einsum("ij->j", x).add_(1)', x=torch.randn(3, 3))


def test_take_and_put_count_in_row_major_order():
    x, index = torch.randn(4, 3, 2).permute(2, 0, 1), torch.tensor([[0, 7], [-1, 13]])
    check_expression(
        "x.take(index), x.put_(index, x.take(index) * 2, True), x.put(index, x[:, :2, 0])", x=x, index=index
    )
    check_expression("x.take(index + 20)", x=x, index=index, raises=True)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_to_copies_only_for_another_memory_format(layout):
    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=layout)[:, :, ::2]
    formats = ("torch.contiguous_format", "torch.channels_last")
    check_expression(", ".join(f"x.to(x.dtype, memory_format={name}).add_(1)" for name in formats), x=x)
