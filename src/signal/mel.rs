//! Triangular filters that are evenly spaced on a mel scale.

use crate::Result;

const MOST_WEIGHTS: usize = 1 << 27;

// Slaney's scale is linear up to the knee, and from there takes 27 mels for each factor of 6.4.
const KNEE_HERTZ: f64 = 1000.0;
const KNEE_MELS: f64 = 15.0;
const MELS_PER_STRETCH: f64 = 27.0;
const STRETCH: f64 = 6.4;

/// A mel filter bank. Start from [`MelFilters::new`], and set the fields that differ.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct MelFilters {
    /// The clips', in hertz.
    pub sample_rate: f64,
    /// How many filters there are.
    pub count: usize,
    /// Where the first filter starts, in hertz. The default is 0.
    pub freq_low: f64,
    /// Where the last one ends. The default, None, is half the sample rate.
    pub freq_high: Option<f64>,
    /// The default is `Slaney`.
    pub scale: MelScale,
    /// Whether each filter has an area of 1, as by default, or else a height of 1.
    pub normalize: bool,
}

/// How hertz map to mels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MelScale {
    /// Linear below 1 kHz and logarithmic above.
    Slaney,
    /// `2595 * log10(1 + hertz / 700)`
    Htk,
}

impl MelScale {
    fn mels(self, hertz: f64) -> f64 {
        match self {
            MelScale::Htk => 2595.0 * (1.0 + hertz / 700.0).log10(),
            MelScale::Slaney if hertz < KNEE_HERTZ => hertz / KNEE_HERTZ * KNEE_MELS,
            MelScale::Slaney => KNEE_MELS + MELS_PER_STRETCH * (hertz / KNEE_HERTZ).log(STRETCH),
        }
    }

    fn hertz(self, mels: f64) -> f64 {
        match self {
            MelScale::Htk => 700.0 * (10f64.powf(mels / 2595.0) - 1.0),
            MelScale::Slaney if mels < KNEE_MELS => mels / KNEE_MELS * KNEE_HERTZ,
            MelScale::Slaney => KNEE_HERTZ * STRETCH.powf((mels - KNEE_MELS) / MELS_PER_STRETCH),
        }
    }
}

impl MelFilters {
    /// `count` filters over all the frequencies of clips with this sample rate.
    pub fn new(sample_rate: f64, count: usize) -> MelFilters {
        MelFilters { sample_rate, count, freq_low: 0.0, freq_high: None, scale: MelScale::Slaney, normalize: true }
    }

    /// For each filter, its weight of each bin of a transform of this length.
    pub(super) fn matrix(&self, nfft: usize) -> Result<Vec<f32>> {
        let MelFilters { sample_rate, count, freq_low: low, scale, .. } = *self;
        let (nyquist, bins) = (sample_rate / 2.0, nfft / 2 + 1);
        let (high, most) = (self.freq_high.unwrap_or(nyquist), MOST_WEIGHTS / bins);
        ensure!(sample_rate > 0.0 && sample_rate.is_finite(), "`sample_rate` must be above 0, not {sample_rate}");
        ensure!((1..=most).contains(&count), "the number of filters must be from 1 to {most}, not {count}");
        let is_band = 0.0 <= low && low < high && high <= nyquist;
        ensure!(is_band, "`freq_low` ({low}) and `freq_high` ({high}) must rise, between 0 and {nyquist}");

        let spacing = (scale.mels(high) - scale.mels(low)) / (count + 1) as f64;
        let filter = |index: usize| {
            let [start, peak, end] =
                [0, 1, 2].map(|edge| scale.hertz(scale.mels(low) + (index + edge) as f64 * spacing));
            let height = if self.normalize { 2.0 / (end - start) } else { 1.0 };
            (0..bins).map(move |bin| {
                let hertz = bin as f64 * sample_rate / nfft as f64;
                (height * ((hertz - start) / (peak - start)).min((end - hertz) / (end - peak)).max(0.0)) as f32
            })
        };
        Ok((0..count).flat_map(filter).collect())
    }
}
