"""Softmax, and the norms that use their input's own statistics."""

import pytest
import torch
from harness import Call, check, check_expression
from torch import nn

FLOATS = [(torch.float32, 1e-5), (torch.float64, 1e-12), (torch.float16, 2e-3), (torch.bfloat16, 2e-2)]


@pytest.mark.parametrize(("dtype", "tol"), FLOATS)
def test_softmax_along_each_dimension_with_special_values(dtype, tol):
    x = 10 * torch.randn(4, 5, 21)
    x[0, 0, 0], x[1, 1, 1], x[2], x[3, 3, 3] = torch.nan, torch.inf, -torch.inf, -torch.inf
    source = """
    def forward(x: Tensor, dim: int):
        return x.softmax(dim), x.log_softmax(dim), torch._safe_softmax(x, dim), x.softmax(dim, torch.float64)
    """
    x = x.to(dtype)
    calls = [(x, 0), (x, 1), (x, -1), (x.mT, 2), (x[:, :0], 1), (x[0, 1, 2], -1)]
    check(source, *calls, Call((x, 3), raises=True), Call((torch.arange(3), 0), raises=True), tol=tol)


@pytest.mark.parametrize(("dtype", "tol"), FLOATS)
def test_norms_in_each_layout(dtype, tol):
    source = """
    def forward(x: Tensor, w: Tensor, v: Tensor):
        rows = F.layer_norm(x, x.shape[2:], w, w), F.layer_norm(x, x.shape[3:]), torch.rms_norm(x, x.shape[2:], w)
        return rows, torch.group_norm(x, 3, v, v), F.instance_norm(x, None, None, v)
    """
    x, w, v = (torch.randn(size).to(dtype) for size in [(2, 6, 5, 7), (5, 7), (6,)])
    calls = [(x, w, v), (x.contiguous(memory_format=torch.channels_last), w, v), (x.mT, w.mT, v)]
    check(source, *calls, Call((x, w.mT, v), raises=True), Call((x[:, :4], w, v[:4]), raises=True), tol=4 * tol)


def test_norms_have_the_strides_of_pytorch():
    x = torch.randn(2, 6, 5, 7).contiguous(memory_format=torch.channels_last)
    norms = "x.softmax(1), F.layer_norm(x, [7]), torch.group_norm(x, 2), torch.group_norm(x[:, :, 0], 2)"
    check_expression(f"[y.stride() for y in [{norms}, F.instance_norm(x)]]", x=x)


def test_native_norms_return_their_statistics():
    x, v = torch.randn(2, 6, 5), torch.randn(6)
    check_expression("torch.native_layer_norm(x, sizes, None, None, 0.1)", x=x, sizes=[6, 5])
    check_expression("torch.native_group_norm(x, v, v, 2, 6, 5, 3, 0.1)", x=x, v=v)


@pytest.mark.parametrize("own", [True, False])
def test_instance_norm_uses_or_updates_running_statistics(own):
    x, mean, variance = torch.randn(3, 4, 5, 2), torch.randn(4), torch.rand(4)
    call = "F.instance_norm(x, mean, variance, None, None, own, 0.3)"
    check_expression(call, x=x, mean=mean, variance=variance, own=own)


@pytest.mark.parametrize(("dim", "gain"), [(0, (2, 1, 1)), (1, (1, 3, 1)), (2, (1, 1, 4)), (-1, ())])
def test_weight_norm(dim, gain):
    calls = "torch._weight_norm(v, g, dim), torch.norm_except_dim(v, 1, dim)"
    check_expression(calls, v=torch.randn(2, 3, 4), g=torch.randn(gain), dim=dim)


class NormOfSum(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.norm = norm
        for parameter in norm.parameters():
            nn.init.normal_(parameter)

    def forward(self, x, y):
        return self.norm(x + y)


@pytest.mark.parametrize("kind", [nn.LayerNorm, nn.RMSNorm])
def test_norm_of_a_sum_takes_any_terms(kind):
    x, y = torch.randn(2, 19, 19), torch.randn(2, 19, 19)
    calls = [(x, y), (x, y[0]), (x[0], y), (x.mT, y), (x, y.long()), (x[:0], y[:0])]
    check(NormOfSum(kind(19)), *calls, Call((x[..., :3], y[..., :3]), raises=True))


@pytest.mark.parametrize("groups", [1, 3, 6])
def test_group_and_instance_norms_between_convolutions(groups):
    norms = nn.GroupNorm(groups, 6), nn.InstanceNorm1d(6, affine=True)
    for parameter in (parameter for norm in norms for parameter in norm.parameters()):
        nn.init.normal_(parameter)
    model = nn.Sequential(nn.Conv1d(2, 6, 3), norms[0], nn.Conv1d(6, 6, 1), norms[1], nn.Conv1d(6, 2, 1))
    check(model, torch.randn(2, 2, 9), torch.randn(1, 2, 3001), tol=1e-4)
