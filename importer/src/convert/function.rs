//! Converts one function, walking its nodes in order with one map from value names to converted values.

use indexmap::IndexMap;
use unjit_graph::ops::{ContainerOp, ScalarOp, TensorOp};
use unjit_graph::{ClassId, Function, FunctionId, MAX_NESTING, Op, Source, SourceId, Type};

use super::builder::convert_operator;
use super::{ConvertError, Emitter, Shared, Var};
use crate::module::{self, Kind, Node, Variable};

type Result<T> = std::result::Result<T, ConvertError>;

struct Converter<'e, 'm, 's> {
    emitter: &'e Emitter,
    shared: &'s mut Shared<'m>,
    /// Everything converted so far, with the type that its name has in the model.
    outputs: IndexMap<&'m str, (Var<'e>, &'m Type)>,
    is_restoring: bool,
    depth: usize,
}

pub(super) fn convert<'m>(shared: &mut Shared<'m>, name: &str, function: &'m module::Function) -> Result<Function> {
    let emitter = Emitter::new(shared.source(Source::default()));
    let is_restoring = name.ends_with(".__setstate__");
    let mut converter = Converter { emitter: &emitter, shared, outputs: IndexMap::new(), is_restoring, depth: 0 };
    let body = converter.block(&function.body)?;
    let result = converter.lookup(function.body.outputs.first().map_or("", String::as_str))?.1.clone();
    Ok(Function { name: name.to_owned(), parameters: function.parameters.clone(), result, graph: emitter.finish(body) })
}

fn malformed(what: impl std::fmt::Display) -> ConvertError {
    ConvertError::Malformed(what.to_string())
}

