"""torchvision's operators."""

import pytest
import torch
import torchvision
from harness import check, check_expression

assert torchvision.extension._has_ops()


def boxes(count: int, extent: float) -> torch.Tensor:
    corners = (torch.rand(count, 2) * 1.2 - 0.2) * extent
    return torch.cat([corners, corners + torch.rand(count, 2) * extent * 0.6 + 0.1], 1)


def test_nms():
    def forward(found: torch.Tensor, scores: torch.Tensor, threshold: float):
        return torch.ops.torchvision.nms(found, scores, threshold)

    calls = [(boxes(n, 50), torch.randint(20, (n,)).float(), t) for n, t in ((400, 0.5), (60, 0.0), (0, 0.5), (1, 0.5))]
    # The overlap is 0.4 rounded to float32, which is above 0.4.
    on_the_edge = torch.tensor([[0.0, 0, 10, 1], [0, 0, 4, 1], [3, 3, 3, 3]])
    calls += [(on_the_edge, torch.ones(3), 0.4), (boxes(50, 9).double(), torch.rand(50).double(), 0.3)]
    check(forward, *calls)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "call",
    [
        "roi_align(x, regions, 0.5, 3, 2, 2, False)",
        "roi_align(x, regions, 0.5, 2, 2, -1, True)",
        "roi_align(x, regions[:0], 1.0, 2, 2, 0, False)",
        "roi_pool(x, regions, 0.5, 3, 2)",
        "ps_roi_align(x, regions, 0.5, 3, 2, -1)",
        "ps_roi_pool(x, regions, 0.5, 2, 3)",
    ],
)
def test_regions(call, dtype):
    regions = torch.cat([torch.randint(2, (40, 1)), boxes(40, 24)], 1).to(dtype)
    check_expression(f"torch.ops.torchvision.{call}", x=torch.randn(2, 18, 9, 12, dtype=dtype), regions=regions)


@pytest.mark.parametrize(("groups", "shifts", "masked"), [(1, 1, False), (2, 3, True)])
def test_deformable_convolution(groups, shifts, masked):
    settings = f"2, 1, 1, 0, 1, 2, {groups}, {shifts}, {masked}"
    check_expression(
        f"torch.ops.torchvision.deform_conv2d(x, weight, offsets, mask, bias, {settings})",
        x=torch.randn(2, 6, 7, 8),
        weight=torch.randn(4, 6 // groups, 3, 2),
        offsets=torch.randn(2, 12 * shifts, 4, 6) * 2,
        mask=torch.rand(2, 6 * shifts, 4, 6),
        bias=torch.randn(4),
    )


def test_rotated_overlap():
    found = torch.rand(30, 5) * torch.tensor([10, 10, 9, 9, 720]) - torch.tensor([0, 0, -1, -1, 360])
    found[0, 2] = 0
    overlap = "torch.ops.torchvision.box_iou_rotated"
    check_expression(f"{overlap}(x, x[:9]), {overlap}(x[:0], x), {overlap}(x.double(), x.double())", x=found, tol=1e-4)
