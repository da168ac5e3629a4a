//! Matrix products, and convolutions that are not quantized.

use super::Cuda;
use super::convolution::{CONVOLUTION, Convolution};
use super::launch::{Words, fits};
use super::operands::{ACTIVATION, Operands, PLAIN_LAYER};
use super::source::Source;
use super::teams::{TEAMS, Teams};
use super::tiling::{FEW, Products, TILE, VARIANTS, any_variant};
use crate::backend::{ConvShape, DenseKernels};
use crate::tensor::Walk;
use crate::{Dims, Result, Tensor, channels_last_strides, contiguous_strides, summed_as};

pub(super) static GEMM: Source = Source {
    name: "gemm",
    files: &[TEAMS, TILE, ACTIVATION, PLAIN_LAYER, include_str!("kernels/gemm.cu")],
    variants: VARIANTS,
};

impl DenseKernels for Cuda {
    fn matmul(&self, a: &Tensor, b: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let bias = bias.map(|bias| self.contiguous_as(bias, bias.dtype())).transpose()?;
        if let Some(product) = self.multiply_in_library(Operands::plain(a, b, bias.as_ref()))? {
            return Ok(product);
        }
        let dtype = summed_as(a.dtype());
        let bias = bias.map(|bias| self.cast(&bias, dtype)).transpose()?;
        let product = self.multiply(Operands::plain(&self.cast(a, dtype)?, &self.cast(b, dtype)?, bias.as_ref()))?;
        self.cast(&product, a.dtype())
    }

    /// The result has the layout that PyTorch would give it.
    fn convolution(&self, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>, shape: &ConvShape) -> Result<Tensor> {
        let (dtype, sizes) = (summed_as(x.dtype()), &shape.sizes);
        let is_channels_last = x.suggests_channels_last() || weight.suggests_channels_last();
        let strides = if is_channels_last { channels_last_strides(sizes) } else { contiguous_strides(sizes) };
        let (input, filters) = (self.cast(x, dtype)?, self.cast(weight, dtype)?);
        let wide_bias = bias.map(|bias| self.contiguous_as(bias, dtype)).transpose()?;
        match self.convolve_plain(Operands::plain(&input, &filters, wide_bias.as_ref()), shape, strides)? {
            Some(result) => self.cast(&result, x.dtype()),
            None => self.host.convolution(x, weight, bias, shape),
        }
    }
}

/// The walk over two batches of matrices, and the sizes of their product.
pub(super) fn batch_of(a: &Tensor, b: &Tensor) -> (Walk<2>, Dims) {
    let outer = a.rank() - 2;
    let sizes = a.sizes()[..=outer].iter().copied().chain([b.sizes()[outer + 1]]).collect();
    (Walk::new(&a.sizes()[..outer], [&a.strides()[..outer], &b.strides()[..outer]]), sizes)
}

impl Cuda {
    /// On unjit's kernels, in a dtype that is summed as itself. The result is contiguous.
    pub(super) fn multiply(&self, operands: Operands) -> Result<Tensor> {
        let Operands { input: a, weight: b, .. } = operands;
        let ((batch, sizes), outer, dtype) = (batch_of(a, b), a.rank() - 2, a.dtype());
        if !fits(&batch) {
            let (input, weight) = (&self.contiguous_as(a, dtype)?, &self.contiguous_as(b, dtype)?);
            return self.multiply(Operands { input, weight, ..operands });
        }
        let (count, rows, depth, columns) = (batch.len(), sizes[outer], a.sizes()[outer + 1], sizes[outer + 1]);
        let result = self.output(dtype, &sizes)?;
        if result.numel() == 0 {
            return Ok(result);
        }
        let [a_across, a_along, b_along, b_across] =
            [(a, 0), (a, 1), (b, 0), (b, 1)].map(|(x, dim)| x.strides()[outer + dim]);
        let product: Words = [count, rows, columns, depth, a_across, a_along, b_across, b_along].into_iter().collect();
        if rows.min(columns) > FEW {
            let tiles = self.tiles(dtype, Products { count, rows, columns, depth })?;
            let kernel = self.kernel(&GEMM, tiles.variant(), "tiled_product")?;
            self.launch(kernel, tiles.grid(), &[&operands.layer(&result), a, b, &batch, &product, &tiles.argument()])?;
        } else {
            let larger_along = if rows > columns { a_along } else { b_along };
            let teams = Teams::new(result.numel(), depth, larger_along > 1);
            let (kernel, grid) = (self.kernel(&GEMM, any_variant(dtype), "dots")?, teams.grid(result.numel()));
            self.launch(kernel, grid, &[&operands.layer(&result), a, b, &batch, &product, &teams.argument()])?;
        }
        Ok(result)
    }

    /// As [`multiply`](Self::multiply), with a result that is contiguous or channels-last. None if an axis is too long.
    pub(super) fn convolve_plain(
        &self,
        operands: Operands,
        shape: &ConvShape,
        strides: Dims,
    ) -> Result<Option<Tensor>> {
        let Operands { input, weight, .. } = operands;
        let result = self.output_with(input.dtype(), &shape.sizes, strides)?;
        let axes = shape.window.axes.map(|axis| [axis.kernel, axis.stride, axis.dilation, axis.padding]);
        let Some(convolution) = Convolution::new(input, weight, &result, axes, shape.groups, shape.transposed) else {
            return Ok(None);
        };
        self.convolve(&CONVOLUTION, input.dtype(), &convolution, &operands.layer(&result))?;
        Ok(Some(result))
    }
}
