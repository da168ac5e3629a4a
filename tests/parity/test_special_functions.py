"""Bessel and Airy functions, and orthogonal polynomials."""

import math

import pytest
import torch
from harness import check, check_expression

FUNCTIONS = """
    bessel_j0 bessel_j1 bessel_y0 bessel_y1 spherical_bessel_j0 airy_ai
    modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k0 scaled_modified_bessel_k1
""".split()
POLYNOMIALS = [f"{shifted}chebyshev_polynomial_{kind}" for shifted in ("", "shifted_") for kind in "tuvw"]
POLYNOMIALS += ["hermite_polynomial_h", "hermite_polynomial_he", "laguerre_polynomial_l", "legendre_polynomial_p"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    edges = torch.tensor([0, 1e-30, 200, math.inf, -math.inf, math.nan], dtype=torch.float64)
    x = torch.cat([torch.linspace(-30, 30, 241, dtype=torch.float64), edges])
    source = f"def forward(x: Tensor):\n return torch.special.{name}(x)"
    check(source, x, tol=1e-7)
    check(source, torch.arange(-3, 9), torch.linspace(-2, 8, 21))


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_polynomial(name):
    x = torch.tensor([-1.5, -1, -0.7, 0, 0.3, 1, 2, math.nan], dtype=torch.float64)
    degrees = torch.tensor([-2, -0.5, 0, 1, 2, 3.9, 7, 12, 25], dtype=torch.float64)[:, None]
    call = f"torch.special.{name}"
    expression = f"{call}(x, n), {call}(x, 5), {call}(0.3, n), {call}(k, k), {call}(k, n)"
    check_expression(expression, x=x, n=degrees, k=torch.arange(4, dtype=torch.uint8), tol=1e-6)
