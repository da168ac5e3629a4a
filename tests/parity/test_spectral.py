"""torch.fft, stft, istft and the window functions."""

import io

import hypothesis.strategies as st
import pytest
import torch
import torchaudio
from harness import Call, assert_same, check, check_expression, saved
from hypothesis import given, settings
from torch import Tensor

import unjit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def stft(
    x: Tensor,
    n_fft: int,
    hop: int | None,
    length: int | None,
    window: Tensor | None,
    center: bool,
    pad: str,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
    align: bool | None,
):
    # `torch.stft` would pad by itself, and leave the operator less to do.
    return torch.ops.aten.stft(x, n_fft, hop, length, window, center, pad, normalized, onesided, return_complex, align)


def istft(
    x: Tensor,
    n_fft: int,
    hop: int | None,
    length: int | None,
    window: Tensor | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    samples: int | None,
    return_complex: bool,
):
    return torch.istft(x, n_fft, hop, length, window, center, normalized, onesided, samples, return_complex)


STFT, ISTFT = saved(stft), saved(istft)
FRAMES = {"n_fft": 16, "hop": None, "length": None, "window": None, "center": True}


def forward(x, **options):
    defaults = {"pad": "reflect", "normalized": False, "onesided": None, "return_complex": True, "align": None}
    return (x, *(FRAMES | defaults | options).values())


def inverse(x, **options):
    defaults = {"normalized": False, "onesided": None, "samples": None, "return_complex": False}
    return (x, *(FRAMES | defaults | options).values())


def as_torch_does(function, args) -> Call:
    try:
        function(*args)
    except (RuntimeError, IndexError):
        return Call(args, raises=True)
    return Call(args)


DTYPES = st.sampled_from([torch.float32, torch.float32, torch.float32, torch.float64, torch.complex64])
MAYBE = st.sampled_from([None, None, None, True, False])


@st.composite
def framings(draw):
    n_fft = draw(st.integers(2, 70))
    length = draw(st.integers(1, n_fft) | st.just(n_fft))
    torch.manual_seed(n_fft)
    window = draw(st.none() | DTYPES.map(lambda dtype: torch.rand(length, dtype=dtype) / 2 + 1))
    options = {"n_fft": n_fft, "hop": draw(st.integers(1, length + 1)), "length": length, "window": window}
    return options | {"center": draw(st.booleans()), "normalized": draw(st.booleans()), "onesided": draw(MAYBE)}


@settings(max_examples=80, derandomize=True, deadline=None)
@given(framings(), DTYPES, st.integers(1, 400), st.sampled_from(["reflect", "constant", "replicate", "circular"]))
def test_stft_with_any_framing(framing, dtype, samples, pad):
    check(STFT, as_torch_does(stft, forward(torch.randn(2, samples, dtype=dtype), pad=pad, **framing)))


@settings(max_examples=80, derandomize=True, deadline=None)
@given(framings(), st.booleans(), st.booleans(), st.integers(2, 90), st.none() | st.integers(1, 900))
def test_istft_with_any_framing(framing, is_wide, is_full, frames, samples):
    bins = framing["n_fft"] if is_full else framing["n_fft"] // 2 + 1
    x = torch.randn(2, bins, frames, dtype=torch.complex128 if is_wide else torch.complex64)
    args = inverse(x, samples=samples, return_complex=is_full and frames % 2 == 0, **framing)
    check(ISTFT, as_torch_does(istft, args))


def test_stft_forms():
    x = torch.randn(3, 100)
    check(
        STFT,
        forward(x[0]),
        forward(x[:, ::2], return_complex=False),
        forward(x, window=torch.arange(16)),
        forward(x.cfloat(), return_complex=None),
        forward(x, hop=1000),
        forward(x, n_fft=1, hop=1),
        forward(x, length=10, window=torch.rand(10), center=False, align=True),
        forward(x, length=10, center=False, align=False),
        forward(torch.randn(2, 9000), n_fft=1009, hop=97),
        forward(torch.randn(80000), n_fft=70000, hop=30000),
    )


def test_real_bins_have_the_angles_of_real_numbers():
    check_expression("torch.stft(x, 8, return_complex=True)[::4].angle()", x=torch.randn(200))


def test_old_files_use_pairs_of_reals():
    x, (analyse, synthesize) = torch.randn(2, 64), map(unjit.from_pytorch, (STFT, ISTFT))
    pairs = analyse(*forward(x, return_complex=None))
    assert_same(pairs, torch.view_as_real(stft(*forward(x))))
    assert_same(synthesize(*inverse(pairs)), x)


SIGNAL, SPECTRUM = torch.ones(2, 40), torch.ones(9, 5, dtype=torch.complex64)


