//! Lists, tuples and dicts, and strings as sequences.

use std::cmp::Ordering;

use indexmap::IndexMap;
use unjit_graph::ops::ContainerOp;

use super::scalar::range_length;
use super::{Args, Fact, Family, Input};
use crate::{Context, Dict, Error, ErrorKind, Key, List, Result, Value, wrap_index};

/// The most items in a container, and bytes in a string. It turns runaway growth into an error.
const MOST_ITEMS: usize = 1 << 27;

pub(super) fn check_length(length: usize) -> Result<()> {
    if length > MOST_ITEMS {
        let message = format!("a list or a string holds at most {MOST_ITEMS} items, not {length}; use a tensor");
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    Ok(())
}

impl Family for ContainerOp {
    fn run(self, _: &Context, args: Args) -> Result<Value> {
        match args.get::<&Value>(0)? {
            Value::Dict(dict) => on_dict(self, dict, args),
            Value::Str(text) => on_text(self, text, args),
            Value::List(list) if self.signature().effect == unjit_graph::Effect::Mutate => {
                change_list(self, list, args)
            }
            other => {
                let is_tuple = matches!(other, Value::Tuple(_));
                let result = other.with_items(|items| on_sequence(self, items, is_tuple, args));
                result.unwrap_or_else(|| Err(other.is_not("a container")))
            }
        }
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        match self {
            ContainerOp::Length => Fact::Int,
            ContainerOp::Contains => Fact::OtherNumber,
            ContainerOp::Count | ContainerOp::IndexOf => Fact::Int,
            ContainerOp::Slice | ContainerOp::Join | ContainerOp::Copy => {
                length_of_result(self, inputs).unwrap_or_default()
            }
            _ => Fact::Unknown,
        }
    }
}

/// The indices that Python's `[start:end:step]` picks.
fn slice_indices(length: usize, args: Args) -> Result<impl Iterator<Item = usize>> {
    let (length, step) = (length as i64, args.get::<Option<i64>>(3)?.unwrap_or(1));
    let (low, high) = if step < 0 { (-1, length - 1) } else { (0, length) };
    let (first, last) = if step < 0 { (high, low) } else { (low, high) };
    // The compiler writes a missing bound as the largest int.
    let bound = |at: Option<i64>, missing: i64| match at {
        None | Some(i64::MAX) => missing,
        Some(at) => (if at < 0 { at + length } else { at }).clamp(low, high),
    };
    let (start, end) = (bound(args.get(1)?, first), bound(args.get(2)?, last));
    Ok((0..range_length(start, end, step)?).map(move |index| (start + index * step) as usize))
}

fn positions(items: &[Value], wanted: &Value, most: usize) -> Result<Vec<usize>> {
    let check = |(index, item): (usize, &Value)| item.equals(wanted).map(|equal| equal.then_some(index)).transpose();
    items.iter().enumerate().filter_map(check).take(most).collect()
}

fn on_sequence(op: ContainerOp, items: &[Value], is_tuple: bool, args: Args) -> Result<Value> {
    let alike = |items: Vec<Value>| if is_tuple { Value::Tuple(items.into()) } else { Value::List(List::new(items)) };
    Ok(match op {
        ContainerOp::Length => items.len().into(),
        ContainerOp::GetItem => items[wrap_index(args.get(1)?, items.len())?].clone(),
        ContainerOp::Contains => (!positions(items, args.get(1)?, 1)?.is_empty()).into(),
        ContainerOp::Count => positions(items, args.get(1)?, usize::MAX)?.len().into(),
        ContainerOp::IndexOf => match positions(items, args.get(1)?, 1)?[..] {
            [index] => index.into(),
            _ => bail!("{:?} is not in the list", args.values[1]),
        },
        ContainerOp::Slice => alike(slice_indices(items.len(), args)?.map(|index| items[index].clone()).collect()),
        ContainerOp::Join => {
            let more: Vec<Value> = args.get(1)?;
            check_length(items.len() + more.len())?;
            alike(items.iter().cloned().chain(more).collect())
        }
        ContainerOp::Repeat => {
            let length = items.len().saturating_mul(args.get::<i64>(1)?.max(0) as usize);
            check_length(length)?;
            alike(items.iter().cycle().take(length).cloned().collect())
        }
        ContainerOp::Copy => Value::list(items),
        ContainerOp::Sorted => Value::list(sorted(items.to_vec(), args.get(1)?)?),
        ContainerOp::ToDict => {
            let entry = |pair: &Value| match &pair.get::<Vec<Value>>()?[..] {
                [key, value] => Ok((Key::new(key.clone())?, value.clone())),
                _ => bail!("a dict is made of pairs"),
            };
            Value::Dict(Dict::new(items.iter().map(entry).collect::<Result<_>>()?))
        }
        _ => bail!("{} does not apply to {}", op.signature().name, args.values[0].type_name()),
    })
}

/// A stable merge sort. The standard one may panic on an order that is not total, as one with NaN is not.
fn sorted(mut items: Vec<Value>, reverse: bool) -> Result<Vec<Value>> {
    if items.len() < 2 {
        return Ok(items);
    }
    let second = sorted(items.split_off(items.len() / 2), reverse)?;
    let (mut first, mut merged) = (sorted(items, reverse)?.into_iter().peekable(), Vec::new());
    let overtakes = Some(if reverse { Ordering::Greater } else { Ordering::Less });
    for item in second {
        while first.peek().map(|earlier| item.order(earlier)).transpose()?.is_some_and(|order| order != overtakes) {
            merged.extend(first.next());
        }
        merged.push(item);
    }
    merged.extend(first);
    Ok(merged)
}

fn change_list(op: ContainerOp, list: &List, args: Args) -> Result<Value> {
    let more: Vec<Value> = if op == ContainerOp::Extend { args.get(1)? } else { Vec::new() };
    let mut items = list.write()?;
    let length = items.len();
    check_length(length + more.len())?;
    match op {
        ContainerOp::SetItem => items[wrap_index(args.get(1)?, length)?] = args.get(2)?,
        ContainerOp::Append => items.push(args.get(1)?),
        ContainerOp::Insert => {
            let index: i64 = args.get(1)?;
            let index = (if index < 0 { index + length as i64 } else { index }).clamp(0, length as i64);
            items.insert(index as usize, args.get(2)?);
        }
        ContainerOp::Pop => {
            ensure!(length > 0, "pop from an empty list");
            return Ok(items.remove(wrap_index(args.get(1)?, length)?));
        }
        ContainerOp::Clear => items.clear(),
        _ => items.extend(more),
    }
    Ok(Value::None)
}

fn on_dict(op: ContainerOp, dict: &Dict, args: Args) -> Result<Value> {
    let key = || Key::new(args.get(1)?);
    let missing = || invalid!("KeyError: {:?}", args.values[1]);
    Ok(match op {
        ContainerOp::Length => dict.read().len().into(),
        ContainerOp::GetItem => dict.read().get(&key()?).ok_or_else(missing)?.clone(),
        ContainerOp::Contains => dict.read().contains_key(&key()?).into(),
        ContainerOp::Copy => Value::Dict(Dict::new(dict.read().clone())),
        ContainerOp::Keys => Value::list(dict.read().keys().map(Key::value)),
        ContainerOp::Values => Value::list(dict.read().values()),
        ContainerOp::Items => Value::list(dict.read().iter().map(|(key, value)| (key.value(), value))),
        ContainerOp::SetItem => {
            let mut entries = dict.write()?;
            check_length(entries.len())?;
            entries.insert(key()?, args.get(2)?);
            Value::None
        }
        ContainerOp::Extend => {
            let Value::Dict(more) = args.get::<&Value>(1)? else { return Err(args.values[1].is_not("a dict")) };
            let more: IndexMap<Key, Value> = more.read().clone();
            dict.write()?.extend(more);
            Value::None
        }
        ContainerOp::Pop => dict.write()?.shift_remove(&key()?).ok_or_else(missing)?,
        ContainerOp::Clear => {
            dict.write()?.clear();
            Value::None
        }
        _ => bail!("{} does not apply to a dict", op.signature().name),
    })
}

/// TorchScript counts and indexes a string's bytes, not its characters.
pub(super) fn text_of(bytes: Vec<u8>) -> Result<Value> {
    match String::from_utf8(bytes) {
        Ok(text) => Ok(text.into()),
        Err(_) => unsupported!("a string that is cut inside a character; TorchScript indexes bytes"),
    }
}

fn on_text(op: ContainerOp, text: &str, args: Args) -> Result<Value> {
    let bytes = text.as_bytes();
    match op {
        ContainerOp::Length => Ok(text.len().into()),
        ContainerOp::GetItem => text_of(vec![bytes[wrap_index(args.get(1)?, bytes.len())?]]),
        ContainerOp::Contains => Ok(text.contains(args.get::<&str>(1)?).into()),
        ContainerOp::Slice => text_of(slice_indices(bytes.len(), args)?.map(|index| bytes[index]).collect()),
        ContainerOp::Join => {
            let more: &str = args.get(1)?;
            check_length(text.len() + more.len()).map(|()| [text, more].concat().into())
        }
        ContainerOp::Repeat => {
            let times = args.get::<i64>(1)?.max(0) as usize;
            check_length(text.len().saturating_mul(times)).map(|()| text.repeat(times).into())
        }
        ContainerOp::Copy => bytes.iter().map(|&byte| text_of(vec![byte])).collect::<Result<Vec<_>>>().map(Value::from),
        _ => bail!("{} does not apply to a string", op.signature().name),
    }
}

/// Asks the op itself, on lists of the known lengths. Lists of sizes are the ones that matter, and they are short.
fn length_of_result(op: ContainerOp, inputs: &[Input]) -> Option<Fact> {
    let stand_in = |input: &Input| match input.length() {
        Some(length) => (length <= unjit_graph::MAX_RANK).then(|| Value::list(vec![(); length])),
        None => input.constant.cloned(),
    };
    let values = inputs.iter().map(stand_in).collect::<Option<Vec<_>>>()?;
    let references: Vec<_> = values.iter().collect();
    let result = values[0].with_items(|items| on_sequence(op, items, false, Args::of(op, &references)))?.ok()?;
    result.with_items(|items| Fact::Sequence { length: items.len() })
}
