//! The ops that a file may hold. The set only grows, and a name never changes its meaning.

#[macro_use]
mod family;

mod align;
mod arrange;
mod attention;
mod container;
mod dense;
mod detect;
mod elementwise;
mod factory;
mod gradient;
mod index;
mod linalg;
mod norm;
mod op;
mod pool;
mod product;
mod quantized;
mod random;
mod reduce;
mod resample;
mod rnn;
mod scalar;
mod sort;
mod spectral;
mod statistics;
mod tensor;
mod text;
mod view;

pub use family::{Accepts, Arguments, Effect, Emit, Signature};
pub use op::Op;

families! {
    Align(align::AlignOp),
    Attention(attention::AttentionOp),
    Arrange(arrange::ArrangeOp),
    Container(container::ContainerOp),
    Dense(dense::DenseOp),
    Detect(detect::DetectOp),
    Elementwise(elementwise::ElementwiseOp),
    Factory(factory::FactoryOp),
    Gradient(gradient::GradientOp),
    Index(index::IndexOp),
    Linalg(linalg::LinalgOp),
    Pool(pool::PoolOp),
    Norm(norm::NormOp),
    Product(product::ProductOp),
    Quantized(quantized::QuantizedOp),
    Random(random::RandomOp),
    Reduce(reduce::ReduceOp),
    Resample(resample::ResampleOp),
    Rnn(rnn::RnnOp),
    Scalar(scalar::ScalarOp),
    Sort(sort::SortOp),
    Spectral(spectral::SpectralOp),
    Statistics(statistics::StatisticsOp),
    Tensor(tensor::TensorOp),
    Text(text::TextOp),
    View(view::ViewOp),
}
