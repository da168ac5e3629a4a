"""One real model of each kind that unjit exists for."""

from importlib.util import find_spec
from pathlib import Path

import torch
import torchvision
from suite import Call, Case, case
from torch import nn


def voice(samples: int, rate: int = 16000) -> torch.Tensor:
    """A buzz with a wandering pitch and a syllable-like envelope, in light noise."""
    t = torch.arange(samples) / rate
    phase = 2 * torch.pi * torch.cumsum(130 + 30 * torch.sin(2 * torch.pi * 3 * t), 0) / rate
    buzz = sum(torch.sin(k * phase) / k for k in range(1, 20))
    return 0.2 * buzz * torch.sin(2 * torch.pi * 2.5 * t).abs() + 0.005 * torch.randn(samples)


@case("first/silero_vad")
def silero_vad() -> Case:
    """The published file as it ships: scripted, stateful, several methods, input checks."""
    path = Path(find_spec("silero_vad").submodule_search_locations[0]) / "data" / "silero_vad.jit"
    chunks = [(chunk[None], 16000) for chunk in voice(512 * 12).split(512)]
    return Case(
        path,
        [
            *chunks,
            Call(method="reset_states"),
            *chunks[4:7],
            Call((torch.zeros(1, 100), 16000), raises=True),
            (voice(512, 8000).reshape(2, 256), 8000),
            Call((voice(16000)[None], 16000), method="audio_forward"),
        ],
        tol=1e-3,
    )


@case("first/resnet18")
def resnet18() -> Case:
    model = torchvision.models.resnet18()
    for _ in range(20):  # gives the batch norms real statistics
        with torch.no_grad():
            model(torch.randn(2, 3, 96, 96))
    image = torch.randn(1, 3, 224, 224)
    calls = [(image,), (torch.randn(3, 3, 224, 224),), (torch.randn(1, 3, 200, 224),)]
    return Case(torch.jit.trace(model.eval(), image), calls, inputs=[("image", ("batch", 3, None, 224))])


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
    calls = [(voice(30 * 16000)[None],), (voice(2 * 12345).reshape(2, -1),)]
    return Case(torch.jit.script(LogMel()), calls, inputs=[("audio", ("batch", "samples"))], tol=5e-4)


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
    calls = [(torch.randn(1, 32), limit) for limit in (200, 7, 0)]
    return Case(torch.jit.script(Decoder()), calls)
