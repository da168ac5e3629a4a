//! Converts one function, walking its nodes in order with one map from value names to converted values.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};
use unjit_graph::ops::{ContainerOp, ScalarOp, TensorOp};
use unjit_graph::{ClassId, DType, Function, MAX_NESTING, Op, Source, SourceId, Type, ValueId};

use super::awaitables::{self, Deferred};
use super::builder::convert_operator;
use super::shared::Mode;
use super::{ConvertError, Emitter, Shared, Var, autocast, nested, sorting};
use crate::module::{self, Kind, Node, Variable};
use crate::schema::Schema;

type Result<T> = std::result::Result<T, ConvertError>;

pub(super) struct Converter<'e, 'm, 's> {
    pub emitter: &'e Emitter,
    pub shared: &'s mut Shared<'m>,
    /// Everything converted so far, with the type that its name has in the model.
    outputs: IndexMap<&'m str, (Var<'e>, &'m Type)>,
    name: &'m str,
    pub mode: Mode,
    /// What each autocast manager would set, and the modes outside the `with` blocks that are open.
    pub autocasts: FxHashMap<ValueId, autocast::Setting>,
    pub outer_autocasts: Vec<Option<DType>>,
    awaitables: FxHashSet<&'m str>,
    deferred: FxHashMap<ValueId, Deferred<'e, 'm>>,
    depth: usize,
}

