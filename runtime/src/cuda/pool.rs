//! Pooling. A result is channels-last if its image is.

use unjit_graph::DType;
use unjit_kernels::pooling::{Pooling, Reduction, Span};

use super::Cuda;
use super::launch::{Out, items};
use super::source::Source;
use crate::backend::{self, PoolKernels, ReduceKernels};
use crate::{Dims, Result, Tensor, strides_for};

pub(super) static POOL: Source =
    Source { name: "pool", files: &[include_str!("kernels/pool.cu")], variants: &["T=float", "T=double", "T=i64"] };

/// An image as the kernels take it, and a result for them to fill.
struct Operands {
    x: Tensor,
    out: Tensor,
    spans: Tensor,
    /// The kernels' `Images`.
    images: [usize; 13],
    variant: &'static str,
}

impl PoolKernels for Cuda {
    fn pool(&self, x: &Tensor, pooling: &Pooling, reduction: Reduction, sizes: &[usize]) -> Result<Tensor> {
        if reduction == Reduction::Max {
            return self.max_pool(x, pooling, sizes, None);
        }
        if is_mean_of_all(pooling) && matches!(x.dtype(), DType::F32 | DType::F64) {
            return self.reduce(backend::Reduction::Mean, x, &(2..x.rank()).collect::<Dims>(), sizes);
        }
        let Operands { x: wide, out, spans, images, variant } =
            self.operands(x, pooling, sizes, x.is_channels_last())?;
        let (kernel, count) = (self.kernel(&POOL, variant, "average_pool")?, out.numel());
        self.launch(kernel, items(count), &[&Out(&out), &wide, &spans, &images, &count])?;
        self.cast(&out, x.dtype())
    }

    fn max_pool_with_indices(&self, x: &Tensor, pooling: &Pooling, sizes: &[usize]) -> Result<(Tensor, Tensor)> {
        let indices = self.output(DType::I64, sizes)?;
        Ok((self.max_pool(x, pooling, sizes, Some(&indices))?, indices))
    }
}

fn is_mean_of_all(pooling: &Pooling) -> bool {
    let is_whole = |spans: &[Span], size| matches!(spans, [span] if span.count == size && span.divisor == size as f64);
    pooling.spans.iter().zip(pooling.input).all(|(spans, size)| is_whole(spans, size))
}

impl Cuda {
    /// With `indices`, both results are contiguous.
    fn max_pool(&self, x: &Tensor, pooling: &Pooling, sizes: &[usize], indices: Option<&Tensor>) -> Result<Tensor> {
        let channels_last = x.is_channels_last() && indices.is_none();
        let Operands { x: wide, out, spans, images, variant } = self.operands(x, pooling, sizes, channels_last)?;
        let least = if x.dtype() == DType::U8 { 0 } else { i64::MIN >> (64 - 8 * x.dtype().size()) };
        let (kernel, count) = (self.kernel(&POOL, variant, "max_pool")?, out.numel());
        self.launch(kernel, items(count), &[&Out(&out), &indices.map(Out), &wide, &spans, &images, &least, &count])?;
        self.cast(&out, x.dtype())
    }

    fn operands(&self, x: &Tensor, pooling: &Pooling, sizes: &[usize], channels_last: bool) -> Result<Operands> {
        let (dtype, variant) = match x.dtype() {
            DType::F64 => (DType::F64, "T=double"),
            dtype if dtype.is_float() => (DType::F32, "T=float"),
            _ => (DType::I64, "T=i64"),
        };
        let (x, out) = (self.cast(x, dtype)?, self.output_with(dtype, sizes, strides_for(sizes, channels_last)?)?);
        let words = |span: &Span| [span.start, span.count, span.step, span.divisor.to_bits() as usize];
        let spans = self.table_of(&pooling.spans.iter().flatten().flat_map(words).collect::<Vec<_>>())?;
        let mut images = [0; 13];
        images[..4].copy_from_slice(&[sizes[1], channels_last.into(), x.strides()[0], x.strides()[1]]);
        images[4..7].copy_from_slice(&pooling.input);
        images[12 - x.rank()..10].copy_from_slice(&x.strides()[2..]);
        images[10..].copy_from_slice(&pooling.spans.each_ref().map(Vec::len));
        Ok(Operands { x, out, spans, images, variant })
    }
}
