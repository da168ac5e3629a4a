//! What a spectrogram and a conversion to decibels can be asked for.

use std::f64::consts::TAU;

use crate::Result;

/// So that a mistaken length is an error, and not an attempt to fill the memory.
const LONGEST_TRANSFORM: usize = 1 << 24;

/// How a clip becomes a spectrogram. Start from the default, and set the fields that differ.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Spectrogram {
    /// The default is `Hann(512)`.
    pub window: Window,
    /// The samples from one frame to the next. The default is 256.
    pub window_step: usize,
    /// The length of the transform, which zeros bring the window up to. The default, None, is the window's length.
    pub nfft: Option<usize>,
    /// 1 for magnitudes, or the default 2 for their squares.
    pub power: u32,
    /// Centres frame `t` on sample `t * window_step`, with this beyond the clip's ends. The default is to reflect. With
    /// None, frames start at those samples, and lie inside the clip.
    pub center: Option<Padding>,
    /// The default is `FrequencyTime`.
    pub layout: Layout,
    /// Converts the result, in the same pass. The default is None.
    pub decibels: Option<Decibels>,
    /// The most threads to use. The default, None, is as for a [model](crate::Options::threads).
    pub threads: Option<usize>,
}

/// The weights of a frame's samples.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Window {
    /// The periodic Hann window of this length, as `torch.hann_window` makes it.
    Hann(usize),
    /// These weights.
    Custom(Vec<f32>),
}

/// What lies beyond the ends of a clip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// The clip, mirrored about its first and its last sample.
    Reflect,
    /// Silence.
    Zeros,
}

/// The order of a spectrogram's last two dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// `[..., bins, frames]`
    FrequencyTime,
    /// `[..., frames, bins]`
    TimeFrequency,
}

/// `max(multiplier * log10(x / reference), cutoff_db)`. Start from the default, and set the fields that differ.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decibels {
    /// The default 10 is for powers, and 20 is for magnitudes.
    pub multiplier: f64,
    /// The default, None, is the largest element of the last two dimensions, or 1 if that is 0.
    pub reference: Option<f64>,
    /// The least result. The default is -200.
    pub cutoff_db: f64,
}

impl Default for Spectrogram {
    fn default() -> Self {
        Spectrogram {
            window: Window::Hann(512),
            window_step: 256,
            nfft: None,
            power: 2,
            center: Some(Padding::Reflect),
            layout: Layout::FrequencyTime,
            decibels: None,
            threads: None,
        }
    }
}

impl Default for Decibels {
    fn default() -> Self {
        Decibels { multiplier: 10.0, reference: None, cutoff_db: -200.0 }
    }
}

impl Spectrogram {
    pub(super) fn check(&self) -> Result<()> {
        let (length, nfft, Spectrogram { window_step, power, .. }) = (self.window.len(), self.transform_len(), self);
        ensure!(length > 0, "the window's length must be at least 1");
        let fits = (length..=LONGEST_TRANSFORM).contains(&nfft);
        ensure!(fits, "`nfft` must be from the window's length ({length}) to {LONGEST_TRANSFORM}, not {nfft}");
        ensure!((1..=i64::MAX as usize).contains(window_step), "`window_step` must be at least 1, not {window_step}");
        ensure!(matches!(power, 1 | 2), "`power` must be 1 or 2, not {power}");
        self.decibels.iter().try_for_each(Decibels::check)
    }

    pub(super) fn transform_len(&self) -> usize {
        self.nfft.unwrap_or(self.window.len())
    }

    /// How many samples go before a clip, and after it.
    pub(super) fn margins(&self) -> [usize; 2] {
        let nfft = self.transform_len();
        if self.center.is_some() { [nfft / 2, nfft.div_ceil(2)] } else { [0, nfft - self.window.len()] }
    }

    pub(super) fn least_samples(&self) -> usize {
        match self.center {
            Some(Padding::Reflect) => self.margins()[1] + 1,
            Some(Padding::Zeros) => 0,
            None => self.window.len(),
        }
    }

    /// The window among zeros, where the margins need it.
    pub(super) fn weights(&self) -> Vec<f32> {
        let length = self.window.len();
        let mut weights = vec![0.0; self.margins()[0].saturating_sub(length / 2)];
        match &self.window {
            Window::Hann(1) => weights.push(1.0),
            Window::Hann(_) => {
                weights.extend((0..length).map(|i| (0.5 - 0.5 * (TAU * i as f64 / length as f64).cos()) as f32))
            }
            Window::Custom(custom) => weights.extend(custom),
        }
        weights.resize(self.transform_len(), 0.0);
        weights
    }
}

impl Window {
    fn len(&self) -> usize {
        match self {
            Window::Hann(length) => *length,
            Window::Custom(weights) => weights.len(),
        }
    }
}

impl Decibels {
    pub(super) fn check(&self) -> Result<()> {
        let Decibels { multiplier, reference, cutoff_db } = *self;
        for (name, value) in [("multiplier", multiplier), ("reference", reference.unwrap_or(1.0))] {
            ensure!(value > 0.0 && value.is_finite(), "`{name}` must be a finite number above 0, not {value}");
        }
        ensure!(!cutoff_db.is_nan(), "`cutoff_db` must be a number, not NaN");
        Ok(())
    }
}
