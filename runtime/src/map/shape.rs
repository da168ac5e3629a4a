//! The sizes and strides of a `Map`'s result.

use std::cmp::Ordering;

use super::{Operand, OperandSet};
use crate::{
    Dims, Result, Tensor, broadcast_sizes, checked_numel, compare_in_memory, contiguous_strides, dense_strides,
    order_by,
};

/// The sizes that a set of the operands broadcasts to.
pub fn sizes_of(operands: &[Operand], set: OperandSet) -> Result<Dims> {
    let members = operands.iter().enumerate().filter(|(index, _)| set & (1 << index) != 0);
    members
        .filter_map(|(_, operand)| operand.tensor())
        .try_fold(Dims::new(), |sizes, x| broadcast_sizes(&sizes, x.sizes()))
}

/// The stride of `x` along dimension `dim` of the `sizes` that it is broadcast to.
#[inline]
pub fn broadcast_stride(x: &Tensor, sizes: &[usize], dim: usize) -> usize {
    match (dim + x.rank()).checked_sub(sizes.len()) {
        Some(own) if x.sizes()[own] == sizes[dim] => x.strides()[own],
        _ => 0,
    }
}

#[derive(Clone)]
pub struct Shape {
    pub sizes: Dims,
    /// Dense, in the order that PyTorch would choose.
    pub strides: Dims,
    pub numel: usize,
    /// Whether each operand that has dimensions is laid out as the result is.
    pub is_flat: bool,
}

impl Shape {
    #[inline]
    pub fn of(operands: &[Operand]) -> Result<Shape> {
        let mut tensors = operands.iter().filter_map(Operand::tensor).filter(|x| x.rank() > 0);
        let Some(first) = tensors.next() else {
            return Ok(Shape { sizes: Dims::new(), strides: Dims::new(), numel: 1, is_flat: true });
        };
        // Comparing in a loop beats a call to `memcmp` on so few items.
        if first.is_contiguous() && tensors.all(|x| x.sizes().iter().eq(first.sizes()) && x.is_contiguous()) {
            let sizes = Dims::from_slice(first.sizes());
            return Ok(Shape { strides: contiguous_strides(&sizes), sizes, numel: first.numel(), is_flat: true });
        }
        Self::of_any(operands)
    }

    fn of_any(operands: &[Operand]) -> Result<Shape> {
        let sizes = sizes_of(operands, OperandSet::MAX)?;
        let numel = checked_numel(&sizes)?;
        let tensors = || operands.iter().filter_map(Operand::tensor).filter(|x| x.rank() > 0);
        // The first operand that tells two dimensions apart decides which is the inner one.
        let compare = |a: usize, b: usize| {
            let strides = |x| [broadcast_stride(x, &sizes, a), broadcast_stride(x, &sizes, b)];
            let verdicts = tensors().map(|x| compare_in_memory([sizes[a], sizes[b]], strides(x)));
            verdicts.fold(Ordering::Equal, Ordering::then)
        };
        let strides = dense_strides(&sizes, order_by(sizes.len(), compare));
        let is_laid_out_alike = |x: &Tensor| {
            x.sizes() == &sizes[..] && (0..sizes.len()).all(|dim| sizes[dim] == 1 || x.strides()[dim] == strides[dim])
        };
        Ok(Shape { is_flat: tensors().all(is_laid_out_alike), sizes, strides, numel })
    }
}
