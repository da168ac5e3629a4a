//! What each primitive does; see [`Family`]. An op checks its arguments, then composes other ops or calls a kernel of the back end.

mod args;
pub(crate) mod arrange;
pub(crate) mod attention;
mod container;
pub(crate) mod dense;
mod detect;
mod dispatch;
mod einsum;
mod elementwise;
mod factory;
mod facts;
mod family;
mod index;
mod linalg;
pub(crate) mod map;
mod math;
pub(crate) mod norm;
pub(crate) mod pool;
mod product;
pub(crate) mod quantized;
mod random;
mod reduce;
pub(crate) mod resample;
pub(crate) mod rnn;
pub(crate) mod scalar;
mod sort;
pub(crate) mod spectral;
mod statistics;
mod str_methods;
pub(crate) mod tensor;
mod text;
pub(crate) mod view;

pub(crate) use args::Args;
pub(crate) use dispatch::{make_fresh, run};
pub(crate) use facts::{Fact, Input};
pub(crate) use family::{Family, Layout};
