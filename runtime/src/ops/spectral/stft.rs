//! `torch.stft`.

use unjit_graph::DType;
use unjit_graph::ops::Arguments;
use unjit_graph::ops::arguments::spectral;
use unjit_kernels::fft::{Padding, Transform};

use super::{fft, fit, precision};
use crate::backend::{Framing, WindowedClips};
use crate::ops::{Args, Fact, Input};
use crate::{Context, Dims, Result, Tensor};

/// The arguments that `stft` and `istft` both have after their input, checked.
pub(super) struct Windowing {
    pub n_fft: usize,
    pub hop: usize,
    pub win_length: usize,
    window: Option<Tensor>,
    pub center: bool,
}

impl Windowing {
    pub fn new(args: Args) -> Result<Self> {
        // `istft` starts with the same parameters.
        let spectral::Stft { n_fft, hop_length, win_length, window, center, .. } = args.named();
        let n_fft: i64 = n_fft.get()?;
        let hop = hop_length.get::<Option<i64>>()?.unwrap_or(n_fft / 4);
        let win_length = win_length.get::<Option<i64>>()?.unwrap_or(n_fft);
        let window: Option<Tensor> = window.get()?;
        ensure!(n_fft > 0, "`n_fft` must be at least 1, not {n_fft}");
        ensure!(hop > 0, "`hop_length` must be at least 1, not {hop}");
        ensure!(
            (1..=n_fft).contains(&win_length),
            "`win_length` must be from 1 to `n_fft` ({n_fft}), not {win_length}"
        );
        if let Some(window) = &window {
            let sizes = window.sizes();
            ensure!(
                sizes == [win_length as usize],
                "`window` must have the sizes [{win_length}] of `win_length`, not {sizes:?}"
            );
        }
        let n_fft = crate::checked_numel(&[n_fft as usize])?;
        Ok(Self { n_fft, hop: hop as usize, win_length: win_length as usize, window, center: center.get()? })
    }

    /// The dtype of the product of the window and frames of this dtype.
    pub fn dtype(&self, frames: DType) -> Result<DType> {
        precision(self.window.as_ref().map_or(frames, |window| frames.promote(window.dtype())))
    }

    /// The window, contiguous, in the middle of `n_fft` zeros.
    pub fn padded(&self, cx: &Context, dtype: DType) -> Result<Tensor> {
        let window = match &self.window {
            Some(window) => cx.contiguous_as(window, dtype)?,
            None => cx.full(&[self.win_length], 1, dtype)?,
        };
        fit(cx, &window, 0, (self.n_fft - self.win_length) / 2, self.n_fft)
    }
}

/// A call whose arguments are checked. It knows its input's sizes, and not its elements.
pub(crate) struct Stft {
    windowing: Windowing,
    /// What it computes in.
    dtype: DType,
    /// None for an input of one dimension.
    batch: Option<usize>,
    pub framing: Framing,
    pub scale: f64,
    onesided: bool,
    pub returns_complex: bool,
}

pub(super) fn stft(cx: &Context, args: Args) -> Result<Tensor> {
    let x: &Tensor = args.get(0)?;
    Stft::new(x.dtype(), x.sizes(), args)?.run(cx, x)
}

impl Stft {
    pub fn new(dtype: DType, sizes: &[usize], args: Args) -> Result<Self> {
        let windowing = Windowing::new(args)?;
        let Windowing { n_fft, hop, win_length, center, .. } = windowing;
        let spectral::Stft { pad_mode, normalized, onesided, return_complex, align_to_window, .. } = args.named();
        let align_to_window: Option<bool> = align_to_window.get()?;
        ensure!(dtype.is_float() || dtype.is_complex(), "the input must be float or complex, not {dtype}");
        ensure!(!center || align_to_window.is_none(), "`align_to_window` can be set only if `center` is False");
        let (batch, samples) = match *sizes {
            [samples] => (None, samples),
            [clips, samples] => (Some(clips), samples),
            _ => bail!("the input must have 1 or 2 dimensions, not the sizes {sizes:?}"),
        };

        let padded = if center { samples + n_fft / 2 * 2 } else { samples };
        ensure!(n_fft <= padded, "`n_fft` is {n_fft}, which is more than the signal's {padded} samples");
        let (lead, reach) = match (center, align_to_window) {
            (true, _) => (n_fft / 2, n_fft),
            (_, Some(true)) => ((n_fft - win_length) / 2, win_length),
            _ => (0, n_fft),
        };
        let padding = if center || lead > 0 { padding(pad_mode.get()?, lead, samples)? } else { Padding::Zeros };

        let dtype = windowing.dtype(dtype)?;
        let onesided = onesided.get::<Option<bool>>()?.unwrap_or(!dtype.is_complex());
        ensure!(!(onesided && dtype.is_complex()), "`onesided` cannot be True if the input or the window is complex");
        Ok(Self {
            windowing,
            dtype,
            batch,
            framing: Framing { len: n_fft, hop, count: 1 + (padded - reach) / hop, lead, padding },
            scale: if normalized.get()? { (n_fft as f64).sqrt().recip() } else { 1.0 },
            onesided,
            returns_complex: return_complex.get::<Option<bool>>()?.unwrap_or(dtype.is_complex()),
        })
    }

