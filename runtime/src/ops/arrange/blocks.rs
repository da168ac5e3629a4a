//! Blocks of pixels to channels, and back.

use crate::backend::Combine;
use crate::{Context, Dims, Ints, MemoryFormat, Result, Tensor, checked_numel, strides_for, to_sizes};

/// The dimensions before the last three, and those.
fn split_image(x: &Tensor) -> Result<(&[usize], [usize; 3])> {
    let (batch, image) = x.sizes().split_last_chunk().ok_or_else(|| invalid!("{x:?} has fewer than 3 dimensions"))?;
    Ok((batch, *image))
}

fn joined(batch: &[usize], image: &[usize]) -> Dims {
    batch.iter().chain(image).copied().collect()
}

/// Copies between an image of few channels and one of few pixels, which has `factor` times fewer rows and columns.
fn shuffle(cx: &Context, x: &Tensor, factor: usize, to_pixels: bool) -> Result<Tensor> {
    let (batch, [channels, rows, columns]) = split_image(x)?;
    let area = checked_numel(&[factor, factor])?;
    let divides =
        area > 0 && if to_pixels { channels % area == 0 } else { rows % factor == 0 && columns % factor == 0 };
    ensure!(divides, "a factor of {factor} does not divide {x:?}");
    let [c, h, w] =
        if to_pixels { [channels / area, rows, columns] } else { [channels, rows / factor, columns / factor] };
    let image = if to_pixels {
        [c, h.saturating_mul(factor), w.saturating_mul(factor)]
    } else {
        [c.saturating_mul(area), h, w]
    };
    let sizes = joined(batch, &image);
    let result = cx.backend.empty(x.dtype(), &sizes, strides_for(&sizes, x.suggests_channels_last())?)?;
    let (deep, wide) = if to_pixels { (x, &result) } else { (&result, x) };
    let deep = deep.view(&joined(batch, &[c, factor, factor, h, w]))?.move_dims(&[-4, -3], &[-3, -1])?;
    let wide = wide.view(deep.sizes())?;
    // A copy for each place in a block has long runs, where one copy of it all would have runs of `factor`.
    for column in 0..if x.numel() == 0 { 0 } else { factor as i64 } {
        let (deep, wide) = (deep.select(-1, column)?, wide.select(-1, column)?);
        if to_pixels { cx.backend.copy(&wide, &deep)? } else { cx.backend.copy(&deep, &wide)? }
    }
    Ok(result)
}

pub(super) fn pixel_shuffle(cx: &Context, x: &Tensor, factor: usize) -> Result<Tensor> {
    shuffle(cx, x, factor, true)
}

pub(super) fn pixel_unshuffle(cx: &Context, x: &Tensor, factor: usize) -> Result<Tensor> {
    shuffle(cx, x, factor, false)
}

/// A value for the rows and one for the columns.
fn pair(ints: &[i64]) -> Result<[usize; 2]> {
    match to_sizes(ints)?[..] {
        [both] => Ok([both; 2]),
        [rows, columns] => Ok([rows, columns]),
        _ => bail!("expected 2 numbers, not {ints:?}"),
    }
}

/// A view of the sliding blocks, with sizes `[..., kernel rows, kernel columns, rows, columns]`.
fn sliding_blocks(padded: &Tensor, kernel: &[i64], dilation: &[i64], stride: &[i64]) -> Result<Tensor> {
    let (kernel, dilation, stride) = (pair(kernel)?, pair(dilation)?, pair(stride)?);
    let mut blocks = padded.clone();
    for axis in 0..2 {
        ensure!(kernel[axis] > 0 && dilation[axis] > 0, "the kernel and the dilation must be above zero");
        let reach = (kernel[axis] - 1).saturating_mul(dilation[axis]).saturating_add(1);
        blocks = blocks.windows(-2, reach, stride[axis])?.slice(-1, None, None, dilation[axis] as i64)?;
    }
    blocks.move_dims(&[-2, -1], &[-4, -3])
}

/// The sizes that [`sliding_blocks`] of an image with channels have as columns.
fn column_sizes(blocks: &Tensor) -> Dims {
    let (batch, rest) = blocks.sizes().split_at(blocks.rank() - 5);
    joined(batch, &[rest[..3].iter().product(), rest[3..].iter().product()])
}

pub(super) fn image_to_columns(
    cx: &Context,
    x: &Tensor,
    kernel: Ints,
    dilation: Ints,
    padding: Ints,
    stride: Ints,
) -> Result<Tensor> {
    ensure!(matches!(x.rank(), 3 | 4), "expected an image of 3 or 4 dimensions, not {x:?}");
    let [rows, columns] = pair(&padding)?.map(|pad| pad as i64);
    let padded = cx.pad(x, &[columns, columns, rows, rows], "constant", None)?;
    let blocks = sliding_blocks(&padded, &kernel, &dilation, &stride)?;
    cx.copy(&blocks, MemoryFormat::Contiguous)?.view(&column_sizes(&blocks))
}

pub(super) fn columns_to_image(
    cx: &Context,
    x: &Tensor,
    sizes: Ints,
    kernel: Ints,
    dilation: Ints,
    padding: Ints,
    stride: Ints,
) -> Result<Tensor> {
    ensure!(matches!(x.rank(), 2 | 3), "expected columns of 2 or 3 dimensions, not {x:?}");
    let ([rows, columns], [top, left]) = (pair(&sizes)?, pair(&padding)?);
    let channels = x.size(-2)? / checked_numel(&pair(&kernel)?)?.max(1);
    let padded = joined(&x.sizes()[..x.rank() - 2], &[channels, rows + 2 * top, columns + 2 * left]);
    let padded = cx.full(&padded, 0, x.dtype())?;
    let blocks = sliding_blocks(&padded, &kernel, &dilation, &stride)?;
    ensure!(column_sizes(&blocks)[..] == *x.sizes(), "expected sizes {:?}, not {x:?}", column_sizes(&blocks));
    cx.combine_into(&blocks, &cx.reshape(x, blocks.sizes())?, Combine::Sum)?;
    cx.contiguous(&padded.narrow(x.rank() - 1, top, rows)?.narrow(x.rank(), left, columns)?)
}
