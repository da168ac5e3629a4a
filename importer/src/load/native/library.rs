//! Everything that a file defines, and what has been made of it so far.

use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use unjit_graph::{CellId, Heap, StorageId, Type};

use super::classes::ClassEntry;
use super::syntax::{ClassDef, Def, Statement};
use super::values::Tree;
use super::{Code, compile};
use crate::load::archive::Archive;
use crate::load::error::{Result, damaged};
use crate::load::limits::Budget;
use crate::load::pickle::Id;
use crate::module::{Function, Restore};
use crate::schema::{Argument, Schema};

/// A definition, with the file that it is in.
pub struct Defined<'a, T> {
    pub code: Code<'a>,
    pub def: &'a T,
}

pub struct Library<'a> {
    pub archive: &'a Archive,
    pub version: u32,
    pub custom_schemas: &'a [Schema],
    pub budget: &'a Budget,
    /// By qualified name. Methods are functions too.
    class_defs: FxHashMap<String, (Code<'a>, &'a ClassDef<'a>)>,
    function_defs: FxHashMap<String, (Code<'a>, &'a Def<'a>)>,
    signatures: FxHashMap<String, Rc<Schema>>,
    /// The functions that are called, or are methods of a class in use, and are not compiled yet.
    pending: Vec<String>,

    /// In the order of their ids. One that is only named so far has no entry yet.
    pub classes: IndexMap<String, Option<Rc<ClassEntry>>>,
    pub functions: IndexMap<String, Function>,
    pub restores: Vec<Restore>,
    pub heap: Heap,
    /// Whether a class's constants are being read. An object among them could lead back to that class.
    pub is_in_constant: bool,
    /// How deep each cell of the heap nests.
    pub heights: Vec<usize>,
    pub cells: FxHashMap<(Tree, Id), CellId>,
    pub storages: FxHashMap<String, StorageId>,
}

impl<'a> Library<'a> {
    pub fn new(archive: &'a Archive, version: u32, custom_schemas: &'a [Schema], budget: &'a Budget) -> Self {
        Library {
            archive,
            version,
            custom_schemas,
            budget,
            class_defs: Default::default(),
            function_defs: Default::default(),
            signatures: Default::default(),
            pending: Vec::new(),
            classes: IndexMap::new(),
            functions: IndexMap::new(),
            restores: Vec::new(),
            heap: Heap::default(),
            is_in_constant: false,
            heights: Vec::new(),
            cells: Default::default(),
            storages: Default::default(),
        }
    }

    pub fn declare(&mut self, namespace: &str, code: Code<'a>, statements: &'a [Statement<'a>]) -> Result<()> {
        for statement in statements {
            self.budget.spend(namespace.len())?;
            match statement {
                Statement::Def(def) => _ = self.function_defs.insert(format!("{namespace}.{}", def.name), (code, def)),
                Statement::Class(def) => {
                    let name = format!("{namespace}.{}", def.name);
                    self.declare(&name, code, &def.body)?;
                    self.class_defs.insert(name, (code, def));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn class_def(&self, name: &str) -> Option<Defined<'a, ClassDef<'a>>> {
        self.class_defs.get(name).map(|&(code, def)| Defined { code, def })
    }

    pub fn function_def(&self, name: &str) -> Option<Defined<'a, Def<'a>>> {
        self.function_defs.get(name).map(|&(code, def)| Defined { code, def })
    }

    /// A function's parameters and result, in the form that calls of operators are matched against too.
    pub fn signature(&mut self, name: &str) -> Result<Rc<Schema>> {
        if let Some(signature) = self.signatures.get(name) {
            return Ok(signature.clone());
        }
        let Defined { code, def } = self.function_def(name).ok_or_else(|| damaged(format!("{name:?} is missing")))?;
        let mut arguments = Vec::new();
        for parameter in &def.parameters {
            // Only the `self` of an interface has no annotation.
            let ty = parameter.annotation.as_ref().map_or(Ok(Type::Any), |ty| self.annotation(code, ty))?;
            let default = parameter.default.as_ref().map(|default| self.literal(code, default)).transpose()?;
            let name = parameter.name.into();
            arguments.push(Argument { name, ty, fixed_length: None, default, keyword_only: false, is_written: false });
        }
        let result = def.result.as_ref().ok_or_else(|| code.error(def.offset, "the result has no annotation"))?;
        let returns = vec![self.annotation(code, result)?];
        let (overload, text) = Default::default();
        let signature = Rc::new(Schema { name: name.into(), overload, arguments, returns, is_vararg: false, text });
        self.signatures.insert(name.into(), signature.clone());
        Ok(signature)
    }

    pub fn require(&mut self, function: &str) -> Result<()> {
        self.pending.push(function.into());
        self.budget.spend(function.len())
    }

    /// Completes every class that is named and every function that is required, and those that they lead to.
    pub fn compile_reachable(&mut self) -> Result<()> {
        let mut completed = 0;
        loop {
            if let Some((name, _)) = self.classes.get_index(completed) {
                self.class(&name.clone())?;
                completed += 1;
            } else if let Some(name) = self.pending.pop() {
                if !self.functions.contains_key(&name) {
                    let function = compile::function(self, &name)?;
                    self.functions.insert(name, function);
                }
            } else {
                return Ok(());
            }
        }
    }
}
