//! Writes the nodes of one function, as TorchScript's compiler would have made them.

use unjit_graph::{Literal, Type};

use crate::load::error::Result;
use crate::load::limits::Budget;
use crate::module::{Block, Kind, Location, Node, Variable};
use crate::schema::{Argument, Schema, catalog};

#[derive(Clone, Copy)]
pub struct Value(usize);

pub struct Writer<'a> {
    pub budget: &'a Budget,
    /// One for each value.
    types: Vec<Type>,
    /// Those of the block being filled.
    nodes: Vec<Node>,
    /// Where the next nodes come from.
    pub location: Location,
}

/// The type of a constant that is no container.
pub fn type_of(literal: &Literal) -> Type {
    match literal {
        Literal::None => Type::None,
        Literal::Bool(_) => Type::Bool,
        Literal::Int(_) => Type::Int,
        Literal::Float(_) => Type::Float,
        Literal::Complex(..) => Type::Complex,
        Literal::Str(_) => Type::Str,
        Literal::Device => Type::Device,
        Literal::Tuple(_) | Literal::Cell(_) => Type::Any,
    }
}

fn names(values: &[Value]) -> Vec<String> {
    values.iter().map(|value| value.0.to_string()).collect()
}

impl<'a> Writer<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Writer { budget, types: Vec::new(), nodes: Vec::new(), location: Location::default() }
    }

    pub fn ty(&self, value: Value) -> &Type {
        &self.types[value.0]
    }

    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value).clone()).collect()
    }

    /// Records a narrower type than the value was defined with.
    pub fn known_as(&mut self, value: Value, ty: Type) -> Value {
        self.types[value.0] = ty;
        value
    }

    /// Pays for a text that is a copy.
    pub fn charge(&self, text: &str) -> Result<()> {
        self.budget.spend(text.len())
    }

    fn define(&mut self, types: Vec<Type>) -> Result<(Vec<Value>, Vec<Variable>)> {
        // The text of a type grows as its memory does.
        self.budget.spend(types.iter().map(|ty| size_of::<Variable>() + 16 * ty.to_string().len()).sum())?;
        let values: Vec<_> = (self.types.len()..).take(types.len()).map(Value).collect();
        self.types.extend(types.iter().cloned());
        let variables = names(&values).into_iter().zip(types).map(|(name, ty)| Variable { name, ty }).collect();
        Ok((values, variables))
    }

    pub fn node(&mut self, kind: Kind, inputs: &[Value], outputs: Vec<Type>, blocks: Vec<Block>) -> Result<Vec<Value>> {
        let location = if let Kind::Constant(_) = kind { Location::default() } else { self.location.clone() };
        self.budget.spend_node()?;
        self.budget.spend(location.file.len() + location.code.len() + size_of::<String>() * inputs.len())?;
        let (values, outputs) = self.define(outputs)?;
        self.nodes.push(Node { kind, inputs: names(inputs), outputs, blocks, location });
        Ok(values)
    }

    pub fn single(&mut self, kind: Kind, inputs: &[Value], output: Type) -> Result<Value> {
        Ok(self.node(kind, inputs, vec![output], Vec::new())?[0])
    }

    /// Collects what `fill` writes in a block with parameters of these types. `fill` returns the block's results.
    pub fn block(
        &mut self,
        parameters: Vec<Type>,
        fill: impl FnOnce(&mut Self, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Block> {
        let (parameters, inputs) = self.define(parameters)?;
        let (outer, location) = (std::mem::take(&mut self.nodes), self.location.clone());
        let outputs = names(&fill(self, &parameters)?);
        self.location = location;
        Ok(Block { inputs, nodes: std::mem::replace(&mut self.nodes, outer), outputs })
    }

    pub fn constant(&mut self, literal: Literal) -> Result<Value> {
        if let Literal::Str(text) = &literal {
            self.charge(text)?;
        }
        let ty = type_of(&literal);
        self.single(Kind::Constant(literal), &[], ty)
    }

    pub fn int(&mut self, value: i64) -> Result<Value> {
        self.constant(Literal::Int(value))
    }

    pub fn list(&mut self, items: &[Value], item: Type) -> Result<Value> {
        self.single(Kind::Builtin("prim::ListConstruct".into()), items, Type::List(Box::new(item)))
    }

    /// The items of a list or a tuple.
    pub fn unpack(&mut self, whole: Value, items: Vec<Type>) -> Result<Vec<Value>> {
        self.node(Kind::Builtin("prim::ListUnpack".into()), &[whole], items, Vec::new())
    }

    /// Values that cannot be had. `what` completes "unjit does not support ...".
    pub fn refuse(&mut self, what: &str, outputs: Vec<Type>) -> Result<Vec<Value>> {
        self.charge(what)?;
        self.node(Kind::Builtin(what.into()), &[], outputs, Vec::new())
    }

    pub fn refuse_one(&mut self, what: &str) -> Result<Value> {
        Ok(self.refuse(what, vec![Type::Any])?[0])
    }

    /// None if the argument has no default.
    pub fn default_of(&mut self, argument: &Argument) -> Result<Option<Value>> {
        Ok(match &argument.default {
            None => None,
            Some(Literal::Tuple(items)) => {
                let items = items.iter().map(|item| self.constant(item.clone())).collect::<Result<Vec<_>>>()?;
                Some(self.list(&items, Type::Int)?)
            }
            Some(literal) => Some(self.constant(literal.clone())?),
        })
    }

    /// `inputs` has a value for each of the schema's arguments.
    pub fn operator(&mut self, schema: &Schema, inputs: &[Value], outputs: Vec<Type>) -> Result<Vec<Value>> {
        self.charge(&schema.text)?;
        self.node(Kind::Operator(schema.text.clone()), inputs, outputs, Vec::new())
    }

    /// Calls an overload of the catalog with one result or none, and with defaults for the arguments left out.
    pub fn call(&mut self, overload: &str, given: &[Value]) -> Result<Value> {
        let returned = catalog::find(overload).and_then(|schema| schema.returns.first());
        self.call_as(overload, given, returned.cloned().unwrap_or(Type::None))
    }

    /// As [`call`](Self::call), where the schema cannot tell the result's type.
    pub fn call_as(&mut self, overload: &str, given: &[Value], result: Type) -> Result<Value> {
        let Some(schema) = catalog::find(overload) else { return self.refuse_one(overload) };
        let mut inputs = given.to_vec();
        for argument in schema.arguments.iter().skip(given.len()) {
            inputs.extend(self.default_of(argument)?);
        }
        Ok(self.operator(schema, &inputs, vec![result])?[0])
    }

    /// Makes the call fail unless the condition holds. Each `{}` in `message` stands for one of `shown`.
    pub fn require(&mut self, condition: Value, message: &str, shown: &[Value]) -> Result<()> {
        let fail = self.block(Vec::new(), |w, _| {
            let template = w.constant(Literal::Str(message.into()))?;
            let message = w.call("aten::format", &[&[template], shown].concat())?;
            w.call("prim::RaiseException", &[message]).map(|_| Vec::new())
        })?;
        self.node(Kind::If, &[condition], Vec::new(), vec![Block::default(), fail]).map(drop)
    }
}
