"""The pass finds the spectrogram chain in each spelling, and the fused step gives PyTorch's result."""

import io
import re

import pytest
import torch
import torchaudio.transforms as T
from harness import Call, assert_fused, check
from torch import Tensor, nn
from torchaudio.functional import melscale_fbanks

import unjit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Front(nn.Module):
    """Traces `tail(self, audio)`."""

    def __init__(self, tail):
        super().__init__()
        self.tail = tail
        self.register_buffer("window", torch.hann_window(64))
        self.register_buffer("filters", melscale_fbanks(33, 0, 4000, 10, 8000).T.contiguous())

    def stft(self, audio, **options):
        return torch.stft(audio, 64, 16, window=self.window, **({"return_complex": True} | options))

    def forward(self, audio):
        return self.tail(self, audio)


def whisper(m, audio):
    level = (m.filters @ m.stft(audio)[..., :-1].abs() ** 2).clamp(min=1e-10).log10()
    return (torch.maximum(level, level.max() - 1.0) + 4.0) / 4.0


def vocoder(m, audio):
    padded = nn.functional.pad(audio.unsqueeze(1), (24, 24), mode="reflect").squeeze(1)
    pairs = torch.view_as_real(m.stft(padded, center=False))
    return torch.log(torch.clamp(m.filters @ torch.sqrt(pairs.pow(2).sum(-1) + 1e-9), min=1e-5))


def by_parts(m, audio):
    pairs = m.stft(audio, return_complex=False, normalized=True)
    return (pairs[:, :, :, 0] ** 2 + pairs[:, :, :, 1] ** 2).transpose(1, 2) @ m.filters.t()


def real_and_imag(m, audio):
    spectrum = m.stft(audio) / 3
    return torch.log1p(torch.sqrt(spectrum.real * spectrum.real + spectrum.imag.square()))


def by_conjugate(m, audio):
    spectrum = m.stft(audio, pad_mode="constant")
    return nn.functional.linear((spectrum * spectrum.conj()).real.permute(0, 2, 1), m.filters)


def relative_to_each_clip(m, audio):
    power = m.stft(audio).abs().square()
    return 10 * power.clamp(min=0.1).log10() - 10 * power.amax((1, 2), keepdim=True).log10()


def by_norm(m, audio):
    return m.filters[None] @ torch.view_as_real(m.stft(audio)).norm(dim=-1).pow(0.3)


def by_unfold(m, audio):
    return torch.fft.rfft(audio.unfold(-1, 64, 20) * m.window).abs().unsqueeze(1)


def peak_of_each_frame(m, audio):
    level = m.stft(audio).abs()
    return level / level.amax(1, keepdim=True)


def product_over_frames(m, audio):
    return m.stft(audio[:, :512]).abs() @ m.filters.t()


def sum_over_bins(m, audio):
    return m.stft(audio, return_complex=False).pow(2).sum(1)


def spectrum_used_twice(m, audio):
    spectrum = m.stft(audio)
    return spectrum.abs(), spectrum.imag.clone()


def two_transforms(m, audio):
    padded = nn.functional.pad(audio, (3, 5))
    return m.stft(padded, center=False).abs() + m.stft(padded, center=False, normalized=True).abs()


def clips_swapped(m, audio):
    return m.stft(audio[:, :300].reshape(-1, 50)).abs().unflatten(0, (-1, 3)).transpose(0, 1) + 1


def steps(model, audio):
    """The fused spectrograms and the plain transforms of the plan."""
    return re.findall(r"= (spectrogram\[.*?\]|padded_stft|stft|real_fft)\(", model._plan((audio.numpy(),)))


@pytest.mark.parametrize(
    ("tail", "step"),
    [
        (whisper, "spectrogram[power, bands, map, peaks]"),
        (vocoder, "spectrogram[power, map, bands, map]"),
        (by_parts, "spectrogram[power, bands]"),
        (real_and_imag, "spectrogram[magnitude, map]"),
        (by_conjugate, "spectrogram[power, bands]"),
        (relative_to_each_clip, "spectrogram[power, peaks]"),
        (by_norm, "spectrogram[magnitude, map, bands]"),
        (by_unfold, "spectrogram[magnitude]"),
        (spectrum_used_twice, "padded_stft"),
    ],
)
def test_spellings(tail, step):
    audio = torch.randn(3, 700) * torch.tensor([[1], [10], [0.1]])
    model = check(Front(tail), audio, torch.randn(1, 64), torch.randn(2, 30000), trace=True, tol=1e-4)
    assert steps(model, audio) == [step]
    assert_fused(model, (audio,), step)
    # The plain ops would need room for the complex spectrum.
    if step.startswith("spectrogram"):
        run_within(model, audio, 3 * 33 * 44 * 8)


def run_within(model, audio, max_memory):
    file = io.BytesIO()
    model.save(file)
    unjit.load(file.getvalue(), max_memory=max_memory)(audio.numpy())


@pytest.mark.parametrize(
    "tail", [peak_of_each_frame, product_over_frames, sum_over_bins, two_transforms, clips_swapped]
)
def test_chains_that_only_look_alike(tail):
    check(Front(tail), torch.randn(2, 700), torch.randn(1, 600), trace=True)


class Scripted(Front):
    def forward(self, audio: Tensor):
        power = torch.stft(audio, 64, 16, window=self.window, return_complex=True).abs() ** 2
        level = (self.filters @ power).log()
        return level.clamp(min=level.max() - 3), power.size(-1)


def test_calls_that_the_kernel_does_not_take():
    spoilt = torch.randn(2, 500)
    spoilt[0, 100] = torch.nan
    calls = [torch.randn(500), torch.randn(500, 2).T, spoilt, torch.zeros(1, 99)]
    wrong = [torch.randn(2, 32), torch.randn(1, 1, 500), torch.randn(2, 500).double()]
    check(Scripted(None), *calls, *(Call((x,), raises=True) for x in wrong))


@pytest.mark.parametrize(
    ("transform", "step"),
    [
        (lambda: T.Spectrogram(64, 50, 20, pad=7, power=1.0), "spectrogram[magnitude]"),
        (lambda: T.Spectrogram(64, normalized=True), "spectrogram[power]"),
        (lambda: T.MelSpectrogram(n_mels=20), "spectrogram[power, bands]"),
        (lambda: nn.Sequential(T.Spectrogram(128), T.AmplitudeToDB(top_db=20.0)), "spectrogram[power, map, peaks]"),
        (lambda: T.MFCC(n_mfcc=13, melkwargs={"n_mels": 32}), "spectrogram[power, bands, map, peaks]"),
    ],
)
@pytest.mark.parametrize("trace", [False, True])
def test_torchaudio_features(transform, step, trace):
    audio = torch.randn(2, 3, 3000) * torch.tensor([[[1]], [[30]]])
    others = [] if trace else [audio[0], audio[0, 0, :999]]
    assert steps(check(transform(), audio, *others, trace=trace, tol=1e-4), audio) == [step]


@pytest.mark.parametrize(
    "transform",
    [
        lambda: nn.Sequential(T.Spectrogram(power=None, normalized=True), T.InverseSpectrogram(normalized=True)),
        lambda: nn.Sequential(T.Spectrogram(64), T.GriffinLim(64, n_iter=2, rand_init=False)),
        lambda: T.Resample(3, 2),
    ],
)
def test_torchaudio_waveforms(transform):
    check(transform(), torch.randn(2, 1000), tol=1e-3)
