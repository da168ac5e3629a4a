//! Reads the definitions of modules and script classes.

use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};
use unjit_graph::{ClassId, Field, Literal, Type};

use super::library::{Defined, Library};
use super::syntax::{Expression, Form, Statement};
use crate::load::error::{Result, damaged};
use crate::module::Class;

pub struct ClassEntry {
    pub id: ClassId,
    pub class: Class,
    pub field_indices: FxHashMap<String, usize>,
    /// The values of the last fields, which are `Final` and so in no pickle.
    pub constants: Vec<Literal>,
}

impl ClassEntry {
    pub fn field_type(&self, name: &str) -> Option<&Type> {
        Some(&self.class.fields[*self.field_indices.get(name)?].ty)
    }
}

fn strings(list: &Expression<'_>) -> Vec<String> {
    let Form::List(items) = &list.form else { return Vec::new() };
    items.iter().filter_map(Expression::as_str).map(String::from).collect()
}

/// Up to torch 1.5, packed weights were declared as tensors.
fn retyped(class: &str, field: &str, ty: Type) -> Type {
    if field != "_packed_params" || ty != Type::Tensor || !class.contains(".quantized.") {
        return ty;
    }
    let kind = [("2d", "Conv2d"), ("3d", "Conv3d")].into_iter().find(|(suffix, _)| class.ends_with(suffix));
    Type::Opaque(format!("__torch__.torch.classes.quantized.{}PackedParamsBase", kind.map_or("Linear", |kind| kind.1)))
}

impl Library<'_> {
    pub fn class(&mut self, name: &str) -> Result<Rc<ClassEntry>> {
        if let Some(Some(entry)) = self.classes.get(name) {
            return Ok(entry.clone());
        }
        if self.is_in_constant {
            return Err(damaged("a class's constant is an object"));
        }
        let found = self.class_def(name).filter(|found| matches!(found.def.base, None | Some("Module")));
        let Defined { code, def } = found.ok_or_else(|| damaged(format!("the class {name:?} is missing")))?;
        let id = ClassId::new(self.classes.insert_full(name.into(), None).0);

        let (mut fields, mut finals, mut methods) = (Vec::new(), Vec::new(), IndexMap::new());
        let (mut parameters, mut buffers) = (FxHashSet::default(), FxHashSet::default());
        let (mut pre_hooks, mut hooks) = (Vec::new(), Vec::new());
        for statement in &def.body {
            let (target, annotation, value) = match statement {
                Statement::Def(method) if method.name == "__getstate__" => continue,
                Statement::Def(method) => {
                    let function = format!("{name}.{}", method.name);
                    self.require(&function)?;
                    methods.insert(method.name.into(), function);
                    continue;
                }
                Statement::Assign { target, annotation, value } => (target, annotation, value),
                _ => return Err(code.error(def.offset, "a class may hold only attributes and methods")),
            };
            match (&target.form, annotation, value) {
                (Form::Name("__parameters__"), None, Some(names)) => parameters.extend(strings(names)),
                (Form::Name("__buffers__"), None, Some(names)) => buffers.extend(strings(names)),
                (Form::Name("__forward_pre_hooks__"), None, Some(names)) => pre_hooks = strings(names),
                (Form::Name("__forward_hooks__"), None, Some(names)) => hooks = strings(names),
                (Form::Name("__annotations__"), None, _) => {}
                (Form::Name(field), Some(ty), None) => fields.push((*field, self.annotation(code, ty)?)),
                (Form::Name(field), Some(ty), Some(value)) => finals.push((*field, self.annotation(code, ty)?, value)),
                // A name that is no identifier is given as `__annotations__["0"] = Tensor`.
                (Form::Index(_, key), None, Some(ty)) if let Some(field) = key.first().and_then(Expression::as_str) => {
                    fields.push((field, self.annotation(code, ty)?));
                }
                _ => return Err(code.error(target.offset, "expected an attribute")),
            }
        }
        self.is_in_constant = true;
        let constants = finals.iter().map(|(_, _, value)| self.literal(code, value)).collect::<Result<_>>()?;
        self.is_in_constant = false;
        let first_final = fields.len();
        let fields = fields.into_iter().chain(finals.into_iter().map(|(field, ty, _)| (field, ty)));
        let fields: Vec<_> = fields
            .enumerate()
            .map(|(index, (field, ty))| Field {
                name: field.into(),
                ty: retyped(name, field, ty),
                is_weight: parameters.contains(field) || buffers.contains(field),
                is_buffer: buffers.contains(field),
                is_final: index >= first_final,
            })
            .collect();
        let field_indices = fields.iter().enumerate().map(|(index, field)| (field.name.clone(), index)).collect();
        let class = Class { name: name.into(), is_module: def.base.is_some(), fields, methods, pre_hooks, hooks };
        let entry = Rc::new(ClassEntry { id, class, field_indices, constants });
        self.classes[id.index()] = Some(entry.clone());
        Ok(entry)
    }
}
