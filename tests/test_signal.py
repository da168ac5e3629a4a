"""unjit.signal, against the definitions written in torch."""

import hypothesis.strategies as st
import numpy as np
import pytest
import torch
from harness import assert_same
from hypothesis import given, settings
from torchaudio.functional import melscale_fbanks

import unjit
from unjit import signal


def reference(audio, window, step, nfft, power=2, center=True, padding="reflect"):
    if center:
        margins = (len(window) // 2, len(window) - len(window) // 2)
        audio = torch.nn.functional.pad(audio, margins, "reflect" if padding == "reflect" else "constant")
    return torch.fft.rfft(audio.unfold(-1, len(window), step) * window, nfft).abs().pow(power).mT


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.tuples(st.integers(1, 40), st.integers(1, 30), st.integers(0, 25), st.integers(70, 400)),
    st.fixed_dictionaries(
        {"power": st.sampled_from([1, 2]), "center": st.booleans(), "padding": st.sampled_from(["reflect", "zeros"])}
    ),
    st.sampled_from(["ft", "tf"]),
)
def test_spectrogram(sizes, options, layout):
    length, step, zeros, samples = sizes
    torch.manual_seed(samples)
    audio, window = torch.randn(2, samples), torch.rand(length)
    got = signal.spectrogram(audio, window=window, window_step=step, nfft=length + zeros, layout=layout, **options)
    want = reference(audio, window, step, length + zeros, **options)
    assert_same(got, want if layout == "ft" else want.mT)


def test_clips_may_differ_in_length_rank_and_dtype():
    clips = [torch.randn(1000), torch.randn(2, 3, 300).double(), (torch.randn(700) * 99).short(), torch.ones(0, 600)]
    results = signal.spectrogram([clip.numpy() for clip in clips])
    assert [result.shape for result in results] == [(257, 4), (2, 3, 257, 2), (257, 3), (0, 257, 3)]
    for got, clip in zip(results[:3], clips, strict=False):
        want = reference(clip.float().reshape(-1, clip.shape[-1]), torch.hann_window(512), 256, 512)
        assert isinstance(got, np.ndarray) and got.flags.c_contiguous
        assert_same(got, want.reshape(got.shape))


@pytest.mark.parametrize(("scale", "normalize", "layout"), [("slaney", True, "ft"), ("htk", False, "tf")])
def test_mel_spectrogram(scale, normalize, layout):
    audio = torch.randn(2, 5000) * torch.tensor([[1], [50]])
    filters = melscale_fbanks(257, 50, 7000, 40, 16000, "slaney" if normalize else None, scale).T
    want = filters @ reference(audio, torch.hann_window(400), 160, 512)
    want = want if layout == "ft" else want.mT
    options = {"freq_low": 50, "freq_high": 7000, "scale": scale, "normalize": normalize, "layout": layout}
    options |= {"window_length": 400, "window_step": 160, "nfft": 512}
    assert_same(signal.mel_spectrogram(audio, 16000, 40, **options), want, tol=1e-4)
    relative = 10 * (want / want.amax((1, 2), keepdim=True)).log10()
    assert_same(signal.mel_spectrogram(audio, 16000, 40, decibels=True, **options), relative, tol=1e-4)
    fixed = signal.mel_spectrogram(audio, 16000, 40, decibels={"reference": 2, "cutoff_db": 5}, **options)
    assert_same(fixed, (10 * (want / 2).log10()).clamp(min=5), tol=1e-4)


def test_to_decibels():
    levels = np.array([100, 1, 0, -1, np.nan], np.float32)
    got = signal.to_decibels(levels, multiplier=20, reference=10, cutoff_db=-80)
    assert_same(got, np.array([20, -20, -80, -80, np.nan], np.float32))
    got = signal.to_decibels([levels[:3], np.zeros(2), np.array([[[1, 10]], [[1000, 1]]]), np.zeros((2, 0))])
    want = [[0, -20, -200], [-200, -200], [[[-10, 0]], [[0, -30]]], [[], []]]
    assert_same(got, [np.array(item, np.float32) for item in want])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nfft": 100}, r"`nfft` must be from the window's length \(512\)"),
        ({"window_length": 2**60}, "`nfft` must be"),
        ({"window_step": 0}, "`window_step` must be at least 1, not 0"),
        ({"window_step": -1}, "`window_step`"),
        ({"power": 3}, "`power` must be 1 or 2, not 3"),
        ({"layout": "x"}, '`layout` must be "ft" or "tf", not "x"'),
        ({"window": [1, 2], "window_length": 3}, "`window` must be"),
        ({"hop": 3}, "no setting 'hop'"),
        ({"decibels": {"reference": 0}}, "`reference` must be"),
        ({"freq_high": 9000}, "between 0 and 8000"),
        ({"filters": 0}, "number of filters"),
        ({"window_length": 2000}, "need 1001 samples or more"),
    ],
)
def test_wrong_settings(options, message):
    with pytest.raises(unjit.Error, match=message):
        signal.mel_spectrogram(np.zeros(1000), 16000, **options)
