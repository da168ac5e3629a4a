"""Tensor products and linear algebra. Factors that are not unique are multiplied back together."""

import pytest
import torch
from harness import check, check_expression

DTYPES = [torch.float32, torch.complex128]


def together(expressions: list[str], parameters: str) -> str:
    return f"def forward({parameters}):\n    return {', '.join(expressions)}".replace("L.", "torch.linalg.")


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ii", [(3, 3)]),
        ("iji->ij", [(3, 2, 3)]),
        ("...ik, ...j -> j...i", [(2, 1, 3, 4), (5, 6)]),
        ("ab,bc,cd,da->", [(2, 3), (3, 4), (4, 5), (5, 2)]),
        ("ij,ij->i", [(3, 1), (1, 4)]),
        ("Ba,a...", [(2, 3), (3, 4)]),
        ("ij,jk->ki", [(2, 0), (0, 3)]),
        (",i", [(), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    check_expression("torch.einsum(equation, xs)", equation=equation, xs=[torch.randn(shape) for shape in shapes])


@pytest.mark.parametrize("equation", ["ij", "ij,ij", "ij,jk->l", "ij,jk->ii", "i.j,jk", "ijk,jk", "ii,jk"])
def test_bad_equations(equation):
    check_expression(
        "torch.einsum(equation, xs)", equation=equation, xs=[torch.ones(2, 3), torch.ones(3, 4)], raises=True
    )


@pytest.mark.parametrize("dtype", [*DTYPES, torch.int64])
def test_products(dtype):
    calls = ["torch.kron(a, b[0])", "torch.inner(a, b)", "L.cross(a, b[:1])", "torch.vdot(a[0], b[1])", "a @ b[0]"]
    calls += ["torch.tensordot(a, b, ([1], [1]))", "L.multi_dot([a, b.t(), b])", "L.vander(a[0])"]
    calls += ["torch.addr(a, a[:, 0], b[0], beta=2, alpha=3)", "torch.addmv(a[:, 0], a, b[0], beta=0)"]
    check(together(calls, "a, b"), tuple((torch.randn(n, 3, dtype=torch.cdouble).real * 3).to(dtype) for n in (4, 5)))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("side", [0, 4])
def test_square_matrices(dtype, side):
    calls = ["L.inv_ex(a)", "L.det(a)", "L.slogdet(a)", "L.solve(a, b)", "L.solve(a, b.mT, left=False)"]
    calls += ["L.matrix_power(a, -3)", "L.matrix_exp(a)", "L.cond(a)", "L.cond(a, 1)", "L.cholesky(p, upper=True)"]
    calls += ["L.solve_triangular(a, b.mT, upper=True, left=False)", "torch.cholesky_solve(b, L.cholesky(p))"]
    calls += ["L.eigvalsh(a, 'U')", "L.matrix_sqrth(p)", "L.pinv(p, hermitian=True)"]
    calls += [
        f"L.lu_solve(L.lu_factor(a)[0], L.lu_factor(a)[1], a + 1, left={left}, adjoint={adjoint})"
        for left in (False, True)
        for adjoint in (False, True)
    ]
    a = torch.randn(2, side, side, dtype=dtype) + 3 * torch.eye(side).flip(0)
    check(together(calls, "a, b, p"), (a, torch.randn(side, 3, dtype=dtype), a @ a.mH), tol=1e-4)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("sizes", [(2, 5, 3), (3, 5), (0, 2, 3)])
def test_rectangular_matrices(dtype, sizes):
    calls = ["L.lu(a)", "L.qr(a)", "L.qr(a, 'complete')", "torch.geqrf(a)", "L.svdvals(a)", "L.pinv(a)"]
    calls += ["L.matrix_rank(a)", "L.lstsq(a, a[..., :2] + 1)[0]", "L.matrix_norm(a, 'nuc')", "L.matrix_norm(a, -1)"]
    calls += ["(L.svd(a, False)[0] * L.svdvals(a).unsqueeze(-2)) @ L.svd(a, False)[2]", "L.norm(a, 2, [-1, -2], True)"]
    check(together(calls, "a"), torch.randn(sizes, dtype=dtype), tol=1e-4)


@pytest.mark.parametrize("dtype", DTYPES)
def test_eigenvectors_give_the_matrix_back(dtype):
    source = """
        def forward(a):
            values, vectors = torch.linalg.eig(a)
            real, orthogonal = torch.linalg.eigh(a)
            return (vectors * values) @ vectors.inverse(), vectors.norm(2, 0), (orthogonal * real) @ orthogonal.mH
    """
    check(source, torch.randn(6, 6, dtype=dtype), tol=1e-4)


def test_singular_matrices():
    a = torch.tensor([[1.0, 2.0], [2.0, 4.0]])
    check(together(["L.det(a)", "L.matrix_rank(a)", "L.pinv(a)", "L.inv_ex(a)[1]", "L.cholesky_ex(-a)[1]"], "a"), a)
    for name in ("inv", "cholesky"):
        check_expression(f"torch.linalg.{name}(a)", a=a, raises=True)


@pytest.mark.parametrize("sizes", [[(1, 4, 3), (2, 4, 2)], [(2, 4, 3), (1, 4, 2)], [(1, 4, 3), (4, 4)]])
def test_least_squares_broadcasts_its_batch(sizes):
    a, b = (torch.randn(size, dtype=torch.float64) for size in sizes)
    check_expression("torch.linalg.lstsq(a, b, driver='gelsd')", a=a, b=b)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_matrices_that_are_factored_in_blocks(dtype):
    a, b = torch.randn(2, 70, 70, dtype=dtype), torch.randn(2, 70, 37, dtype=dtype)
    check_expression("torch.linalg.lu_factor(a), torch.linalg.solve(a, b), torch.linalg.slogdet(a)", a=a, b=b)
    check_expression("torch.linalg.qr(b), torch.linalg.qr(b.mT), torch.linalg.qr(b, mode='complete')", b=b)
    check_expression("torch.linalg.cholesky(a @ a.mH), torch.linalg.cholesky_ex(a + a.mH)[1]", a=a)
    a[:, :, 40] = 0
    check_expression("torch.linalg.lu_factor_ex(a)", a=a)
