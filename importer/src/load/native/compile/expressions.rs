//! Compiles expressions other than calls.

use unjit_graph::{Literal, Type};

use super::{Binding, Compiler, Value};
use crate::load::error::Result;
use crate::load::limits::check_nesting;
use crate::load::native::syntax::{Expression, Form};
use crate::load::native::types;
use crate::module::Kind;

/// The one member of `hint` that `pick` accepts.
fn expected<'t, T>(hint: Option<&'t Type>, pick: impl Fn(&'t Type) -> Option<T>) -> Option<T> {
    let mut found = hint?.alternatives().into_iter().filter_map(pick);
    found.next().filter(|_| found.next().is_none())
}

impl<'a> Compiler<'a, '_> {
    /// `hint` is the type that the context expects. It decides the item type of a list or a dict.
    pub(super) fn expression(&mut self, expression: &'a Expression<'a>, hint: Option<&Type>) -> Result<Value> {
        let mut values = self.results(expression, hint, 1)?;
        match values.len() {
            0 => self.constant(Literal::None),
            1 => Ok(values.remove(0)),
            _ => self.tuple(&values),
        }
    }

    pub(super) fn expressions(&mut self, items: &'a [Expression<'a>]) -> Result<Vec<Value>> {
        items.iter().map(|item| self.expression(item, None)).collect()
    }

    /// An operator has any number of results; one with no schema is taken to have `wanted`.
    pub(super) fn results(
        &mut self,
        expression: &'a Expression<'a>,
        hint: Option<&Type>,
        wanted: usize,
    ) -> Result<Vec<Value>> {
        // A fork compiles its closure from inside an expression, so the parser's limit is not enough.
        self.depth += 1;
        check_nesting(self.depth)?;
        let outer = std::mem::replace(&mut self.offset, expression.offset);
        let values = match &expression.form {
            Form::Call(callee, arguments) => self.call(callee, arguments, hint, wanted)?,
            _ => vec![self.operand(expression, hint)?],
        };
        self.depth -= 1;
        if self.depth > 0 {
            self.offset = outer;
        }
        Ok(values)
    }

    /// A dotted name that does not start with a local variable.
    pub(super) fn global_name(&self, expression: &Expression<'a>) -> Option<String> {
        expression.dotted_name().filter(|(root, _)| self.lookup(root).is_none()).map(|(_, path)| path)
    }

    pub(super) fn function_name(&self, expression: &Expression<'a>) -> Option<String> {
        match expression.form {
            Form::Name(name) if let Some(Binding::Function(function)) = self.lookup(name) => Some(function.clone()),
            _ => self.global_name(expression).filter(|name| self.library.function_def(name).is_some()),
        }
    }

    fn operand(&mut self, expression: &'a Expression<'a>, hint: Option<&Type>) -> Result<Value> {
        if let Some(path) = self.global_name(expression) {
            let Some((literal, ty)) = self.library.named_constant(&path)? else {
                return self.fail(format!("{path:?} is not defined"));
            };
            return self.typed_constant(literal, ty);
        }
        match &expression.form {
            Form::Literal(literal) => self.constant(literal.clone()),
            Form::Name(name) if let Some(value) = self.variable(name)? => Ok(value),
            Form::Attribute(object, name) => {
                self.expression(object, None).and_then(|object| self.attribute(object, name))
            }
            Form::Index(container, indices) if let [index] = &indices[..] => self.index(container, index, hint),
            Form::Slice(tuple, start, end) => {
                let items = self.expression(tuple, None).and_then(|tuple| self.unpack(&tuple, 0))?;
                self.tuple(items.get(*start..*end).unwrap_or_default())
            }
            Form::Tuple(items) => {
                let hints = expected(hint, Type::tuple_items).unwrap_or_default();
                let items =
                    items.iter().enumerate().map(|(index, item)| self.expression(item, hints.get(index).copied()));
                let items = items.collect::<Result<Vec<_>>>()?;
                self.tuple(&items)
            }
            Form::List(items) => {
                let hint = expected(hint, |ty| if let Type::List(item) = ty { Some(&**item) } else { None });
                let items = items.iter().map(|item| self.expression(item, hint)).collect::<Result<Vec<_>>>()?;
                let item = item_type(hint, items.iter());
                self.builtin("prim::ListConstruct", &items, Type::List(item))
            }
            Form::Dict(entries) => {
                let hints = expected(hint, |ty| if let Type::Dict(k, v) = ty { Some((&**k, &**v)) } else { None });
                let ((key, value), mut items) = (hints.unzip(), Vec::new());
                for entry in entries {
                    items.extend([self.expression(&entry.0, key)?, self.expression(&entry.1, value)?]);
                }
                let key = item_type(key.or(entries.is_empty().then_some(&Type::Str)), items.iter().step_by(2));
                let ty = Type::Dict(key, item_type(value, items.iter().skip(1).step_by(2)));
                self.builtin("prim::DictConstruct", &items, ty)
            }
            _ => self.fail("expected a value"),
        }
    }

    pub(super) fn tuple(&mut self, items: &[Value]) -> Result<Value> {
        self.builtin("prim::TupleConstruct", items, Type::Tuple(items.iter().map(|item| item.ty.clone()).collect()))
    }

    pub(super) fn field_type(&mut self, object: &Value, name: &str) -> Result<Type> {
        let ty = match &object.ty {
            Type::Class(class) => self.library.class(class)?.field_type(name).cloned(),
            ty => types::is_unknown(ty).then(types::unknown),
        };
        ty.map_or_else(|| self.fail(format!("{} has no attribute {name:?}", object.ty)), Ok)
    }

    pub(super) fn attribute(&mut self, object: Value, name: &str) -> Result<Value> {
        match (&object.ty, name) {
            (Type::Enum(_), "name") => self.builtin("prim::EnumName", &[object], Type::Str),
            (Type::Enum(members), "value") => {
                let first = self.library.members(members)?.next().map_or(&Literal::None, |(_, value)| value);
                self.builtin("prim::EnumValue", &[object], self.library.type_of(first, 0)?)
            }
            _ => {
                let ty = self.field_type(&object, name)?;
                self.emit(Kind::GetAttr(name.into()), &[object], ty)
            }
        }
    }

    fn index(
        &mut self,
        container: &'a Expression<'a>,
        index: &'a Expression<'a>,
        hint: Option<&Type>,
    ) -> Result<Value> {
        let container = self.expression(container, None)?;
        let Some(items) = container.ty.tuple_items() else {
            let inputs = [container, self.expression(index, None)?];
            return match (&inputs[0].ty, hint) {
                (Type::Class(_), Some(interface)) => {
                    self.builtin("prim::ModuleContainerIndex", &inputs, interface.clone())
                }
                _ => self.positional_operator("aten::__getitem__", inputs.into()),
            };
        };
        let (index, ty) = match index.form {
            Form::Literal(Literal::Int(index)) => {
                let position = if index < 0 { index + items.len() as i64 } else { index };
                let item = usize::try_from(position).ok().and_then(|position| items.get(position));
                let Some(ty) = item else { return self.fail(format!("{} has no item {index}", container.ty)) };
                (self.constant(Literal::Int(position))?, (*ty).clone())
            }
            _ => (self.expression(index, None)?, types::common(items.into_iter().cloned().collect())),
        };
        self.builtin("prim::TupleIndex", &[container, index], ty)
    }
}

/// The expected type if every item fits it, and otherwise the items' common type.
fn item_type<'v>(hint: Option<&Type>, items: impl Iterator<Item = &'v Value> + Clone) -> Box<Type> {
    let hint = hint.filter(|hint| items.clone().all(|item| types::is_subtype(&item.ty, hint)));
    hint.cloned().unwrap_or_else(|| types::common(items.map(|item| item.ty.clone()).collect())).into()
}
