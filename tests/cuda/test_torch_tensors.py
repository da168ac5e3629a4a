"""torch's own CUDA tensors and streams. Only a real GPU has them, so scripts/gpu-check is what runs these."""

import io

import pytest
import torch
from harness import saved
from torch import nn

import unjit

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a real GPU")

#: About a tenth of a second, in which work that fails to wait gets ahead.
CYCLES = 200_000_000
DOUBLE = "def forward(x: Tensor):\n    return x * 2"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_network_gives_torchs_result_call_after_call(dtype):
    layers = nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Flatten(), nn.Linear(32 * 14 * 14, 64)
    module = nn.Sequential(*layers).to(dtype).eval()
    model = unjit.load(saved(module), "cuda")
    for batch in (4, 4, 4, 4, 3, 4):
        x = torch.randn(batch, 16, 16, 16, dtype=dtype, device="cuda")
        torch.testing.assert_close(model(x), module.cuda()(x).detach(), rtol=3e-2, atol=3e-2)


def test_a_call_waits_for_the_side_stream_that_writes_its_argument():
    model, x = unjit.load(saved(DOUBLE), "cuda"), torch.zeros(1000, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(CYCLES)
        y = model(x.fill_(1))
    assert y.sum() == 2000


def test_the_module_runs_on_torchs_stream_and_does_not_wait():
    from unjit.torch import load

    module, side = load(io.BytesIO(saved(nn.Tanh())), "cuda"), torch.cuda.Stream()
    with torch.cuda.stream(side):
        x = torch.zeros(1000, device="cuda")
        for _ in range(4):
            module(x)
        torch.cuda._sleep(CYCLES)
        y = module(x.fill_(1))
        assert not side.query()
        torch.testing.assert_close(y, x.tanh())


def test_a_result_that_a_side_stream_reads_outlasts_the_next_call():
    model, side = unjit.load(saved(DOUBLE), "cuda"), torch.cuda.Stream()
    ones, zeros = torch.ones(1000, device="cuda"), torch.zeros(1000, device="cuda")
    y = model(ones)
    with torch.cuda.stream(side):
        torch.cuda._sleep(CYCLES)
        total = y.sum()
    y.record_stream(side)
    del y
    model(zeros)
    side.synchronize()
    assert total == 2000
