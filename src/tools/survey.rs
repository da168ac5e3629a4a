//! What `unjit inspect` shows.

use std::collections::BTreeMap;

use unjit_graph::Cell;
use unjit_runtime::Missing;

use crate::{Model, Result, Signature, import};

pub struct Survey {
    /// None for a `.unjit` file.
    pub loader: Option<String>,
    pub methods: Vec<MethodSurvey>,
    pub modules: usize,
    pub tensors: usize,
    pub tensor_bytes: usize,
    /// How often each of PyTorch's operators appears in the code, where a class's methods count once.
    pub operators: BTreeMap<String, usize>,
}

pub struct MethodSurvey {
    pub name: String,
    pub signature: Signature,
    pub missing: Vec<Missing>,
    /// What the host would run for a GPU. It is empty for the CPU.
    pub on_host: Vec<Missing>,
}

/// The device need not exist.
pub fn survey(model: &Model, device: &str) -> Result<Survey> {
    let (program, is_for_gpu) = (model.program(), crate::device::parse(device)?.is_some());
    let method = |name: String| {
        let method = model.resolve(if name == "forward" { "__call__" } else { &name })?;
        let on_host = if is_for_gpu { model.core.left_to_host(method)? } else { Vec::new() };
        Ok(MethodSurvey { signature: model.signature(&name)?, missing: model.core.missing(method)?, on_host, name })
    };
    // One operator may become several nodes in a row, which share its source.
    let mut operators = BTreeMap::new();
    for function in &program.functions {
        let mut previous = None;
        function.graph.body.walk(&mut |node| {
            let operator = program.sources.get(node.source.index()).map_or("", |source| &source.operator);
            if previous.replace(node.source) != Some(node.source) && !operator.is_empty() {
                *operators.entry(operator.to_owned()).or_default() += 1;
            }
        });
    }
    Ok(Survey {
        loader: model.loader.map(|loader| format!("{loader:?}").to_lowercase()),
        methods: import::entry_points(model).into_iter().map(method).collect::<Result<_>>()?,
        modules: program.modules().len(),
        tensors: program.heap.cells.iter().filter(|cell| matches!(cell, Cell::Tensor(_))).count(),
        tensor_bytes: program.heap.storages.iter().map(|storage| storage.len()).sum(),
        operators,
    })
}
