//! Turns the runtime's values into callers'.

use unjit_graph::{MAX_NESTING, Program, Type};
use unjit_runtime::{self as runtime, Device};

use crate::{Error, ErrorKind, Result, Tensor, Value};

/// The type tells named tuples and enums from plain tuples. No model, and no loan, may still hold the value's tensors.
pub(crate) fn hand_over(program: &Program, value: &runtime::Value, ty: &Type) -> Result<Value<'static>> {
    hand_over_on(None, program, value, ty)
}

/// As [`hand_over`], with the tensors on this GPU or on the host.
pub(crate) fn hand_over_on(
    device: Option<&'static Device>,
    program: &Program,
    value: &runtime::Value,
    ty: &Type,
) -> Result<Value<'static>> {
    convert(Handover { program, device }, value, ty, 0)
}

#[derive(Clone, Copy)]
struct Handover<'p> {
    program: &'p Program,
    device: Option<&'static Device>,
}

fn convert(to: Handover, value: &runtime::Value, ty: &Type, depth: usize) -> Result<Value<'static>> {
    use runtime::Value as From;
    ensure!(depth < MAX_NESTING, "the result nests more than {MAX_NESTING} deep");
    let inner = |value, ty: &Type| convert(to, value, ty, depth + 1);
    Ok(match (value, ty) {
        // Part of a module that a method returned. Python could write to it.
        (From::Tensor(tensor), _) if tensor.is_frozen() => Value::Tensor(Tensor::on(
            to.device,
            runtime::with_host(|cx| cx.copy(tensor, runtime::MemoryFormat::Preserve))?,
        )?),
        (From::Tensor(tensor), _) => Value::Tensor(Tensor::on(to.device, tensor.clone())?),
        (From::None, _) => Value::None,
        (From::Bool(value), _) => Value::Bool(*value),
        (From::Int(value), _) => Value::Int(*value),
        (From::Float(value), _) => Value::Float(*value),
        (From::Complex(value), _) => Value::Complex(*value),
        (From::Device, _) => Value::Device,
        (From::Str(_), _) => Value::Str(value.get::<&str>()?.into()),
        _ if value.is_sparse_tensor() => {
            let message =
                "unjit does not support returning a sparse tensor; return its to_dense(), or its indices and values";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        _ if let Some((class, name, member)) = value.as_enum_member() => {
            Value::Enum(short(class), name.into(), Box::new(inner(member, &Type::Any)?))
        }
        (_, Type::Optional(ty) | Type::Future(ty)) => inner(value, ty)?,
        (_, Type::Union(_)) => {
            let fits = |member: &&Type| match (value, member) {
                (From::Tuple(items), Type::NamedTuple { fields, .. }) => items.len() == fields.len(),
                (From::Tuple(items), Type::Tuple(types)) => items.len() == types.len(),
                (From::Tuple(_), Type::Enum(_)) => !to.program.marks_enums,
                (From::List(_), Type::List(_)) => true,
                (From::Dict(_), Type::Dict(..)) => true,
                _ => false,
            };
            inner(value, ty.alternatives().into_iter().find(fits).unwrap_or(&Type::Any))?
        }
        (From::Tuple(items), Type::NamedTuple { name, fields }) if items.len() == fields.len() => {
            let field = |((name, ty), item): (&(String, Type), _)| Ok((name.clone(), inner(item, ty)?));
            Value::NamedTuple(short(name), fields.iter().zip(items.iter()).map(field).collect::<Result<_>>()?)
        }
        // See `Program::marks_enums`.
        (From::Tuple(items), Type::Enum(class)) if items.len() == 2 => {
            Value::Enum(short(class), items[0].get::<&str>()?.to_owned(), Box::new(inner(&items[1], &Type::Any)?))
        }
        (From::Tuple(items), _) => {
            let types = if let Type::Tuple(types) = ty { &types[..] } else { &[] };
            let item = |(index, item)| inner(item, types.get::<usize>(index).unwrap_or(&Type::Any));
            Value::Tuple(items.iter().enumerate().map(item).collect::<Result<_>>()?)
        }
        (From::List(list), _) => {
            let ty = if let Type::List(item) = ty { item } else { &Type::Any };
            Value::List(list.read().iter().map(|item| convert(to, item, ty, depth + 1)).collect::<Result<_>>()?)
        }
        (From::Dict(dict), _) => {
            let ty = if let Type::Dict(_, item) = ty { item } else { &Type::Any };
            let mut entries = Vec::new();
            for (key, item) in dict.read().iter() {
                let key = convert(to, key.value(), &Type::Any, depth + 1)?;
                entries.push((key, convert(to, item, ty, depth + 1)?));
            }
            Value::Dict(entries)
        }
        (From::Object(object), _) => {
            let class =
                to.program.classes.get(object.class.index()).ok_or_else(|| invalid!("an object has no class"))?;
            let mut attributes = Vec::new();
            for (field, item) in class.fields.iter().zip(object.fields.read().iter()) {
                attributes.push((field.name.clone(), convert(to, item, &field.ty, depth + 1)?));
            }
            Value::Object(short(&class.name), attributes)
        }
    })
}

/// A class's name with no module before it.
pub(crate) fn short(qualified: &str) -> String {
    qualified.rsplit('.').next().unwrap_or_default().to_owned()
}
