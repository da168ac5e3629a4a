//! The kernels' sources. Each is compiled and loaded at its first use on a device.

use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use unjit_driver::{Kernel, Module};

use super::Cuda;
use crate::{Error, Result};

const PRELUDE: &str = include_str!("kernels/prelude.cu");

const SOURCES: &[&Source] = &[
    &super::copy::COPY,
    &super::copy::CONVERT,
    &super::attention::ATTENTION,
    &super::convolution::CONVOLUTION,
    &super::dense::GEMM,
    &super::faults::FAULTS,
    &super::layers::LAYERS,
    &super::random::RANDOM,
    &super::detect::ALIGN,
    &super::norm::NORM,
    &super::quantized::PACKED_CONVOLUTION,
    &super::quantized::QUANTIZED,
    &super::quantized::QUANTIZED_CONVOLUTION,
    &super::reduce::REDUCE,
    &super::rnn::RNN,
    &super::detect::SUPPRESS,
    &super::fft::LONG,
    &super::fft::ROWS,
    &super::index::COMBINE,
    &super::index::LOCATE,
    &super::index::TAKE,
    &super::pool::POOL,
    &super::resample::RESAMPLE,
    &super::scan::SCAN,
    &super::sort::SORT,
    &super::spectral::FRAMES,
    &super::spectral::ISTFT,
];

pub(super) struct Source {
    pub name: &'static str,
    /// They follow the prelude, in this order.
    pub files: &'static [&'static str],
    /// The macros that it may be compiled with, each set as `T=float WIDTH=4`. An empty list means one empty set.
    pub variants: &'static [&'static str],
}

impl Source {
    fn variants(&self) -> &'static [&'static str] {
        if self.variants.is_empty() { &[""] } else { self.variants }
    }

    fn text(&self, variant: &str) -> String {
        let macros = variant.split_whitespace().map(|setting| format!("#define {}\n", setting.replacen('=', " ", 1)));
        complete(&macros.chain(self.files.iter().map(|&file| file.to_owned())).collect::<String>())
    }
}

/// Puts the prelude before some CUDA C.
pub(super) fn complete(text: &str) -> String {
    [PRELUDE, text].concat()
}

/// The name and the text of every source that the back end ships, in each of its variants, and of some that it generates.
pub fn kernel_sources() -> Vec<(String, String)> {
    let variants = |source: &'static Source| {
        let named = |variant: &&str| (format!("{} {variant}", source.name).trim_end().to_owned(), source.text(variant));
        source.variants().iter().map(named)
    };
    SOURCES
        .iter()
        .copied()
        .flat_map(variants)
        .chain(super::map::sample_sources())
        .chain(super::spectrogram::sample_source())
        .collect()
}

struct Loaded {
    module: Module,
    kernels: FxHashMap<&'static str, Kernel>,
}

impl Cuda {
    /// The kernel of a complete source that has only this one.
    pub(super) fn generated_kernel(&self, source: &str, name: &str) -> Result<Kernel> {
        /// Many plans generate the same source, and a module is never unloaded.
        static BY_SOURCE: LazyLock<Mutex<FxHashMap<(usize, u128), Kernel>>> = LazyLock::new(Mutex::default);

        let (key, mut known) =
            ((self.device.ordinal(), xxhash_rust::xxh3::xxh3_128(source.as_bytes())), BY_SOURCE.lock());
        let load = || self.device.load(source)?.kernel(name);
        let kernel = known.get(&key).copied().map_or_else(load, Ok).map_err(Error::of_device)?;
        Ok(*known.entry(key).or_insert(kernel))
    }

    pub(super) fn kernel(&self, source: &'static Source, variant: &str, name: &'static str) -> Result<Kernel> {
        /// By the device's ordinal, the source's name and the variant.
        type Modules = FxHashMap<(usize, &'static str, &'static str), Loaded>;
        static MODULES: LazyLock<Mutex<Modules>> = LazyLock::new(Mutex::default);

        // So the test that compiles the list has seen whatever runs.
        debug_assert!(SOURCES.iter().any(|listed| listed.name == source.name), "{} is not listed", source.name);
        let Some(variant) = source.variants().iter().find(|listed| **listed == variant) else {
            unsupported!("the kernel {name} with {variant} on CUDA");
        };
        let (key, mut modules) = ((self.device.ordinal(), source.name, *variant), MODULES.lock());
        if let Some(kernel) = modules.get(&key).and_then(|loaded| loaded.kernels.get(name)) {
            return Ok(*kernel);
        }
        let module = match modules.get(&key) {
            Some(loaded) => loaded.module,
            None => self.device.load(&source.text(variant)).map_err(Error::of_device)?,
        };
        let loaded = modules.entry(key).or_insert(Loaded { module, kernels: FxHashMap::default() });
        Ok(*loaded.kernels.entry(name).or_insert(module.kernel(name).map_err(Error::of_device)?))
    }
}
