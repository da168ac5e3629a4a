//! Resizing, a dimension at a time.

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp;

use super::filter::{Filter, Stretch, Table};
use super::{check_pixels, prepared, sampling_dtype};
use crate::{Context, Dims, FromValue, Result, Tensor, Value, checked_numel};

/// Sums of bytes, with weights of this many bits after the point, are exact in float32.
const EXACT_BITS: u32 = 15;

/// An item for each of `count` dimensions, from a list or from one item for all.
fn per_dimension<T: Clone + for<'a> FromValue<'a>>(value: &Value, count: usize) -> Result<Vec<T>> {
    let items = if value.with_items(|_| ()).is_some() { value.get()? } else { vec![value.get()?; count] };
    ensure!(items.len() == count, "expected a size or a scale for each of {count} dimensions, not {}", items.len());
    Ok(items)
}

/// What happens to each dimension after the second.
pub(crate) fn stretches(
    x: &Tensor,
    sizes: &Value,
    scales: &Value,
    align_corners: bool,
    single: bool,
) -> Result<Vec<Stretch>> {
    check_pixels(x)?;
    let (sizes, scales) = (per_dimension::<Option<usize>>(sizes, x.rank() - 2)?, per_dimension(scales, x.rank() - 2)?);
    let mut stretches = Vec::new();
    for ((&size, new_size), scale) in x.sizes()[2..].iter().zip(sizes).zip(scales) {
        let new_size = new_size.or(Option::map(scale, |scale| (size as f64 * scale) as usize)).unwrap_or(0);
        ensure!(new_size > 0, "resizing {x:?} needs sizes or scales that leave at least one pixel");
        stretches.push(Stretch { size, new_size, scale, align_corners, single });
    }
    checked_numel(&stretches.iter().map(|stretch| stretch.new_size).collect::<Dims>())?;
    Ok(stretches)
}

pub(super) fn resize(
    cx: &Context,
    x: &Tensor,
    sizes: &Value,
    scales: &Value,
    mode: &str,
    align_corners: bool,
    antialias: bool,
) -> Result<Tensor> {
    let single = x.dtype() != DType::F64 && (x.dtype() != DType::U8 || mode.starts_with("nearest"));
    let stretches = stretches(x, sizes, scales, align_corners, single)?;
    let filter = match mode {
        "nearest" | "nearest-exact" => return nearest(cx, x, &stretches, mode == "nearest-exact"),
        "linear" => Filter::Linear,
        "cubic" => Filter::Cubic,
        "lanczos" => Filter::Lanczos,
        other => bail!("{other:?} is not a mode of resizing"),
    };

    // PyTorch leaves a dimension that keeps its size alone, whatever the scale, but for plain bicubic on floats.
    let is_bytes = x.dtype() == DType::U8;
    let always = filter == Filter::Cubic && !antialias && !is_bytes;
    let mut passes: Vec<_> = (2..).zip(stretches).filter(|(_, s)| always || s.size != s.new_size).collect();
    // The last dimension is the dearest, so it goes when the image is smallest. Bytes round, so theirs is a fixed order.
    if is_bytes || passes.first().is_some_and(|(_, stretch)| stretch.new_size > stretch.size) {
        passes.reverse();
    }
    let mut image = prepared(cx, x, if is_bytes { DType::F32 } else { sampling_dtype(x)? })?;
    for (dim, stretch) in passes {
        let table = if antialias { stretch.antialiasing(filter) } else { stretch.interpolating(filter) }?;
        image = if is_bytes { weigh_bytes(cx, &image, dim, table) } else { weigh(cx, &image, dim, table) }?;
    }
    cx.cast(&image, x.dtype())
}

fn weigh(cx: &Context, image: &Tensor, dim: usize, table: Table) -> Result<Tensor> {
    let (sources, weights) = table.into_tensors()?;
    cx.backend.weigh(image, dim, &sources, &cx.cast(&weights, image.dtype())?)
}

/// `image` holds the bytes as floats, and so does the result.
fn weigh_bytes(cx: &Context, image: &Tensor, dim: usize, mut table: Table) -> Result<Tensor> {
    let dtype = if table.round_to_fixed_point() <= EXACT_BITS { DType::F32 } else { DType::F64 };
    let sums = weigh(cx, &cx.cast(image, dtype)?, dim, table)?;
    let rounded = cx.unary(ElementwiseOp::Floor, &cx.add(&sums, 0.5)?)?;
    cx.map(ElementwiseOp::Clamp, &[(&rounded).into(), 0.0.into(), 255.0.into()])
}

fn nearest(cx: &Context, x: &Tensor, stretches: &[Stretch], exact: bool) -> Result<Tensor> {
    // PyTorch's kernel for small planes ignores the scale where the size stays or doubles.
    let is_small = matches!(stretches, [rows, columns] if rows.new_size + columns.new_size <= 128);
    let pixels = |mut stretch: Stretch| {
        if is_small && !exact && (stretch.new_size == stretch.size || stretch.new_size == 2 * stretch.size) {
            stretch.scale = None;
        }
        stretch.nearest(exact)
    };
    if x.suggests_channels_last() {
        let mut indices = vec![None, None];
        for (dim, &stretch) in stretches.iter().enumerate() {
            indices.push(Some((dim + 1..stretches.len()).try_fold(pixels(stretch)?, |index, _| index.unsqueeze(-1))?));
        }
        return cx.index_in_layout(x, &indices);
    }
    // The last dimension goes first, so that the others copy whole rows.
    let mut dims = stretches.iter().enumerate().rev();
    dims.try_fold(x.clone(), |image, (dim, &stretch)| cx.index_select(&image, dim as i64 + 2, &pixels(stretch)?))
}
