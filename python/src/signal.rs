//! What `unjit.signal` calls. The settings come as dicts.

use pyo3::prelude::*;
use unjit::signal::{self, Decibels, Layout, MelFilters, MelScale, Padding, Spectrogram, Window};
use unjit::{Tensor, Value};

use crate::values::{Reader, to_python};
use crate::{Error, failure};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct SpectrogramItems {
    window: Option<Vec<f32>>,
    window_length: usize,
    window_step: usize,
    nfft: Option<usize>,
    power: u32,
    center: bool,
    padding: String,
    layout: String,
    decibels: Option<DecibelItems>,
    threads: Option<usize>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct FilterItems {
    sample_rate: f64,
    filters: usize,
    freq_low: f64,
    freq_high: Option<f64>,
    scale: String,
    normalize: bool,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct DecibelItems {
    multiplier: f64,
    reference: Option<f64>,
    cutoff_db: f64,
}

fn choose<T: Copy>(name: &str, given: &str, choices: [(&str, T); 2]) -> PyResult<T> {
    let [(first, _), (second, _)] = choices;
    let chosen = choices.iter().find(|(word, _)| *word == given).map(|(_, choice)| *choice);
    chosen.ok_or_else(|| Error::new_err(format!("`{name}` must be {first:?} or {second:?}, not {given:?}")))
}

/// A value of the wrong type or sign is unjit's error too.
fn read<'py, T: FromPyObjectOwned<'py, Error = PyErr>>(settings: &Bound<'py, PyAny>) -> PyResult<T> {
    settings.extract().map_err(|error: PyErr| {
        let (py, text) = (settings.py(), error.value(settings.py()).to_string());
        let cause = error.cause(py).unwrap_or(error);
        let name = text.rsplit_once('.').map_or("setting", |(_, field)| field);
        Error::new_err(format!("wrong `{name}`: {}", cause.value(py)))
    })
}

impl SpectrogramItems {
    fn settings(self) -> PyResult<Spectrogram> {
        let padding = choose("padding", &self.padding, [("reflect", Padding::Reflect), ("zeros", Padding::Zeros)])?;
        let mut settings = Spectrogram::default();
        settings.window = self.window.map_or(Window::Hann(self.window_length), Window::Custom);
        (settings.window_step, settings.nfft, settings.power) = (self.window_step, self.nfft, self.power);
        settings.center = self.center.then_some(padding);
        settings.layout =
            choose("layout", &self.layout, [("ft", Layout::FrequencyTime), ("tf", Layout::TimeFrequency)])?;
        (settings.decibels, settings.threads) = (self.decibels.map(DecibelItems::settings), self.threads);
        Ok(settings)
    }
}

impl FilterItems {
    fn settings(self) -> PyResult<MelFilters> {
        let mut filters = MelFilters::new(self.sample_rate, self.filters);
        (filters.freq_low, filters.freq_high, filters.normalize) = (self.freq_low, self.freq_high, self.normalize);
        filters.scale = choose("scale", &self.scale, [("slaney", MelScale::Slaney), ("htk", MelScale::Htk)])?;
        Ok(filters)
    }
}

impl DecibelItems {
    fn settings(self) -> Decibels {
        let mut settings = Decibels::default();
        (settings.multiplier, settings.reference, settings.cutoff_db) =
            (self.multiplier, self.reference, self.cutoff_db);
        settings
    }
}

/// Applies `function` to one array, or to a list or a tuple of them. With a `device`, those on the host go there, and
/// their results come back.
fn apply<'py>(
    batch: &Bound<'py, PyAny>,
    device: Option<&str>,
    function: impl FnOnce(&[Tensor]) -> unjit::Result<Vec<Tensor<'static>>> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    let reader = Reader::new(device != Some("cpu"));
    let (items, is_list) = match reader.read(batch)? {
        Value::List(items) | Value::Tuple(items) => (items, true),
        only => (vec![only], false),
    };
    let tensor = |item| match item {
        Value::Tensor(tensor) => Ok(tensor),
        _ => Err(Error::new_err("expected an array, or a list of arrays")),
    };
    let tensors = items.into_iter().map(tensor).collect::<PyResult<Vec<_>>>()?;
    let run = || {
        let Some(device) = device else { return function(&tensors) };
        let moved = tensors.iter().map(|x| if x.gpu().is_some() { Ok(x.view()) } else { x.to_device(device) });
        let results = function(&moved.collect::<unjit::Result<Vec<_>>>()?)?.into_iter().zip(&tensors);
        results.map(|(result, x)| if result.gpu() == x.gpu() { Ok(result) } else { result.to_device("cpu") }).collect()
    };
    let results = batch.py().detach(run).map_err(failure)?;
    let results = Value::List(results.into_iter().map(Value::Tensor).collect());
    let results = to_python(batch.py(), results, reader.met_torch.get())?;
    if is_list { Ok(results) } else { results.get_item(0) }
}

#[pyfunction]
pub fn spectrogram<'py>(
    audio: &Bound<'py, PyAny>,
    settings: &Bound<'py, PyAny>,
    filters: Option<&Bound<'py, PyAny>>,
    device: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    let settings = read::<SpectrogramItems>(settings)?.settings()?;
    match filters.map(|filters| read::<FilterItems>(filters)?.settings()).transpose()? {
        Some(filters) => apply(audio, device, |clips| signal::mel_spectrogram(clips, &settings, &filters)),
        None => apply(audio, device, |clips| signal::spectrogram(clips, &settings)),
    }
}

#[pyfunction]
pub fn to_decibels<'py>(
    levels: &Bound<'py, PyAny>,
    settings: &Bound<'py, PyAny>,
    threads: Option<usize>,
    device: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    let settings = read::<DecibelItems>(settings)?.settings();
    apply(levels, device, |levels| signal::to_decibels(levels, &settings, threads))
}
