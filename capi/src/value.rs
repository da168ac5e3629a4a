//! Values as C holds them. They never change, apart from a tensor's elements, so a clone shares all that it can.

use std::sync::Arc;

use unjit::{Complex, ErrorKind, Result};

use crate::handle::Handle;
use crate::tensor::{Access, Tensor};

/// As deep as a model takes. Dropping a deeper value could overflow the stack.
const MAX_NESTING: usize = 200;

/// An argument or a result: a tensor, a number, a string or a container. Only a tensor's elements can change.
#[derive(Clone)]
pub enum Value {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Complex(Complex<f64>),
    String(Text),
    Device,
    Tensor(Arc<Tensor>),
    Container(Arc<Container>),
}

impl Handle for Value {
    const NAME: &'static str = "unjit_value";
    const TAG: [u8; 8] = *b"unjitVAL";
}

/// A string with a zero after it, for C.
#[derive(Clone)]
pub struct Text(Arc<str>);

impl Text {
    pub fn new(text: &str) -> Text {
        Text(format!("{text}\0").into())
    }

    pub fn as_str(&self) -> &str {
        &self.0[..self.0.len() - 1]
    }
}

/// What kind of container it is, with the name of its class if it has one.
pub enum Form {
    Tuple,
    List,
    Dict,
    NamedTuple(String),
    /// Its one key is the member's name, and its one item is the member's value.
    Enum(String),
    Object(String),
}

pub struct Container {
    pub form: Form,
    /// One for each item: a dict's keys, or the names of fields. Tuples and lists have none.
    pub keys: Vec<Value>,
    pub items: Vec<Value>,
    depth: usize,
}

impl Value {
    pub fn string(text: &str) -> Value {
        Value::String(Text::new(text))
    }

    pub fn strings(texts: impl IntoIterator<Item: AsRef<str>>) -> Result<Value> {
        Value::container(Form::List, Vec::new(), texts.into_iter().map(|text| Value::string(text.as_ref())).collect())
    }

    pub fn container(form: Form, keys: Vec<Value>, items: Vec<Value>) -> Result<Value> {
        let depth_of = |value: &Value| if let Value::Container(inner) = value { inner.depth } else { 0 };
        let depth = 1 + keys.iter().chain(&items).map(depth_of).max().unwrap_or(0);
        ensure!(depth <= MAX_NESTING, "a value cannot nest more than {MAX_NESTING} deep");
        Ok(Value::Container(Arc::new(Container { form, keys, items, depth })))
    }

    /// The error for a value that is of another kind than `wanted`.
    pub fn is_not(&self, wanted: &str) -> unjit::Error {
        let kind = match self {
            Value::None => "None",
            Value::Bool(_) => "a bool",
            Value::Int(_) => "an int",
            Value::Float(_) => "a float",
            Value::Complex(_) => "a complex number",
            Value::String(_) => "a string",
            Value::Device => "a device",
            Value::Tensor(_) => "a tensor",
            Value::Container(container) => match container.form {
                Form::Tuple | Form::NamedTuple(_) => "a tuple",
                Form::List => "a list",
                Form::Dict => "a dict",
                Form::Enum(_) => "an enum",
                Form::Object(_) => "an object",
            },
        };
        invalid!("expected {wanted}, not {kind}")
    }

    pub fn as_tensor(&self) -> Result<&Arc<Tensor>> {
        if let Value::Tensor(tensor) = self { Ok(tensor) } else { Err(self.is_not("a tensor")) }
    }

    pub fn as_container(&self) -> Result<&Container> {
        if let Value::Container(container) = self { Ok(container) } else { Err(self.is_not("a container")) }
    }

    pub fn as_str(&self) -> Result<&str> {
        if let Value::String(text) = self { Ok(text.as_str()) } else { Err(self.is_not("a string")) }
    }

