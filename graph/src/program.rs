//! A whole model.

use bytes::Bytes;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Cell, CellId, FunctionId, Graph, Heap, Input, Literal, Type};

/// Where a node came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Source {
    /// The PyTorch operator, as `aten::add`.
    pub operator: String,
    /// Empty if the file does not say.
    pub file: String,
    pub line: u32,
    /// That line's text, where the file has it.
    pub code: String,
}

impl Source {
    /// The place as `file:line: code`, if it is known.
    pub fn place(&self) -> Option<String> {
        match (self.file.as_str(), self.code.as_str()) {
            ("", _) => None,
            (file, "") => Some(format!("{file}:{}", self.line)),
            (file, code) => Some(format!("{file}:{}: {code}", self.line)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Literal>,
}

/// A free function, or a method whose first parameter is `self`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub result: Type,
    #[serde(with = "crate::file::flat")]
    pub graph: Graph,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    /// Whether `state_dict` lists it: it is a parameter or a buffer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_weight: bool,
    /// Whether it is a weight that is no parameter. Release 0.1.0 did not record it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_buffer: bool,
    /// Whether it is `Final`: the code has its value built in, and never reads it. Release 0.1.0 did not record it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_final: bool,
}

impl Field {
    /// An attribute that is neither a weight nor final.
    pub fn plain(name: String, ty: Type) -> Field {
        Field { name, ty, is_weight: false, is_buffer: false, is_final: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Class {
    /// The qualified name, as in [`Type::Class`].
    pub name: String,
    pub is_module: bool,
    pub fields: Vec<Field>,
    /// A module with forward hooks has `__call__` too, which runs them around `forward`.
    pub methods: IndexMap<String, FunctionId>,
}

/// A function calls earlier functions only, so there is no recursion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub functions: Vec<Function>,
    pub classes: Vec<Class>,
    pub heap: Heap,
    /// The top module.
    pub root: CellId,
    pub sources: Vec<Source>,
    /// The input list of the top module's `forward`, if the caller gave one.
    pub inputs: Option<Vec<Input>>,
    /// False in a program that release 0.1.0 converted, where an enum's member is a plain `(name, value)`.
    #[serde(default)]
    pub marks_enums: bool,
    /// False in a program that release 0.1.0 converted, which has lost its `detach` and `no_grad`.
    #[serde(default)]
    pub keeps_gradients: bool,
    /// The dotted names of the modules that PyTorch saved in training mode, and that the import switched to eval mode.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub saved_in_training: Vec<String>,
    /// It changes when the cells get other numbers, which makes the states that were saved before meaningless.
    #[serde(default)]
    pub cell_numbering: u64,
    /// The file carries these beside the rest, as raw bytes.
    #[serde(skip)]
    pub extra_files: IndexMap<String, Bytes>,
}

impl Class {
    /// A context manager's method of this name takes the top module and the manager, and calls `__exit__` on the latter.
    pub const UNWIND: &str = "__unwind__";
}

impl Program {
    /// The class and the saved fields of an object.
    pub fn object(&self, cell: CellId) -> Option<(&Class, &[Literal])> {
        match self.heap.cells.get(cell.index())? {
            Cell::Object { class, fields } => Some((self.classes.get(class.index())?, fields)),
            _ => None,
        }
    }

    /// Every module with its dotted name, parents first. The top one's name is empty; a shared one is listed once.
    pub fn modules(&self) -> Vec<(String, CellId)> {
        let mut seen = vec![false; self.heap.cells.len()];
        let (mut modules, mut pending) = (Vec::new(), vec![(String::new(), self.root)]);
        while let Some((path, cell)) = pending.pop() {
            let Some((class, fields)) = self.object(cell) else { continue };
            if !class.is_module || std::mem::replace(&mut seen[cell.index()], true) {
                continue;
            }
            for (field, value) in class.fields.iter().zip(fields).rev() {
                if let Literal::Cell(child) = value {
                    let dot = if path.is_empty() { "" } else { "." };
                    pending.push((format!("{path}{dot}{}", field.name), *child));
                }
            }
            modules.push((path, cell));
        }
        modules
    }
}
