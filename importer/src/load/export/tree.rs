//! The containers around a graph's flat inputs and outputs, which PyTorch calls pytrees.

use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::Value as Json;
use unjit_graph::{Field, Literal, Type};

use super::json::from_json;
use super::modules::Modules;
use super::saved::GraphModule;
use super::writer::{Value, Writer, type_of};
use crate::load::error::{LoadError, Result, damaged};
use crate::module::Kind;

/// A node of a tree, as it is saved.
#[derive(Deserialize)]
pub struct Spec {
    /// The container's class. A leaf has none.
    #[serde(rename = "type")]
    class: Option<String>,
    /// What else the container needs, such as its keys. It is mostly a text of more JSON.
    context: Json,
    #[serde(rename = "children_spec")]
    pub children: Vec<Spec>,
}

impl Spec {
    pub fn parse(json: &str) -> Result<Spec> {
        let (_version, spec): (u32, Spec) = from_json(json.as_bytes(), "its signature")?;
        Ok(spec)
    }

    fn context(&self) -> Json {
        let decoded = self.context.as_str().and_then(|text| serde_json::from_str(text).ok());
        decoded.unwrap_or_else(|| self.context.clone())
    }

    /// Its keys, if it is some kind of dict, as the results of `transformers` models are.
    pub fn keys(&self) -> Option<Vec<Literal>> {
        let context = self.context();
        let key = |key: &Json| key.as_i64().map(Literal::Int).or_else(|| Some(Literal::Str(key.as_str()?.into())));
        let keys: Vec<_> =
            context.get("dict_context").unwrap_or(&context).as_array()?.iter().map(key).collect::<Option<_>>()?;
        (keys.len() == self.children.len()).then_some(keys)
    }

    /// A dataclass lists the fields that are its children, and then those that were None.
    fn dataclass_fields(&self) -> Option<[Vec<String>; 2]> {
        serde_json::from_value(self.context())
            .ok()
            .filter(|[fields, _]: &[Vec<_>; 2]| fields.len() == self.children.len())
    }
}

enum Form {
    Leaf,
    Tuple,
    List,
    Dict,
    Dataclass,
}

pub struct Tree {
    form: Form,
    pub ty: Type,
    /// Each with its index, its key or its field's name.
    children: Vec<(Literal, Tree)>,
}

/// A flat input, and the steps that lead to it from a parameter's name.
pub struct Leaf {
    pub value: Value,
    pub path: Vec<Literal>,
}

/// A path as Python would write it: `batch["rows"][0]`.
pub fn describe(path: &[Literal]) -> String {
    let step = |(index, step): (usize, &Literal)| match step {
        Literal::Str(name) if index == 0 => name.clone(),
        Literal::Str(key) => format!("[{key:?}]"),
        Literal::Int(index) => format!("[{index}]"),
        _ => String::new(),
    };
    path.iter().enumerate().map(step).collect()
}

/// The type that holds any of these.
fn any_of(types: impl Iterator<Item = Type>) -> Box<Type> {
    let types: Vec<_> = types.collect::<IndexSet<_>>().into_iter().collect();
    Box::new(match <[Type; 1]>::try_from(types) {
        Ok([only]) => only,
        Err(types) if types.is_empty() => Type::Any,
        Err(types) => Type::Union(types),
    })
}

pub fn miscounted() -> LoadError {
    damaged("its signature does not fit its graph")
}

