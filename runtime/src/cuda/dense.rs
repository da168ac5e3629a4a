//! Matrix products, and convolutions that are not quantized.

use unjit_driver::{Gemm, Matrices};
use unjit_graph::DType;

use super::Cuda;
use super::convolution::{CONVOLUTION, Convolution};
use super::launch::{Out, Words, fits, tasks};
use super::source::Source;
use super::teams::{TEAMS, Teams};
use crate::backend::{ConvShape, CopyKernels, DenseKernels};
use crate::tensor::Walk;
use crate::{Dims, Result, Tensor, channels_last_strides, contiguous_strides, summed_as};

pub(super) const TILE: &str = include_str!("kernels/tile.cu");

/// The first is for large results, and the second for any.
pub(super) const VARIANTS: &[&str] =
    &["T=float SIDE=8", "T=float SIDE=4", "T=double SIDE=4", "T=i64 SIDE=4", "T=Complex SIDE=4"];

pub(super) static GEMM: Source =
    Source { name: "gemm", files: &[TEAMS, TILE, include_str!("kernels/gemm.cu")], variants: VARIANTS };

pub(super) const SMALL_TILE: usize = 64;
const LARGE_TILE: usize = 128;
/// With no more rows or columns than this, a tile would be mostly empty.
pub(super) const FEW: usize = 4;
/// About as many as a large GPU has multiprocessors.
const FEWEST_LARGE_TILES: usize = 128;
/// The multiplications from which a product goes to cuBLAS, if that is wanted.
const LEAST_FOR_BLAS: usize = 1 << 20;

/// The variant for `count` results of these sizes, and the number of its tiles.
pub(super) fn tiling(dtype: DType, count: usize, rows: usize, columns: usize) -> (&'static str, usize) {
    let tiles = |side| count * rows.div_ceil(side) * columns.div_ceil(side);
    match dtype {
        DType::F32 if rows.min(columns) >= LARGE_TILE && tiles(LARGE_TILE) >= FEWEST_LARGE_TILES => {
            (VARIANTS[0], tiles(LARGE_TILE))
        }
        DType::F32 => (VARIANTS[1], tiles(SMALL_TILE)),
        DType::F64 => (VARIANTS[2], tiles(SMALL_TILE)),
        DType::I64 => (VARIANTS[3], tiles(SMALL_TILE)),
        _ => (VARIANTS[4], tiles(SMALL_TILE)),
    }
}

impl DenseKernels for Cuda {
    fn matmul(&self, a: &Tensor, b: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let dtype = summed_as(a.dtype());
        let bias = bias.map(|bias| self.contiguous_as(bias, dtype)).transpose()?;
        let product = self.multiply(&self.cast(a, dtype)?, &self.cast(b, dtype)?, bias)?;
        self.cast(&product, a.dtype())
    }

    /// The result has the layout that PyTorch would give it, since the kernels write either as fast.
    fn convolution(&self, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>, shape: &ConvShape) -> Result<Tensor> {
        let (dtype, sizes) = (summed_as(x.dtype()), &shape.sizes);
        let is_channels_last = x.suggests_channels_last() || weight.suggests_channels_last();
        let strides = if is_channels_last { channels_last_strides(sizes) } else { contiguous_strides(sizes) };
        let (input, filters) = (self.cast(x, dtype)?, self.cast(weight, dtype)?);
        let result = self.output_with(dtype, sizes, strides)?;
        let axes = shape.window.axes.map(|axis| [axis.kernel, axis.stride, axis.dilation, axis.padding]);
        let Some(convolution) = Convolution::new(&input, &filters, &result, axes, shape.groups, shape.transposed)
        else {
            return self.host.convolution(x, weight, bias, shape);
        };
        let bias = bias.map(|bias| self.contiguous_as(bias, dtype)).transpose()?;
        let tiling = |count, rows, columns| tiling(dtype, count, rows, columns);
        self.convolve(&CONVOLUTION, tiling, &convolution, &(Out(&result), bias))?;
        self.cast(&result, x.dtype())
    }
}

impl Cuda {
    /// The bias is contiguous.
    fn multiply(&self, a: &Tensor, b: &Tensor, bias: Option<Tensor>) -> Result<Tensor> {
        let outer = a.rank() - 2;
        let batch = Walk::new(&a.sizes()[..outer], [&a.strides()[..outer], &b.strides()[..outer]]);
        if !fits(&batch) {
            return self.multiply(&self.contiguous_as(a, a.dtype())?, &self.contiguous_as(b, b.dtype())?, bias);
        }
        let (count, rows, depth, columns) = (batch.len(), a.sizes()[outer], a.sizes()[outer + 1], b.sizes()[outer + 1]);
        let sizes: Dims = a.sizes()[..=outer].iter().copied().chain([columns]).collect();
        let result = self.output(a.dtype(), &sizes)?;
        let [a_across, a_along, b_along, b_across] =
            [(a, 0), (a, 1), (b, 0), (b, 1)].map(|(x, dim)| x.strides()[outer + dim]);
        let is_large = rows.min(columns) > FEW && result.numel().saturating_mul(depth) >= LEAST_FOR_BLAS;
        if result.numel() == 0 || (is_large && self.multiply_with_blas(&result, [a, b], bias.as_ref(), &batch)?) {
            return Ok(result);
        }
        let product: Words = [count, rows, columns, depth, a_across, a_along, b_across, b_along].into_iter().collect();
        let (variant, tiles) = tiling(a.dtype(), count, rows, columns);
        if rows.min(columns) > FEW {
            let kernel = self.kernel(&GEMM, variant, "tiled_product")?;
            self.launch(kernel, tasks(tiles), &[&Out(&result), a, b, &bias, &batch, &product, &tiles])?;
        } else {
            let larger_along = if rows > columns { a_along } else { b_along };
            let teams = Teams::new(result.numel(), depth, larger_along > 1);
            let (kernel, grid) = (self.kernel(&GEMM, variant, "dots")?, teams.grid(result.numel()));
            self.launch(kernel, grid, &[&Out(&result), a, b, &bias, &batch, &product, &teams.argument()])?;
        }
        Ok(result)
    }

    /// False if cuBLAS is not wanted, or does not take these operands.
    fn multiply_with_blas(
        &self,
        result: &Tensor,
        [a, b]: [&Tensor; 2],
        bias: Option<&Tensor>,
        batch: &Walk<2>,
    ) -> Result<bool> {
        let (Some(blas), DType::F32, [axis]) = (self.device.blas(), a.dtype(), &batch.axes[..]) else {
            return Ok(false);
        };
        let matrices = |x: &Tensor, step: usize| {
            let last_two = |all: &[usize]| [all[all.len() - 2], all[all.len() - 1]];
            Matrices { sizes: last_two(x.sizes()), strides: last_two(x.strides()), step }
        };
        let Some(gemm) = Gemm::new(axis.size, matrices(a, axis.strides[0]), matrices(b, axis.strides[1])) else {
            return Ok(false);
        };
        if let Some(bias) = bias {
            self.copy(result, &bias.expand(result.sizes())?)?;
        }
        self.launch_gemm(blas, &gemm, result, [a, b], bias.is_some()).map(|()| true)
    }
}
