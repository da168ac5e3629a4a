//! Making strings from other values.

use bstr::ByteSlice;
use unjit_graph::ops::TextOp;

use super::container::check_text_length;
use super::{Args, Fact, Family, Input};
use crate::{Context, Result, Value, scientific};

impl Family for TextOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            TextOp::ToStr => Ok(args.get::<&Value>(0)?.text()[..].into()),
            TextOp::Format => args.call(cx, format),
            TextOp::PercentFormat => args.call(cx, percent_format),
            TextOp::Method => super::str_methods::apply(args.get(0)?, args.get(1)?, &args.get::<Vec<Value>>(2)?),
            TextOp::Ord => match args.get::<&[u8]>(0)? {
                [byte] => Ok(i64::from(*byte).into()),
                bytes => bail!("ord takes a string of length 1, not {}", bytes.len()),
            },
            TextOp::Chr => match args.get::<i64>(0)? {
                // TorchScript keeps only the lowest byte.
                code @ 0..=0x10_FFFF => Ok([code as u8][..].into()),
                code => bail!("there is no character {code}"),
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

fn format(_: &Context, template: &[u8], arguments: Vec<Value>) -> Result<Value> {
    let mut parts = template.split_str("{}");
    let (mut text, mut arguments) = (parts.next().unwrap_or_default().to_owned(), arguments.iter());
    for part in parts {
        text.extend(arguments.next().ok_or_else(|| too_few(template))?.text());
        text.extend(part);
        check_text_length(text.len())?;
    }
    Ok(text[..].into())
}

fn too_few(template: &[u8]) -> crate::Error {
    invalid!("too few arguments for the format {:?}", template.as_bstr())
}

fn percent_format(_: &Context, template: &[u8], arguments: Vec<Value>) -> Result<Value> {
    let arguments = match &arguments[..] {
        [only @ Value::Tuple(items)] if only.as_enum_member().is_none() => &items[..],
        all => all,
    };
    let (mut text, mut arguments, mut letters) = (Vec::new(), arguments.iter(), template.iter().copied());
    while let Some(letter) = letters.next() {
        let unfinished = || invalid!("{:?} ends in %", template.as_bstr());
        let field = if letter == b'%' { letters.next().ok_or_else(unfinished)? } else { b'%' };
        if field == b'%' {
            text.push(letter);
            continue;
        }
        let argument = arguments.next().ok_or_else(|| too_few(template))?;
        text.extend(match (field, argument) {
            (b's', _) | (b'c', Value::Str(_)) => argument.text(),
            (b'c', Value::Int(code)) => vec![*code as u8],
            (b'd' | b'i', _) => super::scalar::to_int(argument.get()?)?.to_string().into(),
            // TorchScript prints through a float32 here.
            (b'f' | b'F', _) => format!("{:.6}", argument.get::<f64>()? as f32).to_lowercase().into(),
            (b'e' | b'E', _) => scientific(argument.get()?, 6).as_bytes().replace("e", [field]),
            _ => bail!("%{} does not format {}", char::from(field), argument.type_name()),
        });
        check_text_length(text.len())?;
    }
    ensure!(arguments.next().is_none(), "too many arguments for the format {:?}", template.as_bstr());
    Ok(text[..].into())
}