    /// The sizes of the complex result.
    pub fn sizes(&self) -> Dims {
        let bins = if self.onesided { self.framing.len / 2 + 1 } else { self.framing.len };
        self.batch.into_iter().chain([bins, self.framing.count]).collect()
    }

    /// Whether the tiled kernels take it.
    pub fn is_tiled(&self, cx: &Context) -> bool {
        self.dtype == DType::F32 && self.onesided && cx.backend.tiles_frames_of(self.framing.len)
    }

    pub fn flops(&self) -> usize {
        fft::flops(self.transform(), self.batch.unwrap_or(1).saturating_mul(self.framing.count))
    }

    fn transform(&self) -> Transform {
        Transform { len: self.framing.len, real: self.onesided, inverse: false }
    }

    pub fn windowed_clips(&self, cx: &Context, x: &Tensor) -> Result<WindowedClips> {
        let clips = cx.contiguous_as(x, self.dtype)?.view(&[self.batch.unwrap_or(1), x.size(-1)?])?;
        let window = self.windowing.padded(cx, self.dtype)?;
        Ok(WindowedClips { clips, window, framing: self.framing, scale: self.scale })
    }

    pub fn run(&self, cx: &Context, x: &Tensor) -> Result<Tensor> {
        let spectrum = if x.numel() == 0 {
            cx.full(&self.sizes(), 0, self.dtype.complex())?
        } else {
            let input = self.windowed_clips(cx, x)?;
            let frames = if self.is_tiled(cx) {
                cx.count_flops(self.flops());
                cx.backend.stft(&input)?
            } else {
                let frames = cx.mul(&cx.backend.frames(&input.clips, self.framing)?, &input.window)?;
                fft::along(cx, &frames, 2, self.transform(), self.scale)?
            };
            frames.transpose(1, 2)?.view(&self.sizes())?
        };
        if self.returns_complex { Ok(spectrum) } else { spectrum.as_real() }
    }
}

/// The padding of this name, if a clip of `samples` is long enough for `width` of it.
pub(crate) fn padding(mode: &str, width: usize, samples: usize) -> Result<Padding> {
    let (padding, least) = match mode {
        "constant" => (Padding::Zeros, 0),
        "reflect" => (Padding::Reflect, width + 1),
        "replicate" => (Padding::Replicate, 1),
        "circular" => (Padding::Circular, width),
        _ => bail!("`pad_mode` must be \"reflect\", \"constant\", \"replicate\" or \"circular\", not {mode:?}"),
    };
    ensure!(
        samples >= least,
        "`pad_mode` {mode:?} needs {least} samples to pad by {width}, and the input has {samples}"
    );
    Ok(padding)
}

pub(super) fn fact(inputs: &[Input]) -> Option<Fact> {
    let spectral::Stft { x, window, return_complex, .. } = Arguments::from_fn(|index| inputs[index]);
    let dtype = if window.is_none() { x.dtype()? } else { x.dtype()?.promote(window.dtype()?) };
    let is_complex = return_complex.get::<Option<bool>>()?.unwrap_or(dtype.is_complex());
    let (dtype, added) = if is_complex { (dtype.complex(), 1) } else { (dtype.real(), 2) };
    Some(Fact::Tensor { dtype: Some(dtype), rank: x.rank().map(|rank| rank + added) })
}
