//! `torch.istft`.

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp;
use unjit_kernels::fft::{Padding, SMALLEST_OVERLAP, Transform};

use super::stft::Windowing;
use super::{fft, fit};
use crate::backend::Framing;
use crate::ops::Args;
use crate::{Context, Result, Tensor};

pub(super) fn istft(cx: &Context, args: Args) -> Result<Tensor> {
    let (x, windowing): (&Tensor, _) = (args.get(0)?, Windowing::new(args)?);
    let Windowing { n_fft, hop, win_length, center, .. } = windowing;
    let returns_complex: bool = args.get(9)?;
    // Before torch 2.0, pairs of reals stood for complex numbers.
    let is_pairs = x.dtype().is_float() && x.rank() > 2 && x.size(-1)? == 2;
    let x = if is_pairs { cx.copy(x, crate::MemoryFormat::Contiguous)?.as_complex()? } else { x.clone() };
    ensure!(x.dtype().is_complex(), "the input must be complex, as `stft` gives it, not {}", x.dtype());
    ensure!(matches!(x.rank(), 2 | 3), "the input must have 2 or 3 dimensions, not the sizes {:?}", x.sizes());
    ensure!(x.numel() > 0, "the input must not be empty, and its sizes are {:?}", x.sizes());
    ensure!(hop <= win_length, "`hop_length` must be at most `win_length` ({win_length}), not {hop}");

    let (bins, count) = (x.size(-2)?, x.size(-1)?);
    let onesided = args.get::<Option<bool>>(7)?.unwrap_or(bins != n_fft);
    let (wanted, sides) = if onesided { (n_fft / 2 + 1, "one-sided") } else { (n_fft, "two-sided") };
    ensure!(bins == wanted, "a {sides} input for `n_fft` {n_fft} must have {wanted} bins, not {bins}");
    ensure!(!(returns_complex && onesided), "`return_complex` cannot be True for a one-sided input");
    let dtype = windowing.dtype(if returns_complex { x.dtype() } else { x.dtype().real() })?;
    ensure!(returns_complex || !dtype.is_complex(), "`return_complex` must be True for a complex window");

    let (lead, span) = (if center { n_fft / 2 } else { 0 }, n_fft + (count - 1) * hop);
    let samples = args.get::<Option<usize>>(8)?.unwrap_or(span - 2 * lead);
    ensure!(samples > 0, "the result would have no samples; give more frames, or a `length` above 0");
    let framing = Framing { len: n_fft, hop, count, lead, padding: Padding::Zeros };
    let transform = Transform { len: n_fft, real: !returns_complex, inverse: true };
    let scale = if args.get(6)? { (n_fft as f64).sqrt() } else { n_fft as f64 }.recip();
    let window = windowing.padded(cx, dtype)?;

    let frames = if x.rank() == 2 { x.unsqueeze(0)? } else { x.clone() }.transpose(1, 2)?;
    let clips = if dtype == DType::F32 && cx.backend.tiles_frames_of(n_fft) {
        cx.count_flops(fft::flops(transform, x.numel() / bins));
        cx.backend.istft(&cx.contiguous(&frames.narrow(2, 0, n_fft / 2 + 1)?)?, &window, framing, scale, samples)?
    } else {
        add_up(cx, fft::along(cx, &frames, 2, transform, scale)?, &window, framing, samples)?
    };
    let clips = clips.ok_or_else(|| {
        invalid!(
            "with `hop_length` {hop}, the overlap sum of the squared `window` is zero (below {SMALLEST_OVERLAP:e}) at some \
             sample; use a shorter hop, `center`, or a window whose ends are not zero"
        )
    })?;
    if x.rank() == 2 { clips.select(0, 0) } else { Ok(clips) }
}

/// What the tiled kernel does after its inverse transform, for any dtype.
fn add_up(cx: &Context, frames: Tensor, window: &Tensor, framing: Framing, samples: usize) -> Result<Option<Tensor>> {
    let windowed_sum = |frames: Tensor| {
        let sums = cx.backend.overlap_add(&cx.contiguous(&cx.mul(&frames, window)?)?, framing.hop)?;
        sums.narrow(1, framing.lead, samples.min(sums.size(1)? - framing.lead))
    };
    let weights = windowed_sum(window.expand(&[1, framing.count, framing.len])?)?;
    let least = cx.amin(&cx.unary(ElementwiseOp::Abs, &weights)?, &[0, 1], false)?;
    if least.item()?.to::<f64>() < SMALLEST_OVERLAP {
        return Ok(None);
    }
    let clips = cx.div(&windowed_sum(frames)?, &weights)?;
    fit(cx, &clips, 1, 0, samples).map(Some)
}
