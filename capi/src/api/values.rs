//! Values of the simple kinds.

use std::ffi::c_char;

use unjit::Complex;

use super::status::{Status, answer, attempt, produce};
use crate::handle::{array, handle, put, utf8};
use crate::value::{Form, Value};

/// What a value is: one of the UNJIT_KIND constants.
pub type Kind = i32;

pub const UNJIT_KIND_NONE: Kind = 0;
pub const UNJIT_KIND_BOOL: Kind = 1;
pub const UNJIT_KIND_INT: Kind = 2;
pub const UNJIT_KIND_FLOAT: Kind = 3;
pub const UNJIT_KIND_COMPLEX: Kind = 4;
pub const UNJIT_KIND_STRING: Kind = 5;
/// The device that the model runs on. It has no contents.
pub const UNJIT_KIND_DEVICE: Kind = 6;
pub const UNJIT_KIND_TENSOR: Kind = 7;
pub const UNJIT_KIND_TUPLE: Kind = 8;
pub const UNJIT_KIND_LIST: Kind = 9;
pub const UNJIT_KIND_DICT: Kind = 10;
/// Its keys are the names of its fields.
pub const UNJIT_KIND_NAMED_TUPLE: Kind = 11;
/// Its one key is the member's name, and its one item is the member's value.
pub const UNJIT_KIND_ENUM: Kind = 12;
/// An object of a script class. Its keys are the names of its attributes.
pub const UNJIT_KIND_OBJECT: Kind = 13;

/// Gives what kind of value this is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_kind(value: *const Value, result: *mut Kind) -> Status {
    answer(result, || {
        Ok(match handle(value, "value")? {
            Value::None => UNJIT_KIND_NONE,
            Value::Bool(_) => UNJIT_KIND_BOOL,
            Value::Int(_) => UNJIT_KIND_INT,
            Value::Float(_) => UNJIT_KIND_FLOAT,
            Value::Complex(_) => UNJIT_KIND_COMPLEX,
            Value::String(_) => UNJIT_KIND_STRING,
            Value::Device => UNJIT_KIND_DEVICE,
            Value::Tensor(_) => UNJIT_KIND_TENSOR,
            Value::Container(container) => match container.form {
                Form::Tuple => UNJIT_KIND_TUPLE,
                Form::List => UNJIT_KIND_LIST,
                Form::Dict => UNJIT_KIND_DICT,
                Form::NamedTuple(_) => UNJIT_KIND_NAMED_TUPLE,
                Form::Enum(_) => UNJIT_KIND_ENUM,
                Form::Object(_) => UNJIT_KIND_OBJECT,
            },
        })
    })
}

/// Makes another handle to the same value. No elements are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_share(value: *const Value, result: *mut *mut Value) -> Status {
    produce(result, || handle(value, "value").cloned())
}

/// Makes None.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_new_none(result: *mut *mut Value) -> Status {
    produce(result, || Ok(Value::None))
}

/// Makes the argument for a parameter of type Device. It stands for the device that the call runs on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_new_device(result: *mut *mut Value) -> Status {
    produce(result, || Ok(Value::Device))
}

/// Makes a bool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_new_bool(flag: bool, result: *mut *mut Value) -> Status {
    produce(result, || Ok(Value::Bool(flag)))
}

/// Makes an int. A dtype is the int of its UNJIT_DTYPE constant.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_new_int(number: i64, result: *mut *mut Value) -> Status {
    produce(result, || Ok(Value::Int(number)))
}

/// Makes a float.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_new_float(number: f64, result: *mut *mut Value) -> Status {
    produce(result, || Ok(Value::Float(number)))
}

/// Makes a complex number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_new_complex(real: f64, imaginary: f64, result: *mut *mut Value) -> Status {
    produce(result, || Ok(Value::Complex(Complex::new(real, imaginary))))
}

/// Makes a string from a copy of `length` bytes of UTF-8.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_new_string(text: *const c_char, length: usize, result: *mut *mut Value) -> Status {
    produce(result, || Ok(Value::string(utf8(array(text.cast(), length, "text")?, "text")?)))
}

/// Reads a bool. Another kind of value is an error, here and below.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_bool(value: *const Value, result: *mut bool) -> Status {
    answer(result, || match handle(value, "value")? {
        Value::Bool(flag) => Ok(*flag),
        other => Err(other.is_not("a bool")),
    })
}

/// Reads an int.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_int(value: *const Value, result: *mut i64) -> Status {
    answer(result, || match handle(value, "value")? {
        Value::Int(number) => Ok(*number),
        other => Err(other.is_not("an int")),
    })
}

/// Reads a float.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_float(value: *const Value, result: *mut f64) -> Status {
    answer(result, || match handle(value, "value")? {
        Value::Float(number) => Ok(*number),
        other => Err(other.is_not("a float")),
    })
}

/// Reads a complex number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_complex(value: *const Value, real: *mut f64, imaginary: *mut f64) -> Status {
    attempt(|| match handle(value, "value")? {
        Value::Complex(number) => put(real, number.re).and_then(|()| put(imaginary, number.im)),
        other => Err(other.is_not("a complex number")),
    })
}

/// Reads a string, which a zero follows. The text is valid until this handle is freed. `length` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_value_string(
    value: *const Value,
    text: *mut *const c_char,
    length: *mut usize,
) -> Status {
    attempt(|| {
        let string = handle(value, "value")?.as_str()?;
        put(text, string.as_ptr().cast())?;
        if length.is_null() { Ok(()) } else { put(length, string.len()) }
    })
}
