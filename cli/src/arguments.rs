//! From `--input` to a method's arguments.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use unjit::{Call, DType, Model, Parameter, Signature, Tensor, Value, tools};

use crate::{files, leaves, usage};

/// Which method to call, and on what.
#[derive(Args)]
pub struct Calling {
    /// An argument: a .npy, .npz, .wav, .png or .jpg file, a literal (16000, true, none, [1,2]) or
    /// random:1,3,224,224[:DTYPE]. With no name it goes by position
    #[arg(short, long = "input", value_name = "[NAME=]VALUE", allow_hyphen_values = true)]
    pub inputs: Vec<String>,
    /// The method's dotted name, such as encoder.forward [default: forward]
    #[arg(short, long)]
    method: Option<String>,
    /// Fail a call that runs for longer
    #[arg(long, value_name = "SECONDS", value_parser = |text: &str| seconds(text))]
    timeout: Option<Duration>,
    /// Fail a call that needs more memory
    #[arg(long, value_name = "MEGABYTES")]
    max_memory: Option<usize>,
}

/// How to feed a long signal to a stateful model.
#[derive(Args)]
pub struct Chunking {
    /// Make one call for each N places along the last dimension of the first tensor
    #[arg(long, value_name = "N")]
    pub chunk: Option<std::num::NonZero<u32>>,
    /// What to do with a last chunk that is short
    #[arg(long, default_value = "pad", requires = "chunk")]
    last_chunk: LastChunk,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LastChunk {
    /// Fill it with zeros
    Pad,
    /// Pass it as it is
    Keep,
    /// Leave it out
    Drop,
}

/// One `--input`, with the parameter that it is for.
pub struct Given<'s> {
    /// None for an .npz file whose entries name their parameters.
    parameter: Option<&'s Parameter>,
    pub text: &'s str,
}

/// Each argument with its parameter's name, in the order of the parameters.
pub type Arguments = Vec<(String, Value<'static>)>;

pub fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl Calling {
    /// Hooks run around `forward` unless it is asked for by name, as in PyTorch.
    pub fn method(&self) -> &str {
        self.method.as_deref().unwrap_or("__call__")
    }

    pub fn signature(&self, model: &Model) -> Result<Signature> {
        model.signature(self.method()).map_err(|error| usage(format!("{error}; choose one with --method")))
    }

    pub fn given<'s>(&'s self, signature: &'s Signature) -> Result<Vec<Given<'s>>> {
        let mut next = signature.parameters.iter();
        let mut all = Vec::new();
        for input in &self.inputs {
            let by_name = |parameter: &'s Parameter| {
                Some(Given {
                    parameter: Some(parameter),
                    text: input.strip_prefix(&parameter.name)?.strip_prefix('=')?,
                })
            };
            let is_mistaken = input.contains('=') && !Path::new(input).exists();
            all.push(match signature.parameters.iter().find_map(by_name) {
                Some(given) => given,
                None if is_mistaken => return Err(usage(format!("--input {input} names no input of {signature}"))),
                None if files::has_extension(Path::new(input), "npz") => Given { parameter: None, text: input },
                None => {
                    let parameter = next.next().ok_or_else(|| usage(format!("too many inputs for {signature}")))?;
                    Given { parameter: Some(parameter), text: input }
                }
            });
        }
        Ok(all)
    }

    pub fn arguments(&self, model: &Model) -> Result<Arguments> {
        let signature = self.signature(model)?;
        read(&self.given(&signature)?, &signature, None)
    }

    /// A call that borrows the arguments, so the model cannot change them.
    pub fn call<'a>(&'a self, arguments: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Call<'a> {
        let call = arguments.into_iter().fold(Call::new(self.method()), |call, (name, value)| call.named(name, value));
        self.limited(call)
    }

    pub fn limited<'a>(&self, call: Call<'a>) -> Call<'a> {
        let call = self.timeout.into_iter().fold(call, Call::timeout);
        self.max_memory.into_iter().fold(call, |call, megabytes| call.max_memory(megabytes.saturating_mul(1_000_000)))
    }
}

pub fn views(arguments: &Arguments) -> impl Iterator<Item = (&str, Value<'_>)> {
    arguments.iter().map(|(name, value)| (name.as_str(), value.view()))
}

/// An input that is a folder stands for the file in it that is named `member`.
pub fn path_of(text: &str, member: Option<&Path>) -> PathBuf {
    let path = Path::new(text);
    member.filter(|_| path.is_dir()).map_or_else(|| path.to_owned(), |member| path.join(member))
}

/// Reads every input, from where [`path_of`] says.
pub fn read(given: &[Given], signature: &Signature, member: Option<&Path>) -> Result<Arguments> {
    let mut arguments = Arguments::new();
    for Given { parameter, text } in given {
        let path = path_of(text, member);
        match parameter {
            Some(parameter) if member.is_none() || !files::has_extension(&path, "npz") || text.ends_with(".npz") => {
                let value = value_of(text, &path, parameter);
                arguments.push((parameter.name.clone(), value.with_context(|| format!("input `{}`", parameter.name))?));
            }
            _ => arguments.extend(spread(&path, signature, &arguments)?),
        }
    }
    let position = |name: &str| signature.parameters.iter().position(|parameter| parameter.name == name);
    arguments.sort_by_key(|(name, _)| position(name));
    if let Some(pair) = arguments.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(usage(format!("input `{}` is given twice", pair[0].0)));
    }
    Ok(arguments)
}

pub fn require_all(arguments: &Arguments, signature: &Signature) -> Result<()> {
    match signature.parameters.iter().find(|p| p.default.is_none() && !arguments.iter().any(|(n, _)| *n == p.name)) {
        Some(missing) => Err(usage(format!("give `{}` with --input; the method takes {signature}", missing.name))),
        None => Ok(()),
    }
}

