//! From a [`TorchModule`] to a [`Program`].
//!
//! Each function is converted once, with its calls left in. What cannot be converted becomes an `Unsupported` node,
//! which is an error only if it is still there once the runtime has dropped the dead branches.

mod autocast;
mod awaitables;
mod builder;
mod checks;
mod contexts;
mod emitter;
mod function;
mod hooks;
mod nested;
mod order;
mod shared;
mod sorting;
mod standalone;
#[cfg(test)]
pub(crate) mod tests;

use std::sync::Arc;

pub use builder::Builder;
pub use emitter::{Emitter, IntoVar, IntoVars, Var};
use indexmap::IndexMap;
use shared::Shared;
pub use standalone::standalone;
use unjit_graph::{Class, FunctionId, MAX_NESTING, Program};

use crate::module::{Restore, TorchModule};
use crate::operators::{Converter, Table, sparse};
use crate::schema::Schema;

#[derive(Debug, thiserror::Error)]
pub enum ConvertError {
    #[error("its code is not valid TorchScript ({0}); save it again with torch.jit.save")]
    Malformed(String),
    #[error("its blocks nest more than {MAX_NESTING} deep; simplify its longest chain of branches")]
    TooDeep,
}

/// A verified program, and the `__setstate__` calls that must run before it is used.
pub struct Converted {
    pub program: Program,
    pub restores: Vec<Restore>,
}

/// `custom` adds operators, or replaces built-in ones.
pub fn convert(module: TorchModule, custom: &[(Schema, Arc<Converter>)]) -> Result<Converted, ConvertError> {
    let mut table = Table::over(sparse::table_for(&module));
    custom.iter().for_each(|(schema, converter)| table.add(&schema.full_name(), converter.clone()));
    let mut shared = Shared::new(&module, &table);
    let mut functions = Vec::new();
    while let Some((index, mode)) = shared.functions.get_mut().get_index(functions.len()).copied() {
        functions.push(function::convert(&mut shared, index, mode)?);
    }
    let sources = shared.sources.into_iter().collect();

    let mut classes = Vec::new();
    for class in &module.classes {
        let id_of = |function: &String| module.functions.get_index_of(function).map(FunctionId::new);
        let mut methods: IndexMap<_, _> =
            class.methods.iter().filter_map(|(name, f)| Some((name.clone(), id_of(f)?))).collect();
        if let Some(call) =
            hooks::call_with_hooks(class, |name| methods.get(name).map(|&id| (id, &functions[id.index()])))
        {
            methods.insert("__call__".to_owned(), FunctionId::new(functions.len()));
            functions.push(call);
        }
        if let Some(&exit) = methods.get("__exit__").filter(|exit| functions[exit.index()].parameters.len() == 4)
            && contexts::needs_unwinding(&class.name)
        {
            methods.insert(Class::UNWIND.to_owned(), FunctionId::new(functions.len()));
            functions.push(contexts::unwind_method(&class.name, exit));
        }
        classes.push(Class {
            name: class.name.clone(),
            is_module: class.is_module,
            fields: class.fields.clone(),
            methods,
        });
    }
    let new_ids = order::callees_first(&mut functions)?;
    classes.iter_mut().flat_map(|class| class.methods.values_mut()).for_each(|id| *id = new_ids[id.index()]);

    let TorchModule { heap, root, restores, extra_files, .. } = module;
    let program = Program {
        functions,
        classes,
        heap,
        root,
        sources,
        inputs: None,
        marks_enums: true,
        keeps_gradients: true,
        saved_in_training: Vec::new(),
        cell_numbering: 0,
        extra_files,
    };
    program.verify().map_err(|fault| ConvertError::Malformed(fault.to_string()))?;
    Ok(Converted { program, restores })
}
