//! Makes a `forward` method of a graph, whose flat inputs mix tensors of the module with the caller's arguments.

use rustc_hash::FxHashMap;
use unjit_graph::{Literal, Parameter, Type};

use super::argument::Argument;
use super::modules::{ModuleId, Modules};
use super::nodes::Translator;
use super::saved::{CallSignature, GraphModule, InputSpec, OutputSpec, Program};
use super::sizes;
use super::tree::{Leaf, Spec, Tree, describe, miscounted};
use super::writer::{Value, Writer};
use crate::load::error::{LoadError, Result};
use crate::load::limits::Budget;
use crate::module::{Function, Kind};
use crate::schema::Schema;

pub fn forward(
    program: &Program,
    modules: &mut Modules,
    owner: ModuleId,
    custom_schemas: &[Schema],
    budget: &Budget,
) -> Result<Function> {
    let saved @ GraphModule { graph, signature, .. } = &program.graph_module;
    let call = saved.module_call_graph.first().and_then(|top| top.signature.as_ref()).ok_or_else(miscounted)?;
    if signature.input_specs.len() != graph.inputs.len() || signature.output_specs.len() != graph.outputs.len() {
        return Err(miscounted());
    }
    if signature.output_specs.iter().any(|spec| matches!(spec, OutputSpec::ForTraining {})) {
        return Err(LoadError::Unsupported("a training graph, which returns a loss and its gradients".into()));
    }
    let inputs = signature.input_specs.iter().zip(&graph.inputs);
    let user_inputs: Vec<_> =
        inputs.filter(|(spec, _)| matches!(spec, InputSpec::UserInput {})).map(|(_, input)| input).collect();
    let (declared, trees) = parameters(call, &user_inputs, saved, modules)?;
    let outputs = signature.output_specs.iter().zip(&graph.outputs);
    let mut types =
        outputs.filter(|(spec, _)| matches!(spec, OutputSpec::UserOutput {})).map(|(_, output)| graph.type_of(output));
    let result = Tree::new(&Spec::parse(&call.out_spec)?, &mut types, saved, modules)?;
    if types.next().is_some() {
        return Err(miscounted());
    }

    let parameters = [vec![Parameter { name: "self".into(), ty: owner.ty(), default: None }], declared].concat();
    let types = parameters.iter().map(|parameter| parameter.ty.clone()).collect();
    let body = Writer::new(budget).block(types, |w, arguments| {
        let mut leaves = Vec::new();
        for ((tree, parameter), &argument) in trees.iter().zip(&parameters[1..]).zip(&arguments[1..]) {
            tree.flatten(w, argument, vec![Literal::Str(parameter.name.clone())], &mut leaves)?;
        }
        sizes::check(w, program, &user_inputs, &leaves)?;
        let attribute = |w: &mut Writer, path: &str| read_attribute(w, modules, owner, arguments[0], path);
        let inputs = graph_inputs(w, saved, &leaves, attribute)?;
        let outputs = Translator { w, custom_schemas }.graph(graph, &inputs)?;
        let returned = write_back(w, saved, &inputs, &outputs)?;
        Ok(vec![result.assemble(w, &mut returned.into_iter())?])
    })?;
    Ok(Function { parameters, body })
}

/// A parameter and its tree for each positional argument of the example call, and then for each named one.
fn parameters(
    call: &CallSignature,
    user_inputs: &[&Argument],
    saved: &GraphModule,
    modules: &mut Modules,
) -> Result<(Vec<Parameter>, Vec<Tree>)> {
    let spec = Spec::parse(&call.in_spec)?;
    let [positional, named] = &spec.children[..] else { return Err(miscounted()) };
    let position_name = |index| call.forward_arg_names.as_ref().and_then(|names| names.get(index).cloned());
    let names = (0..positional.children.len())
        .map(|index: usize| position_name(index).unwrap_or_else(|| format!("arg{index}")));
    let names = names.chain(named.keys().ok_or_else(miscounted)?.into_iter().map(|key| describe(&[key])));

    let (mut parameters, mut trees, mut inputs) = (Vec::new(), Vec::new(), user_inputs.iter());
    for (name, spec) in names.zip(positional.children.iter().chain(&named.children)) {
        let first = inputs.clone().next();
        let tree = Tree::new(spec, &mut inputs.by_ref().map(|input| saved.graph.type_of(input)), saved, modules)?;
        // It can have no other value, so a caller need not repeat it.
        let default = match first {
            Some(Argument::Constant(literal)) if tree.is_leaf() => Some(literal.clone()),
            _ => None,
        };
        parameters.push(Parameter { name, ty: tree.ty.clone(), default });
        trees.push(tree);
    }
    inputs.next().map_or(Ok((parameters, trees)), |_| Err(miscounted()))
}

fn read_attribute(
    w: &mut Writer,
    modules: &Modules,
    mut module: ModuleId,
    mut value: Value,
    path: &str,
) -> Result<Value> {
    for name in path.split('.') {
        let child = modules.child(module, name);
        value = w.single(Kind::GetAttr(name.into()), &[value], child.map_or(Type::Tensor, ModuleId::ty))?;
        module = child.unwrap_or(module);
    }
    Ok(value)
}

/// A value for each input of the graph.
fn graph_inputs(
    w: &mut Writer,
    saved: &GraphModule,
    leaves: &[Leaf],
    read_attribute: impl Fn(&mut Writer, &str) -> Result<Value>,
) -> Result<Vec<Value>> {
    let mut leaves = leaves.iter();
    let input = |spec: &InputSpec| match (spec, spec.attribute()) {
        (_, Some(attribute)) => read_attribute(w, attribute.path),
        (InputSpec::UserInput {}, _) => leaves.next().map(|leaf| leaf.value).ok_or_else(miscounted),
        _ => w.constant(Literal::None),
    };
    saved.signature.input_specs.iter().map(input).collect()
}

/// A decomposed graph writes to nothing, and returns the new contents. This stores those, and returns the rest.
fn write_back(w: &mut Writer, saved: &GraphModule, inputs: &[Value], outputs: &[Value]) -> Result<Vec<Value>> {
    let (mut attributes, mut by_name) = (FxHashMap::default(), FxHashMap::default());
    for ((spec, input), &value) in saved.signature.input_specs.iter().zip(&saved.graph.inputs).zip(inputs) {
        attributes.extend(spec.attribute().map(|attribute| (attribute.path, value)));
        by_name.extend(input.name().map(|name| (name, value)));
    }
    let mut returned = Vec::new();
    for (spec, &output) in saved.signature.output_specs.iter().zip(outputs) {
        let target = match spec {
            OutputSpec::BufferMutation { buffer_name } => attributes.get(&**buffer_name),
            OutputSpec::UserInputMutation { user_input_name } => by_name.get(&**user_input_name),
            OutputSpec::UserOutput {} => {
                returned.push(output);
                continue;
            }
            OutputSpec::Token {} | OutputSpec::ForTraining {} => continue,
        };
        w.call("aten::copy_", &[*target.ok_or_else(miscounted)?, output])?;
    }
    Ok(returned)
}
