//! The calls that `python/unjit/recorder.py` saves: a folder with one numbered .npz file for each.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;
use unjit::{Complex, Tensor, Value};

use super::{has_extension, npz, reading};

const MALFORMED: &str = "it is not a call that the recorder saved";

pub struct Recorded {
    pub method: String,
    pub positional: Vec<Value<'static>>,
    pub named: Vec<(String, Value<'static>)>,
    /// The result, or the exception's text.
    pub outcome: Result<Value<'static>, String>,
}

/// The files of a recording, in the order of the calls.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = super::list(folder)?;
    paths.retain(|path| has_extension(path, "npz"));
    ensure!(!paths.is_empty(), "{} holds no recorded calls", folder.display());
    Ok(paths)
}

pub fn read(path: &Path) -> Result<Recorded> {
    reading(path, |bytes| {
        let mut members = npz::members(bytes)?;
        let index = members.iter().position(|(name, _)| name == "call.json").context(MALFORMED)?;
        let call: Json = serde_json::from_slice(&members.remove(index).1).context(MALFORMED)?;
        let mut decoder = Decoder(npz::arrays(members)?.into_iter().collect());
        Ok(Recorded {
            method: text(&call["method"])?,
            positional: decoder.items(&call["args"])?,
            named: decoder.fields(&call["kwargs"])?,
            outcome: match call.get("result") {
                Some(result) => Ok(decoder.value(result)?),
                None => Err(text(&call["raised"])?),
            },
        })
    })
}

fn text(json: &Json) -> Result<String> {
    json.as_str().map(str::to_owned).context(MALFORMED)
}

fn array(json: &Json) -> Result<&[Json]> {
    json.as_array().map(Vec::as_slice).context(MALFORMED)
}

/// It holds the arrays that no value has taken yet.
struct Decoder(HashMap<String, Tensor<'static>>);

impl Decoder {
    /// What JSON has no form for is a list whose first item names its kind.
    fn value(&mut self, json: &Json) -> Result<Value<'static>> {
        let float = |json| text(json)?.parse::<f64>().context(MALFORMED);
        let (kind, parts) = match json {
            Json::Null => return Ok(Value::None),
            Json::Bool(value) => return Ok((*value).into()),
            Json::Number(number) => return Ok(number.as_i64().context(MALFORMED)?.into()),
            Json::String(text) => return Ok(text.as_str().into()),
            _ => array(json)?.split_first().context(MALFORMED)?,
        };
        Ok(match (text(kind)?.as_str(), parts) {
            ("tensor", [name, dtype]) => {
                self.0.remove(&text(name)?).context(MALFORMED)?.to_dtype(text(dtype)?.parse()?)?.into()
            }
            ("float", [value]) => float(value)?.into(),
            ("complex", [re, im]) => Complex::new(float(re)?, float(im)?).into(),
            ("device", []) => Value::Device,
            ("dtype", [name]) => text(name)?.parse::<unjit::DType>()?.code().into(),
            ("tuple", [items]) => Value::Tuple(self.items(items)?),
            ("list", [items]) => Value::List(self.items(items)?),
            ("dict", [keys, items]) => Value::Dict(self.items(keys)?.into_iter().zip(self.items(items)?).collect()),
            ("namedtuple", [class, fields]) => Value::NamedTuple(text(class)?, self.fields(fields)?),
            ("enum", [class, name, value]) => Value::Enum(text(class)?, text(name)?, Box::new(self.value(value)?)),
            ("object", [class, fields]) => Value::Object(text(class)?, self.fields(fields)?),
            _ => bail!(MALFORMED),
        })
    }

    fn items(&mut self, json: &Json) -> Result<Vec<Value<'static>>> {
        array(json)?.iter().map(|item| self.value(item)).collect()
    }

    fn fields(&mut self, json: &Json) -> Result<Vec<(String, Value<'static>)>> {
        array(json)?.iter().map(|pair| Ok((text(&pair[0])?, self.value(&pair[1])?))).collect()
    }
}
