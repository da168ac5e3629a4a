"""Spectrograms and decibels with no model. They run on the kernel that a model's spectrogram runs on.

Each function takes a NumPy array or a torch tensor, or a list of them that may differ in length, and gives float32
results in the same form. Tensors on a GPU are transformed there.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._cuda import device_name

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["mel_spectrogram", "spectrogram", "to_decibels"]

_DECIBELS = {"multiplier": 10.0, "reference": None, "cutoff_db": -200.0}
_SPECTROGRAM = {
    "window": None,
    "window_length": 512,
    "window_step": 256,
    "nfft": None,
    "power": 2,
    "center": True,
    "padding": "reflect",
    "layout": "ft",
    "decibels": False,
    "threads": None,
}


class _Settings(TypedDict, total=False):
    window: ArrayLike | None
    window_length: int
    window_step: int
    nfft: int | None
    power: Literal[1, 2]
    center: bool
    padding: Literal["reflect", "zeros"]
    layout: Literal["ft", "tf"]
    decibels: bool | Mapping[str, float | None]
    threads: int | None


def spectrogram(audio: Any, *, device: Any = None, **settings: Unpack[_Settings]) -> Any:
    """From `[..., samples]` to `[..., nfft // 2 + 1, frames]`.

    window: the weights of a frame's samples; by default a periodic Hann window.
    window_length: that window's length; by default 512.
    window_step: the samples from one frame to the next; by default 256.
    nfft: the length of the transform, which zeros bring the window up to; by default the window's length.
    power: 1 for magnitudes, or the default 2 for their squares.
    center: whether frame `t` is centred on sample `t * window_step`, as by default, or else starts there.
    padding: what centred frames see beyond the ends; "reflect" by default, or "zeros".
    layout: "ft" by default, or "tf" for `[..., frames, bins]`.
    decibels: True, or a dict of `to_decibels`'s settings, converts the result in the same pass.
    threads: the most threads to use; by default as many as a model does.
    device: "cuda" or "cuda:N" takes arrays on the host to that GPU, and brings their results back.
    """
    return _native.spectrogram(audio, _complete(settings), None, _name(device))


def mel_spectrogram(
    audio: Any,
    sample_rate: float,
    filters: int = 128,
    *,
    freq_low: float = 0.0,
    freq_high: float | None = None,
    scale: Literal["slaney", "htk"] = "slaney",
    normalize: bool = True,
    device: Any = None,
    **settings: Unpack[_Settings],
) -> Any:
    """From `[..., samples]` to `[..., filters, frames]`. The other settings are `spectrogram`'s.

    The filters are triangles from `freq_low` to `freq_high` hertz, which is by default half the sample rate. With
    `normalize` each has an area of 1, and otherwise a height of 1.
    """
    band = {"sample_rate": sample_rate, "freq_low": freq_low, "freq_high": freq_high}
    shape = {"filters": filters, "scale": scale, "normalize": normalize}
    return _native.spectrogram(audio, _complete(settings), band | shape, _name(device))


def to_decibels(
    levels: Any,
    *,
    multiplier: float = 10.0,
    reference: float | None = None,
    cutoff_db: float = -200.0,
    threads: int | None = None,
    device: Any = None,
) -> Any:
    """`max(multiplier * log10(levels / reference), cutoff_db)`.

    The default reference is the largest element of the last two dimensions, or 1 if that is 0.
    """
    return _native.to_decibels(
        levels, {"multiplier": multiplier, "reference": reference, "cutoff_db": cutoff_db}, threads, _name(device)
    )


def _name(device: Any) -> str | None:
    return None if device is None else device_name(device)


def _over(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := given.keys() - defaults.keys():
        raise _native.Error(f"there is no setting {min(unknown)!r}; there are {', '.join(defaults)}")
    return {**defaults, **given}


def _complete(given: Mapping[str, Any]) -> dict[str, Any]:
    settings = _over(_SPECTROGRAM, given)
    if isinstance(decibels := settings["decibels"], Mapping):
        settings["decibels"] = _over(_DECIBELS, decibels)
    else:
        settings["decibels"] = _DECIBELS if decibels else None
    if settings["window"] is not None:
        window = np.asarray(settings["window"])
        if window.ndim != 1 or window.dtype.kind not in "fiu" or given.get("window_length", len(window)) != len(window):
            raise _native.Error(
                f"`window` must be `window_length` real numbers, not {window.dtype}{list(window.shape)}"
            )
        settings["window"] = window.tolist()
    return settings
