//! The ops that a file may hold. The set only grows, and a name never changes its meaning.

#[macro_use]
mod family;

mod container;
mod dense;
mod elementwise;
mod op;
mod pool;
mod reduce;
mod scalar;
mod spectral;
mod tensor;
mod text;
mod view;

pub use family::{Effect, Signature};
pub use op::Op;

families! {
    Container(container::ContainerOp),
    Dense(dense::DenseOp),
    Elementwise(elementwise::ElementwiseOp),
    Pool(pool::PoolOp),
    Reduce(reduce::ReduceOp),
    Scalar(scalar::ScalarOp),
    Spectral(spectral::SpectralOp),
    Tensor(tensor::TensorOp),
    Text(text::TextOp),
    View(view::ViewOp),
}
