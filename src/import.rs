//! From a file to a model.

use std::fmt::Write;
use std::io::Read;
use std::num::NonZero;
use std::sync::Arc;

use unjit_graph::{Cell, Literal, Program};
use unjit_importer::module::TorchModule;
use unjit_importer::{File, LoadError, LoadOptions, convert};
use unjit_runtime as runtime;
use unjit_runtime::Threads;

use crate::custom::Rows;
use crate::error::{file_error, printable};
use crate::{DType, Error, ErrorKind, Loader, Model, Options, Result, device, inputs};

pub(crate) fn from_unjit(source: &mut dyn Read, length: u64, options: &Options) -> Result<Model> {
    build(unjit_graph::file::read(source, length).map_err(file_error)?, options)
}

pub(crate) fn from_pytorch(file: File<'_>, options: &Options) -> Result<Model> {
    runtime_options(options)?;
    let rows = Rows::new(&options.converters)?;
    let loading = LoadOptions { custom_schemas: rows.new_schemas(), ..options.loading.clone() };
    let (module, loader) = unjit_importer::load(file, &loading).map_err(load_error)?;
    let mut model = from_module(module, &rows, options)?;
    model.loader = Some(Loader::of(loader));
    if !options.allow_unsupported {
        report_missing(&mut model, options.defer_unsupported)?;
    }
    Ok(model)
}

pub(crate) fn from_module(module: TorchModule, rows: &Rows, options: &Options) -> Result<Model> {
    let convert::Converted { mut program, restores } = rows.convert(module)?;
    let restores: Vec<_> = restores.into_iter().map(|restore| (restore.object, restore.state)).collect();
    runtime::restore(&mut program, &restores)?;
    switch_to_eval(&mut program);
    build(program, options)
}

fn switch_to_eval(program: &mut Program) {
    for (name, module) in program.modules() {
        let Cell::Object { class, fields } = &mut program.heap.cells[module.index()] else { continue };
        let mut named = program.classes[class.index()].fields.iter().zip(fields);
        if let Some((_, mode)) = named.find(|(field, _)| field.name == "training")
            && std::mem::replace(mode, Literal::Bool(false)) == Literal::Bool(true)
        {
            program.saved_in_training.push(name);
        }
    }
}

pub(crate) fn load_error(error: LoadError) -> Error {
    match error {
        LoadError::Unsupported(_) => Error::new(ErrorKind::Unsupported, error),
        LoadError::UnknownLoader(_) | LoadError::Schema(_) => Error::new(ErrorKind::Invalid, error),
        _ => file_error(error),
    }
}

pub(crate) fn build(mut program: Program, options: &Options) -> Result<Model> {
    let mut warnings = Vec::new();
    if let Some(entries) = &options.inputs {
        let forward = program.object(program.root).and_then(|(class, _)| class.methods.get("forward"));
        let forward = forward.ok_or_else(|| invalid!("the input list binds `forward`, and this model has none"))?;
        let parameters = program.functions[forward.index()].parameters.get(1..).unwrap_or_default();
        program.inputs = Some(inputs::bind(entries, parameters, &mut warnings)?);
    }
    check_default_dtype(&program, options.default_dtype.unwrap_or(DType::F32))?;
    let settings = runtime_options(options)?;
    let runtime::Options { threads, device, .. } = settings;
    let warnings = warnings.iter().map(|warning| printable(warning)).collect();
    Ok(Model {
        saved_in_training: std::mem::take(&mut program.saved_in_training),
        core: Arc::new(runtime::Model::new(Arc::new(program), settings)?),
        threads,
        device,
        loader: None,
        warnings,
    })
}

fn runtime_options(options: &Options) -> Result<runtime::Options> {
    ensure!(options.threads != Some(0), "a model needs 1 thread or more");
    let device = device::open(options.device.as_deref().unwrap_or("cpu"))?;
    let is_half = |dtype| matches!(dtype, DType::F16 | DType::BF16);
    if let Some(dtype) = options.precision.filter(|&dtype| !is_half(dtype) && dtype != DType::F32) {
        return Err(invalid!("the precision is float32, bfloat16 or float16, not {dtype}"));
    }
    Ok(runtime::Options {
        threads: options.threads.map_or_else(default_threads, Threads::new),
        precision: options.precision.filter(|&dtype| is_half(dtype)).map(DType::internal),
        device,
        optimize: std::env::var_os("UNJIT_PASSES").is_none_or(|passes| passes != "off"),
        default_dtype: options.default_dtype.unwrap_or(DType::F32).internal(),
    })
}

pub(crate) fn check_default_dtype(program: &Program, dtype: DType) -> Result<()> {
    ensure!(dtype.internal().is_float(), "the default dtype must be a float type, not {dtype}");
    // That release wrote float32 into the graph.
    ensure!(
        dtype == DType::F32 || program.marks_enums,
        "unjit 0.1.0 converted this model for the default dtype float32; convert it again for {dtype}"
    );
    Ok(())
}

/// The methods that a caller is likely to call: the top module's, and its children's if it has no `forward`.
pub(crate) fn entry_points(model: &Model) -> Vec<String> {
    let mut methods = model.methods("");
    if !methods.iter().any(|name| name == "forward") {
        for child in model.children("") {
            methods.extend(model.methods(&child).iter().map(|name| format!("{child}.{name}")));
        }
    }
    methods
}

/// What `forward` lacks is an error, unless that is deferred. What another method lacks is a warning.
fn report_missing(model: &mut Model, is_deferred: bool) -> Result<()> {
    for name in entry_points(model) {
        let method = if name == "forward" { model.resolve("__call__") } else { model.resolve(&name) }?;
        let missing = model.core.missing(method)?;
        if missing.is_empty() {
            continue;
        }
        let mut report = format!("`{name}` uses what unjit does not support:");
        for runtime::Missing { what, count, places } in missing {
            _ = write!(report, "\n  {what} ({count} {})", if count == 1 { "use" } else { "uses" });
            places.iter().take(3).for_each(|place| _ = write!(report, "\n    {place}"));
        }
        if name == "forward" && !is_deferred {
            report += "\nA custom converter can supply an operator (`custom_convert_map` in Python).";
            report += "\nIf your calls may never reach it, load with `defer_unsupported` (`--defer-unsupported`).";
            return Err(Error::new(ErrorKind::Unsupported, report));
        }
        model.warnings.push(printable(&report));
    }
    Ok(())
}

/// Ray and torchrun share out a machine by `OMP_NUM_THREADS`, which may list a count for each level of nesting.
pub(crate) fn default_threads() -> Threads {
    let stated = std::env::var("OMP_NUM_THREADS").ok().and_then(|counts| counts.split(',').next()?.trim().parse().ok());
    stated.map_or_else(Threads::available, |count: NonZero<usize>| Threads::new(count.get()))
}
