"""`torch.gradient`."""

import pytest
import torch
from tables import check_line, lines

GRADIENTS = """
    torch.gradient(x), torch.gradient(x.long(), spacing=0.5, dim=1, edge_order=2), torch.gradient(x[:2], dim=[0])
    torch.gradient(x, spacing=[places], dim=-1, edge_order=2)
"""


@pytest.mark.parametrize("expression", lines(GRADIENTS))
def test_gradient(expression):
    check_line(expression, {"x": torch.randn(3, 5) * 9, "places": (torch.rand(5) + 0.1).cumsum(0)})
