//! Checks callers' values against TorchScript's types, and lends them to the runtime.
#![allow(unsafe_code)]

use smallvec::SmallVec;
use unjit_graph::{Category, ClassId, ENUM_MARK, MAX_NESTING, Program, Type};
use unjit_runtime::{self as runtime, Key, Loan, Object, Shared};

use crate::results::short;
use crate::{Result, Tensor, Value};

/// Turns values into the runtime's. Once it is dropped, what still uses a caller's memory has a copy of its own.
pub(crate) struct Lender<'v> {
    program: &'v Program,
    may_write: bool,
    /// The tensors so far by address, so that one that is passed twice is one to the model too. Its names for them must
    /// be dropped before the loans are.
    pub lent: SmallVec<[(&'v Tensor<'v>, runtime::Tensor); 4]>,
    /// Each with the identity of its tensor.
    loans: SmallVec<[(Loan, usize); 4]>,
    depth: usize,
    /// Whether a tensor that it lent is on a GPU.
    pub met_gpu: bool,
}

impl<'v> Lender<'v> {
    /// If `may_write`, the caller must own the values that it lends. No call that uses them may outlast the lender.
    pub fn new(program: &'v Program, may_write: bool) -> Self {
        Lender { program, may_write, lent: SmallVec::new(), loans: SmallVec::new(), depth: 0, met_gpu: false }
    }

    /// The identities of the tensors whose copies were written in their place.
    pub fn missed_writes(&self) -> impl Iterator<Item = usize> {
        self.loans.iter().filter(|(loan, _)| loan.missed_a_write()).map(|&(_, identity)| identity)
    }

    pub fn lend(&mut self, value: &'v Value, ty: &Type) -> Result<runtime::Value> {
        ensure!(self.depth < MAX_NESTING, "it nests more than {MAX_NESTING} deep");
        self.depth += 1;
        let result = self.convert(value, ty);
        self.depth -= 1;
        result
    }

    fn convert(&mut self, value: &'v Value, ty: &Type) -> Result<runtime::Value> {
        use runtime::Value as To;
        let mismatch = || invalid!("expected {ty}, not {}", value.describe());
        Ok(match (value, ty) {
            (Value::Tensor(tensor), Type::Tensor | Type::Any) => {
                self.met_gpu |= tensor.gpu().is_some();
                let place = self.lent.partition_point(|(other, _)| other.as_ptr() < tensor.as_ptr());
                let mut at_same_address =
                    self.lent[place..].iter().take_while(|(other, _)| other.as_ptr() == tensor.as_ptr());
                if let Some((_, known)) = at_same_address.find(|(other, _)| other.is(tensor)) {
                    return Ok(known.into());
                }
                // SAFETY: the tensor outlives `self`, which is never leaked; see `new` for the rest.
                let (lent, loan) = unsafe { tensor.lend(self.may_write) }?;
                self.loans.push((loan, tensor.identity));
                self.lent.insert(place, (tensor, lent.clone()));
                To::Tensor(lent)
            }
            (Value::None, Type::None | Type::Optional(_) | Type::Any) => To::None,
            (_, Type::Optional(inner) | Type::Future(inner)) => self.convert(value, inner)?,
            (_, Type::Union(_)) => {
                // The value's own type comes before any that it can be converted to.
                let mut members = ty.alternatives();
                members.sort_by_key(|member| !is_exactly(value, member));
                members.into_iter().find_map(|member| self.lend(value, member).ok()).ok_or_else(mismatch)?
            }
            (Value::Bool(value), Type::Bool | Type::Number | Type::Any) => To::Bool(*value),
            (Value::Bool(value), Type::Int) => To::Int((*value).into()),
            (Value::Bool(value), Type::Float) => To::Float((*value).into()),
            (Value::Int(value @ (0 | 1)), Type::Bool) => To::Bool(*value == 1),
            (Value::Int(value), Type::Int | Type::Number | Type::Any) => To::Int(*value),
            (Value::Int(value), Type::Float) => To::Float(*value as f64),
            (Value::Int(value), Type::Complex) => To::Complex((*value as f64).into()),
            (Value::Float(value), Type::Float | Type::Number | Type::Any) => To::Float(*value),
            (Value::Float(value), Type::Complex) => To::Complex(value.into()),
            (Value::Complex(value), Type::Complex | Type::Number | Type::Any) => To::Complex(*value),
            (Value::Tensor(tensor), Type::Bool | Type::Int | Type::Float | Type::Complex | Type::Number) => {
                number_in(tensor, ty).ok_or_else(mismatch)?
            }
            (Value::Str(text), Type::Str | Type::Any) => text.as_str().into(),
            (Value::Str(_), Type::Device) | (Value::Device, Type::Device | Type::Any) => To::Device,
            (Value::Enum(class, name, member), Type::Enum(_) | Type::Any) => {
                let class = if let Type::Enum(qualified) = ty { qualified } else { class };
                let mark = self.program.marks_enums.then(|| format!("{ENUM_MARK}{class}").into());
                To::tuple([name.as_str().into(), self.lend(member, &Type::Any)?].into_iter().chain(mark))
            }
            (Value::List(items) | Value::Tuple(items), Type::List(item)) => {
                self.items(items.iter().map(|value| (value, &**item)))?.into()
            }
            (Value::List(items), Type::Any) => self.items(items.iter().map(|value| (value, ty)))?.into(),
            (Value::List(_) | Value::Tuple(_) | Value::NamedTuple(..), _) => {
                let items = items_of(value);
                let types = if *ty == Type::Any { Some(vec![ty; items.len()]) } else { ty.tuple_items() };
                let types = types.filter(|types| types.len() == items.len()).ok_or_else(mismatch)?;
                To::tuple(self.items(items.into_iter().zip(types))?)
            }
            (Value::Dict(entries), Type::Dict(key, item)) => self.dict(entries, key, item)?,
            (Value::Dict(entries), Type::Any) => self.dict(entries, ty, ty)?,
            (Value::Object(_, attributes), Type::Class(class)) => self.object(attributes, class)?,
            _ => return Err(mismatch()),
        })
    }