/// An .npz file's entries as arguments. Those that NumPy named `arr_0` and so on take the parameters that are free.
fn spread(path: &Path, signature: &Signature, taken: &Arguments) -> Result<Arguments> {
    let mut free = signature.parameters.iter().filter(|parameter| !taken.iter().any(|(n, _)| *n == parameter.name));
    let bind = |(name, tensor): (String, Tensor<'static>)| {
        let named = signature.parameters.iter().find(|parameter| parameter.name == name);
        let parameter = named.or_else(|| free.next().filter(|_| name.starts_with("arr_")));
        let parameter =
            parameter.with_context(|| format!("{} holds {name:?}, no input of {signature}", path.display()))?;
        Ok((parameter.name.clone(), tensor.into()))
    };
    files::read_archive(path)?.into_iter().map(bind).collect()
}

fn value_of(text: &str, path: &Path, parameter: &Parameter) -> Result<Value<'static>> {
    let annotation = parameter.annotation.as_str();
    let is_none = matches!(text, "none" | "None" | "null");
    if annotation == "str" || (annotation == "Optional[str]" && !is_none) {
        return Ok(text.into());
    }
    if let Some(shape) = text.strip_prefix("random:") {
        let (sizes, dtype) = shape.split_once(':').unwrap_or((shape, "float32"));
        let sizes = sizes.split_terminator(',').map(str::parse).collect::<Result<Vec<usize>, _>>();
        let sizes = sizes.map_err(|_| usage(format!("{text:?} is not of the form random:1,3,224,224[:DTYPE]")))?;
        return Ok(random(&sizes, dtype.parse().map_err(usage)?)?.into());
    }
    let json = text.replace("None", "null").replace("none", "null").replace("True", "true").replace("False", "false");
    match (serde_json::from_str(text).or_else(|_| serde_json::from_str(&json)), text.parse::<f64>()) {
        (Ok(json), _) => return literal(json),
        (_, Ok(number)) => return Ok(number.into()),
        _ if !path.exists() && (annotation.contains("str") || annotation == "Device") && path.extension().is_none() => {
            return Ok(text.into());
        }
        _ if !files::has_extension(path, "npz") => {
            return Ok(files::read_tensor(path, parameter.shape.as_deref())?.into());
        }
        _ => {}
    }
    let mut entries = files::read_archive(path)?;
    Ok(match annotation.trim_start_matches("Optional[") {
        ty if ty.starts_with("Dict") => Value::Dict(entries.into_iter().map(|(n, t)| (n.into(), t.into())).collect()),
        ty if ty.starts_with("Tensor") && entries.len() == 1 => entries.remove(0).1.into(),
        _ => Value::List(entries.into_iter().map(|(_, tensor)| tensor.into()).collect()),
    })
}

fn literal(json: serde_json::Value) -> Result<Value<'static>> {
    use serde_json::Value as Json;
    Ok(match json {
        Json::Null => Value::None,
        Json::Bool(value) => value.into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::Int),
        Json::String(text) => text.into(),
        Json::Array(items) => Value::List(items.into_iter().map(literal).collect::<Result<_>>()?),
        Json::Object(entries) => {
            Value::Dict(entries.into_iter().map(|(key, item)| Ok((key.into(), literal(item)?))).collect::<Result<_>>()?)
        }
    })
}

/// Floats from -1 to 1, the same each time. Integers are all 1, which suits token ids and masks alike.
pub fn random(sizes: &[usize], dtype: DType) -> Result<Tensor<'static>> {
    let count = sizes.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
    let mut elements = Vec::new();
    let count = count.filter(|&count| elements.try_reserve_exact(count).is_ok()).context("the tensor is too large")?;
    let is_integral = leaves::is_integral(dtype);
    let mut numbers = fastrand::Rng::with_seed(count as u64);
    elements.extend((0..count).map(|_| if is_integral { 1.0 } else { numbers.f32() * 2.0 - 1.0 }));
    Ok(Tensor::from_vec(elements, sizes)?.to_dtype(dtype)?)
}

impl Chunking {
    /// Shows `visit` the arguments of each call in turn, with how many calls there are.
    pub fn for_each(
        &self,
        arguments: &Arguments,
        mut visit: impl FnMut(&[(&str, Value)], usize) -> Result<()>,
    ) -> Result<()> {
        let mut current: Vec<_> = views(arguments).collect();
        let Some(step) = self.chunk.map(|step| step.get() as usize) else { return visit(&current, 1) };
        let signal = arguments.iter().enumerate().find_map(|(index, (_, value))| match value {
            Value::Tensor(tensor) => Some((index, tensor, *tensor.shape().last()?)),
            _ => None,
        });
        let (index, signal, length) = signal.ok_or_else(|| usage("--chunk needs a tensor input to divide"))?;
        let count = if self.last_chunk == LastChunk::Drop { length / step } else { length.div_ceil(step) };
        ensure!(count > 0, "the signal has {length} places, too few for a chunk of {step}");
        for start in (0..count).map(|chunk| chunk * step) {
            let size = if self.last_chunk == LastChunk::Keep { step.min(length - start) } else { step };
            current[index].1 = tools::window(signal, start, size)?.into();
            visit(&current, count)?;
        }
        Ok(())
    }
}

pub fn borrowed<'a>(arguments: &'a [(&'a str, Value)]) -> impl Iterator<Item = (&'a str, Value<'a>)> {
    arguments.iter().map(|(name, value)| (*name, value.view()))
}
