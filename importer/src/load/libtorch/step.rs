//! One operator that libtorch ran, as a model of its own.

use serde::Deserialize;
use unjit_graph::{Cell, ClassId, Field, Parameter, Type};

use super::Values;
use crate::module::{Block, Class, Function, Kind, Location, Node, TorchModule, Variable};

pub struct Step {
    /// The overload's schema.
    pub operator: String,
    pub location: Location,
    /// Its `forward` takes no argument, and applies the operator to the values that libtorch gave it.
    pub module: TorchModule,
    /// One item: what that `forward` should return.
    pub result: Values,
}

#[derive(Deserialize)]
pub struct Operator {
    pub schema: String,
    pub inputs: Vec<Variable>,
    pub outputs: Vec<Variable>,
    pub location: Location,
}

impl Step {
    pub(super) fn new(operator: Operator, arguments: Values, mut result: Values) -> Step {
        const CLASS: &str = "__unjit__.Step";
        let Operator { schema, inputs, outputs, location } = operator;
        let node = |kind, inputs, outputs| Node { kind, inputs, outputs, blocks: vec![], location: location.clone() };
        let names = |variables: &[Variable]| variables.iter().map(|variable| variable.name.clone()).collect();
        let numbered = |prefix: &str, variables: Vec<Variable>| -> Vec<_> {
            let rename = |(index, Variable { ty, .. })| Variable { name: format!("{prefix}{index}"), ty };
            variables.into_iter().enumerate().map(rename).collect()
        };
        let (inputs, outputs) = (numbered("input", inputs), numbered("output", outputs));

        let this = Variable { name: "self".into(), ty: Type::Class(CLASS.into()) };
        let read = |input: &Variable| node(Kind::GetAttr(input.name.clone()), vec!["self".into()], vec![input.clone()]);
        let mut nodes: Vec<_> = inputs.iter().map(read).collect();
        nodes.push(node(Kind::Operator(schema.clone()), names(&inputs), outputs.clone()));
        let mut returned = names(&outputs);
        if outputs.len() != 1 {
            let tuple = Variable { name: "tuple".into(), ty: Type::Tuple(outputs.into_iter().map(|o| o.ty).collect()) };
            let items = std::mem::replace(&mut returned, vec![tuple.name.clone()]);
            nodes.push(node(Kind::Builtin("prim::TupleConstruct".into()), items, vec![tuple]));
            result.items = vec![unjit_graph::Literal::Tuple(result.items)];
        }
        let forward = Function {
            parameters: vec![Parameter { name: this.name.clone(), ty: this.ty.clone(), default: None }],
            body: Block { inputs: vec![this], nodes, outputs: returned },
        };

        let Values { mut heap, items } = arguments;
        let root = heap.add(Cell::Object { class: ClassId(0), fields: items });
        let class = Class {
            name: CLASS.into(),
            is_module: true,
            fields: inputs.into_iter().map(|Variable { name, ty }| Field::plain(name, ty)).collect(),
            methods: [("forward".into(), format!("{CLASS}.forward"))].into(),
            pre_hooks: Vec::new(),
            hooks: Vec::new(),
        };
        let functions = [(format!("{CLASS}.forward"), forward)].into();
        let module =
            TorchModule { classes: vec![class], functions, heap, root, restores: vec![], extra_files: [].into() };
        Step { operator: schema, location, module, result }
    }
}
