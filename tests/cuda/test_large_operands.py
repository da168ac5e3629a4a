"""Sizes that cross the tiles, runs and bands of the CUDA kernels, which the parity tests' small ones seldom do."""

import harness
import pytest
import torch
import torchvision  # noqa: F401  (registers its operators)
from harness import check_expression
from raw_cuda import needs_gpu

pytestmark = needs_gpu


@pytest.fixture(autouse=True)
def on_cuda(monkeypatch):
    monkeypatch.setattr(harness, "DEVICES", ["cuda"])


# In a tile with each kind of pass; by Bluestein's method in a tile and beyond one; and smooth but beyond a tile.
@pytest.mark.parametrize("length", [1, 2, 840, 127, 2048, 4096, 131, 1031, 2 * 3 * 5 * 7 * 23])
@pytest.mark.parametrize(("dtype", "tol"), [(torch.float32, 1e-5), (torch.float64, 1e-13)])
def test_fft(length, dtype, tol):
    x, z = torch.randn(3, length, dtype=dtype), torch.randn(3, length, dtype=dtype.to_complex())
    expression = "torch.fft.rfft(x), torch.fft.irfft(z, n), torch.fft.fft(z), torch.fft.ifft(z)"
    check_expression(expression, x=x, z=z, n=length, tol=tol)


@pytest.mark.parametrize(("n_fft", "hop"), [(64, 16), (75, 31), (4096, 1000), (262, 100)])
def test_stft_and_its_inverse(n_fft, hop):
    window = torch.hann_window(n_fft) + 0.1
    spectrum = torch.stft(x := torch.randn(2, 9000), n_fft, hop, window=window, return_complex=True)
    expression = "torch.stft(x, n, hop, window=w, return_complex=True), torch.istft(z, n, hop, window=w, length=14000)"
    check_expression(expression, x=x, z=spectrum + torch.randn_like(spectrum), n=n_fft, hop=hop, w=window)


@pytest.mark.parametrize(("rows", "length"), [(700, 3), (3, 1024), (2, 1025), (1, 5 * 1024 - 7)])
@pytest.mark.parametrize("descending", [False, True])
def test_sort_is_stable(rows, length, descending):
    x = torch.randint(-40, 40, (rows, length)).float()
    x[x == 7] = torch.nan
    ends = torch.tensor([-(2**63), 0, 2**63 - 1])[torch.randint(3, (rows, length))]
    expression = "x.sort(stable=True, dim=1, descending=down), ends.sort(stable=True, dim=1, descending=down)"
    check_expression(expression, x=x, ends=ends, down=descending)


@pytest.mark.parametrize("count", [1, 700, 1500, 5000])
def test_top_k(count):
    check_expression("x.topk(k, 1)", x=torch.randperm(10000).view(2, 5000).float(), k=count)


@pytest.mark.parametrize(("shape", "dim"), [((5000,), 0), ((2, 2100, 3), 1), ((65, 2), 0)])
def test_scans(shape, dim):
    x, ties = torch.randn(shape), torch.randint(50, shape)
    holed = torch.where(torch.rand(shape) < 0.002, torch.nan, x)
    expression = (
        "x.cumsum(d), x.logcumsumexp(d), ties.cumsum(d), ties.cummax(d), holed.cummin(d), (ties == 3).nonzero()"
    )
    check_expression(expression, x=x, ties=ties, holed=holed, d=dim)


def test_a_product_does_not_overflow_ahead_of_its_zero():
    x = torch.full((200,), 1e30, dtype=torch.float64)
    x[0] = 0
    check_expression("x.cumprod(0)", x=x)


def test_scatters_keep_the_order_of_repeated_indices():
    x, source = torch.randn(3, 40), torch.randn(3, 1500)
    index = torch.randint(40, (3, 1500))
    expression = "x.scatter(1, i, s), x.scatter_add(1, i, s), x.t().index_add(0, i[0], s.t())"
    check_expression(expression, x=x, s=source, i=index, tol=0)


@pytest.mark.parametrize("count", [1024, 2100])
def test_suppression_across_bands(count):
    corners = torch.rand(count, 2) * 100
    boxes = torch.cat([corners, corners + 5 + torch.rand(count, 2) * 10], 1)
    check_expression("torch.ops.torchvision.nms(b, s, 0.3)", b=boxes, s=torch.randperm(count).float())


def test_a_large_window_is_averaged_precisely():
    x = torch.rand(1, 2, 300, 300) + 100
    want = torch.nn.functional.avg_pool2d(x.double(), 299, 1).float()
    model = check_expression("F.avg_pool2d(x, 299, 1)", x=x, tol=1e-2)
    harness.assert_same(model(x.numpy()), want, tol=3e-7)