    /// Adds its tensors to a list, depth first. Those that are a dict's keys are left out.
    pub fn collect_tensors<'v>(&'v self, tensors: &mut Vec<&'v Arc<Tensor>>) {
        match self {
            Value::Tensor(tensor) => tensors.push(tensor),
            Value::Container(container) => container.items.iter().for_each(|item| item.collect_tensors(tensors)),
            _ => {}
        }
    }

    /// The value as an argument.
    pub fn lend(&self) -> Result<unjit::Value<'_>> {
        use unjit::Value as To;
        Ok(match self {
            Value::None => To::None,
            Value::Bool(value) => To::Bool(*value),
            Value::Int(value) => To::Int(*value),
            Value::Float(value) => To::Float(*value),
            Value::Complex(value) => To::Complex(*value),
            Value::String(text) => text.as_str().into(),
            Value::Device => To::Device,
            Value::Tensor(tensor) => To::Tensor(tensor.lend()?),
            Value::Container(container) => container.lend()?,
        })
    }

    /// Takes over a result, as [`Tensor::of`] does.
    pub fn of(result: unjit::Value, access: Access, arguments: &[&Arc<Tensor>]) -> Result<Value> {
        use unjit::Value as From;
        let all = |values: Vec<From>| {
            values.into_iter().map(|value| Value::of(value, access, arguments)).collect::<Result<Vec<_>>>()
        };
        let with_fields = |form, fields: Vec<(String, From)>| {
            let (names, items) = fields.into_iter().map(|(name, item)| (Value::string(&name), item)).unzip();
            Value::container(form, names, all(items)?)
        };
        Ok(match result {
            From::None => Value::None,
            From::Bool(value) => Value::Bool(value),
            From::Int(value) => Value::Int(value),
            From::Float(value) => Value::Float(value),
            From::Complex(value) => Value::Complex(value),
            From::Str(text) => Value::string(&text),
            From::Device => Value::Device,
            From::Tensor(tensor) => Value::Tensor(Tensor::of(tensor, access, arguments)?),
            From::Tuple(items) => Value::container(Form::Tuple, Vec::new(), all(items)?)?,
            From::List(items) => Value::container(Form::List, Vec::new(), all(items)?)?,
            From::Dict(entries) => {
                let (keys, items) = entries.into_iter().unzip();
                Value::container(Form::Dict, all(keys)?, all(items)?)?
            }
            From::NamedTuple(class, fields) => with_fields(Form::NamedTuple(class), fields)?,
            From::Enum(class, name, value) => with_fields(Form::Enum(class), vec![(name, *value)])?,
            From::Object(class, fields) => with_fields(Form::Object(class), fields)?,
            other => return Err(unjit::Error::new(ErrorKind::Unsupported, format!("C cannot hold {other:?}"))),
        })
    }
}

impl Container {
    fn lend<'v>(&'v self) -> Result<unjit::Value<'v>> {
        use unjit::Value as To;
        let items = self.items.iter().map(Value::lend).collect::<Result<Vec<_>>>()?;
        let fields = |items: Vec<To<'v>>| {
            let field = |(name, item): (&Value, _)| Ok((name.as_str()?.to_owned(), item));
            self.keys.iter().zip(items).map(field).collect::<Result<Vec<_>>>()
        };
        Ok(match &self.form {
            Form::Tuple => To::Tuple(items),
            Form::List => To::List(items),
            Form::Dict => {
                let entry = |(key, item): (&'v Value, _)| Ok((key.lend()?, item));
                To::Dict(self.keys.iter().zip(items).map(entry).collect::<Result<_>>()?)
            }
            Form::NamedTuple(class) => To::NamedTuple(class.clone(), fields(items)?),
            Form::Object(class) => To::Object(class.clone(), fields(items)?),
            Form::Enum(class) => {
                let (name, value) = fields(items)?.pop().ok_or_else(|| invalid!("an enum has no member"))?;
                To::Enum(class.clone(), name, Box::new(value))
            }
        })
    }
}