@pytest.mark.parametrize(
    ("file", "args", "message"),
    [
        (STFT, forward(SIGNAL.cfloat(), onesided=True), "`onesided` cannot be True"),
        (STFT, forward(SIGNAL, length=17), r"`win_length` must be from 1 to `n_fft` \(16\), not 17"),
        (STFT, forward(SIGNAL, hop=0), "`hop_length` must be at least 1, not 0"),
        (STFT, forward(SIGNAL, n_fft=-4), "`n_fft` must be at least 1, not -4"),
        (STFT, forward(SIGNAL, n_fft=41, center=False), "`n_fft` is 41, which is more than the signal's 40"),
        (STFT, forward(SIGNAL, window=torch.ones(5)), r"`window` must have the sizes \[16\].*not \[5\]"),
        (STFT, forward(SIGNAL[None]), r"1 or 2 dimensions, not the sizes \[1, 2, 40\]"),
        (STFT, forward(SIGNAL.long(), center=False), "float or complex, not int64"),
        (STFT, forward(SIGNAL[:, :8]), "needs 9 samples to pad by 8, and the input has 8"),
        (STFT, forward(SIGNAL, pad="mirror"), '`pad_mode` must be .*not "mirror"'),
        (STFT, forward(SIGNAL, align=True), "`align_to_window` can be set only"),
        (ISTFT, inverse(SPECTRUM, hop=16, window=torch.hann_window(16)), "`hop_length` 16, the overlap sum"),
        (ISTFT, inverse(SPECTRUM.cdouble(), hop=16, window=torch.hann_window(16)), "the overlap sum"),
        (ISTFT, inverse(SPECTRUM[:8]), "must have 9 bins, not 8"),
        (ISTFT, inverse(SPECTRUM.real), "must be complex"),
        (ISTFT, inverse(SPECTRUM, hop=17), r"at most `win_length` \(16\), not 17"),
        (ISTFT, inverse(SPECTRUM, return_complex=True), "`return_complex` cannot be True"),
        (ISTFT, inverse(SPECTRUM[:, :1]), "no samples"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_argument(file, args, message):
    with pytest.raises(RuntimeError):
        torch.jit.load(io.BytesIO(file))(*args)
    with pytest.raises(unjit.Error, match=message):
        unjit.from_pytorch(file)(*args)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transforms(name):
    function, real = getattr(torch.fft, name), torch.randn(20, 3, 12)
    inputs, wave = [real, real.double().mT, (real * 9).long()], torch.complex(real, real.flip(0))
    if name in ("rfft", "ihfft"):
        with pytest.raises(unjit.Error, match="expected a real tensor, not complex64"):
            unjit.from_pytorch(saved(f"def forward(x):\n return torch.fft.{name}(x)"))(wave)
    else:
        inputs.append(wave)
    options = [(None, -1, None), (7, 0, "ortho"), (30, 1, "forward"), (1, 2, "backward"), (0, 0, None), (-1, 0, None)]
    check(
        f"def forward(x, n: Optional[int], dim: int, norm: Optional[str]):\n return torch.fft.{name}(x, n, dim, norm)",
        *(as_torch_does(function, (x, *option)) for x in inputs for option in [*options, (None, 3, None), (4, 0, "")]),
    )
    options = [(None, None), ([4, 13], None), (None, [2, 0]), ([-1, 5], [1, 0]), (None, [0, -3]), ([2], [0, 1])]
    check(
        f"""def forward(x, s: Optional[List[int]], dim: Optional[List[int]]):
            return torch.fft.{name}n(x, s, dim, "ortho"), torch.fft.{name}2(x)""",
        *(as_torch_does(getattr(torch.fft, name + "n"), (x, *option)) for x in inputs for option in options),
    )


def test_shifts_and_frequencies():
    check_expression(
        "torch.fft.fftshift(x), torch.fft.ifftshift(x, [0]), torch.fft.fftshift(x, [1, 1]), torch.fft.fftshift(x[:0])",
        x=torch.arange(20).reshape(4, 5).T,
    )
    source = "def forward(n: int):\n return torch.fft.fftfreq(n, 0.3), torch.fft.rfftfreq(n, dtype=torch.float64)"
    check(source, 1, 6, 7)


@pytest.mark.parametrize("name", ["hann", "hamming", "blackman", "bartlett", "kaiser"])
def test_windows(name):
    more = {"hamming": ", 0.6, 0.3", "kaiser": ", 5.0"}.get(name, "")
    source = f"""def forward(n: int, periodic: bool):
        return torch.{name}_window(n), torch.{name}_window(n, periodic{more}, dtype=torch.float64)"""
    calls = [(n, periodic) for n in (0, 1, 3, 9, 400) for periodic in (True, False)]
    check(source, *calls, Call((-1, True), raises=True), tol=2e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_recursive_filters(dtype):
    class Filters(torch.nn.Module):
        def forward(self, x, a, b):
            return torchaudio.functional.lfilter(x, a, b, clamp=False), torchaudio.functional.lowpass_biquad(
                x, 8000, 900
            )

    a, b = torch.tensor([[2.0, -0.9, 0.3], [1.0, 0.5, 0.1]], dtype=dtype), torch.randn(2, 3, dtype=dtype)
    check(Filters(), *((torch.rand(n, 2, 20 * n, dtype=dtype) - 0.5, a, b) for n in (2, 3)), trace=True)
