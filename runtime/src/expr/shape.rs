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
    /// Whether each operand is laid out as the result is, or has one element.
    pub is_flat: bool,
}

impl Shape {
    #[inline]
    pub fn of(operands: &[Operand]) -> Result<Shape> {
        // The usual case needs no search: contiguous tensors that differ at most in leading dimensions of size 1.
        let (mut sizes, mut numel): (&[usize], usize) = (&[], 1);
        for x in operands.iter().filter_map(Operand::tensor) {
            let (own, count) = (x.sizes(), x.numel());
            let is_suffix = count == numel && own.iter().rev().zip(sizes.iter().rev()).all(|(a, b)| a == b);
            let replaces = own.len() >= sizes.len() && (is_suffix || numel == 1);
            let fits = replaces || (own.len() <= sizes.len() && (is_suffix || count == 1));
            if !fits || count == 0 || !x.is_contiguous() {
                return Self::of_any(operands);
            }
            (sizes, numel) = if replaces { (own, count) } else { (sizes, numel) };
        }
        Ok(Shape { sizes: Dims::from_slice(sizes), strides: contiguous_strides(sizes), numel, is_flat: true })
    }

    /// Whether `x` is as large as the result, and has another dimension innermost.
    pub fn cuts_across(&self, x: &Tensor) -> bool {
        let innermost = |strides: &[usize]| (0..strides.len()).find(|&dim| strides[dim] == 1 && self.sizes[dim] > 1);
        x.sizes() == &self.sizes[..] && innermost(x.strides()).is_some_and(|dim| Some(dim) != innermost(&self.strides))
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
            x.numel() == 1
                || (0..sizes.len()).all(|dim| sizes[dim] == 1 || broadcast_stride(x, &sizes, dim) == strides[dim])
        };
        Ok(Shape { is_flat: tensors().all(is_laid_out_alike), sizes, strides, numel })
    }
}
