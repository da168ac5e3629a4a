//! The input list: what the caller promised about the arguments of `forward`.

use serde::{Deserialize, Serialize};

use crate::DType;

/// One argument's new name and its shape. Entries bind by position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// Anything that the argument's type allows.
    Open,
    Tensor {
        sizes: Vec<Size>,
        dtype: DType,
    },
    /// A tuple or a list of exactly these items.
    Sequence(Vec<Shape>),
    Dict(Vec<(String, Shape)>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Size {
    Fixed(usize),
    /// Equal wherever the name appears.
    Named(String),
    Any,
}