/// Converts the module's function at this index.
pub(super) fn convert(shared: &mut Shared, index: usize, mode: Mode) -> Result<Function> {
    let (name, function) =
        shared.module.functions.get_index(index).ok_or_else(|| malformed("a function is missing"))?;
    let emitter = Emitter::new(shared.source(Source::default()));
    let mut converter = Converter {
        emitter: &emitter,
        shared,
        outputs: IndexMap::new(),
        name,
        mode,
        autocasts: FxHashMap::default(),
        outer_autocasts: Vec::new(),
        awaitables: awaitables::only_waited_for(&function.body),
        deferred: FxHashMap::default(),
        depth: 0,
    };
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

    /// Any of these uses may pass a container on as part of a union, after which only it can know its type.
    fn lookup_all(&self, names: &[String]) -> Result<Vec<Var<'e>>> {
        let declared = |(value, ty): (Var<'e>, &Type)| match ty {
            Type::List(_) | Type::Dict(..) if self.shared.tests_item_types => {
                value.op(ContainerOp::Declare, &*ty.to_string()).typed(ty)
            }
            _ => value,
        };
        names.iter().map(|name| self.lookup(name).map(declared)).collect()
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
        let first_type = node.inputs.first().and_then(|name| self.outputs.get(name.as_str())).map(|&(_, ty)| ty);
        let receiver = || first_type.ok_or_else(|| malformed("a node lacks its input"));
        let made = node.outputs.first().map_or(&Type::None, |output| &output.ty);
        let result = match &node.kind {
            Kind::Operator(_)
                if awaitables::is_wait(node)
                    && let Some(deferred) = inputs.first().and_then(|first| self.deferred.get(&first.id)) =>
            {
                deferred.wait(e, || self.call(deferred.function, &deferred.inputs))
            }
            Kind::Operator(text) => {
                let schema = self.shared.schema(text)?;
                let result = self.operator(&schema, inputs);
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
                return Ok(e.node(Op::SetField { class, field }, inputs.to_vec(), 0, Vec::new()));
            }
            Kind::CreateObject => match self.shared.class(made) {
                Some(class) => e.single(Op::NewObject { class }, inputs),
                None => e.refuse(format!("objects of {made}")),
            },
            Kind::CallFunction(function)
                if function.starts_with("__unjit__.")
                    && node.outputs.iter().any(|output| self.awaitables.contains(&*output.name)) =>
            {
                let result = e.list(Vec::new());
                self.deferred.insert(result.id, Deferred { function, inputs: inputs.to_vec(), result });
                result
            }
            Kind::CallFunction(name) => self.call(name, inputs),
            Kind::CallMethod(name) => {
                if name == "__init__" {
                    self.note_autocast(receiver()?, inputs);
                }
                self.call_method(receiver()?, name, inputs)
            }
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
                ("Enter", [manager]) => self.enter(receiver()?, *manager),
                ("Exit", [manager]) => self.exit(receiver()?, *manager),
                ("ModuleContainerIndex", [container, key]) => {
                    self.submodule(receiver()?, *container, *key, self.lookup(&node.inputs[1])?.1)
                }
                _ => return Ok(e.node(Op::Unsupported { what: kind.clone() }, inputs, count, Vec::new())),
            },
            Kind::If | Kind::Loop => return Err(malformed("a node lacks its blocks")),
        };
        Ok(vec![result])
    }

    fn operator(&mut self, schema: &Schema, inputs: &[Var<'e>]) -> Var<'e> {
        let (e, table) = (self.emitter, self.shared.table);
        if let ("aten::sort" | "aten::sorted", Some(Type::List(item))) =
            (&*schema.name, inputs.first().and_then(|list| list.ty()))
            && self.shared.class(&item).is_some()
        {
            let (list, reverse) = (inputs[0], inputs.get(1).copied().unwrap_or_else(|| e.constant(false)));
            let sorted = sorting::sorted(e, list, reverse, |a, b| self.call_method(&item, "__lt__", &[a, b]));
            if schema.name == "aten::sort" {
                list.apply(ContainerOp::Clear);
                list.op(ContainerOp::Extend, sorted);
            }
            return sorted;
        }
        let Mode { autocast, has_nested_tensors } = self.mode;
        self.mode.has_nested_tensors |= nested::begins_with(schema, self.name);
        let convert = |inputs: &[Var<'e>]| {
            let inputs =
                autocast.map_or_else(|| inputs.to_vec(), |dtype| autocast::cast_inputs(e, schema, inputs, dtype));
            e.var(convert_operator(e, table, schema, &inputs).id)
        };
        match &*schema.name {
            "aten::is_autocast_cpu_enabled" => e.constant(autocast.is_some()),
            _ if has_nested_tensors => nested::lift(e, schema, inputs, convert),
            _ => convert(inputs),
        }
    }

    /// The callee is converted for the mode that holds here.
    fn call_op(&self, index: usize, name: &str) -> Op {
        let has_nested_tensors = self.mode.has_nested_tensors && !nested::handles_its_own(name);
        Op::Call { function: self.shared.function_id(index, Mode { has_nested_tensors, ..self.mode }) }
    }

    fn call(&self, function: &str, inputs: &[Var<'e>]) -> Var<'e> {
        match self.shared.module.functions.get_index_of(function) {
            Some(index) => self.emitter.single(self.call_op(index, function), inputs),
            None => self.emitter.refuse(format!("calling {function}, which the file does not hold")),
        }
    }

    /// A call through an interface tests the receiver against each class that could implement it.
    pub(super) fn call_method(&self, receiver: &Type, name: &str, inputs: &[Var<'e>]) -> Var<'e> {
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
            let Some((index, function, callee)) = class.methods.get(name).and_then(|f| module.functions.get_full(f))
            else {
                continue;
            };
            let defaults = callee.parameters.iter().skip(inputs.len()).map(|parameter| parameter.default.clone());
            let fits = callee.parameters.len() >= inputs.len() && !self.shared.may_reach(index, receiver);
            let Some(defaults) = defaults.collect::<Option<Vec<_>>>().filter(|_| fits) else { continue };
            let is_class = e.single(Op::IsInstance { types: vec![Type::Class(class.name.clone())] }, inputs[0]);
            let call = || {
                let inputs: Vec<_> =
                    inputs.iter().copied().chain(defaults.into_iter().map(|d| e.constant(d))).collect();
                e.tuple(e.single(self.call_op(index, function), inputs))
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
