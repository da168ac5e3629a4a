//! Values that hold others.

use std::ffi::c_char;

use unjit::Result;

use super::status::{Status, answer, produce};
use super::values::{Kind, UNJIT_KIND_ENUM, UNJIT_KIND_NAMED_TUPLE, UNJIT_KIND_OBJECT};
use crate::handle::{array, handle, handles, text};
use crate::value::{Form, Value};

unsafe fn shared(values: *const *const Value, count: usize, name: &str) -> Result<Vec<Value>> {
    Ok(handles(values, count, name)?.into_iter().cloned().collect())
}

/// Makes a tuple, which serves for a named tuple too. It shares the items, whose handles are still yours to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_new_tuple(
    items: *const *const Value,
    count: usize,
    result: *mut *mut Value,
) -> Status {
    produce(result, || Value::container(Form::Tuple, Vec::new(), shared(items, count, "items")?))
}

/// Makes a list. It shares the items, whose handles are still yours to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_new_list(
    items: *const *const Value,
    count: usize,
    result: *mut *mut Value,
) -> Status {
    produce(result, || Value::container(Form::List, Vec::new(), shared(items, count, "items")?))
}

/// Makes a list of ints, such as an operator takes for sizes or dimensions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_new_ints(numbers: *const i64, count: usize, result: *mut *mut Value) -> Status {
    produce(result, || {
        let items = array(numbers, count, "numbers")?.iter().copied().map(Value::Int).collect();
        Value::container(Form::List, Vec::new(), items)
    })
}

/// Makes a dict, in this order. It shares the keys and the items, whose handles are still yours to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_new_dict(
    keys: *const *const Value,
    items: *const *const Value,
    count: usize,
    result: *mut *mut Value,
) -> Status {
    produce(result, || Value::container(Form::Dict, shared(keys, count, "keys")?, shared(items, count, "items")?))
}

/// Makes a named tuple, an enum or an object, as `kind` says. It shares the items, whose handles are still yours to
/// free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_new_record(
    kind: Kind,
    class_name: *const c_char,
    names: *const *const c_char,
    items: *const *const Value,
    count: usize,
    result: *mut *mut Value,
) -> Status {
    produce(result, || {
        let class = text(class_name, "class_name")?.to_owned();
        let form = match (kind, count) {
            (UNJIT_KIND_NAMED_TUPLE, _) => Form::NamedTuple(class),
            (UNJIT_KIND_OBJECT, _) => Form::Object(class),
            (UNJIT_KIND_ENUM, 1) => Form::Enum(class),
            (UNJIT_KIND_ENUM, _) => return Err(invalid!("an enum has 1 item, not {count}")),
            _ => return Err(invalid!("kind {kind} is not that of a named tuple, an enum or an object")),
        };
        let keys = array(names, count, "names")?.iter().map(|&name| text(name, "names").map(Value::string));
        Value::container(form, keys.collect::<Result<_>>()?, shared(items, count, "items")?)
    })
}

/// Gives how many items a container has. All the kinds from UNJIT_KIND_TUPLE on are containers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_length(value: *const Value, result: *mut usize) -> Status {
    answer(result, || Ok(handle(value, "value")?.as_container()?.items.len()))
}

fn one_of(values: &[Value], index: usize, what: &str) -> Result<Value> {
    values.get(index).cloned().ok_or_else(|| invalid!("there is no {what} {index}; the value has {}", values.len()))
}

/// Gives an item of a container, counting from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_item(value: *const Value, index: usize, result: *mut *mut Value) -> Status {
    produce(result, || one_of(&handle(value, "value")?.as_container()?.items, index, "item"))
}

/// Gives the key of that item. Lists and plain tuples have no keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_key(value: *const Value, index: usize, result: *mut *mut Value) -> Status {
    produce(result, || one_of(&handle(value, "value")?.as_container()?.keys, index, "key"))
}

/// Gives the item whose key is this string. It is an error if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_find(value: *const Value, key: *const c_char, result: *mut *mut Value) -> Status {
    produce(result, || {
        let (container, key) = (handle(value, "value")?.as_container()?, text(key, "key")?);
        let index = container.keys.iter().position(|own| matches!(own, Value::String(own) if own.as_str() == key));
        Ok(container.items[index.ok_or_else(|| invalid!("the value has no key {key:?}"))?].clone())
    })
}

/// Gives a string: the name of the class of a named tuple, an enum or an object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_class_name(value: *const Value, result: *mut *mut Value) -> Status {
    produce(result, || {
        let value = handle(value, "value")?;
        match &value.as_container()?.form {
            Form::NamedTuple(class) | Form::Enum(class) | Form::Object(class) => Ok(Value::string(class)),
            Form::Tuple | Form::List | Form::Dict => Err(value.is_not("a named tuple, an enum or an object")),
        }
    })
}
