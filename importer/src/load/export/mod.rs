//! Reads a program that `torch.export.save` wrote. `docs/exported.md` describes what becomes of it.

mod argument;
mod control;
mod expression;
mod json;
mod layout;
mod modules;
mod nodes;
mod numbers;
mod recompose;
mod saved;
mod signature;
mod sizes;
mod tree;
mod weights;
mod writer;

use indexmap::IndexMap;
pub use layout::{MARKERS, is_exported};
use modules::Modules;
use weights::Weights;

use super::archive::Records;
use super::error::{LoadError, Result};
use super::limits::Budget;
use crate::module::TorchModule;
use crate::schema::Schema;

pub fn load(records: &Records, custom_schemas: &[Schema], budget: &Budget) -> Result<TorchModule> {
    records.check_byte_order()?;
    let (mut modules, mut functions) = (Modules::default(), IndexMap::new());
    for place in layout::programs(records)? {
        let mut program = saved::Program::parse(records.require(&place.graph)?, budget)?;
        let specs = &program.graph_module.signature.input_specs;
        if let Some(class) = specs.iter().find_map(saved::InputSpec::custom_class) {
            return Err(LoadError::Unsupported(format!("an object of the custom class {class:?}")));
        }
        let owner = modules.at(&place.module, budget)?;
        let mut weights = Weights::open(records, &place.weights, budget)?;
        for attribute in specs.iter().filter_map(saved::InputSpec::attribute) {
            let tensor = weights.take(attribute.path, &mut modules.heap)?;
            modules.add_tensor(owner, &attribute, tensor, budget)?;
        }
        recompose::recompose(&mut program.graph_module);
        let forward = signature::forward(&program, &mut modules, owner, custom_schemas, budget)?;
        functions.insert(modules.add_forward(owner), forward);
    }
    let (classes, heap, root) = modules.finish();
    let extra_files = layout::extra_files(records);
    Ok(TorchModule { classes, functions, heap, root, restores: Vec::new(), extra_files })
}
