//! Compiles branches, loops and forks, whose bodies are blocks of their own.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashSet;
use unjit_graph::{Literal, Parameter, Type};

use super::{Binding, Compiler, Scope, Value};
use crate::load::error::Result;
use crate::load::limits::check_nesting;
use crate::load::native::syntax::{Def, Expression, Offset, Statement, for_each_assigned};
use crate::load::native::{types, upgraders};
use crate::module::{Block, Function, Kind, Node};

fn names(values: &[Value]) -> Vec<String> {
    values.iter().map(Value::name).collect()
}

impl<'a> Compiler<'a, '_> {
    fn in_scope<T>(&mut self, fill: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Scope<'a>, T)> {
        check_nesting(self.scopes.len() - 1)?;
        self.scopes.push(Scope::default());
        let result = fill(self)?;
        Ok((self.scopes.pop().unwrap_or_default(), result))
    }

    pub(super) fn branch(
        &mut self,
        condition: &'a Expression<'a>,
        branches: &'a [Vec<Statement<'a>>; 2],
    ) -> Result<()> {
        let test = self.expression(condition, None)?;
        let test = self.annotated(test, &Type::Bool)?;
        let (then, ()) = self.in_scope(|compiler| compiler.statements(&branches[0]))?;
        let (otherwise, ()) = self.in_scope(|compiler| compiler.statements(&branches[1]))?;

        // A name is an output if it has a value after either branch.
        let mut merged = IndexMap::new();
        for name in then.names.keys().chain(otherwise.names.keys()) {
            let after = |scope: &Scope<'a>| match scope.names.get(name) {
                Some(Binding::Value(value)) => Ok(Some(value.clone())),
                Some(_) => Ok(None),
                None => self.variable(name),
            };
            if let (Some(a), Some(b)) = (after(&then)?, after(&otherwise)?) {
                merged.insert(*name, [a, b]);
            }
        }
        let block = |(side, scope): (usize, Scope<'_>)| {
            let outputs = merged.values().map(|values| values[side].name()).collect();
            Block { inputs: Vec::new(), nodes: scope.nodes, outputs }
        };
        let blocks = [then, otherwise].into_iter().enumerate().map(block).collect();
        let types = merged.values().map(|[a, b]| types::common(vec![a.ty.clone(), b.ty.clone()])).collect();
        self.offset = condition.offset;
        let outputs = self.emit_many(Kind::If, &[test], types, blocks)?;
        merged.keys().zip(outputs).for_each(|(name, value)| self.bind(name, value));
        Ok(())
    }

    pub(super) fn counted_loop(
        &mut self,
        index: &'a str,
        trips: &'a Expression<'a>,
        body: &'a [Statement<'a>],
    ) -> Result<()> {
        let trips = self.expression(trips, None)?;
        let trips = self.annotated(trips, &Type::Int)?;
        self.emit_loop(trips, Some(index), None, body)
    }

    pub(super) fn conditional_loop(
        &mut self,
        condition: &'a str,
        offset: Offset,
        body: &'a [Statement<'a>],
    ) -> Result<()> {
        self.offset = offset;
        let trips = self.constant(Literal::Int(i64::MAX))?;
        self.emit_loop(trips, None, Some(condition), body)?;
        self.constant(Literal::Bool(false)).map(|ended| self.bind(condition, ended))
    }

    /// The current value of a name, which must fit `ty`.
    fn current(&mut self, name: &str, ty: &Type) -> Result<Value> {
        let Some(value) = self.variable(name)? else { return self.fail(format!("{name:?} has no value")) };
        self.annotated(value, ty)
    }

    fn emit_loop(
        &mut self,
        trips: Value,
        index: Option<&'a str>,
        condition: Option<&'a str>,
        body: &'a [Statement<'a>],
    ) -> Result<()> {
        let (offset, always) = (self.offset, self.constant(Literal::Bool(true))?);
        let goes_on = |compiler: &mut Self| condition.map_or(Ok(always.clone()), |c| compiler.current(c, &Type::Bool));
        let mut assigned = IndexSet::new();
        for_each_assigned(body, &mut |name| _ = assigned.insert(name));
        self.library.budget.spend(assigned.len() * self.scopes.len())?;
        let mut carried = Vec::new();
        for name in assigned.into_iter().filter(|name| Some(*name) != condition) {
            carried.extend(self.variable(name)?.map(|initial| (name, initial)));
        }

        let (scope, (inputs, outputs)) = self.in_scope(|compiler| {
            let trip = compiler.new_value(Type::Int)?;
            let mut inputs = vec![trip.variable()];
            index.into_iter().for_each(|index| compiler.bind(index, trip.clone()));
            condition.into_iter().for_each(|condition| compiler.bind(condition, always.clone()));
            for (name, initial) in &carried {
                let value = compiler.new_value(initial.ty.clone())?;
                inputs.push(value.variable());
                compiler.bind(name, value);
            }
            compiler.statements(body)?;
            let mut outputs = vec![goes_on(compiler)?];
            for (name, initial) in &carried {
                outputs.push(compiler.current(name, &initial.ty)?);
            }
            Ok((inputs, names(&outputs)))
        })?;

        self.offset = offset;
        let initial = carried.iter().map(|(_, initial)| initial.clone());
        let arguments: Vec<_> = [trips, goes_on(self)?].into_iter().chain(initial).collect();
        let types = carried.iter().map(|(_, initial)| initial.ty.clone()).collect();
        let results =
            self.emit_many(Kind::Loop, &arguments, types, vec![Block { inputs, nodes: scope.nodes, outputs }])?;
        carried.iter().zip(results).for_each(|((name, _), value)| self.bind(name, value));
        Ok(())
    }

    /// Makes a function of a closure, with a parameter for each outer value that it reads, and calls it.
    pub(super) fn fork(&mut self, closure: &'a Def<'a>) -> Result<Value> {
        // With constants of its own, the closure reads nothing outside but named values.
        let constants = (std::mem::take(&mut self.constants), std::mem::take(&mut self.scopes[0].nodes));
        let (offset, last_outer) = (self.offset, self.value_count);
        let (scope, result) = self.in_scope(|compiler| {
            // A closure that forked itself would never finish.
            compiler.scope().names.insert(closure.name, Binding::Function(String::new()));
            compiler.body(&closure.body, None)
        })?;
        let mut nodes = std::mem::replace(&mut self.scopes[0].nodes, constants.1);
        nodes.extend(scope.nodes);
        (self.constants, self.offset) = (constants.0, offset);

        let mut read = FxHashSet::from_iter([result.name()]);
        collect_reads(&nodes, &mut read);
        let mut captured = IndexMap::new();
        for scope in &self.scopes {
            self.library.budget.spend(scope.names.len())?;
            for binding in scope.names.values() {
                match binding {
                    Binding::Value(value) if value.id <= last_outer && read.contains(&value.name()) => {
                        types::charge(&value.ty, self.library.budget, 0)?;
                        captured.insert(value.id, value.clone());
                    }
                    _ => {}
                }
            }
        }
        let captured: Vec<_> = captured.into_values().collect();
        let parameter = |value: &Value| Parameter { name: value.name(), ty: value.ty.clone(), default: None };
        let body =
            Block { inputs: captured.iter().map(Value::variable).collect(), nodes, outputs: vec![result.name()] };
        let name = format!("{}.fork_{}", upgraders::NAMESPACE, self.library.functions.len());
        let function = Function { parameters: captured.iter().map(parameter).collect(), body };
        self.library.functions.insert(name.clone(), function);
        self.emit(Kind::CallFunction(name), &captured, Type::Future(result.ty.into()))
    }
}

fn collect_reads(nodes: &[Node], read: &mut FxHashSet<String>) {
    for node in nodes {
        read.extend(node.inputs.iter().cloned());
        for block in &node.blocks {
            read.extend(block.outputs.iter().cloned());
            collect_reads(&block.nodes, read);
        }
    }
}
