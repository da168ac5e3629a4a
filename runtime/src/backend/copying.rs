//! Copies, conversions and fills: what most other ops are composed of.

use unjit_graph::DType;

use crate::{
    Context, Dims, MemoryFormat, Result, Scalar, Tensor, channels_last_strides, contiguous_strides, strides_for,
};

impl Context<'_> {
    /// A contiguous tensor whose elements are arbitrary until they are written.
    pub(crate) fn empty(&self, sizes: &[usize], dtype: DType) -> Result<Tensor> {
        ensure!(!dtype.is_quantized(), "a {dtype} tensor needs a scale and a zero point");
        self.backend.empty(dtype, sizes, contiguous_strides(sizes))
    }

    pub(crate) fn full(&self, sizes: &[usize], value: impl Into<Scalar>, dtype: DType) -> Result<Tensor> {
        let result = self.empty(sizes, dtype)?;
        self.write(&result, &Tensor::scalar(value, dtype)?)?;
        Ok(result)
    }

    /// A converted copy with these dense strides.
    pub fn copy_as(&self, x: &Tensor, dtype: DType, strides: Dims) -> Result<Tensor> {
        if dtype != x.dtype() && (dtype.is_quantized() || x.dtype().is_quantized()) {
            bail!("a {} tensor cannot be converted to {dtype}; quantize or dequantize it", x.dtype());
        }
        let result = self.backend.empty(dtype.stored(), x.sizes(), strides)?;
        self.backend.copy(&result, x)?;
        if dtype.is_quantized() { result.retyped(dtype, x.quantization().cloned()) } else { Ok(result) }
    }

    pub fn copy(&self, x: &Tensor, format: MemoryFormat) -> Result<Tensor> {
        self.copy_as(x, x.dtype(), format.strides_like(x.sizes(), x.strides())?)
    }

    /// `x` itself if it has this dtype, and otherwise a copy with its order of dimensions.
    pub(crate) fn cast(&self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        if x.dtype() == dtype {
            return Ok(x.clone());
        }
        self.copy_as(x, dtype, MemoryFormat::Preserve.strides_like(x.sizes(), x.strides())?)
    }

    /// `x` itself if it is contiguous, and otherwise a copy that is.
    pub(crate) fn contiguous(&self, x: &Tensor) -> Result<Tensor> {
        self.contiguous_as(x, x.dtype())
    }

    /// [`cast`](Self::cast) and [`contiguous`](Self::contiguous) with one copy at most.
    pub(crate) fn contiguous_as(&self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        if x.dtype() == dtype && x.is_contiguous() {
            Ok(x.clone())
        } else {
            self.copy_as(x, dtype, contiguous_strides(x.sizes()))
        }
    }

    /// `x` itself if it is dense with dimension 1 innermost, and otherwise a copy that is.
    pub(crate) fn channels_last(&self, x: &Tensor) -> Result<Tensor> {
        if x.is_channels_last() { Ok(x.clone()) } else { self.copy_as(x, x.dtype(), channels_last_strides(x.sizes())) }
    }

    /// The result of a convolution or a pooling with PyTorch's strides: channels-last if an operand looks so.
    pub(crate) fn laid_out_like(&self, result: Tensor, operands: &[&Tensor]) -> Result<Tensor> {
        let channels_last =
            result.rank() == operands[operands.len() - 1].rank() && operands.iter().any(|x| x.suggests_channels_last());
        let strides = strides_for(result.sizes(), channels_last)?;
        let is_laid_out = if channels_last { result.is_channels_last() } else { result.is_contiguous() };
        if is_laid_out {
            return result.as_strided(result.sizes().into(), strides, result.offset());
        }
        self.copy_as(&result, result.dtype(), strides)
    }

    /// The result of a convolution with PyTorch's strides, which depend on the kernel that it would choose.
    pub(crate) fn laid_out_as_convolved(
        &self,
        result: Tensor,
        x: &Tensor,
        weight: &Tensor,
        groups: usize,
    ) -> Result<Tensor> {
        /// A lone volume with no more elements in its first four dimensions goes to a kernel that knows one layout.
        const SMALL_VOLUME: usize = 20480;
        match (x.sizes(), weight.sizes()) {
            // A signal is made contiguous first, and is then an image of one row.
            ([_, _, _], [_, _, _]) => self.laid_out_like(result.unsqueeze(2)?, &[&weight.unsqueeze(2)?])?.select(2, 0),
            (&[batch, channels, depth, height, _], &[.., tall, wide]) => {
                let is_small =
                    groups == 1 && batch == 1 && tall.min(wide) <= 3 && channels * depth * height <= SMALL_VOLUME;
                if is_small || x.dtype() == DType::F64 {
                    self.contiguous(&result)
                } else {
                    self.laid_out_like(result, &[x, weight])
                }
            }
            _ => self.laid_out_like(result, &[x, weight]),
        }
    }

    /// A view if the strides allow one, and otherwise a contiguous copy.
    pub(crate) fn reshape(&self, x: &Tensor, sizes: &[usize]) -> Result<Tensor> {
        x.try_view(sizes)?.map_or_else(|| self.copy(x, MemoryFormat::Contiguous)?.view(sizes), Ok)
    }

    /// Stores `value`, broadcast and converted, in `target`. A pure op may write only to tensors that it made itself.
    pub(crate) fn write(&self, target: &Tensor, value: &Tensor) -> Result<()> {
        ensure!(!target.repeats_elements(), "several elements of the written tensor are one in memory; clone it first");
        if target.dtype() != value.dtype() && (target.dtype().is_quantized() || value.dtype().is_quantized())
            || target.quantization() != value.quantization()
        {
            unsupported!("writing {value:?} to {target:?}, which is quantized differently");
        }
        let mut value = if target.overlaps(value) { self.copy(value, MemoryFormat::Preserve)? } else { value.clone() };
        if value.sizes() != target.sizes() {
            value = value.expand(target.sizes())?;
        }
        self.backend.copy(target, &value)
    }

    /// The elements in row-major order, converted.
    pub(crate) fn to_vec<T: crate::Element>(&self, x: &Tensor) -> Result<Vec<T>> {
        Ok(self.contiguous_as(x, T::DTYPE)?.elements()?.to_vec())
    }
}
