//! The C API of unjit. cbindgen makes `include/unjit.h` from `api`, whose comments are that header's.

#[macro_use]
mod error;

mod api;
mod call;
mod handle;
mod history;
mod tensor;
mod value;
