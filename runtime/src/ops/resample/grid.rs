//! Sampling at the points of a grid, and the convolution that is built on it.

use super::{prepared, sampling_dtype};
use crate::backend::{Interpolation, Outside, Sampling};
use crate::{Context, Dims, Result, Tensor};

pub(super) fn grid_sample(
    cx: &Context,
    x: &Tensor,
    grid: &Tensor,
    mode: usize,
    padding: usize,
    align_corners: bool,
) -> Result<Tensor> {
    let fits = matches!(x.rank(), 4 | 5) && grid.rank() == x.rank() && grid.dtype() == x.dtype();
    ensure!(fits && grid.size(0)? == x.size(0)? && grid.size(-1)? == x.rank() - 2, "{grid:?} is no grid for {x:?}");
    let interpolation = [Interpolation::Linear, Interpolation::Nearest, Interpolation::Cubic].get(mode);
    let outside = [Outside::Zeros, Outside::Border, Outside::Reflection].get(padding);
    let (Some(&interpolation), Some(&outside)) = (interpolation, outside) else {
        bail!("the mode and the padding of a grid are 0, 1 or 2, not {mode} and {padding}");
    };
    let (dtype, sampling) = (sampling_dtype(x)?, Sampling { interpolation, outside, align_corners });
    let samples = cx.backend.grid_sample(&prepared(cx, x, dtype)?, &cx.contiguous_as(grid, dtype)?, sampling)?;
    cx.contiguous_as(&samples, x.dtype())
}

pub(super) fn affine_grid(cx: &Context, theta: &Tensor, sizes: Dims, align_corners: bool) -> Result<Tensor> {
    let fits = matches!(sizes.len(), 4 | 5) && theta.sizes() == [sizes[0], sizes.len() - 2, sizes.len() - 1];
    ensure!(fits, "{theta:?} is no batch of affine maps for images of sizes {sizes:?}");
    // Starting from the translation, each dimension adds its coordinate times its column of the matrix.
    let column = |at: usize| (2..sizes.len()).try_fold(theta.select(2, at as i64)?, |column, _| column.unsqueeze(1));
    let mut grid = column(sizes.len() - 2)?;
    for (at, &size) in sizes[2..].iter().rev().enumerate().rev() {
        let span = if align_corners { size.max(2) - 1 } else { size } as f64;
        let coordinates = Tensor::from_fn(size, |pixel| (2.0 * pixel as f64 + 1.0 - size as f64) / span)?;
        let coordinates = (0..=at).try_fold(cx.cast(&coordinates, theta.dtype())?, |c, _| c.unsqueeze(-1))?;
        grid = cx.add(&grid, &cx.mul(&coordinates, &column(at)?)?)?;
    }
    cx.contiguous(&grid)
}

/// Samples a row of the input for each output pixel, then multiplies by the weights.
#[expect(clippy::too_many_arguments, reason = "they are the op's parameters")]
pub(super) fn deformable_convolution(
    cx: &Context,
    x: &Tensor,
    weight: &Tensor,
    offsets: &Tensor,
    mask: Option<&Tensor>,
    bias: &Tensor,
    stride: Dims,
    padding: Dims,
    dilation: Dims,
) -> Result<Tensor> {
    let (
        &[batch, channels, height, width],
        &[filters, depth @ (1..), tall @ (1..), wide @ (1..)],
        &[_, pairs, rows, columns],
    ) = (x.sizes(), weight.sizes(), offsets.sizes())
    else {
        bail!("{x:?}, the weight {weight:?} and the offsets {offsets:?} must have 4 dimensions");
    };
    ensure!([&stride, &padding, &dilation].iter().all(|pair| pair.len() == 2), "the settings must be pairs");
    let (taps, points, dtype) = (tall * wide, rows * columns, sampling_dtype(x)?);
    let (groups, shifts) = (channels / depth, pairs / (2 * taps));
    let divides = groups > 0 && shifts > 0 && groups * depth == channels && filters % groups == 0;
    ensure!(divides && channels % shifts == 0, "the weight {weight:?} and the offsets {offsets:?} do not fit {x:?}");

    // Each axis of the offsets, as [batch * shifts, rows, columns, tall, wide], becomes a coordinate from -1 to 1.
    let offsets = cx.reshape(&cx.cast(offsets, dtype)?, &[batch * shifts, tall, wide, 2, rows, columns])?;
    let coordinate = |axis: usize, size: usize, kernel: usize, outputs: usize| {
        let (stride, padding, dilation) = (stride[axis] as f64, padding[axis] as f64, dilation[axis] as f64);
        let expected = ((size as f64 + 2.0 * padding - dilation * (kernel - 1) as f64 - 1.0) / stride).floor() + 1.0;
        ensure!(expected == outputs as f64, "the offsets have {outputs} places where the result has {expected}");
        let centre = |at: usize| (at / kernel) as f64 * stride + (at % kernel) as f64 * dilation - padding;
        let plain = Tensor::from_fn(outputs * kernel, |at| centre(at) + (1.0 - size as f64) / 2.0)?;
        let plain = plain.view(&if axis == 0 { [outputs, 1, kernel, 1] } else { [1, outputs, 1, kernel] })?;
        let moved = cx.add(&offsets.select(3, axis as i64)?.permute(&[0, 3, 4, 1, 2])?, &cx.cast(&plain, dtype)?)?;
        cx.mul(&moved, 2.0 / size as f64)
    };
    let grid = cx.stack(&[coordinate(1, width, wide, columns)?, coordinate(0, height, tall, rows)?], -1)?;
    let images = cx.reshape(&cx.cast(x, dtype)?, &[batch * shifts, channels / shifts, height, width])?;
    let sampling = Sampling { interpolation: Interpolation::Linear, outside: Outside::Zeros, align_corners: false };
    let grid = grid.view(&[batch * shifts, points, taps, 2])?;
    let mut samples = cx.backend.grid_sample(&cx.channels_last(&images)?, &grid, sampling)?;
    if let Some(mask) = mask {
        ensure!(mask.sizes() == [batch, shifts * taps, rows, columns], "the mask {mask:?} does not fit the offsets");
        let mask = cx.reshape(&cx.cast(mask, dtype)?, &[batch * shifts, 1, taps, points])?;
        samples = cx.mul(&samples, &mask.transpose(2, 3)?)?;
    }

    let samples = cx.reshape(&samples, &[batch, groups, depth, points, taps])?.permute(&[0, 1, 3, 4, 2])?;
    let samples = cx.reshape(&samples, &[batch, groups, points, taps * depth])?;
    let weight =
        cx.reshape(&cx.cast(weight, dtype)?.permute(&[0, 2, 3, 1])?, &[groups, filters / groups, taps * depth])?;
    let sums = cx.reshape(&cx.matmul(&weight, &samples.transpose(2, 3)?)?, &[batch, filters, rows, columns])?;
    cx.contiguous_as(&cx.add(&sums, &cx.reshape(bias, &[filters, 1, 1])?)?, x.dtype())
}
