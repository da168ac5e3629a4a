//! Making strings from other values.

use std::fmt::Write;

use unjit_graph::ops::TextOp;

use super::container::check_length;
use super::{Args, Fact, Family, Input};
use crate::{Context, Result, Value};

impl Family for TextOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            TextOp::ToStr => Ok(args.get::<&Value>(0)?.to_string().into()),
            TextOp::Format => args.call(cx, format),
            TextOp::PercentFormat => args.call(cx, percent_format),
            TextOp::Method => super::str_methods::apply(args.get(0)?, args.get(1)?, &args.get::<Vec<Value>>(2)?),
            TextOp::Ord => match args.get::<&str>(0)?.as_bytes() {
                [byte] => Ok(i64::from(*byte).into()),
                bytes => bail!("ord takes a string of length 1, not {}", bytes.len()),
            },
            TextOp::Chr => match args.get::<i64>(0)? {
                code @ 0..128 => Ok(char::from(code as u8).to_string().into()),
                code => unsupported!("chr({code}), which is outside ASCII"),
            },
            TextOp::InBase => {
                let number: i64 = args.get(0)?;
                let (sign, magnitude) = (if number < 0 { "-" } else { "" }, number.unsigned_abs());
                Ok(Value::from(match args.get::<i64>(1)? {
                    2 => format!("{sign}{magnitude:#b}"),
                    8 => format!("{sign}{magnitude:#o}"),
                    _ => format!("{sign}{magnitude:#x}"),
                }))
            }
        }
    }

    fn fact(self, _: &[Input]) -> Fact {
        Fact::Something
    }
}

fn format(_: &Context, template: &str, arguments: Vec<Value>) -> Result<String> {
    let mut parts = template.split("{}");
    let (mut text, mut arguments) = (parts.next().unwrap_or_default().to_owned(), arguments.iter());
    for part in parts {
        let argument = arguments.next().ok_or_else(|| invalid!("too few arguments for the format {template:?}"))?;
        let _ = write!(text, "{argument}{part}");
        check_length(text.len())?;
    }
    Ok(text)
}

fn percent_format(_: &Context, template: &str, arguments: Vec<Value>) -> Result<String> {
    let arguments = if let [Value::Tuple(items)] = &arguments[..] { &items[..] } else { &arguments };
    let (mut text, mut arguments, mut letters) = (String::new(), arguments.iter(), template.chars());
    while let Some(letter) = letters.next() {
        let field = if letter == '%' { letters.next().ok_or_else(|| invalid!("{template:?} ends in %"))? } else { '%' };
        if field == '%' {
            text.push(letter);
            continue;
        }
        let argument = arguments.next().ok_or_else(|| invalid!("too few arguments for the format {template:?}"))?;
        text += &match (field, argument) {
            ('s', _) | ('c', Value::Str(_)) => argument.to_string(),
            ('c', Value::Int(code @ 0..128)) => char::from(*code as u8).to_string(),
            ('d' | 'i', _) => super::scalar::to_int(argument.get()?)?.to_string(),
            // TorchScript prints through a float32 here.
            ('f' | 'F', _) => format!("{:.6}", argument.get::<f64>()? as f32).to_lowercase(),
            ('e' | 'E', _) => {
                let plain = format!("{:.6e}", argument.get::<f64>()?);
                match plain.split_once('e') {
                    Some((mantissa, power)) => format!("{mantissa}{field}{:+03}", power.parse::<i32>().unwrap_or(0)),
                    None => plain.to_lowercase(),
                }
            }
            _ => bail!("%{field} does not format {}", argument.type_name()),
        };
        check_length(text.len())?;
    }
    ensure!(arguments.next().is_none(), "too many arguments for the format {template:?}");
    Ok(text)
}
