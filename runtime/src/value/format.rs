//! Values as text. `Display` is TorchScript's `str`; `Debug` is a short form for errors and printed plans.

use std::fmt::{Debug, Display, Formatter, Result};

use unjit_graph::MAX_NESTING;

use crate::Value;

/// Items past this many are left out of the short form.
const SHORT: usize = 8;

/// C's `%g` with this many significant digits.
fn general(value: f64, digits: usize) -> String {
    if !value.is_finite() {
        return value.to_string().to_lowercase();
    }
    let trim = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    let scientific = format!("{value:.*e}", digits - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    match exponent.parse::<i32>().unwrap_or(0) {
        exponent if (-4..digits as i32).contains(&exponent) => {
            trim(&format!("{value:.*}", (digits as i32 - 1 - exponent) as usize))
        }
        exponent => format!("{}e{exponent:+03}", trim(mantissa)),
    }
}

fn write_float(f: &mut Formatter<'_>, value: f64) -> Result {
    if value.fract() == 0.0 && value.abs() < -(i64::MIN as f64) {
        write!(f, "{value}.")
    } else {
        f.write_str(&general(value, 17))
    }
}

fn write_value(f: &mut Formatter<'_>, value: &Value, short: bool, depth: usize) -> Result {
    let mut write_all = |open: &str, entries: &mut dyn Iterator<Item = (Option<&Value>, &Value)>, close: &str| {
        f.write_str(open)?;
        for (index, (key, item)) in entries.enumerate() {
            f.write_str(if index > 0 { ", " } else { "" })?;
            if depth == 0 || (short && index == SHORT) {
                return write!(f, "...{close}");
            }
            if let Some(key) = key {
                write_value(f, key, short, depth - 1)?;
                f.write_str(": ")?;
            }
            write_value(f, item, short, depth - 1)?;
        }
        f.write_str(close)
    };
    match value {
        Value::Tuple(items) => {
            write_all("(", &mut items.iter().map(|item| (None, item)), if items.len() == 1 { ",)" } else { ")" })
        }
        Value::List(list) => write_all("[", &mut list.read().iter().map(|item| (None, item)), "]"),
        Value::Dict(dict) => write_all("{", &mut dict.read().iter().map(|(key, item)| (Some(key.value()), item)), "}"),
        Value::None => f.write_str("None"),
        Value::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
        Value::Int(value) => write!(f, "{value}"),
        Value::Float(value) if short => write!(f, "{value:?}"),
        Value::Float(value) => write_float(f, *value),
        Value::Complex(value) => {
            write_float(f, value.re)?;
            f.write_str(if value.im >= 0.0 { "+" } else { "-" })?;
            write_float(f, value.im.abs())?;
            f.write_str("j")
        }
        Value::Device => f.write_str("cpu"),
        Value::Str(text) if short => write!(f, "{text:?}"),
        Value::Str(text) => f.write_str(text),
        Value::Tensor(tensor) => match tensor.item() {
            Ok(item) if !short => write!(f, "{} {tensor:?}", Value::from(item)),
            _ => write!(f, "{tensor:?}"),
        },
        Value::Object(object) => write!(f, "<{} object>", object.class),
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write_value(f, self, false, MAX_NESTING)
    }
}

impl Debug for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write_value(f, self, true, 3)
    }
}
