//! Walks several strided tensors of the same sizes together.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::Dims;

/// A dimension of a walk: its size, and each tensor's stride along it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis<const N: usize> {
    pub size: usize,
    pub strides: [usize; N],
}

/// The dimensions from the innermost out, with those merged that every tensor steps through evenly. There is at least one.
#[derive(Clone, Debug)]
pub(crate) struct Walk<const N: usize> {
    pub axes: SmallVec<[Axis<N>; 4]>,
}

impl<const N: usize> Walk<N> {
    /// A walk in row-major order.
    pub fn new(sizes: &[usize], strides: [&[usize]; N]) -> Self {
        Self::in_order(sizes, strides, (0..sizes.len()).rev())
    }

    /// A walk with the dimensions in this order, the innermost first.
    pub fn in_order(sizes: &[usize], strides: [&[usize]; N], order: impl IntoIterator<Item = usize>) -> Self {
        let mut axes: SmallVec<[Axis<N>; 4]> = SmallVec::new();
        for dim in order.into_iter().filter(|&dim| sizes[dim] != 1) {
            let axis = Axis { size: sizes[dim], strides: strides.map(|strides| strides[dim]) };
            match axes.last_mut() {
                Some(inner) if inner.strides.map(|stride| stride.wrapping_mul(inner.size)) == axis.strides => {
                    inner.size *= axis.size;
                }
                _ => axes.push(axis),
            }
        }
        if axes.is_empty() {
            axes.push(Axis { size: 1, strides: [1; N] });
        }
        Walk { axes }
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.size).product()
    }

    /// Each tensor's stride within a run.
    pub fn steps(&self) -> [usize; N] {
        self.axes[0].strides
    }

    /// Calls `run` with the offsets and the length of each run along the innermost axis, for a range of the elements.
    #[inline(always)]
    pub fn runs(&self, range: Range<usize>, mut run: impl FnMut([usize; N], usize)) {
        if range.is_empty() {
            return;
        }
        let (mut index, mut offsets, mut rest): (Dims, _, _) = (smallvec![0; self.axes.len()], [0; N], range.start);
        for (at, axis) in index.iter_mut().zip(&self.axes) {
            (*at, rest) = (rest % axis.size, rest / axis.size);
            offsets = std::array::from_fn(|i| offsets[i] + *at * axis.strides[i]);
        }
        // The two innermost axes are kept in locals, since runs may be as short as two elements.
        let (along, down) = (self.axes[0], self.axes.get(1).copied().unwrap_or(Axis { size: 1, strides: [0; N] }));
        let (mut left, mut length, mut start) = (range.len(), along.size - index[0], offsets);
        let mut rows_left = down.size - 1 - index.get(1).unwrap_or(&0);
        offsets = std::array::from_fn(|i| offsets[i] - index[0] * along.strides[i]);
        loop {
            run(start, length.min(left));
            if left <= length {
                return;
            }
            if rows_left > 0 {
                rows_left -= 1;
                offsets = std::array::from_fn(|i| offsets[i] + down.strides[i]);
            } else {
                rows_left = down.size - 1;
                offsets =
                    self.next_plane(&mut index, std::array::from_fn(|i| offsets[i] - rows_left * down.strides[i]));
            }
            (left, length, start) = (left - length, along.size, offsets);
        }
    }

    /// Steps along the axes after the first two.
    fn next_plane(&self, index: &mut [usize], mut offsets: [usize; N]) -> [usize; N] {
        for (at, axis) in index.iter_mut().zip(&self.axes).skip(2) {
            if *at + 1 < axis.size {
                *at += 1;
                return std::array::from_fn(|i| offsets[i] + axis.strides[i]);
            }
            offsets = std::array::from_fn(|i| offsets[i] - *at * axis.strides[i]);
            *at = 0;
        }
        offsets
    }

    /// Calls `visit` with the offsets of each element.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut([usize; N])) {
        let steps = self.steps();
        self.runs(0..self.len(), |offsets, length| {
            (0..length).for_each(|at| visit(std::array::from_fn(|i| offsets[i] + at * steps[i])));
        });
    }
}
