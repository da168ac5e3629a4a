//! Makes a model whose `forward` is one operator.

use std::sync::Arc;

use unjit_graph::{Cell, ClassId, Heap, Parameter, Type};
use unjit_importer::module::{Block, Class, Function, Kind, Node, TorchModule, Variable};
use unjit_importer::schema::{Schema, type_variable};
use unjit_runtime::{self as runtime, Device, Threads};

use crate::custom::Rows;
use crate::{Model, Result};

/// No operator has an argument of these names.
const RECEIVER: &str = "the module";
const RESULT: &str = "the result";

pub(super) fn model_of(schema: &Schema, threads: Threads, device: Option<&'static Device>) -> Result<Model> {
    let program = Rows::default().convert(module_of(schema))?.program;
    // The passes are free to change strides and to copy in place of a view, which the caller would see.
    let core = runtime::Model::new(Arc::new(program), runtime::Options::plain(threads, device))?;
    Ok(Model {
        core: Arc::new(core),
        threads,
        device,
        loader: None,
        warnings: Vec::new(),
        saved_in_training: Vec::new(),
    })
}

fn module_of(schema: &Schema) -> TorchModule {
    let class = Class {
        name: schema.name.clone(),
        is_module: true,
        fields: Vec::new(),
        methods: [("forward".to_owned(), schema.full_name())].into(),
        pre_hooks: Vec::new(),
        hooks: Vec::new(),
    };
    let mut heap = Heap::default();
    TorchModule {
        classes: vec![class],
        functions: [(schema.full_name(), function_of(schema))].into(),
        root: heap.add(Cell::Object { class: ClassId(0), fields: Vec::new() }),
        heap,
        restores: Vec::new(),
        extra_files: Default::default(),
    }
}

fn function_of(schema: &Schema) -> Function {
    let receiver = Variable { name: RECEIVER.to_owned(), ty: Type::Class(schema.name.clone()) };
    let arguments =
        schema.arguments.iter().map(|own| Variable { name: own.name.clone(), ty: without_variables(&own.ty) });
    let inputs: Vec<_> = std::iter::once(receiver).chain(arguments).collect();
    // With one output, the node gives several results as a tuple.
    let node = Node {
        kind: Kind::Operator(schema.text.clone()),
        inputs: schema.arguments.iter().map(|argument| argument.name.clone()).collect(),
        outputs: vec![Variable { name: RESULT.to_owned(), ty: Type::Any }],
        blocks: Vec::new(),
        location: Default::default(),
    };
    let parameter = |input: &Variable| Parameter { name: input.name.clone(), ty: input.ty.clone(), default: None };
    Function {
        parameters: inputs.iter().map(parameter).collect(),
        body: Block { inputs, nodes: vec![node], outputs: vec![RESULT.to_owned()] },
    }
}

/// The type with `Any` in place of a variable such as `t`.
fn without_variables(ty: &Type) -> Type {
    match ty {
        Type::List(item) => Type::List(Box::new(without_variables(item))),
        Type::Optional(inner) => Type::Optional(Box::new(without_variables(inner))),
        _ if type_variable(ty).is_some() => Type::Any,
        _ => ty.clone(),
    }
}
