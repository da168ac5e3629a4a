"""Sorting, searching, order statistics and histograms."""

import pytest
import torch
from harness import check
from tables import check_line, lines, numbers


def pool(dtype=torch.float32):
    holed = torch.randn(4, 7)
    holed[0], holed[1, 2], holed[1, 5] = torch.nan, torch.nan, torch.nan
    return {
        "ties": numbers(dtype, 9, 3, 2).permute(1, 0, 2),
        "x": torch.randperm(120).view(4, 5, 6).to(dtype),
        "s": numbers(dtype),
        "holed": holed,
        "odd": torch.tensor([0.0, torch.nan, -0.0, torch.inf, -torch.nan, -torch.inf, 0.0, -1e-40]),
        "points": torch.randn(50, 2),
        "edges": torch.tensor([-1.0, 0.0, 0.25, 2.0]),
        "q": torch.tensor([0.0, 0.3, 0.5, 1.0]),
    }


ANY_DTYPE = """
    ties.sort(stable=True, dim=1), ties.sort(stable=True, dim=0, descending=True), x.argsort(), x.msort(), s.sort()
    x.topk(2), x.topk(3, 0, False), x.topk(0), s.topk(1), x[:0].sort(0), x.kthvalue(2, 1), s.kthvalue(1, 0, True)
    ties.median(1), ties.median(0, True), x.median(), s.median(0), ties.mode(1), ties.mode(-1, True), s.mode()
    torch.unique(ties, return_inverse=True, return_counts=True)
    torch.unique(s, return_inverse=True), torch.unique(x[:0])
    torch.unique(ties[0], return_inverse=True, return_counts=True, dim=0), torch.unique(ties, dim=-1)
    torch.unique_consecutive(ties, True, True), torch.unique_consecutive(ties[0, :, :1], True, True, 0)
    torch.searchsorted(ties.sort()[0], ties), torch.searchsorted(x[0, 0], x, side="right", sorter=x[0, 0].argsort())
    torch.bucketize(ties, edges, right=True, out_int32=True)
    torch.bucketize(0.25, edges), torch.searchsorted(edges[:0], s)
    torch.isin(x, ties), torch.isin(ties, 2, invert=True), torch.isin(2, ties), torch.isin(x, ties[:0])
"""

FLOATS = """
    odd.sort(stable=True), odd.sort(stable=True, descending=True), odd.double().argsort(stable=True), odd.topk(3)[0]
    holed.median(1), holed.nanmedian(1)[0], holed.median(), holed.nanmedian(), holed[:0].median()
    torch.unique(odd, return_counts=True), torch.isin(odd, odd[:4]), torch.bucketize(odd, edges)
    holed.quantile(q, 1), holed.nanquantile(q, 1, True)
    holed.nanquantile(0.4), x.quantile(q, keepdim=True), s.quantile(q, 0)
    [x.quantile(q, 1, interpolation=way) for way in ["lower", "higher", "nearest", "midpoint"]]
    ties.long().flatten().bincount(), ties.int().flatten().bincount(x.flatten()[:54], 9), q[:0].long().bincount(None, 2)
    torch.searchsorted(holed, holed.flip(1)), torch.histogram(points, edges[[0, 2, 1, 3]])
    points.histc(7), ties.histc(3, 1, 4), s.histc(4), points[:0].histc(2), odd.histc(2, -1, 1)
    torch.histogram(points, 5), torch.histogram(ties, edges, weight=ties), torch.histogram(s, 3, density=True)
    torch.histogram(points, 4, range=[-1.0, 2.0], density=True), torch.histogram(points[:0], 2)
    torch.histogramdd(points, [3, 2], density=True), torch.histogramdd(points, [edges, q], weight=points[:, 0])
"""

REFUSED = """
    x.topk(7)
    x.kthvalue(0)
    x[:0].median(0)
    x.quantile(1.5)
    torch.searchsorted(x, ties)
    (-x).long().flatten().bincount()
    odd.histc()
"""


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float32, torch.float64])
@pytest.mark.parametrize("expression", lines(ANY_DTYPE))
def test_every_dtype(expression, dtype):
    check_line(expression, pool(dtype))


@pytest.mark.parametrize("expression", lines(FLOATS))
def test_floats(expression):
    check_line(expression, pool())


@pytest.mark.parametrize("expression", lines(REFUSED))
def test_refused(expression):
    check_line(expression, pool(), raises=True)


def test_long_rows_keep_all_the_bits_of_their_keys():
    def forward(x: torch.Tensor, k: int):
        return x.topk(k), x.topk(k, largest=False), x.sort(stable=True, descending=True)

    keys = torch.randperm(15000).view(3, 5000) - 7000
    check(forward, (keys + (1 << 62), 10), (keys << 50, 1), (keys.float(), 700), (torch.arange(9000.0), 5))
