//! Products of tensors, as matrix products and elementwise ones.

use unjit_graph::ops::ProductOp;

use super::einsum::{Labelled, contract, einsum};
use super::{Args, Family};
use crate::{Context, Dims, Ints, Result, Tensor, Value, broadcast_sizes, wrap_dims};

impl Family for ProductOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            ProductOp::Einsum => args.call(cx, einsum),
            ProductOp::TensorDot => args.call(cx, tensor_dot),
            ProductOp::Kronecker => args.call(cx, kronecker),
            ProductOp::Cross => args.call(cx, cross),
        }
    }
}

fn tensor_dot(cx: &Context, a: Tensor, b: Tensor, dims_of_a: Ints, dims_of_b: Ints) -> Result<Tensor> {
    ensure!(dims_of_a.len() == dims_of_b.len(), "the dimensions {dims_of_a:?} and {dims_of_b:?} do not pair up");
    ensure!(
        dims_of_a.len() <= a.rank().min(b.rank()),
        "{a:?} and {b:?} do not both have {} dimensions",
        dims_of_a.len()
    );
    let summed = wrap_dims(&dims_of_a, a.rank())?;
    let (of_a, mut of_b): (Dims, Dims) = ((0..a.rank()).collect(), (a.rank()..a.rank() + b.rank()).collect());
    wrap_dims(&dims_of_b, b.rank())?.iter().zip(&summed).for_each(|(&dim, &label)| of_b[dim] = label);
    let kept: Dims = of_a.iter().chain(&of_b).copied().filter(|label| !summed.contains(label)).collect();
    let dtype = a.dtype().promote(b.dtype());
    cx.cast(
        &contract(cx, vec![Labelled { tensor: a, labels: of_a }, Labelled { tensor: b, labels: of_b }], &kept)?,
        dtype,
    )
}

fn kronecker(cx: &Context, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let rank = a.rank().max(b.rank());
    let padded =
        |x: &Tensor| std::iter::repeat_n(1, rank - x.rank()).chain(x.sizes().iter().copied()).collect::<Dims>();
    let (of_a, of_b) = (padded(a), padded(b));
    let blocks = cx.reshape(a, &of_a.iter().flat_map(|&size| [size, 1]).collect::<Dims>())?;
    let product = cx.mul(&blocks, &cx.reshape(b, &of_b.iter().flat_map(|&size| [1, size]).collect::<Dims>())?)?;
    cx.reshape(&product, &of_a.iter().zip(&of_b).map(|(a, b)| a * b).collect::<Dims>())
}

fn cross(cx: &Context, a: &Tensor, b: &Tensor, dim: Option<i64>) -> Result<Tensor> {
    let first_of_three = || a.sizes().iter().position(|&size| size == 3).map(|dim| dim as i64);
    let Some(dim) = dim.or_else(first_of_three) else { bail!("{a:?} has no dimension of size 3") };
    let fits = a.rank() == b.rank() && a.size(dim)? == 3 && b.size(dim)? == 3;
    ensure!(fits, "a cross product needs tensors of one rank with size 3 along {dim}, not {a:?} and {b:?}");
    let result = cx.empty(&broadcast_sizes(a.sizes(), b.sizes())?, a.dtype().promote(b.dtype()))?;
    for index in 0..3 {
        let product = |i: i64, j: i64| cx.mul(&a.select(dim, (index + i) % 3)?, &b.select(dim, (index + j) % 3)?);
        cx.write(&result.select(dim, index)?, &cx.sub(&product(1, 2)?, &product(2, 1)?)?)?;
    }
    Ok(result)
}
