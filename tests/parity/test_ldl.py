"""The factors of symmetric matrices that need not be definite."""

import pytest
import torch
from harness import Call, check

SOURCE = """
def forward(a: Tensor, b: Tensor, hermitian: bool):
    factors, pivots = torch.linalg.ldl_factor(a, hermitian=hermitian)
    return factors, pivots, torch.linalg.ldl_solve(factors, pivots, b, hermitian=hermitian)
"""


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_factors_and_solutions(dtype):
    """Small diagonals call for swaps and for blocks of two. The upper triangles are never read."""
    calls = []
    for side, hermitian in [(0, False), (1, True), (2, False), (5, True), (9, False), (9, True)]:
        a = torch.randn(4, side, side, dtype=dtype)
        a.diagonal(0, 1, 2).copy_(torch.randn(4, side) * torch.tensor([[0.01], [0.3], [1], [9]]))
        calls.append((a, torch.randn(1, side, 3, dtype=dtype), hermitian))
    check(SOURCE, *calls, Call((a, torch.randn(8, 3, dtype=dtype), True), raises=True), tol=1e-9)


def test_a_singular_matrix():
    source = "def forward(a: Tensor, check: bool):\n return torch.linalg.ldl_factor_ex(a, check_errors=check)"
    a = torch.tensor([[1.0, 2, 0], [2, 4, 0], [0, 0, 3]])
    check(source, (a, False), Call((a, True), raises=True))
