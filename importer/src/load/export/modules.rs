//! Rebuilds the tree of modules from their tensors' dotted names. Each module has a class of its own.

use indexmap::IndexMap;
use unjit_graph::{Cell, CellId, ClassId, Field, Heap, Literal, StoredTensor, Type};

use super::saved::Attribute;
use crate::load::error::{LoadError, Result};
use crate::load::limits::{Budget, check_nesting};
use crate::module::Class;

/// A module, and its class.
#[derive(Clone, Copy)]
pub struct ModuleId(usize);

#[derive(Default)]
struct Module {
    depth: usize,
    members: IndexMap<String, Member>,
    forward: Option<String>,
}

enum Member {
    Module(ModuleId),
    Tensor(CellId, Field),
}

pub struct Modules {
    /// Parents come before their children.
    modules: Vec<Module>,
    /// The classes of arguments and results that are dataclasses.
    dataclasses: IndexMap<String, Class>,
    pub heap: Heap,
}

impl Default for Modules {
    fn default() -> Self {
        Modules { modules: vec![Module::default()], dataclasses: IndexMap::new(), heap: Heap::default() }
    }
}

impl ModuleId {
    const TOP: ModuleId = ModuleId(0);

    fn class_name(self) -> String {
        format!("__export__.{}.{}", self.0, if self.0 == 0 { "ExportedProgram" } else { "Module" })
    }

    pub fn ty(self) -> Type {
        Type::Class(self.class_name())
    }
}

fn clash(name: &str) -> LoadError {
    LoadError::Unsupported(format!("two attributes named {name:?}"))
}

impl Modules {
    /// The module with this dotted name, which is made if it is new.
    pub fn at(&mut self, path: &str, budget: &Budget) -> Result<ModuleId> {
        self.below(ModuleId::TOP, path, budget)
    }

    fn below(&mut self, mut module: ModuleId, path: &str, budget: &Budget) -> Result<ModuleId> {
        for name in path.split_terminator('.') {
            let (new, parent) = (ModuleId(self.modules.len()), &mut self.modules[module.0]);
            module = match parent.members.get(name) {
                Some(Member::Module(child)) => *child,
                Some(Member::Tensor(..)) => return Err(clash(name)),
                None => {
                    let depth = parent.depth + 1;
                    check_nesting(depth + 1)?;
                    budget.spend(size_of::<Module>() + size_of::<Class>())?;
                    parent.members.insert(name.into(), Member::Module(new));
                    self.modules.push(Module { depth, ..Module::default() });
                    new
                }
            };
        }
        Ok(module)
    }

    pub fn add_tensor(
        &mut self,
        owner: ModuleId,
        attribute: &Attribute,
        tensor: StoredTensor,
        budget: &Budget,
    ) -> Result<()> {
        let (path, name) = attribute.path.rsplit_once('.').unwrap_or(("", attribute.path));
        let module = self.below(owner, path, budget)?;
        let field = Field {
            is_weight: attribute.is_weight,
            is_buffer: attribute.is_buffer,
            ..Field::plain(name.into(), Type::Tensor)
        };
        let member = Member::Tensor(self.heap.add(Cell::Tensor(tensor)), field);
        self.modules[module.0].members.insert(name.into(), member).map_or(Ok(()), |_| Err(clash(name)))
    }

    /// None if the module has no submodule of this name.
    pub fn child(&self, module: ModuleId, name: &str) -> Option<ModuleId> {
        if let Member::Module(child) = self.modules[module.0].members.get(name)? { Some(*child) } else { None }
    }

    /// Returns the name that the function must have.
    pub fn add_forward(&mut self, module: ModuleId) -> String {
        self.modules[module.0].forward.insert(format!("{}.forward", module.class_name())).clone()
    }

    /// Returns its type. Two objects of one dataclass may hold different types, so each use has a class.
    pub fn add_dataclass(&mut self, name: &str, fields: Vec<Field>) -> Type {
        let name = format!("__export__.dataclass{}.{name}", self.dataclasses.len());
        self.dataclasses.insert(name.clone(), class(name.clone(), false, fields));
        Type::Class(name)
    }

    /// The classes, the heap and the top module.
    pub fn finish(mut self) -> (Vec<Class>, Heap, CellId) {
        // A cell may refer only to earlier ones, so the last module comes first.
        let (count, first_cell) = (self.modules.len(), self.heap.cells.len());
        let cell_of = |module: ModuleId| CellId::new(first_cell + count - 1 - module.0);
        let mut classes = Vec::new();
        for (index, module) in self.modules.into_iter().enumerate().rev() {
            let field = |(name, member)| match member {
                Member::Module(child) => (Field::plain(name, child.ty()), Literal::Cell(cell_of(child))),
                Member::Tensor(cell, field) => (field, Literal::Cell(cell)),
            };
            let (declared, fields) = module.members.into_iter().map(field).unzip();
            self.heap.add(Cell::Object { class: ClassId::new(classes.len()), fields });
            let methods = module.forward.map(|function| ("forward".into(), function)).into_iter().collect();
            classes.push(Class { methods, ..class(ModuleId(index).class_name(), true, declared) });
        }
        classes.extend(self.dataclasses.into_values());
        (classes, self.heap, cell_of(ModuleId::TOP))
    }
}

fn class(name: String, is_module: bool, fields: Vec<Field>) -> Class {
    Class { name, is_module, fields, methods: IndexMap::new(), pre_hooks: Vec::new(), hooks: Vec::new() }
}