impl Tree {
    /// `leaves` gives the types of the flat values, in order.
    pub fn new(
        spec: &Spec,
        leaves: &mut dyn Iterator<Item = Type>,
        saved: &GraphModule,
        modules: &mut Modules,
    ) -> Result<Tree> {
        let Some(class) = &spec.class else {
            return Ok(Tree { form: Form::Leaf, ty: leaves.next().ok_or_else(miscounted)?, children: Vec::new() });
        };
        let children: Vec<_> =
            spec.children.iter().map(|child| Tree::new(child, leaves, saved, modules)).collect::<Result<_>>()?;
        let types = children.iter().map(|child| child.ty.clone());
        let indices = (0..children.len() as i64).map(Literal::Int).collect();
        let as_keys = |names: &[String]| names.iter().cloned().map(Literal::Str).collect();
        let named_tuple = spec.context.as_str().and_then(|name| saved.treespec_namedtuple_fields.get_key_value(name));

        let (form, ty, keys): (_, _, Vec<_>) = match class.rsplit('.').next().unwrap_or_default() {
            "list" | "immutable_list" | "deque" => (Form::List, Type::List(any_of(types)), indices),
            "namedtuple"
                if let Some((name, tuple)) = named_tuple
                    && tuple.field_names.len() == children.len() =>
            {
                let fields = tuple.field_names.iter().cloned().zip(types).collect();
                (Form::Tuple, Type::NamedTuple { name: name.clone(), fields }, as_keys(&tuple.field_names))
            }
            name if let Some([present, absent]) = spec.dataclass_fields() => {
                let fields = present.iter().zip(types).chain(absent.iter().map(|name| (name, Type::None)));
                let fields = fields.map(|(name, ty)| Field::plain(name.clone(), ty)).collect();
                (Form::Dataclass, modules.add_dataclass(name, fields), as_keys(&present))
            }
            _ if let Some(keys) = spec.keys() => {
                (Form::Dict, Type::Dict(any_of(keys.iter().map(type_of)), any_of(types)), keys)
            }
            _ if class.ends_with("dict") || class.ends_with("Dict") => {
                return Err(LoadError::Unsupported("a dict whose keys are neither ints nor strings".into()));
            }
            _ => (Form::Tuple, Type::Tuple(types.collect()), indices),
        };
        Ok(Tree { form, ty, children: keys.into_iter().zip(children).collect() })
    }

    pub fn is_leaf(&self) -> bool {
        matches!(self.form, Form::Leaf)
    }

    /// Takes an argument apart, and checks that it has just these items.
    pub fn flatten(&self, w: &mut Writer, value: Value, path: Vec<Literal>, leaves: &mut Vec<Leaf>) -> Result<()> {
        let name = describe(&path);
        w.budget.spend(name.len() + size_of_val(&path[..]))?;
        if let Form::List | Form::Dict = self.form {
            let (length, wanted) = (w.call("aten::len.any", &[value])?, w.int(self.children.len() as i64)?);
            let (fits, name) = (w.call("aten::eq", &[length, wanted])?, w.constant(Literal::Str(name))?);
            w.require(fits, "input `{}` must have {} items, not {}", &[name, wanted, length])?;
        }
        let items = match self.form {
            Form::Leaf => {
                leaves.push(Leaf { value, path });
                return Ok(());
            }
            Form::Tuple | Form::List => {
                w.unpack(value, self.children.iter().map(|(_, child)| child.ty.clone()).collect())?
            }
            Form::Dict | Form::Dataclass => self
                .children
                .iter()
                .map(|(key, child)| self.item(w, value, key, child.ty.clone()))
                .collect::<Result<_>>()?,
        };
        for ((key, child), item) in self.children.iter().zip(items) {
            child.flatten(w, item, [&path[..], std::slice::from_ref(key)].concat(), leaves)?;
        }
        Ok(())
    }

    fn item(&self, w: &mut Writer, container: Value, key: &Literal, ty: Type) -> Result<Value> {
        if let (Form::Dataclass, Literal::Str(field)) = (&self.form, key) {
            return w.single(Kind::GetAttr(field.clone()), &[container], ty);
        }
        let key = w.constant(key.clone())?;
        w.call_as("aten::__getitem__.Dict_str", &[container, key], ty)
    }

    /// Puts a result together.
    pub fn assemble(&self, w: &mut Writer, leaves: &mut dyn Iterator<Item = Value>) -> Result<Value> {
        let items: Vec<_> = self.children.iter().map(|(_, child)| child.assemble(w, leaves)).collect::<Result<_>>()?;
        let keyed = self.children.iter().map(|(key, _)| key).zip(&items);
        let construct = |w: &mut Writer, kind: &str, inputs: &[Value]| {
            w.single(Kind::Builtin(kind.into()), inputs, self.ty.clone())
        };
        match &self.form {
            Form::Leaf => leaves.next().ok_or_else(miscounted),
            Form::Tuple => construct(w, "prim::TupleConstruct", &items),
            Form::List => construct(w, "prim::ListConstruct", &items),
            Form::Dict => {
                let entries =
                    keyed.map(|(key, &item)| Ok([w.constant(key.clone())?, item])).collect::<Result<Vec<_>>>()?;
                construct(w, "prim::DictConstruct", entries.as_flattened())
            }
            // The fields of a new object are None.
            Form::Dataclass => {
                let object = w.single(Kind::CreateObject, &[], self.ty.clone())?;
                for (key, &item) in keyed {
                    w.node(
                        Kind::SetAttr(describe(std::slice::from_ref(key))),
                        &[object, item],
                        Vec::new(),
                        Vec::new(),
                    )?;
                }
                Ok(object)
            }
        }
    }
}
