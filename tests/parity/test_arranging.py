"""Factories, joins, padding, and the other copies that follow a fixed pattern."""

import pytest
import torch
from harness import check, check_expression
from tables import DTYPES, check_line, lines, numbers


def pool(dtype=torch.float32):
    return {
        "image": numbers(dtype, 2, 8, 4, 6),
        "last": numbers(dtype, 2, 8, 4, 6).contiguous(memory_format=torch.channels_last),
        "m": numbers(dtype, 5, 3).T,
        "v": numbers(dtype, 4),
        "s": numbers(dtype),
        "e": numbers(dtype, 0, 5),
        "counts": torch.tensor([2, 0, 3]),
    }


FACTORIES = """
    torch.zeros(2, 0), torch.ones([], dtype=torch.bool), torch.full([2], 7), torch.full([2], 0.5), torch.full([1], True)
    torch.zeros_like(last).stride(), torch.ones_like(m).stride(), torch.full_like(m, 2.7, dtype=torch.int8)
    torch.empty(2, 3, 4, 5, memory_format=torch.channels_last).stride(), torch.scalar_tensor(3)
    torch.empty_permuted([2, 3, 4], [2, 0, 1]).stride(), v.new_empty_strided([2, 3], [1, 4]).fill_(1).stride()
    counts.new_zeros([2]), counts.new_full([2], 1.5), m.new_ones([1, 2], dtype=torch.int16)
    torch.arange(5), torch.arange(5.0), torch.arange(7, -3, -4), torch.arange(1, 1), torch.arange(0, 1, 0.1)
    torch.arange(1 << 60, (1 << 60) + 5, 2), torch.arange(3, dtype=torch.float16), torch.range(1, 4)
    torch.arange(-1.5, 4.2, 1.5, dtype=torch.int32), torch.arange(0.5, 3.7, dtype=torch.int64)
    torch.arange(5, 3, -0.5, dtype=torch.int64)
    torch.linspace(-2, 7, 1), torch.linspace(0, 1, 0), torch.linspace(-1, 3, 50), torch.linspace(s, 9, 4)
    torch.linspace(-4.3, 7.9, 50, dtype=torch.int64), torch.linspace(0, 3j, 4), torch.logspace(0.5, 3, 7, 2.0)
    torch.logspace(0, 3, 4, dtype=torch.int64), torch.logspace(-1, 2, 7, dtype=torch.bfloat16)
    torch.linspace(-3, 100, 77, dtype=torch.float16), torch.linspace(0.1, 9, 300, dtype=torch.bfloat16)
    torch.eye(3), torch.eye(2, 4, dtype=torch.bool), torch.eye(0), F.one_hot(counts), F.one_hot(counts[0], 6)
    torch.tril_indices(3, 4, -1), torch.triu_indices(4, 3, 1, dtype=torch.int32), torch.tril_indices(0, 2)
"""

COPIES = """
    torch.cat([m, e, v[:0], m]), torch.cat([image, last], -1), torch.cat([v[:0]]), torch.stack([m, m], -1)
    F.pad(last, [1, 2, 0, 1, 2, -1], value=1.0), F.pad(e, [1, 1, 2, 0])
    F.pad(m, [-5, 2]), F.pad(image, [3, 1, -1, 2], "circular")
    m.repeat(2, 1, 3), m.tile([2]), s.repeat(0, 2), m.repeat_interleave(2), m.repeat_interleave(counts, 0)
    last.flip([1, -1]), s.flip(0), e.flip(1), m.roll(4), image.roll([-1, 9], [1, 3]), e.roll(1, 0)
    m.tril(), image.triu(-1), e.tril(2), v.diag(-2), m.diag(1), m.diag_embed(1, 2, 0), m.diagflat()
    torch.block_diag(m, s, v, e), F.pixel_shuffle(image, 2), F.pixel_unshuffle(last, 2), F.channel_shuffle(last, 4)
"""

SHAPES = """
    torch.cat([last, last[:, :3]], 1).stride(), torch.cat([last, image], 1).stride(), torch.cat([counts, v])
    F.pad(last, [1, 1]).stride(), F.pad(last, [1, 1, 1, 1], "reflect").stride(), F.pixel_shuffle(last, 2).stride()
    torch.hstack([v, s]), torch.hstack([m, m]), torch.vstack([v, v])
    torch.dstack([m, m]), torch.column_stack([counts, m])
    [m.rot90(turns) for turns in range(-1, 4)], image.rot90(1, [3, 1]), m.fliplr(), m.flipud()
    torch.meshgrid([v, s, v[1:]], indexing="xy")
    torch.meshgrid([v], indexing="xy"), torch.broadcast_tensors(m, s, m[:, :1])
    torch.cartesian_prod(v, v[:2], v[:1]), torch.cartesian_prod(v), torch.repeat_interleave(counts)
    [torch.combinations(v, r) for r in range(6)], torch.combinations(v, 3, True)
    F.unfold(image, [2, 3], [2, 1], [1, 2], [1, 2]), F.unfold(torch.complex(image, last)[0], [3, 3])
    F.fold(image.view(2, 12, 16), [5, 7], [2, 3], [1, 2], [0, 2], [1, 2]), F.fold(m[:2], [1, 6], [1, 2])
    m.clone().resize_(2, 2), v.clone().resize_(3, 2).view(-1)[:4], v.clone().resize_(1).resize_as_(v)
"""

REFUSED = """
    torch.cat([m, v])
    torch.stack([m, m.t()])
    torch.arange(3, 0)
    torch.full([1], 300, dtype=torch.int8)
    torch.zeros(-1)
    F.pad(image, [6, 0, 0, 0], "reflect")
    F.pad(image, [7, 0, 0, 0], "circular")
    F.pad(m, [-4, -2])
    F.one_hot(counts, 3)
    m.repeat_interleave(-counts, 0)
    F.pixel_shuffle(image, 3)
    F.unfold(image, [5, 1])
"""


@pytest.mark.parametrize("expression", lines(FACTORIES) + lines(SHAPES))
def test_expression(expression):
    check_line(expression, pool())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("expression", lines(COPIES))
def test_copies_of_every_dtype(expression, dtype):
    check_line(expression, pool(dtype))


@pytest.mark.parametrize("expression", lines(REFUSED))
def test_refused(expression):
    check_line(expression, pool(), raises=True)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_random_padding(mode):
    calls = []
    for rank in [1, 2, 3] * 12:
        x = torch.randn(2, *torch.randint(5, 8, (rank,)).tolist(), 3).movedim(-1, 1)
        calls.append((x if len(calls) % 2 else x.contiguous(), torch.randint(-2, 4, (2 * rank,)).tolist()))
    check(f"def forward(x: Tensor, pads: List[int]):\n    return F.pad(x, pads, '{mode}')", *calls)


def test_large_copies_are_shared_among_threads():
    x = torch.randn(2, 40, 40, 32).permute(0, 3, 1, 2)
    check_expression("torch.cat([x, x.flip(2)], 1), F.pad(x, [2, 3, 1, 4], 'reflect')", x=x)
