"""Reads and writes at places that tensors name."""

import pytest
import torch
from harness import check
from tables import DTYPES, check_line, lines, numbers


def pool(dtype=torch.float32):
    return {
        "x": numbers(dtype, 5, 3, 4).permute(1, 2, 0),
        "y": numbers(dtype, 3, 4, 5),
        "s": numbers(dtype),
        "table": torch.randn(6, 4),
        "i": torch.tensor([2, 0, 2]),
        "once": torch.tensor([2, 0, 1]),
        "back": torch.tensor([[-1], [0]]),
        "places": torch.randint(3, (2, 4, 3)),
        "mask": torch.rand(3, 4) < 0.5,
        "bags": torch.tensor([0, 0, 2]),
    }


ANY_DTYPE = """
    x[i], x[:, back, i], x[back, :, i.int()], x[mask], x[i[:0]], x[:, mask[0], i[:1]]
    x.index_select(-1, i), x.index_select(1, i[0]), s.index_select(0, i[1]), x.gather(1, places), s.gather(0, i[1:2])
    x.index_put([mask], s), x.index_put([i], y, True), x.index_copy(0, once, y), x.index_fill(2, -i, 1)
    x.scatter(0, once.view(3, 1, 1).expand(3, 4, 5), y), x.scatter(2, places, 1), x.scatter_add(1, places, y)
    x.nonzero(), s.nonzero(), x[:0].nonzero(), torch.where(x), x.masked_select(mask[:, :, None]), x.take(back)
"""

SOME_DTYPES = """
    x.index_add(0, i, y, alpha=2), s.index_add(0, i[1:2], s), x.index_fill(1, i, s), s.index_fill(0, i[1], 3)
    x.take_along_dim(places[:1], 2), y.take_along_dim(places), s.masked_select(s > 1)
    x.take_along_dim(back[:, :, None], 0)
    x.masked_scatter(mask[:, :1, None], y), x.index_put([s > 1], s)
    x.put(back, y[0, 0, :2]), x.clone().put_(i, y[0, 0, :3], True)
    torch.nonzero_static(x, size=3), torch.nonzero_static(x, size=70, fill_value=7), x.argwhere(), torch.where(s)
    x.scatter(1, places, y, reduce="multiply"), x.scatter(1, places, 2, reduce="add"), x.scatter(0, i[:0], y)
    x[:, :3, :3].fill_diagonal_(7), y.view(20, 3).fill_diagonal_(8, True), x[0].fill_diagonal_(9)
    x.scatter_(2, places, 1), y.index_add_(0, i, x), x.index_put_([mask], s), y.masked_scatter_(x > 1, x)
"""

EMBEDDINGS = """
    F.embedding(places, table), F.embedding(i[0], table, 2), F.embedding(i[:0], table)
    F.embedding(places, table, max_norm=1.5), F.embedding(i, table, max_norm=0.5, norm_type=1.0)
    [F.embedding_bag(i, table, bags, mode=mode) for mode in ["sum", "mean", "max"]]
    [F.embedding_bag(places[0], table, mode=mode, padding_idx=-5) for mode in ["sum", "mean", "max"]]
    F.embedding_bag(i, table, bags, mode="sum", per_sample_weights=table[0, :3])
    F.embedding_bag(i[:2], table, bags, include_last_offset=True)
"""

REFUSED = """
    x[i + 1]
    x[back - 3]
    x[mask.t()]
    x[:, i, i[:2]]
    x.index_select(0, -i)
    x.gather(0, places[:, :, :1].repeat(1, 2, 1))
    x.scatter(0, places + 3, y)
    x.index_add(1, i, y)
    x.masked_scatter(x >= 0, y[0])
    F.embedding(i + 4, table)
    F.embedding_bag(i, table, bags + 1)
"""


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("expression", lines(ANY_DTYPE))
def test_every_dtype(expression, dtype):
    check_line(expression, pool(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
@pytest.mark.parametrize("expression", lines(SOME_DTYPES))
def test_stores(expression, dtype):
    check_line(expression, pool(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8])
@pytest.mark.parametrize("reduction", ["prod", "mean", "amax", "amin"])
def test_reductions(reduction, dtype):
    arguments = pool(dtype)
    arguments["y"] -= 2
    if dtype.is_floating_point:
        arguments["y"][0, 0, 0] = arguments["x"][2, 1, 1] = torch.nan
    forms = [f"x.scatter_reduce(1, places, y, '{reduction}', ", f"x.index_reduce(0, i, y, '{reduction}', "]
    check_line(", ".join(f"{form}include_self={own})" for form in forms for own in (True, False)), arguments)


@pytest.mark.parametrize("expression", lines(EMBEDDINGS))
def test_embeddings(expression):
    check_line(expression, pool())


@pytest.mark.parametrize("expression", lines(REFUSED))
def test_refused(expression):
    check_line(expression, pool(), raises=True)


def test_writes_in_a_loop_reach_every_view():
    def forward(x: torch.Tensor, rows: torch.Tensor):
        column = x[:, 1]
        for step in range(3):
            x[rows, step] = x[rows - 1, step] + 1
            x[1:][x[1:] > 1.5] = 0.0
        return column

    check(forward, (torch.randn(5, 4), torch.tensor([3, 0])))


def test_random_advanced_indices():
    def forward(x: torch.Tensor, indices: list[torch.Tensor | None]):
        picked = torch.ops.aten.index(x, indices)
        return picked, torch.index_put(x, indices, picked, True)

    calls = []
    for kinds in torch.randint(4, (40, 3)).tolist():
        choices = [None, torch.randint(-3, 3, (2, 1)), torch.randint(-3, 3, (2,)), torch.tensor([True, False, True])]
        if any(kinds):
            calls.append((torch.randn(3, 3, 3, 3).permute(torch.randperm(4).tolist()), [choices[k] for k in kinds]))
    check(forward, *calls)
