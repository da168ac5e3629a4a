//! An STFT and the ops after it as one kernel.
//!
//! The pass has settled the arithmetic, but not which dimension is which, since that depends on the sizes. So each call
//! follows the dimensions through the nodes that were replaced, and is declined if they are not what the pass assumed.

mod axes;
mod call;

use std::fmt;

pub(crate) use axes::Motion;
use call::{Call, Stop};

use crate::backend::{Spectrogram, SpectrogramKernel};
use crate::ir::{Fused, Replay};
use crate::ops::make_fresh;
use crate::ops::map::Map;
use crate::{Context, Result, Value};

pub(crate) struct SpectrogramStep {
    pub replay: Replay,
    pub goal: Goal,
}

/// What the step makes.
pub(crate) enum Goal {
    /// A stand-in that has the result's sizes, for the ops that read nothing else.
    Sizes,
    /// The STFT of a padded signal.
    Spectrum,
    Levels(Box<Levels>),
}

pub(crate) struct Levels {
    region: Spectrogram,
    kernel: Box<dyn SpectrogramKernel>,
    /// The constant that the model multiplies the spectrum by.
    scale: f64,
    /// The region's second pass, for a kernel that does not run it.
    after_peaks: Option<Map>,
}

impl Levels {
    pub fn new(region: Spectrogram, kernel: Box<dyn SpectrogramKernel>, scale: f64) -> Self {
        let after_peaks = region.after_peaks.as_ref().map(|(map, _)| Map::new(map.clone()));
        Levels { region, kernel, scale, after_peaks }
    }
}

impl Fused for SpectrogramStep {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        let mut result = match Call::run(cx, self, arguments) {
            Ok(result) => result.into(),
            Err(Stop::Declined) => self.replay.run(cx, arguments)?,
            Err(Stop::Failed(error)) => return Err(error),
        };
        if !matches!(self.goal, Goal::Sizes) {
            make_fresh(cx, &mut result)?;
        }
        Ok(result)
    }
}

impl fmt::Display for SpectrogramStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.goal {
            Goal::Sizes => f.write_str("stft_sizes"),
            Goal::Spectrum => f.write_str("padded_stft"),
            Goal::Levels(levels) => levels.region.fmt(f),
        }
    }
}
