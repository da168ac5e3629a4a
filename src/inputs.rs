//! The input list: how it is written, how it binds to `forward`, and how calls are held to it.

use std::str::FromStr;

use smallvec::SmallVec;
use unjit_graph::{self as graph, MAX_NESTING, MAX_RANK, Parameter, Type};
use unjit_runtime as runtime;

use crate::{DType, Error, Result, Value};

/// One dimension of a [`Shape`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Size {
    /// Exactly this size.
    Fixed(usize),
    /// Any size, but the same wherever the name appears.
    Named(String),
    /// Any size.
    Any,
}

/// What an entry of the input list demands of one argument.
///
/// A tensor's shape also parses from text, as `"batch,3,?,224"` or `"1,8:int64"`, and `"*"` is [`Shape::open`].
#[derive(Debug)]
pub struct Shape(Value<'static>);

impl Shape {
    /// Anything that the argument's type allows.
    pub fn open() -> Shape {
        Shape(Value::None)
    }

    /// A tensor of these sizes and this dtype.
    pub fn tensor(sizes: impl IntoIterator<Item = Size>, dtype: DType) -> Shape {
        let size = |size| match size {
            Size::Fixed(size) => Value::Int(i64::try_from(size).unwrap_or(-1)),
            Size::Named(name) => Value::Str(name),
            Size::Any => Value::None,
        };
        Shape(Value::Tuple(vec![Value::Tuple(sizes.into_iter().map(size).collect()), dtype.to_string().into()]))
    }

    /// A tuple or a list of exactly these items.
    pub fn sequence(items: impl IntoIterator<Item = Shape>) -> Shape {
        Shape(Value::List(items.into_iter().map(|item| item.0).collect()))
    }

    /// A dict with exactly these keys.
    pub fn dict(entries: impl IntoIterator<Item = (String, Shape)>) -> Shape {
        Shape(Value::Dict(entries.into_iter().map(|(key, item)| (key.into(), item.0)).collect()))
    }

    /// An entry as Python writes it, which only the argument's type makes sense of.
    #[doc(hidden)]
    pub fn from_python(entry: Value<'static>) -> Shape {
        Shape(entry)
    }
}

impl FromStr for Shape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Shape> {
        if text == "*" {
            return Ok(Shape::open());
        }
        let (sizes, dtype) = text.split_once(':').unwrap_or((text, "float32"));
        let size = |size: &str| match size.trim() {
            "?" => Ok(Size::Any),
            name if name.starts_with(|c: char| c.is_alphabetic() || c == '_') => Ok(Size::Named(name.into())),
            size => size.parse().map(Size::Fixed).map_err(|_| invalid!("{size:?} is not a size, a name or `?`")),
        };
        let sizes = sizes.split_terminator(',').map(size).collect::<Result<Vec<_>>>()?;
        Ok(Shape::tensor(sizes, dtype.parse()?))
    }
}

/// Binds entries by position to the parameters that follow `self`.
pub(crate) fn bind(
    entries: &[(String, Shape)],
    parameters: &[Parameter],
    warnings: &mut Vec<String>,
) -> Result<Vec<graph::Input>> {
    let names = |parameters: &[Parameter]| parameters.iter().map(|p| format!("`{}`", p.name)).collect::<Vec<_>>();
    let required = parameters.iter().rposition(|parameter| parameter.default.is_none()).map_or(0, |last| last + 1);
    if let Some(missing @ [_, ..]) = parameters.get(entries.len()..required) {
        let (count, names) = (missing.len(), names(missing).join(", "));
        return Err(invalid!("the input list is missing {count} of the {required} that `forward` needs: {names}"));
    }
    if let Some(extra @ [_, ..]) = entries.get(parameters.len()..) {
        let extra: Vec<_> = extra.iter().map(|(name, _)| format!("`{name}`")).collect();
        let count = parameters.len();
        warnings
            .push(format!("the input list has more entries than `forward`'s {count}; unused: {}", extra.join(", ")));
    }
    let mut seen = std::collections::HashSet::new();
    let unlisted = parameters.iter().skip(entries.len()).map(|parameter| &parameter.name);
    for name in entries.iter().map(|(name, _)| name).chain(unlisted) {
        ensure!(seen.insert(name), "the input list gives the name `{name}` to two inputs");
    }
    let bind_one = |((name, shape), parameter): (&(String, Shape), &Parameter)| {
        let shape = read(&shape.0, &parameter.ty, 0);
        let shape = shape.map_err(|error| error.within(format_args!("the input list's entry `{name}`")))?;
        Ok(graph::Input { name: name.clone(), shape })
    };
    entries.iter().zip(parameters).map(bind_one).collect()
}

