//! A result as a flat list of named tensors, numbers and strings.

use anyhow::Result;
use unjit::{Complex, DType, Tensor, Value};

/// Each part that holds no others, named as `output.0.boxes`. An empty container is a part too.
pub fn leaves<'v>(value: &'v Value) -> Vec<(String, Value<'v>)> {
    let mut found = Vec::new();
    collect(value, "output".into(), &mut found);
    found
}

fn collect<'v>(value: &'v Value, name: String, found: &mut Vec<(String, Value<'v>)>) {
    let key = |key: &Value| if let Value::Str(text) = key { escape(text) } else { escape(&show(key)) };
    let parts: Vec<(String, &Value)> = match value {
        Value::Tuple(items) | Value::List(items) => (0..).map(|index: usize| index.to_string()).zip(items).collect(),
        Value::Dict(entries) => entries.iter().map(|(name, item)| (key(name), item)).collect(),
        Value::NamedTuple(_, fields) | Value::Object(_, fields) => {
            fields.iter().map(|(name, item)| (escape(name), item)).collect()
        }
        _ => Vec::new(),
    };
    if parts.is_empty() {
        found.push((name.clone(), value.view()));
    }
    parts.into_iter().for_each(|(part, item)| collect(item, format!("{name}.{part}"), found));
}

/// Writes whatever could leave a folder or mimic another name as `%2F` and the like.
fn escape(name: &str) -> String {
    let plain = |character: char| match character {
        _ if character.is_alphanumeric() || matches!(character, '_' | '-') => character.to_string(),
        _ => character.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
    };
    name.chars().map(plain).collect()
}

/// A number or a tensor as a tensor.
pub fn as_tensor<'v>(leaf: &'v Value) -> Result<Option<Tensor<'v>>> {
    Ok(Some(match leaf {
        Value::Tensor(tensor) => tensor.view(),
        Value::Bool(value) => Tensor::from_vec(vec![*value], &[])?,
        Value::Int(value) => Tensor::from_vec(vec![*value], &[])?,
        Value::Float(value) => Tensor::from_vec(vec![*value], &[])?,
        Value::Complex(value) => Tensor::from_vec(vec![*value], &[])?,
        _ => return Ok(None),
    }))
}

pub fn is_complex(dtype: DType) -> bool {
    matches!(dtype, DType::C64 | DType::C128)
}

pub fn is_integral(dtype: DType) -> bool {
    matches!(dtype, DType::Bool | DType::U8 | DType::I8 | DType::I16 | DType::I32 | DType::I64)
}

/// A leaf in a few words, as Python would write it.
pub fn show(leaf: &Value) -> String {
    match leaf {
        Value::None => "None".into(),
        Value::Bool(value) => if *value { "True" } else { "False" }.into(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => format!("{value:?}"),
        Value::Complex(value) => format!("({value}j)").replace("ij", "j"),
        Value::Str(text) => format!("{text:?}"),
        Value::Device => "cpu".into(),
        Value::Tensor(tensor) => format!("{tensor:?}"),
        Value::Enum(class, name, _) => format!("{class}.{name}"),
        Value::List(_) => "[]".into(),
        Value::Dict(_) => "{}".into(),
        _ => "()".into(),
    }
}

/// A leaf with its first elements, and the range of the rest.
pub fn summarize(leaf: &Value) -> Result<String> {
    const SHOWN: usize = 8;
    let Value::Tensor(tensor) = leaf else { return Ok(show(leaf)) };
    let wide = tensor.to_dtype(DType::C128)?;
    let elements = wide.as_slice::<Complex<f64>>()?;
    let mut first: Vec<_> = match tensor.dtype() {
        dtype if is_integral(dtype) => {
            tensor.to_dtype(DType::I64)?.as_slice::<i64>()?.iter().take(SHOWN).map(i64::to_string).collect()
        }
        dtype if is_complex(dtype) => {
            elements.iter().take(SHOWN).map(|z| format!("{}{:+}j", short(z.re), short(z.im))).collect()
        }
        _ => elements.iter().take(SHOWN).map(|z| short(z.re).to_string()).collect(),
    };
    let mut range = String::new();
    if elements.len() > SHOWN {
        first.push("...".into());
        let of = if is_complex(tensor.dtype()) { "|z| " } else { "" };
        let numbers = || elements.iter().map(|z| if of.is_empty() { z.re } else { z.norm() });
        let (low, high) = (numbers().fold(f64::NAN, f64::min), numbers().fold(f64::NAN, f64::max));
        let mean = numbers().sum::<f64>() / elements.len() as f64;
        range = format!("  {of}min {}, mean {}, max {}", short(low), short(mean), short(high));
    }
    Ok(format!("{tensor:?} [{}]{range}", first.join(", ")))
}

/// Five significant digits.
fn short(number: f64) -> impl std::fmt::Display {
    struct Short(f64);
    impl std::fmt::Display for Short {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            std::fmt::Debug::fmt(&self.0, f)
        }
    }
    Short(format!("{number:.4e}").parse().unwrap_or(number))
}
