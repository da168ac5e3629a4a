//! Compiles statements.

use unjit_graph::Type;

use super::{Binding, Compiler, Value};
use crate::load::error::Result;
use crate::load::native::syntax::{Expression, Form, Statement};
use crate::load::native::types;
use crate::module::Kind;

impl<'a> Compiler<'a, '_> {
    pub(super) fn statements(&mut self, statements: &'a [Statement<'a>]) -> Result<()> {
        statements.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &'a Statement<'a>) -> Result<()> {
        self.library.budget.spend(size_of::<Statement>())?;
        match statement {
            Statement::Expression(expression) => self.results(expression, None, 0).map(drop),
            Statement::Assign { target, annotation, value: Some(value) } => {
                let ty = annotation.as_ref().map(|ty| self.library.annotation(self.code, ty)).transpose()?;
                self.assignment(target, ty, value)
            }
            Statement::If { condition, branches } => self.branch(condition, branches),
            Statement::For { index, trips, body } => self.counted_loop(index, trips, body),
            Statement::While { condition, offset, body } => self.conditional_loop(condition, *offset, body),
            Statement::With { manager, target, body } => {
                let manager = [self.expression(manager, None)?];
                let Type::Class(class) = &manager[0].ty else { return self.fail("expected an object after `with`") };
                let entered = self.library.signature(&format!("{class}.__enter__"))?.returns[0].clone();
                let entered = self.builtin("prim::Enter", &manager, entered)?;
                target.iter().for_each(|name| self.bind(name, entered.clone()));
                self.statements(body)?;
                self.builtin("prim::Exit", &manager, Type::Any).map(drop)
            }
            Statement::Def(def) => {
                self.scope().names.insert(def.name, Binding::Closure(def));
                Ok(())
            }
            _ => self.fail("the next statement cannot stand where it does"),
        }
    }

    fn assignment(&mut self, target: &'a Expression<'a>, ty: Option<Type>, value: &'a Expression<'a>) -> Result<()> {
        match (&target.form, &value.form) {
            (Form::Tuple(targets), Form::Tuple(items)) if targets.len() == items.len() => {
                let values = self.expressions(items)?;
                targets.iter().zip(values).try_for_each(|(target, value)| self.assign(target, value))
            }
            (Form::Tuple(targets), _) => {
                let mut values = self.results(value, None, targets.len())?;
                if let [whole] = &values[..] {
                    values = self.unpack(whole, targets.len())?;
                }
                if values.len() != targets.len() {
                    return self.fail(format!("expected {} values", targets.len()));
                }
                targets.iter().zip(values).try_for_each(|(target, value)| self.assign(target, value))
            }
            (Form::Name(name), _) if let Some(function) = self.function_name(value) => {
                self.scope().names.insert(name, Binding::Function(function));
                Ok(())
            }
            _ => {
                let mut value = self.expression(value, ty.as_ref())?;
                if let Some(ty) = ty {
                    value = self.annotated(value, &ty)?;
                }
                self.assign(target, value)
            }
        }
    }

    fn assign(&mut self, target: &'a Expression<'a>, value: Value) -> Result<()> {
        match &target.form {
            Form::Name(name) => self.bind(name, value),
            Form::Attribute(object, name) => {
                let object = self.expression(object, None)?;
                let ty = self.field_type(&object, name)?;
                let value = self.annotated(value, &ty)?;
                self.emit_many(Kind::SetAttr((*name).into()), &[object, value], Vec::new(), Vec::new())?;
            }
            _ => return self.fail("only names and attributes can be assigned"),
        }
        Ok(())
    }

    /// A tuple gives all its items, and a list `count` of them.
    pub(super) fn unpack(&mut self, whole: &Value, count: usize) -> Result<Vec<Value>> {
        let (kind, items) = match (&whole.ty, whole.ty.tuple_items()) {
            (_, Some(items)) => ("prim::TupleUnpack", items.into_iter().cloned().collect()),
            (Type::List(item), _) => {
                (0..count).try_for_each(|_| types::charge(item, self.library.budget, 0))?;
                ("prim::ListUnpack", vec![(**item).clone(); count])
            }
            (ty, _) if types::is_unknown(ty) => ("prim::ListUnpack", vec![ty.clone(); count]),
            (ty, _) => return self.fail(format!("{ty} cannot be unpacked")),
        };
        self.emit_many(Kind::Builtin(kind.into()), std::slice::from_ref(whole), items, Vec::new())
    }
}
