"""Fourier transforms and audio features."""

import torch
import torchaudio.transforms as T
from suite import Case, case
from torch import Tensor, nn


class Stft(nn.Module):
    def __init__(self, n_fft: int, hop: int, window: Tensor) -> None:
        super().__init__()
        self.n_fft, self.hop = n_fft, hop
        self.register_buffer("window", window)

    def forward(self, x: Tensor) -> Tensor:
        return torch.stft(x, self.n_fft, self.hop, len(self.window), self.window, return_complex=True)


@case("spectral/stft_512", n_fft=512, hop=128, batch=8, samples=160000)
@case("spectral/stft_400", n_fft=400, hop=160, batch=1, samples=480000)
@case("spectral/stft_4096", n_fft=4096, hop=1024, batch=2, samples=441000)
def stft(n_fft: int, hop: int, batch: int, samples: int) -> Case:
    return Case(torch.jit.script(Stft(n_fft, hop, torch.hann_window(n_fft))), (torch.randn(batch, samples),), tol=1e-5)


class Gate(Stft):
    def forward(self, x: Tensor) -> Tensor:
        spectrum = torch.stft(x, self.n_fft, self.hop, window=self.window, return_complex=True)
        level = spectrum.abs()
        mask = torch.sigmoid(level - level.mean(-1, keepdim=True))
        return torch.istft(spectrum * mask, self.n_fft, self.hop, window=self.window, length=x.size(-1))


@case("spectral/noise_gate")
def noise_gate() -> Case:
    return Case(torch.jit.script(Gate(1024, 256, torch.hann_window(1024))), (torch.randn(2, 160000),))


FEATURES = {
    "spectrogram_db": lambda: nn.Sequential(T.Spectrogram(1024, 800, 200), T.AmplitudeToDB(top_db=80.0)),
    "mfcc": lambda: T.MFCC(melkwargs={"n_fft": 512, "hop_length": 160, "n_mels": 64}),
}


@case("spectral/spectrogram_db", kind="spectrogram_db", tol=2e-3)
@case("spectral/mfcc", kind="mfcc", tol=1e-4)
def torchaudio_feature(kind: str, tol: float) -> Case:
    return Case(torch.jit.script(FEATURES[kind]()), (torch.randn(4, 160000),), tol)
