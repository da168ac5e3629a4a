//! The graph and the file format of unjit.
//!
//! A [`Program`] is a model: functions in SSA form, the classes whose methods they are, and a [`Heap`] that holds the
//! module tree with its weights. None of this is public API; the `unjit` crate is.

mod dtype;
pub mod file;
mod heap;
mod ids;
mod inputs;
mod ir;
mod literal;
pub mod ops;
mod program;
mod text;
mod types;
mod verify;

pub use dtype::{Category, DType};
pub use heap::{Cell, Heap, Quantization, StoredTensor};
pub use ids::{CellId, ClassId, FunctionId, SourceId, StorageId, ValueId};
pub use inputs::{Input, Shape, Size};
pub use ir::{Block, Form, Graph, Node, Operation};
pub use literal::{ENUM_MARK, Float, Literal, SPARSE_MARK};
pub use ops::{Effect, Op, Primitive};
pub use program::{Class, Field, Function, Parameter, Program, Source};
pub use types::Type;
pub use verify::{Invalid, MAX_NESTING, MAX_RANK, verify_graph};
