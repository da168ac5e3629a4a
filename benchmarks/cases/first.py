"""A classifier, an audio front end and a decoding loop. silero.py times a fourth kind."""

import torch
import torchvision
from _zoo import speech
from suite import Case, case
from torch import nn


@case("first/resnet18")
def resnet18() -> Case:
    model = torchvision.models.resnet18()
    for _ in range(20):  # gives the batch norms real statistics
        with torch.no_grad():
            model(torch.randn(2, 3, 96, 96))
    image = torch.randn(1, 3, 224, 224)
    return Case(torch.jit.trace(model.eval(), image), (image,))


class LogMel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        from torchaudio.functional import melscale_fbanks

        self.register_buffer("window", torch.hann_window(400))
        self.register_buffer("filters", melscale_fbanks(201, 0, 8000, 80, 16000, "slaney", "slaney").T.contiguous())

    def forward(self, audio: torch.Tensor) -> torch.Tensor:
        power = torch.stft(audio, 400, 160, window=self.window, return_complex=True).abs() ** 2
        level = (self.filters @ power).clamp(min=1e-10).log10()
        return torch.maximum(level, level.max() - 8.0)


@case("first/log_mel")
def log_mel() -> Case:
    return Case(torch.jit.script(LogMel()), (speech(1, 30 * 16000),), tol=5e-4)


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.cell, self.out = nn.Embedding(50, 32), nn.GRUCell(32, 32), nn.Linear(32, 50)

    def forward(self, state: torch.Tensor, limit: int) -> tuple[torch.Tensor, list[int]]:
        token, tokens = 1, torch.jit.annotate(list[int], [])
        while len(tokens) < limit:
            state = self.cell(self.embed(torch.tensor([token])), state)
            token = int(self.out(state).argmax())
            if token == 0:
                break
            tokens.append(token)
        return state, tokens


@case("first/greedy_decoder")
def greedy_decoder() -> Case:
    states = torch.randn(3, 32)
    return Case(torch.jit.script(Decoder()), (states[:1], 200))
