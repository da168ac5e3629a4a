//! What the conversions of a module's functions have in common.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use unjit_graph::{ClassId, DType, FunctionId, Source, SourceId, Type};

use super::ConvertError;
use crate::module::{Block, Kind, TorchModule};
use crate::operators::Table;
use crate::schema::Schema;

/// What the code around a call asks of the function. That is converted once for each mode that it is called in.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Mode {
    /// The dtype that products run in.
    pub autocast: Option<DType>,
    pub has_nested_tensors: bool,
}

pub(super) struct Shared<'m> {
    /// The program's functions, each as an index in the module's and a mode. It grows while they are converted.
    pub functions: RefCell<IndexSet<(usize, Mode)>>,
    /// Whether any `isinstance` asks what a list or a dict holds.
    pub tests_item_types: bool,
    pub module: &'m TorchModule,
    pub table: &'m Table,
    pub sources: IndexSet<Source>,
    classes: FxHashMap<&'m str, ClassId>,
    fields: FxHashMap<(ClassId, &'m str), usize>,
    schemas: FxHashMap<&'m str, Rc<Schema>>,
}

impl<'m> Shared<'m> {
    pub fn new(module: &'m TorchModule, table: &'m Table) -> Self {
        let (mut classes, mut fields) = (FxHashMap::default(), FxHashMap::default());
        for (index, class) in module.classes.iter().enumerate() {
            let id = ClassId::new(index);
            classes.insert(class.name.as_str(), id);
            fields.extend(class.fields.iter().enumerate().map(|(slot, field)| ((id, field.name.as_str()), slot)));
        }
        let sources = IndexSet::from([Source::default()]);
        let functions = RefCell::new((0..module.functions.len()).map(|index| (index, Mode::default())).collect());
        let mut tests_item_types = false;
        let is_typed_container =
            |ty: &Type| matches!(ty, Type::List(item) | Type::Dict(_, item) if **item != Type::Any);
        for function in module.functions.values() {
            function.body.walk(&mut |node| {
        tests_item_types |= matches!(&node.kind, Kind::IsInstance(types) if types.iter().flat_map(Type::alternatives).any(is_typed_container));
    });
        }
        Shared { functions, tests_item_types, module, table, sources, classes, fields, schemas: FxHashMap::default() }
    }

    pub fn function_id(&self, index: usize, mode: Mode) -> FunctionId {
        FunctionId::new(self.functions.borrow_mut().insert_full((index, mode)).0)
    }

    pub fn source(&mut self, source: Source) -> SourceId {
        SourceId::new(self.sources.insert_full(source).0)
    }

    pub fn schema(&mut self, text: &'m str) -> Result<Rc<Schema>, ConvertError> {
        Ok(match self.schemas.entry(text) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                new.insert(Schema::parse(text).map_err(|e| ConvertError::Malformed(e.to_string()))?.into()).clone()
            }
        })
    }

    pub fn class(&self, ty: &Type) -> Option<ClassId> {
        if let Type::Class(name) = ty { self.classes.get(name.as_str()).copied() } else { None }
    }

    pub fn field(&self, ty: &Type, name: &str) -> Option<(ClassId, usize)> {
        let class = self.class(ty)?;
        self.fields.get(&(class, name)).map(|&field| (class, field))
    }

    /// Whether a function, or one that it calls, has a value of this interface type. Such a function is no candidate
    /// for a call through the interface, since it could call itself.
    pub fn may_reach(&self, function: usize, interface: &Type) -> bool {
        let functions = &self.module.functions;
        let (mut seen, mut pending): (FxHashSet<_>, Vec<&Block>) =
            (FxHashSet::default(), vec![&functions[function].body]);
        let mut types = FxHashMap::default();
        while let Some(block) = pending.pop() {
            let variables = block.inputs.iter().chain(block.nodes.iter().flat_map(|node| &node.outputs));
            types.extend(variables.map(|variable| (variable.name.as_str(), &variable.ty)));
            let mut callees = Vec::new();
            for node in &block.nodes {
                let receiver = node.inputs.first().and_then(|name| types.get(name.as_str()));
                callees.extend(match (&node.kind, receiver) {
                    (Kind::CallMethod(_), Some(ty)) if *ty == interface => return true,
                    (Kind::CallMethod(name), Some(ty)) => {
                        self.class(ty).and_then(|c| self.module.classes[c.index()].methods.get(name))
                    }
                    (Kind::CallFunction(name), _) => Some(name),
                    _ => None,
                });
            }
            // Callees go under this function's own blocks, which must be read while `types` still has its names.
            let unseen = callees.into_iter().filter(|name| seen.insert(*name));
            pending.splice(0..0, unseen.filter_map(|name| Some(&functions.get(name)?.body)));
            pending.extend(block.nodes.iter().flat_map(|node| &node.blocks));
        }
        false
    }
}
