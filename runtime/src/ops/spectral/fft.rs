//! `torch.fft`, as one transform of rows for each dimension.

use unjit_graph::ops::ElementwiseOp;
use unjit_kernels::fft::Transform;

use super::{fit, precision};
use crate::ops::Args;
use crate::{Context, Dims, Ints, Result, Tensor, Value, memory_order, wrap_dims};

/// Which side of the last dimension's transform is real. The other then has only the first half of its bins.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Domains {
    Complex,
    FromReal,
    ToReal,
}

pub(super) fn transform(cx: &Context, domains: Domains, args: Args) -> Result<Tensor> {
    let (x, inverse): (&Tensor, bool) = (args.get(0)?, args.get(4)?);
    ensure!(domains != Domains::FromReal || !x.dtype().is_complex(), "expected a real tensor, not {}", x.dtype());
    let mut axes = axes(x, domains, args)?;
    let points: f64 = axes.iter().map(|&(_, len)| len as f64).product();
    let mut scale = match (args.get(3)?, inverse) {
        (Some("ortho"), _) => points.sqrt().recip(),
        (None | Some("backward"), true) | (Some("forward"), false) => points.recip(),
        (None | Some("backward" | "forward"), _) => 1.0,
        (Some(other), _) => bail!("`norm` must be \"backward\", \"forward\" or \"ortho\", not {other:?}"),
    };
    let halved = match domains {
        Domains::Complex => None,
        _ => Some(axes.pop().ok_or_else(|| invalid!("a real transform needs at least one dimension"))?),
    };
    let mut x = cx.cast(x, precision(x.dtype())?)?;
    if let (Domains::ToReal, Some((dim, len))) = (domains, halved) {
        x = fit(cx, &x, dim, 0, len / 2 + 1)?;
    }
    for &(dim, len) in &axes {
        x = fit(cx, &x, dim, 0, len.min(x.sizes()[dim]))?;
    }

    // The kernels of real signals each go one way; conjugates go the other.
    let conjugate = |x: Tensor, wanted| if wanted { cx.unary(ElementwiseOp::Conj, &x) } else { Ok(x) };
    let mut step = |x: &Tensor, (dim, len), real, inverse| {
        along(cx, x, dim, Transform { len, real, inverse }, std::mem::replace(&mut scale, 1.0))
    };
    if let (Domains::FromReal, Some(axis)) = (domains, halved) {
        x = conjugate(step(&x, axis, true, false)?, inverse)?;
    }
    // The innermost dimension goes first, because it needs no transpose.
    axes.sort_by_key(|&(dim, _)| x.strides()[dim]);
    for axis in axes {
        x = step(&x, axis, false, inverse)?;
    }
    match (domains, halved) {
        (Domains::ToReal, Some(axis)) => step(&conjugate(x, !inverse)?, axis, true, true),
        _ => cx.cast(&x, x.dtype().complex()),
    }
}

/// Each dimension to transform, with the length of its signal.
fn axes(x: &Tensor, domains: Domains, args: Args) -> Result<Vec<(usize, usize)>> {
    let (sizes, dims): (Option<Ints>, Option<Ints>) = (args.get(1)?, args.get(2)?);
    let count = dims.as_ref().or(sizes.as_ref()).map_or(x.rank(), |list| list.len());
    ensure!(count <= x.rank(), "a tensor of rank {} has too few dimensions to transform {count}", x.rank());
    let dims = dims.map_or_else(|| Ok((x.rank() - count..x.rank()).collect()), |dims| wrap_dims(&dims, x.rank()))?;
    if let Some(sizes) = &sizes {
        ensure!(sizes.len() == count, "the sizes {sizes:?} and the dimensions {dims:?} differ in length");
    }
    let is_list = !matches!(args.get(1)?, &Value::Int(_));
    let axis = |(index, &dim): (usize, &usize)| {
        let size = x.sizes()[dim] as i64;
        let default = if domains == Domains::ToReal && index + 1 == count { 2 * (size - 1) } else { size };
        let len = sizes.as_ref().map(|sizes| sizes[index]).filter(|&len| len != -1 || !is_list).unwrap_or(default);
        ensure!(len > 0, "a transform needs at least one point, and dimension {dim} would have {len}");
        Ok((dim, len as usize))
    };
    dims.iter().enumerate().map(axis).collect()
}

/// One dimension's transform. That dimension is innermost in the result, and the others keep their order in memory.
pub(super) fn along(cx: &Context, x: &Tensor, dim: usize, transform: Transform, scale: f64) -> Result<Tensor> {
    let Transform { len, real, inverse } = transform;
    let (from, to) = match (real, inverse) {
        (false, _) => ((x.dtype().complex(), len), (x.dtype().complex(), len)),
        (true, false) => ((x.dtype(), len), (x.dtype().complex(), len / 2 + 1)),
        (true, true) => ((x.dtype().complex(), len / 2 + 1), (x.dtype().real(), len)),
    };
    let others = memory_order(x.sizes(), x.strides()).into_iter().rev().filter(|&other| other != dim);
    let (order, last): (Dims, _) = (others.chain([dim]).collect(), x.rank() - 1);
    let rows = cx.contiguous_as(&fit(cx, &x.permute(&order)?, last, 0, from.1)?, from.0)?;
    let result = if rows.numel() == 0 {
        cx.empty(&[&rows.sizes()[..last], &[to.1]].concat(), to.0)?
    } else {
        cx.count_flops(flops(transform, rows.numel() / from.1));
        cx.backend.fft(&rows, transform, scale)?
    };
    result.permute(&(0..=last).filter_map(|dim| order.iter().position(|&other| other == dim)).collect::<Dims>())
}

/// By the customary count, `5 n log2(n)` for each complex transform.
pub(super) fn flops(transform: Transform, rows: usize) -> usize {
    let len = transform.len as f64;
    (if transform.real { 2.5 } else { 5.0 } * len * len.log2() * rows as f64) as usize
}

pub(super) fn shift(cx: &Context, x: &Tensor, dims: Option<Ints>, inverse: bool) -> Result<Tensor> {
    let dims = dims.unwrap_or_else(|| (0..x.rank() as i64).collect());
    ensure!(!dims.is_empty(), "there is no dimension to shift");
    dims.into_iter().try_fold(x.clone(), |x, dim| {
        let (size, dim) = (x.size(dim)?, x.dim(dim)?);
        let moved = if inverse { size.div_ceil(2) } else { size / 2 };
        let (result, kept) = (cx.empty(x.sizes(), x.dtype())?, size - moved);
        cx.write(&result.narrow(dim, moved, kept)?, &x.narrow(dim, 0, kept)?)?;
        cx.write(&result.narrow(dim, 0, moved)?, &x.narrow(dim, kept, moved)?)?;
        Ok(result)
    })
}
