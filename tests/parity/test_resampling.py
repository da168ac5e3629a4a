"""Resizing and grid sampling."""

import pytest
import torch
import torch.nn.functional as F
from harness import check, check_expression
from tables import check_line, lines

MODES = [(mode, rank, None, False) for mode in ("nearest", "nearest-exact") for rank in (1, 2, 3)]
MODES += [(mode, 2, False, True) for mode in ("bilinear", "bicubic", "lanczos")] + [("bilinear", 2, True, True)]
for corners in (False, True):
    MODES += [
        (m, rank, corners, False) for m, rank in (("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3))
    ]


def images(rank: int, count: int, dtype=torch.float32):
    """Of random sizes, and channels-last by turns."""
    for index in range(count):
        x = (torch.rand(2, *torch.randint(3, 14, (rank,)).tolist(), [1, 3, 20][index % 3]) * 255).to(dtype)
        yield x.movedim(-1, 1) if index % 2 else x.movedim(-1, 1).contiguous()


@pytest.mark.parametrize(("mode", "rank", "corners", "antialias"), MODES)
def test_random_resizes(mode, rank, corners, antialias):
    settings = f"mode='{mode}', align_corners={corners}, antialias={antialias}"
    source = f"""
        def forward(x: Tensor, sizes: List[int], scales: List[float]):
            return F.interpolate(x, sizes, {settings}), F.interpolate(x, scale_factor=scales, {settings})
    """
    dtypes = [torch.float32, torch.float64] + [torch.uint8] * (rank == 2)
    scales = torch.tensor([0.4, 0.75, 1.0, 1.05, 1.7, 2.0, 2.05, 3.0], dtype=torch.float64)
    if (mode, rank) == ("nearest", 3):
        # Where these keep or double a size, PyTorch's result depends on the memory format.
        scales[[3, 6]] = 1.5
    calls = [
        (x, torch.randint(1, 24, (rank,)).tolist(), scales[torch.randint(8, (rank,))].tolist())
        for dtype in dtypes
        for x in images(rank, 6, dtype)
    ]
    check(source, *calls)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "rank"), [("bicubic", 2), *((m, r) for m in ("bilinear", "nearest") for r in (2, 3))])
def test_random_grids(mode, rank, padding):
    def forward(x: torch.Tensor, grid: torch.Tensor, mode: str, padding: str):
        return [F.grid_sample(x, grid, mode, padding, corners) for corners in [False, True]]

    inputs = [*images(rank, 4), *images(rank, 1, torch.float64), torch.randn(2, 2, *[1] * rank)]
    check(forward, *((x, torch.randn(2, *[5] * rank, rank, dtype=x.dtype) * 1.5, mode, padding) for x in inputs))


@pytest.mark.parametrize(
    "expression",
    lines("""
        F.affine_grid(theta[:, :2, :3], [2, 1, 4, 5], True), F.affine_grid(theta, [2, 1, 3, 1, 2], False)
        F.interpolate(x[:0], [3, 3], mode="bilinear"), F.grid_sample(x[:0], x[:0, :, :, :2], align_corners=True)
        F.interpolate(last, [3, 9]).stride(), F.interpolate(last, [3, 9], mode="bicubic").stride()
        torch.ops.aten.__interpolate(x, None, 1.7, "bilinear"), torch.ops.aten.__interpolate(x, [2, 3], None, "area")
        torch.ops.aten.__interpolate(x, None, [1.7, 0.6], "bicubic", False, False)
        torch.ops.aten.__interpolate(x, 9, None)
    """),
)
def test_expression(expression):
    x = torch.randn(2, 4, 5, 7)
    check_line(expression, {"x": x, "last": x.to(memory_format=torch.channels_last), "theta": torch.randn(2, 3, 4)})


def test_a_photo_shrinks_to_the_same_bytes():
    photo = torch.randint(256, (1, 3, 240, 333), dtype=torch.uint8)
    check_expression("[F.interpolate(x, [37, 50], mode=m, antialias=True) for m in ['bilinear', 'bicubic']]", x=photo)


def test_half_precision_is_sampled_in_single():
    check_expression("F.interpolate(x, [9, 9], mode='bilinear')", x=torch.randn(1, 2, 4, 5).half(), tol=2e-3)
