//! The region that follows an STFT.

use std::fmt;
use std::ops::Range;

pub(crate) use unjit_kernels::fft::{Level, Order};

use super::{Context, Framing};
use crate::expr::Expression;
use crate::{Result, Tensor};

/// What becomes of each float32 frame once it is transformed. The stages run in the order of the fields, and each map
/// has a [`float32_program`](Expression::float32_program).
pub(crate) struct Spectrogram {
    pub level: Level,
    pub map_levels: Option<Expression>,
    /// A matrix with a row for each filter, most of which is zero.
    pub filters: Option<Tensor>,
    pub map_bands: Option<Expression>,
    /// A second pass, with its number of operands. Those after the first have one value for each clip, which comes from
    /// the clip's largest element.
    pub after_peaks: Option<(Expression, usize)>,
}

/// What an STFT reads.
pub(crate) struct WindowedClips {
    /// Contiguous `[clips, samples]`.
    pub clips: Tensor,
    /// Contiguous, and as long as a frame.
    pub window: Tensor,
    pub framing: Framing,
    /// What each bin is multiplied by.
    pub scale: f64,
}

pub(crate) trait SpectrogramKernel: Send + Sync {
    /// All but the second pass, as `[clips, elements]` with each clip's elements in this order.
    fn levels(&self, cx: &Context, input: &WindowedClips, order: Order) -> Result<Tensor>;

    /// Runs the second pass over what [`levels`](Self::levels) gave, in place, or returns false to leave it to a plain
    /// map. Each of `peaks` is a contiguous column.
    fn finish_in_place(&self, _levels: &Tensor, _peaks: &[Tensor]) -> Result<bool> {
        Ok(false)
    }
}

/// For each row of a float32 matrix, the columns between which it is not zero.
pub(crate) fn filter_spans(filters: &Tensor) -> Result<Vec<Range<usize>>> {
    let (weights, bins, strides) = (filters.elements::<f32>()?, filters.size(1)?, filters.strides());
    let span = |filter: usize| {
        let is_used = |bin: &usize| weights[filter * strides[0] + bin * strides[1]] != 0.0;
        // A row of zeros still reads one bin, so that a frame of NaN gives NaN as the full product does.
        (0..bins).find(is_used).unwrap_or(0)..(0..bins).rfind(is_used).unwrap_or(0) + 1
    };
    Ok((0..filters.size(0)?).map(span).collect())
}

impl fmt::Display for Spectrogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.level == Level::Power { "spectrogram[power" } else { "spectrogram[magnitude" })?;
        let stages = [
            (self.map_levels.is_some(), "map"),
            (self.filters.is_some(), "bands"),
            (self.map_bands.is_some(), "map"),
            (self.after_peaks.is_some(), "peaks"),
        ];
        stages.iter().filter(|(is_there, _)| *is_there).try_for_each(|(_, name)| write!(f, ", {name}"))?;
        f.write_str("]")
    }
}
