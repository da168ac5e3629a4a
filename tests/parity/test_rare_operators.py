"""Operators that no family's tests reach. The format's fixtures need a case for every op."""

import pytest
import torch
from harness import check, check_expression, saved
from tables import lines

import unjit

EXPRESSIONS = """
    torch.div(x, y, rounding_mode="trunc"), torch.addcdiv(x, x, y, value=2), torch.addcmul(x, x, y), x.add(y, alpha=3)
    torch.float_power(y, x), torch.frexp(x), torch.ldexp(x, n), x.round(decimals=1), torch.special.xlog1py(x, y)
    torch.lcm(n, n + 2), torch.logical_or(x > 0, n), torch.complex(x, y).sgn(), torch.complex(x, y).to(torch.float32)
    x[1:].storage_offset(), x.sum_to_size([1, 2]), torch.result_type(n, 1.5), torch.real(x), torch.complex(x, y).real
    torch.linalg.tensorinv(y + torch.eye(2), ind=1), torch.linalg.tensorsolve(y + torch.eye(2), x[0])
"""


@pytest.mark.parametrize("expression", lines(EXPRESSIONS))
def test_expression(expression):
    x, y = torch.tensor([[1.26, -7.0], [0.31, 4.0]]), torch.tensor([[2.0, 0.5], [0.25, 3.0]])
    check_expression(expression, x=x, y=y, n=torch.tensor([[4, 0], [3, 6]]))


def test_conversions_between_containers():
    source = """
    def forward(x: Tensor, name: str):
        pairs = [(name, ord(name)), (chr(ord(name) + 1), 2)]
        table = torch.ops.aten.dict(pairs)
        rows: List[List[float]] = x.tolist()
        return table, table.values(), rows
    """
    check(source, (torch.randn(2, 2), "a"))


def test_the_scheme_of_a_quantized_tensor():
    source = """
    def forward(x: Tensor):
        scales, zeros = torch.tensor([0.1, 0.2]), torch.tensor([1, 2])
        whole = torch.quantize_per_tensor(x, 0.1, 3, torch.quint8)
        return str(whole.qscheme()), str(torch.quantize_per_channel(x, scales, zeros, 0, torch.quint8).qscheme())
    """
    check(source, torch.randn(2))


def test_print(capfd):
    model = unjit.from_pytorch(saved("def forward(n: int):\n print('n is', n, [0.5])\n return n"))
    assert (model(3), capfd.readouterr().out) == (3, "n is 3 [0.5]\n")
