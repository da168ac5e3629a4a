//! Spectrograms and decibels with no model. They run on the kernel that a model's spectrogram runs on.
//!
//! Each function takes a batch of tensors, which may differ in length, and gives one float32 tensor for each. It
//! runs where each tensor is, so [`Tensor::to_device`] takes the work to a GPU.
//!
//! ```
//! use unjit::Tensor;
//! use unjit::signal::{Decibels, MelFilters, Spectrogram, Window, mel_spectrogram};
//!
//! let mut settings = Spectrogram::default();
//! (settings.window, settings.window_step) = (Window::Hann(400), 160);
//! settings.decibels = Some(Decibels::default());
//!
//! let second = Tensor::from_vec((0..16000).map(|i| (i as f32 * 0.3).sin()).collect(), &[16000])?;
//! let log_mel = mel_spectrogram(&[second], &settings, &MelFilters::new(16000.0, 80))?;
//! assert_eq!(log_mel[0].shape(), [80, 101]);
//! # Ok::<(), unjit::Error>(())
//! ```

mod graph;
mod mel;
mod settings;

use std::sync::{Arc, Mutex, PoisonError};

pub use mel::{MelFilters, MelScale};
pub use settings::{Decibels, Layout, Padding, Spectrogram, Window};
use unjit_runtime::Device;

use crate::{DType, Instance, Options, Result, Tensor, Value, import};

/// How many of the settings used last keep their graphs.
const MOST_KEPT: usize = 16;

/// From each `[..., samples]` to `[..., nfft / 2 + 1, frames]`, or to its transpose.
pub fn spectrogram(clips: &[Tensor], settings: &Spectrogram) -> Result<Vec<Tensor<'static>>> {
    run(clips, Recipe::Spectrogram(settings.clone(), None))
}

/// From each `[..., samples]` to `[..., filters.count, frames]`, or to its transpose.
pub fn mel_spectrogram(clips: &[Tensor], settings: &Spectrogram, filters: &MelFilters) -> Result<Vec<Tensor<'static>>> {
    run(clips, Recipe::Spectrogram(settings.clone(), Some(*filters)))
}

/// Converts each element to decibels. `threads` is as in [`Spectrogram::threads`].
pub fn to_decibels(levels: &[Tensor], settings: &Decibels, threads: Option<usize>) -> Result<Vec<Tensor<'static>>> {
    run(levels, Recipe::Decibels(*settings, threads))
}

#[derive(Clone, PartialEq)]
enum Recipe {
    Spectrogram(Spectrogram, Option<MelFilters>),
    Decibels(Decibels, Option<usize>),
}

fn run(batch: &[Tensor], recipe: Recipe) -> Result<Vec<Tensor<'static>>> {
    let least_samples = match &recipe {
        Recipe::Spectrogram(settings, _) => Some(settings.check().map(|()| settings.least_samples())?),
        Recipe::Decibels(settings, _) => settings.check().map(|()| None)?,
    };
    let first = instance_for(&recipe, batch.first().and_then(|x| x.device))?;
    let run_one = |x: &Tensor| {
        ensure!(!matches!(x.dtype(), DType::C64 | DType::C128), "expected real numbers, not {x:?}");
        match least_samples {
            Some(least) => {
                let is_long_enough = x.shape().last().is_some_and(|&samples| samples >= least);
                ensure!(is_long_enough, "these settings need {least} samples or more in the last dimension, not {x:?}");
            }
            None if x.shape().contains(&0) => return x.to_dtype(DType::F32),
            None => {}
        }
        let instance = if x.device == first.model().device { &first } else { &instance_for(&recipe, x.device)? };
        match instance.forward([x.view()])? {
            Value::Tensor(result) => result.contiguous(),
            other => Err(invalid!("expected a tensor, not {other:?}")),
        }
    };
    let blame = |index: usize, error: crate::Error| {
        if batch.len() > 1 { error.within(format_args!("item {index}")) } else { error }
    };
    batch.iter().enumerate().map(|(index, x)| run_one(x).map_err(|error| blame(index, error))).collect()
}

fn instance_for(recipe: &Recipe, device: Option<&'static Device>) -> Result<Arc<Instance>> {
    /// The newest is last.
    static KEPT: Mutex<Vec<(Recipe, Arc<Instance>)>> = Mutex::new(Vec::new());
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let entry = match kept.iter().position(|(known, instance)| known == recipe && instance.model().device == device) {
        Some(index) => kept.remove(index),
        None => {
            let (program, threads) = match recipe {
                Recipe::Spectrogram(settings, filters) => {
                    (graph::spectrogram(settings, filters.as_ref())?, settings.threads)
                }
                Recipe::Decibels(settings, threads) => (graph::to_decibels(settings), *threads),
            };
            let options = Options { threads, ..Options::new() }.device(crate::device::name(device));
            (recipe.clone(), Arc::new(import::build(program, &options)?.instance()?))
        }
    };
    if kept.len() == MOST_KEPT {
        kept.remove(0);
    }
    let instance = entry.1.clone();
    kept.push(entry);
    Ok(instance)
}
