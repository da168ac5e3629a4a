//! Fourier transforms. The gradient of each is the transform in the other direction.

use unjit_graph::DType;
use unjit_graph::ops::arguments::spectral;
use unjit_graph::ops::methods::{Arrange, Elementwise, Index, Spectral, View};
use unjit_graph::ops::{Arguments, SpectralOp};

use super::Rule;
use super::index::flat;
use crate::grad::formulas::Step;
use crate::grad::var::Var;
use crate::{Dims, Ints, Result, wrap_dims};

pub(super) fn of(op: SpectralOp) -> Rule {
    match op {
        SpectralOp::Fft | SpectralOp::RealFft | SpectralOp::HermitianFft => formulas! { x [] => transform },
        SpectralOp::FftShift => {
            formulas! { x [] => |s| Ok(s.gradient().fft_shift(s.arg("dims"), !s.get::<bool>("inverse")?)) }
        }
        SpectralOp::Stft => Rule::SameAs(stft),
        SpectralOp::Istft => Rule::SameAs(istft),
        SpectralOp::FftFrequencies
        | SpectralOp::CosineWindow
        | SpectralOp::TriangleWindow
        | SpectralOp::KaiserWindow => Rule::Constant,
        _ => Rule::Missing,
    }
}

/// Cut or padded with zeros at the end of each dimension.
fn fitted<'t>(x: Var<'t>, sizes: &[usize]) -> Result<Var<'t>> {
    let pads: Ints =
        x.shape()?.iter().zip(sizes).rev().flat_map(|(&own, &wanted)| [0, wanted as i64 - own as i64]).collect();
    Ok(if pads.iter().all(|&pad| pad == 0) { x } else { x.pad(pads, "constant", ()) })
}

fn transform<'t>(s: &Step<'_, '_, 't>) -> Result<Var<'t>> {
    let (given, rank, gradient) = (s.get::<Option<Ints>>("sizes")?, s.sizes.len(), s.gradient());
    let dims: Dims = match s.get::<Option<Ints>>("dims")? {
        Some(dims) => wrap_dims(&dims, rank)?,
        None => (rank - given.as_ref().map_or(rank, |sizes| sizes.len())..rank).collect(),
    };
    let Some(&last) = dims.last() else { return Ok(gradient) };
    // The scale stays the same though the direction turns.
    let norm = match s.arg("norm").text().as_deref() {
        Ok("ortho") => "ortho",
        Ok("forward") => "backward",
        _ => "forward",
    };
    let (inverse, mut lengths) = (!s.get::<bool>("inverse")?, gradient.shape()?);
    let transformed = if s.op() == SpectralOp::HermitianFft.into() {
        // All bins but the first and the middle one stand for two.
        let bins = s.scope.count_to(lengths[last] / 2 + 1);
        let counts = (last + 1..rank)
            .fold(bins.gt(0).logical_and((bins * 2).lt(lengths[last])) + 1, |counts, _| counts.unsqueeze(-1));
        gradient.real_fft((), &dims[..], norm, inverse) * counts
    } else {
        if s.op() == SpectralOp::RealFft.into() {
            let length = given.and_then(|sizes| usize::try_from(*sizes.last()?).ok());
            lengths[last] = length.unwrap_or(s.sizes[last]);
        }
        fitted(gradient, &lengths)?.fft((), &dims[..], norm, inverse)
    };
    fitted(transformed, s.sizes)
}

/// The length of a frame, the hop, and the window in the middle of a frame's zeros.
fn windowing<'t>([n_fft, hop, win_length, window]: [Var<'t>; 4], dtype: DType) -> Result<(usize, usize, Var<'t>)> {
    let length: usize = n_fft.get()?;
    let (hop, width) =
        (hop.get::<Option<usize>>()?.unwrap_or(length / 4), win_length.get::<Option<usize>>()?.unwrap_or(length));
    let window = if window.is_none() { window.scope.zeros(&[width], dtype.real()) + 1.0 } else { window };
    Ok((length, hop, window.pad([(length - width) / 2, (length - width).div_ceil(2)], "constant", ())))
}

fn stft<'t>(arguments: &[Var<'t>]) -> Result<Var<'t>> {
    let spectral::Stft {
        x,
        n_fft,
        hop_length,
        win_length,
        window,
        center,
        pad_mode,
        normalized,
        onesided,
        return_complex,
        align_to_window,
    } = Arguments::from_fn(|at| arguments[at]);
    if align_to_window.get::<Option<bool>>()? == Some(true) {
        unsupported!("`align_to_window`");
    }
    let (length, hop, window) = windowing([n_fft, hop_length, win_length, window], x.element_type()?)?;
    let padded = if center.get()? { x.unsqueeze(0).pad([length / 2; 2], pad_mode, ()).select(0, 0) } else { x };
    let frames = padded.windows(-1, length, hop) * window;
    let (is_complex, norm) = (frames.element_type()?.is_complex(), normalized.get::<bool>()?.then_some("ortho"));
    let is_onesided = onesided.get::<Option<bool>>()?.unwrap_or(!is_complex);
    let bins = if is_onesided { frames.real_fft((), -1, norm, false) } else { frames.fft((), -1, norm, false) }
        .transpose(-1, -2);
    Ok(if return_complex.get::<Option<bool>>()?.unwrap_or(is_complex) { bins } else { bins.as_real() })
}

fn istft<'t>(arguments: &[Var<'t>]) -> Result<Var<'t>> {
    let spectral::Istft {
        x,
        n_fft,
        hop_length,
        win_length,
        window,
        center,
        normalized,
        length: samples,
        return_complex,
        ..
    } = Arguments::from_fn(|at| arguments[at]);
    let x = if x.element_type()?.is_complex() { x } else { x.select(-1, 0).complex(x.select(-1, 1)) };
    let (length, hop, window) = windowing([n_fft, hop_length, win_length, window], x.element_type()?)?;
    let (bins, norm) = (x.transpose(-1, -2), normalized.get::<bool>()?.then_some("ortho"));
    let frames =
        if return_complex.get()? { bins.fft((), -1, norm, true) } else { bins.hermitian_fft(length, -1, norm, true) };
    let count = frames.tensor()?.size(-2)?;
    let (span, lead) = (length + (count - 1) * hop, if center.get()? { length / 2 } else { 0 });
    let samples = samples.get::<Option<usize>>()?.unwrap_or(span - 2 * lead);
    let places = flat(x.scope.count_to(count).unsqueeze(1) * hop + x.scope.count_to(length));
    let overlapped = |frames: Var<'t>| -> Result<Var<'t>> {
        let (windowed, mut sizes) = ((frames * window).flatten(-2, -1), frames.shape()?);
        sizes.truncate(sizes.len() - 2);
        sizes.push(span);
        let sums = x.scope.zeros(&sizes, windowed.element_type()?).index_update(-1, places, windowed, "sum", true);
        Ok(sums.narrow(-1, lead, samples.min(span - lead)))
    };
    let clips = overlapped(frames)? / overlapped(window.expand([count, length]))?;
    Ok(clips.pad([0, samples.saturating_sub(span - lead)], "constant", ()))
}