    fn items<'t>(&mut self, items: impl Iterator<Item = (&'v Value<'v>, &'t Type)>) -> Result<Vec<runtime::Value>> {
        let lend =
            |(index, (item, ty))| self.lend(item, ty).map_err(|error| error.within(format_args!("item {index}")));
        items.enumerate().map(lend).collect()
    }

    fn dict(&mut self, entries: &'v [(Value, Value)], key_type: &Type, item_type: &Type) -> Result<runtime::Value> {
        let entry = |(key, item): &'v (Value, Value)| {
            let lent = Key::new(self.lend(key, key_type).map_err(|error| error.within("a key"))?)?;
            let place = |error: crate::Error| error.within(format_args!("the item for {}", key.describe()));
            Ok((lent, self.lend(item, item_type).map_err(place)?))
        };
        Ok(runtime::Value::Dict(Shared::new(entries.iter().map(entry).collect::<Result<_>>()?)))
    }

    fn object(&mut self, attributes: &'v [(String, Value)], name: &str) -> Result<runtime::Value> {
        let mut classes = self.program.classes.iter().enumerate();
        let Some((index, class)) = classes.find(|(_, class)| class.name == name && !class.is_module) else {
            return Err(invalid!("an object of class {name} cannot be an argument"));
        };
        let field = |field: &unjit_graph::Field| {
            let given = attributes.iter().find(|(name, _)| *name == field.name);
            let value = given.ok_or_else(|| invalid!("it is missing")).and_then(|(_, item)| self.lend(item, &field.ty));
            value.map_err(|error| error.within(format_args!("attribute `{}`", field.name)))
        };
        let fields = Shared::new(class.fields.iter().map(field).collect::<Result<_>>()?);
        Ok(runtime::Value::Object(Object { class: ClassId::new(index), fields }))
    }
}

/// The items of any kind of tuple or list; none for other values.
pub(crate) fn items_of<'v, 'a>(value: &'v Value<'a>) -> Vec<&'v Value<'a>> {
    match value {
        Value::List(items) | Value::Tuple(items) => items.iter().collect(),
        Value::NamedTuple(_, fields) => fields.iter().map(|(_, item)| item).collect(),
        _ => Vec::new(),
    }
}

fn is_exactly(value: &Value, ty: &Type) -> bool {
    match (value, ty) {
        (Value::List(items), Type::List(item)) => items.first().is_none_or(|first| is_exactly(first, item)),
        (Value::Enum(class, ..), Type::Enum(qualified)) => *class == short(qualified),
        (Value::Dict(entries), Type::Dict(_, item)) => entries.first().is_none_or(|(_, first)| is_exactly(first, item)),
        (Value::Bool(_), Type::Bool)
        | (Value::Int(_), Type::Int)
        | (Value::Float(_), Type::Float)
        | (Value::Str(_), Type::Str)
        | (Value::Tensor(_), Type::Tensor)
        | (Value::Tuple(_), Type::Tuple(_)) => true,
        _ => false,
    }
}

/// The one element of a tensor, if it is of a kind that the type can hold.
fn number_in(tensor: &Tensor, ty: &Type) -> Option<runtime::Value> {
    let number = tensor.with_runtime(|_, tensor| tensor.item()).ok()?;
    match (ty, number.category()) {
        (Type::Number, _) | (Type::Bool, Category::Bool) => Some(number.into()),
        (Type::Int, Category::Bool | Category::Integer) => Some(number.to::<i64>().into()),
        (Type::Float, Category::Bool | Category::Integer | Category::Float) => Some(number.to::<f64>().into()),
        (Type::Complex, _) => Some(runtime::Value::Complex(number.to())),
        _ => None,
    }
}