fn sequence<'v, 'a>(value: &'v Value<'a>) -> Option<&'v [Value<'a>]> {
    if let Value::Tuple(items) | Value::List(items) = value { Some(items) } else { None }
}

fn read(entry: &Value, ty: &Type, depth: usize) -> Result<graph::Shape> {
    // A saved file's JSON may nest only so deep.
    ensure!(depth < MAX_NESTING.min(16), "it nests too deep");
    let all = |items: &[Value], types: Vec<&Type>| {
        let shapes = items.iter().zip(types).map(|(item, ty)| read(item, ty, depth + 1));
        shapes.collect::<Result<_>>().map(graph::Shape::Sequence)
    };
    let misfit = |form: &str| invalid!("the argument's type is {ty}, so give {form}, not {}", entry.describe());
    match (entry, ty, sequence(entry)) {
        (Value::None, ..) => Ok(graph::Shape::Open),
        (_, Type::Optional(inner), _) => read(entry, inner, depth + 1),
        (_, Type::Union(members), _) => {
            members.iter().find_map(|member| read(entry, member, depth + 1).ok()).ok_or_else(|| misfit("None"))
        }
        (_, Type::Tensor | Type::Any, Some(items)) => read_tensor(items),
        (_, Type::Tensor, None) => Err(misfit("a tuple of sizes or a (sizes, dtype) pair")),
        (_, Type::List(item), Some(items)) => all(items, vec![item; items.len()]),
        (_, Type::List(_), None) => Err(misfit("a list of shapes")),
        (Value::Dict(entries), Type::Dict(_, ty), _) => {
            let entry = |(key, item): &(Value, Value)| match key {
                Value::Str(key) => Ok((key.clone(), read(item, ty, depth + 1)?)),
                Value::Int(key) => Ok((key.to_string(), read(item, ty, depth + 1)?)),
                other => Err(invalid!("a key is a string or an int, not {}", other.describe())),
            };
            entries.iter().map(entry).collect::<Result<_>>().map(graph::Shape::Dict)
        }
        (_, Type::Dict(..), _) => Err(misfit("a dict of shapes")),
        (_, _, items) => match (ty.tuple_items(), items) {
            (Some(types), Some(items)) if types.len() == items.len() => all(items, types),
            (Some(types), _) => Err(misfit(&format!("a tuple of {} shapes", types.len()))),
            (None, _) => Err(misfit("None (`*` as text)")),
        },
    }
}

fn read_tensor(items: &[Value]) -> Result<graph::Shape> {
    let (sizes, dtype) = match (items.first().and_then(sequence), items) {
        (Some(sizes), [_, Value::Str(dtype)]) => (sizes, dtype.parse()?),
        (Some(_), [_, other]) => return Err(invalid!("{} is not a dtype", other.describe())),
        _ => (items, DType::F32),
    };
    ensure!(sizes.len() <= MAX_RANK, "a tensor has at most {MAX_RANK} dimensions");
    let size = |size: &Value| match size {
        Value::None => Ok(graph::Size::Any),
        Value::Int(size @ 0..) => Ok(graph::Size::Fixed(*size as usize)),
        Value::Str(name) if !name.is_empty() => Ok(graph::Size::Named(name.clone())),
        other => Err(invalid!("a size is an int of 0 or more, a name or None, not {}", other.describe())),
    };
    Ok(graph::Shape::Tensor { sizes: sizes.iter().map(size).collect::<Result<_>>()?, dtype: dtype.internal() })
}

