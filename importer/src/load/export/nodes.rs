//! Translates a graph's nodes.

use rustc_hash::FxHashMap;
use unjit_graph::{Float, Literal, Type};

use super::argument::Argument;
use super::numbers;
use super::saved::{Graph, NamedArgument, Node, operator_name};
use super::writer::{Value, Writer};
use crate::load::error::{LoadError, Result, damaged};
use crate::schema::{self, Schema, catalog};

pub struct Translator<'a, 'w> {
    pub w: &'a mut Writer<'w>,
    pub custom_schemas: &'a [Schema],
}

/// The values of one graph so far.
pub struct Scope<'g> {
    pub graph: &'g Graph,
    values: FxHashMap<&'g str, Value>,
}

impl Scope<'_> {
    pub fn types<'n>(&self, outputs: impl IntoIterator<Item = &'n Argument>) -> Vec<Type> {
        outputs.into_iter().map(|output| self.graph.type_of(output)).collect()
    }
}

pub fn malformed(target: &str) -> LoadError {
    damaged(format!("a call of {:.100} is malformed", target.escape_debug().to_string()))
}

impl<'a> Translator<'a, '_> {
    /// Writes the graph's nodes in the open block, and returns its outputs.
    pub fn graph(&mut self, graph: &Graph, inputs: &[Value]) -> Result<Vec<Value>> {
        if graph.inputs.len() != inputs.len() {
            return Err(damaged("a graph is given the wrong number of inputs"));
        }
        let named = graph.inputs.iter().zip(inputs).filter_map(|(input, &value)| Some((input.name()?, value)));
        let mut scope = Scope { graph, values: named.collect() };
        let outer = std::mem::take(&mut self.w.location);
        for node in &graph.nodes {
            self.w.location = node.location();
            self.node(node, &mut scope)?;
        }
        self.w.location = outer;
        self.values(&graph.outputs, &scope)
    }

    pub fn value(&mut self, argument: &Argument, scope: &Scope) -> Result<Value> {
        match argument {
            Argument::Name(name) => scope
                .values
                .get(&**name)
                .copied()
                .ok_or_else(|| damaged(format!("{name:?} is used before it is defined"))),
            Argument::Constant(literal) => self.w.constant(literal.clone()),
            Argument::List(items) => {
                let items = self.values(items, scope)?;
                self.w.list(&items, items.first().map_or(Type::Int, |&first| self.w.ty(first).clone()))
            }
            Argument::Graph(_) => self.w.refuse_one("a graph as an operator's argument"),
            Argument::Unsupported(what) => self.w.refuse_one(what),
        }
    }

    pub fn values<'n>(
        &mut self,
        arguments: impl IntoIterator<Item = &'n Argument>,
        scope: &Scope,
    ) -> Result<Vec<Value>> {
        arguments.into_iter().map(|argument| self.value(argument, scope)).collect()
    }

    fn node<'g>(&mut self, node: &'g Node, scope: &mut Scope<'g>) -> Result<()> {
        let outputs: Vec<_> = node.outputs.iter().flat_map(Argument::items).collect();
        let values = if let Some(name) = node.target.strip_prefix("torch.ops.higher_order.") {
            self.higher_order(name, node, scope)?
        } else if node.target.starts_with("torch.ops.") {
            self.operator(&node.target, &node.inputs, &node.outputs, scope)?
        } else if let [output] = outputs[..]
            && scope.graph.type_of(output) != Type::Tensor
            && numbers::is_known(&node.target)
        {
            let operands = self.values(node.inputs.iter().map(|input| &input.arg), scope)?;
            let value = numbers::call(self.w, &node.target, &operands)?;
            vec![self.w.known_as(value, scope.graph.type_of(output))]
        } else if node.target.starts_with("torch._functorch.") {
            self.refuse_undecomposed("`torch.vmap` or another `torch.func` transform", node, scope)?
        } else {
            self.refuse(&node.target, &node.outputs, scope)?
        };
        if values.len() < outputs.iter().rposition(|output| !output.is_none()).map_or(0, |last| last + 1) {
            return Err(malformed(&node.target));
        }
        scope
            .values
            .extend(outputs.into_iter().zip(values).filter_map(|(output, value)| Some((output.name()?, value))));
        Ok(())
    }

    pub fn refuse(&mut self, what: &str, outputs: &[Argument], scope: &Scope) -> Result<Vec<Value>> {
        self.w.refuse(what, scope.types(outputs.iter().flat_map(Argument::items)))
    }

    /// Refuses what PyTorch can take out of the program.
    pub fn refuse_undecomposed(&mut self, what: &str, node: &Node, scope: &Scope) -> Result<Vec<Value>> {
        self.refuse(&format!("{what}, unless the program is saved after `run_decompositions()`"), &node.outputs, scope)
    }

    fn schema(&self, name: &str) -> Option<&'a Schema> {
        catalog::find(name).or_else(|| self.custom_schemas.iter().find(|schema| schema.full_name() == name))
    }

    /// Returns the results, with the items of a list in its place.
    pub fn operator(
        &mut self,
        target: &str,
        inputs: &[NamedArgument],
        outputs: &[Argument],
        scope: &Scope,
    ) -> Result<Vec<Value>> {
        let name = operator_name(target).ok_or_else(|| malformed(target))?;
        let Some(schema) = self.schema(&name) else { return self.refuse(&name, outputs, scope) };
        let mut given = vec![None; schema.arguments.len()];
        for (position, NamedArgument { name: key, arg }) in inputs.iter().enumerate() {
            let index = if key.is_empty() {
                Some(position)
            } else {
                schema.arguments.iter().position(|known| known.name == *key)
            };
            match index.and_then(|index| given.get_mut(index)) {
                Some(slot) => *slot = Some(arg),
                None => return self.refuse(&format!("{name} with the argument `{key}`"), outputs, scope),
            }
        }
        let argument = |(declared, given): (&schema::Argument, Option<&Argument>)| match given {
            Some(given) => self.argument(declared, given, scope),
            None => self.w.default_of(declared)?.ok_or_else(|| malformed(target)),
        };
        let arguments = schema.arguments.iter().zip(given).map(argument).collect::<Result<Vec<_>>>()?;

        let types = scope.types(outputs.iter().take(schema.returns.len()));
        if types.len() != schema.returns.len() {
            return Err(malformed(target));
        }
        let mut values = Vec::new();
        for (output, result) in outputs.iter().zip(self.w.operator(schema, &arguments, types)?) {
            match output {
                Argument::List(items) => values.extend(self.w.unpack(result, scope.types(items))?),
                _ => values.push(result),
            }
        }
        Ok(values)
    }

    /// A graph keeps an argument as the model wrote it, so this converts it as a call from Python would.
    fn argument(&mut self, declared: &schema::Argument, given: &Argument, scope: &Scope) -> Result<Value> {
        let ty = if let Type::Optional(inner) = &declared.ty { inner } else { &declared.ty };
        match (ty, given) {
            (Type::List(item), Argument::List(items)) => {
                let items = items.iter().map(|given| self.scalar(item, given, scope)).collect::<Result<Vec<_>>>()?;
                self.w.list(&items, (**item).clone())
            }
            (Type::List(item), _) if !given.is_none() => {
                let repeated = vec![self.scalar(item, given, scope)?; declared.fixed_length.unwrap_or(1)];
                self.w.list(&repeated, (**item).clone())
            }
            _ => self.scalar(ty, given, scope),
        }
    }

    fn scalar(&mut self, ty: &Type, given: &Argument, scope: &Scope) -> Result<Value> {
        match (ty, given) {
            (Type::Float, &Argument::Constant(Literal::Int(int))) => self.w.constant(Literal::Float(Float(int as f64))),
            (Type::Bool, &Argument::Constant(Literal::Int(int))) => self.w.constant(Literal::Bool(int != 0)),
            (Type::Int, &Argument::Constant(Literal::Bool(flag))) => self.w.int(flag.into()),
            _ => self.value(given, scope),
        }
    }
}
