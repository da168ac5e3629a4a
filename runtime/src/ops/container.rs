//! Lists, tuples and dicts, and strings as sequences.

use std::cmp::Ordering;

use bstr::ByteSlice;
use unjit_graph::ops::ContainerOp;

use super::scalar::range_length;
use super::{Args, Fact, Family, Input};
use crate::{Context, Dict, Error, ErrorKind, Key, List, Result, Value, check_room, wrap_index};

/// The most items in a container, and bytes in a string. It turns runaway growth into an error.
const MOST_ITEMS: usize = 1 << 27;

fn check_count<T>(what: &str, count: usize) -> Result<()> {
    if count > MOST_ITEMS {
        let message = format!("{what} holds at most {MOST_ITEMS} items, not {count}; use a tensor");
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    check_room::<T>(what, count)
}

pub(super) fn check_list_length(length: usize) -> Result<()> {
    check_count::<Value>("a list", length)
}

pub(super) fn check_text_length(length: usize) -> Result<()> {
    // It is made in one buffer and kept in another.
    check_count::<[u8; 2]>("a string", length)
}

impl Family for ContainerOp {
    fn run(self, _: &Context, args: Args) -> Result<Value> {
        match args.get::<&Value>(0)? {
            container if self == ContainerOp::Declare => {
                match container {
                    Value::List(list) => list.declare(&args.get(1)?),
                    Value::Dict(dict) => dict.declare(&args.get(1)?),
                    _ => {}
                }
                Ok(container.clone())
            }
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
            check_list_length(items.len() + more.len())?;
            alike(items.iter().cloned().chain(more).collect())
        }
        ContainerOp::Repeat => {
            let length = items.len().saturating_mul(args.get::<i64>(1)?.max(0) as usize);
            check_list_length(length)?;
            alike((0..length).map(|at| items[at % items.len()].clone()).collect())
        }
        ContainerOp::Copy => Value::list(items),
        ContainerOp::Sorted => Value::list(sorted(items.to_vec(), args.get(1)?)?),
        ContainerOp::ToDict => {
            let entry = |pair: &Value| match &pair.get::<Vec<Value>>()?[..] {
                [key, value] => Ok((Key::new(key.clone())?, value.clone())),
                _ => bail!("a dict is made of pairs"),
            };
            Value::Dict(Dict::of(items.iter().map(entry))?)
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
    let grows = matches!(op, ContainerOp::Append | ContainerOp::Insert | ContainerOp::Extend);
    if grows && length + more.len().max(1) > items.capacity() {
        check_list_length((length + more.len()).max((2 * length).min(MOST_ITEMS)).max(length + 1))?;
    }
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
            if entries.len().is_power_of_two() {
                // As many again may follow before the next look.
                check_count::<[Value; 4]>("a dict", entries.len() + 1)?;
            }
            entries.replace(key()?, args.get(2)?);
            Value::None
        }
        ContainerOp::Extend => {
            let Value::Dict(more) = args.get::<&Value>(1)? else { return Err(args.values[1].is_not("a dict")) };
            let (more, mut entries) = (more.read().clone(), dict.write()?);
            more.into_iter().for_each(|(key, item)| _ = entries.replace(key, item));
            Value::None
        }
        ContainerOp::Pop => dict.write()?.remove(&key()?).ok_or_else(missing)?,
        ContainerOp::Clear => {
            dict.write()?.clear();
            Value::None
        }
        _ => bail!("{} does not apply to a dict", op.signature().name),
    })
}

/// TorchScript counts and indexes a string's bytes, not its characters.
fn on_text(op: ContainerOp, text: &[u8], args: Args) -> Result<Value> {
    let made: Vec<u8> = match op {
        ContainerOp::Length => return Ok(text.len().into()),
        ContainerOp::Contains => return Ok(text.contains_str(args.get::<&[u8]>(1)?).into()),
        ContainerOp::Copy => return check_list_length(text.len()).map(|()| Value::list(text.chunks(1))),
        ContainerOp::GetItem => vec![text[wrap_index(args.get(1)?, text.len())?]],
        ContainerOp::Slice => slice_indices(text.len(), args)?.map(|index| text[index]).collect(),
        ContainerOp::Join => {
            let more: &[u8] = args.get(1)?;
            check_text_length(text.len() + more.len())?;
            [text, more].concat()
        }
        ContainerOp::Repeat => {
            let times = args.get::<i64>(1)?.max(0) as usize;
            check_text_length(text.len().saturating_mul(times))?;
            text.repeat(times)
        }
        _ => bail!("{} does not apply to a string", op.signature().name),
    };
    Ok(made[..].into())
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