/// As `float32[batch, 3, ?]`.
pub(crate) fn describe(shape: &graph::Shape) -> String {
    let size = |size: &graph::Size| match size {
        graph::Size::Fixed(size) => size.to_string(),
        graph::Size::Named(name) => name.clone(),
        graph::Size::Any => "?".into(),
    };
    match shape {
        graph::Shape::Open => "*".into(),
        graph::Shape::Tensor { sizes, dtype } => {
            format!("{dtype}[{}]", sizes.iter().map(size).collect::<Vec<_>>().join(", "))
        }
        graph::Shape::Sequence(items) => format!("({})", items.iter().map(describe).collect::<Vec<_>>().join(", ")),
        graph::Shape::Dict(entries) => {
            let entries: Vec<_> = entries.iter().map(|(key, item)| format!("{key}: {}", describe(item))).collect();
            format!("{{{}}}", entries.join(", "))
        }
    }
}

/// Holds one call's arguments to the list. It remembers the size that each name took first.
#[derive(Default)]
pub(crate) struct Checker<'p>(SmallVec<[(&'p str, usize); 4]>);

impl<'p> Checker<'p> {
    pub fn check(&mut self, value: &runtime::Value, shape: &'p graph::Shape) -> Result<()> {
        let mismatch = |given: std::fmt::Arguments| invalid!("expected {}, not {given}", describe(shape));
        match (value, shape) {
            // The argument's type has allowed None already.
            (_, graph::Shape::Open) | (runtime::Value::None, _) => Ok(()),
            (runtime::Value::Tensor(tensor), graph::Shape::Tensor { sizes, dtype }) => {
                let fits = |(size, given): (&graph::Size, &usize)| !matches!(size, graph::Size::Fixed(n) if n != given);
                if tensor.dtype() != *dtype
                    || tensor.rank() != sizes.len()
                    || !sizes.iter().zip(tensor.sizes()).all(fits)
                {
                    return Err(mismatch(format_args!("{tensor:?}")));
                }
                for (size, &given) in sizes.iter().zip(tensor.sizes()) {
                    let graph::Size::Named(name) = size else { continue };
                    match self.0.iter().find(|(known, _)| known == name) {
                        None => self.0.push((name, given)),
                        Some((_, first)) if *first == given => {}
                        Some((_, first)) => return Err(mismatch(format_args!("{tensor:?}: `{name}` is {first}"))),
                    }
                }
                Ok(())
            }
            (runtime::Value::Tuple(_) | runtime::Value::List(_), graph::Shape::Sequence(shapes)) => {
                let check_items = |items: &[runtime::Value]| {
                    if items.len() != shapes.len() {
                        return Err(mismatch(format_args!("{} items", items.len())));
                    }
                    items.iter().zip(shapes).enumerate().try_for_each(|(index, (item, shape))| {
                        self.check(item, shape).map_err(|error| error.within(format_args!("item {index}")))
                    })
                };
                value.with_items(check_items).unwrap_or(Ok(()))
            }
            (runtime::Value::Dict(dict), graph::Shape::Dict(shapes)) => {
                let dict = dict.read();
                if dict.len() != shapes.len() {
                    return Err(mismatch(format_args!("a dict of {}", dict.len())));
                }
                dict.iter().try_for_each(|(key, item)| {
                    let key = match key.value() {
                        runtime::Value::Int(key) => key.to_string(),
                        other => other.get::<&str>()?.to_owned(),
                    };
                    let known = shapes.iter().find(|(name, _)| *name == key);
                    let (_, shape) = known.ok_or_else(|| mismatch(format_args!("a dict with the key {key:?}")))?;
                    self.check(item, shape).map_err(|error| error.within(format_args!("item {key:?}")))
                })
            }
            _ => Err(mismatch(format_args!("{}", value.type_name()))),
        }
    }
}