impl<'e, 'm> Converter<'e, 'm, '_> {
    fn lookup(&self, name: &str) -> Result<(Var<'e>, &'m Type)> {
        self.outputs.get(name).copied().ok_or_else(|| malformed(format_args!("{name:?} is used before it is defined")))
    }

    fn lookup_all(&self, names: &[String]) -> Result<Vec<Var<'e>>> {
        names.iter().map(|name| Ok(self.lookup(name)?.0)).collect()
    }

    fn bind(&mut self, variables: &'m [Variable], values: &[Var<'e>]) {
        let named = variables.iter().zip(values);
        self.outputs.extend(named.map(|(Variable { name, ty }, value)| (name.as_str(), (value.typed(ty), ty))));
    }

    fn block(&mut self, block: &'m module::Block) -> Result<unjit_graph::Block> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(ConvertError::TooDeep);
        }
        let mut failure = None;
        let converted = self.emitter.block(block.inputs.len(), |parameters| {
            self.bind(&block.inputs, parameters);
            let results =
                block.nodes.iter().try_for_each(|node| self.node(node)).and_then(|()| self.lookup_all(&block.outputs));
            results.map_err(|error| failure = Some(error)).unwrap_or_default()
        });
        self.depth -= 1;
        failure.map_or(Ok(converted), Err)
    }

    fn node(&mut self, node: &'m Node) -> Result<()> {
        let inputs = self.lookup_all(&node.inputs)?;
        let blocks = node.blocks.iter().map(|block| self.block(block)).collect::<Result<Vec<_>>>()?;
        self.emitter.source.set(self.source_of(node));
        let outputs = match node.kind {
            Kind::If => self.emitter.node(Op::If, inputs, node.outputs.len(), blocks),
            Kind::Loop => self.emitter.node(Op::Loop, inputs, node.outputs.len(), blocks),
            _ => self.plain_node(node, &inputs)?,
        };
        self.bind(&node.outputs, &outputs);
        Ok(())
    }

    fn source_of(&mut self, node: &Node) -> SourceId {
        let operator = match &node.kind {
            Kind::Constant(_) | Kind::GetAttr(_) => return self.emitter.source.get(),
            Kind::Operator(schema) => schema.split(['.', '(']).next().unwrap_or_default(),
            Kind::Builtin(name) => name,
            _ => "",
        };
        let module::Location { file, line, code } = node.location.clone();
        self.shared.source(Source { operator: operator.to_owned(), file, line, code })
    }

    // Kept out of `node`, whose frame is on the stack once for each level of nesting.
    #[inline(never)]
    fn plain_node(&mut self, node: &'m Node, inputs: &[Var<'e>]) -> Result<Vec<Var<'e>>> {
        let (e, count) = (self.emitter, node.outputs.len());
        let receiver = || Ok::<_, ConvertError>(self.lookup(node.inputs.first().map_or("", String::as_str))?.1);
        let made = node.outputs.first().map_or(&Type::None, |output| &output.ty);
        let result = match &node.kind {
            Kind::Operator(text) => {
                let table = self.shared.table;
                let schema = self.shared.schema(text)?;
                let result = e.var(convert_operator(e, table, schema, inputs).id);
                if count > 1 { return Ok(e.node(Op::Unpack, result, count, Vec::new())) } else { result }
            }
            Kind::Constant(literal) => e.constant(literal.clone()),
            Kind::GetAttr(name) => match self.shared.field(receiver()?, name) {
                Some((class, field)) => e.single(Op::GetField { class, field }, inputs),
                None => e.refuse(format!("the attribute {name:?} of {}", receiver()?)),
            },
            Kind::SetAttr(name) => {
                let missing = || malformed(format_args!("the attribute {name:?} is not declared"));
                let (class, field) = self.shared.field(receiver()?, name).ok_or_else(missing)?;
                // A model is always in eval mode, whatever mode it was saved in.
                let is_mode = self.is_restoring && name == "training";
                let inputs = if is_mode { vec![inputs[0], e.constant(false)] } else { inputs.to_vec() };
                return Ok(e.node(Op::SetField { class, field }, inputs, 0, Vec::new()));
            }
            Kind::CreateObject => match self.shared.class(made) {
                Some(class) => e.single(Op::NewObject { class }, inputs),
                None => e.refuse(format!("objects of {made}")),
            },
            Kind::CallFunction(name) => self.call(name, inputs),
            Kind::CallMethod(name) => self.call_method(receiver()?, name, inputs),
            Kind::IsInstance(types) => {
                let possible = receiver()?.alternatives();
                // The static type settles what an empty container could not.
                let types = match possible.contains(&&Type::Any) {
                    true => types.clone(),
                    false => {
                        possible.into_iter().filter(|ty| types.iter().any(|of| is_subtype(ty, of))).cloned().collect()
                    }
                };
                e.single(Op::IsInstance { types }, inputs)
            }
            Kind::Builtin(kind) => match (kind.strip_prefix("prim::").unwrap_or_default(), inputs) {
                ("ListConstruct", _) => e.list(inputs),
                ("TupleConstruct", _) => e.tuple(inputs),
                ("DictConstruct", _) => e.single(Op::MakeDict, inputs),
                ("ListUnpack" | "TupleUnpack", _) => return Ok(e.node(Op::Unpack, inputs, count, Vec::new())),
                ("TupleIndex", [tuple, index]) => tuple.item(*index),
                ("EnumName", [member]) => member.item(0),
                ("EnumValue", [member]) => member.item(1),
                ("unchecked_cast", [value]) => *value,
                ("Uninitialized", []) => e.constant(()),
                ("tolist", [tensor, ..]) => tensor.op(TensorOp::ToList, list_depth(made)),
                ("Enter", [_]) => self.call_method(receiver()?, "__enter__", inputs),
                ("Exit", [manager]) => {
                    let none = e.constant(());
                    self.call_method(receiver()?, "__exit__", &[*manager, none, none, none])
                }
                ("ModuleContainerIndex", [container, key]) => {
                    self.submodule(receiver()?, *container, *key, self.lookup(&node.inputs[1])?.1)
                }
                _ => return Ok(e.node(Op::Unsupported { what: kind.clone() }, inputs, count, Vec::new())),
            },
            Kind::If | Kind::Loop => return Err(malformed("a node lacks its blocks")),
        };
        Ok(vec![result])
    }

    fn call(&self, function: &str, inputs: &[Var<'e>]) -> Var<'e> {
        match self.shared.module.functions.get_index_of(function) {
            Some(index) => self.emitter.single(Op::Call { function: FunctionId::new(index) }, inputs),
            None => self.emitter.refuse(format!("calling {function}, which the file does not hold")),
        }
    }

    /// A call through an interface tests the receiver against each class that could implement it.
    fn call_method(&self, receiver: &Type, name: &str, inputs: &[Var<'e>]) -> Var<'e> {
        let (e, module) = (self.emitter, self.shared.module);
        if let Some(function) =
            self.shared.class(receiver).and_then(|class| module.classes[class.index()].methods.get(name))
        {
            return self.call(function, inputs);
        }
        if let (Type::Opaque(class), &[packed]) = (receiver, inputs)
            && let Some(result) = crate::operators::quantized_layers::packed_method(e, class, name, packed)
        {
            return result;
        }
        let Type::Interface { methods, .. } = receiver else {
            return e.refuse(format!("the method {name:?} of {receiver}"));
        };
        let mut result = e.constant(());
        for class in
            module.classes.iter().filter(|class| methods.iter().all(|method| class.methods.contains_key(method)))
        {
            let Some((index, _, callee)) = class.methods.get(name).and_then(|f| module.functions.get_full(f)) else {
                continue;
            };
            let defaults = callee.parameters.iter().skip(inputs.len()).map(|parameter| parameter.default.clone());
            let fits = callee.parameters.len() >= inputs.len() && !self.shared.may_reach(index, receiver);
            let Some(defaults) = defaults.collect::<Option<Vec<_>>>().filter(|_| fits) else { continue };
            let is_class = e.single(Op::IsInstance { types: vec![Type::Class(class.name.clone())] }, inputs[0]);
            let call = || {
                let inputs: Vec<_> =
                    inputs.iter().copied().chain(defaults.into_iter().map(|d| e.constant(d))).collect();
                e.tuple(e.single(Op::Call { function: FunctionId::new(index) }, inputs))
            };
            result = e.when(is_class, call, || result);
        }
        let message = format!("unjit does not support a call of {name:?} through {receiver} that may call itself");
        e.require(result.is_none().apply(ScalarOp::Not), &message);
        result.item(0)
    }

    /// `self.layers[key]` with a key that is known only at run time.
    fn submodule(&self, container_type: &Type, container: Var<'e>, key: Var<'e>, key_type: &Type) -> Var<'e> {
        let e = self.emitter;
        let Some(class) = self.shared.class(container_type) else {
            return e.refuse(format!("indexing {container_type}"));
        };
        let fields = self.shared.module.classes[class.index()].fields.iter().enumerate();
        let is_module =
            |ty| self.shared.class(ty).is_some_and(|c: ClassId| self.shared.module.classes[c.index()].is_module);
        let (mut names, mut modules) = (Vec::new(), Vec::new());
        for (field, declared) in fields.filter(|(_, declared)| is_module(&declared.ty)) {
            names.push(e.constant(declared.name.as_str()));
            modules.push(e.single(Op::GetField { class, field }, container));
        }
        if *key_type != Type::Str {
            return e.tuple(modules).item(key);
        }
        let names = e.tuple(names);
        e.when(
            names.op(ContainerOp::Contains, key),
            || e.tuple(modules).item(names.op(ContainerOp::IndexOf, key)),
            || e.op(ScalarOp::Raise, (key, "KeyError")),
        )
    }
}

fn list_depth(ty: &Type) -> i64 {
    if let Type::List(item) = ty { 1 + list_depth(item) } else { 0 }
}

fn is_subtype(ty: &Type, of: &Type) -> bool {
    of.alternatives().into_iter().any(|of| match (ty, of) {
        (_, Type::Any) | (Type::Class(_), Type::Interface { .. }) => true,
        (Type::List(_), Type::List(item)) if **item == Type::Any => true,
        (Type::Dict(..), Type::Dict(_, value)) if **value == Type::Any => true,
        (Type::Tuple(_) | Type::NamedTuple { .. }, Type::Opaque(name)) => name == "tuple",
        (Type::Tuple(_) | Type::NamedTuple { .. }, Type::Tuple(wanted)) => ty.tuple_items().is_some_and(|items| {
            items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, of)| is_subtype(item, of))
        }),
        _ => ty == of,
    })
}
