"""The operators of a model optimized on a GPU. PyTorch runs them only there, so plain ones are the reference."""

import pytest
import torch
import torch.nn.functional as F
from harness import assert_same, saved

import unjit

SOURCE = """
def forward(x: Tensor, weight: Tensor, bias: Tensor, z: Tensor):
    return (
        torch.cudnn_convolution(x, weight, [1, 0], [2, 1], [1, 2], 2, False, False, True),
        torch.cudnn_convolution_relu(x, weight, bias, [2, 1], [1, 0], [1, 2], 2),
        torch.cudnn_convolution_add_relu(x, weight, z, None, None, [2, 1], [1, 0], [1, 2], 2),
        torch.cudnn_convolution_add_relu(x, weight, z, 0.5, bias, [2, 1], [1, 0], [1, 2], 2),
        torch.cudnn_is_acceptable(x),
    )
"""


@pytest.mark.parametrize("loader", ["native", None])
def test_convolutions(loader):
    x, weight, bias = torch.randn(2, 4, 7, 8), torch.randn(6, 2, 3, 3), torch.randn(6)
    plain, biased = (F.conv2d(x, weight, added, [2, 1], [1, 0], [1, 2], 2) for added in (None, bias))
    z = torch.randn_like(plain)
    want = plain, biased.relu(), (plain + z).relu(), (biased + 0.5 * z).relu(), False
    assert_same(unjit.from_pytorch(saved(SOURCE), loader=loader)(x, weight, bias, z), want)
