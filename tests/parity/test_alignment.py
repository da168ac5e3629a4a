"""CTC losses and forced alignment."""

import pytest
import torch
import torchaudio
from harness import Call, check, check_expression

LOSS = """
def forward(x: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, blank: int):
    losses = [torch.ctc_loss(x, targets, frames, lengths, blank, how, how == 2) for how in range(3)]
    return losses, torch.ctc_loss(x, targets, frames, lengths, blank, 0, True)
"""


def scores(*sizes, dtype=torch.float32):
    return torch.randn(sizes, dtype=dtype).log_softmax(-1)


def test_the_loss_of_random_transcripts():
    """Few classes make repeats. Some transcripts are empty, and some too long for their frames."""
    calls = []
    for blank, dtype in [(0, torch.float32), (3, torch.float64)] * 3:
        frames, lengths = torch.randint(1, 10, (6,)), torch.randint(6, (6,))
        padded = torch.randint(3, (6, 5)) + (blank == 0)
        joined = torch.cat([row[:length] for row, length in zip(padded, lengths, strict=True)]).int()
        calls += [(scores(9, 6, 4, dtype=dtype), targets, frames, lengths, blank) for targets in (padded, joined)]
    check(LOSS, *calls)


def test_the_loss_of_edges():
    x, targets, lengths = scores(4, 2, 3), torch.tensor([[1, 2], [2, 2]]), torch.tensor
    check(
        LOSS,
        (x, targets, lengths([0, 0]), lengths([0, 1]), 0),
        (x[:, 0], targets[0], lengths(4), lengths(2), 0),
        (x.index_fill(2, lengths(1), -torch.inf), targets, lengths([4, 4]), lengths([2, 2]), 0),
        Call((x, targets, lengths([5, 4]), lengths([2, 2]), 0), raises=True),
        Call((x, targets, lengths([4, 4]), lengths([3, 2]), 0), raises=True),
        Call((x, targets, lengths([4]), lengths([2]), 0), raises=True),
        Call((x, targets, lengths([4, 4]), lengths([2, 2]), 3), raises=True),
        Call((x, targets.flatten(), lengths([4, 4]), lengths([2, 1]), 0), raises=True),
    )
    check_expression("torch.ctc_loss(x, y, [4, 3], [2, 1]), torch._ctc_loss(x, y, [4, 3], [2, 1])[0]", x=x, y=targets)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_forced_alignment(dtype):
    def align(x: torch.Tensor, targets: torch.Tensor):
        lengths = torch.tensor([x.size(1)]), torch.tensor([targets.size(1)])
        return torch.ops.torchaudio.forced_align(x, targets, lengths[0], lengths[1], 0)

    calls = [(scores(1, frames, 4).to(dtype), torch.randint(1, 4, (1, 6))) for frames in (11, 12, 40, 200)]
    ties = (torch.randint(-2, 0, (1, 14, 4)).to(dtype), torch.tensor([[1, 2, 2, 3]]).int())
    check(align, *calls, ties, Call((scores(1, 2, 4).to(dtype), torch.tensor([[1, 1]])), raises=True))


def test_overdrive():
    def distort(x: torch.Tensor):
        return torchaudio.functional.overdrive(x, 10.0, 30.0)

    check(distort, torch.randn(2, 300) * 0.3, torch.randn(1, 1).double(), tol=1e-4)
