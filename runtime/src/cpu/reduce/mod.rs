//! Reductions and scans.

mod extremes;
mod scans;

use num_complex::Complex64;
use num_traits::Num;
use unjit_graph::DType;
use unjit_kernels::reduce::{self, Extents, Fold};

use super::Cpu;
use crate::backend::{CopyKernels, Extreme, ReduceKernels, Reduction, Scan};
use crate::{Buffer, Dims, Element, Result, Tensor, contiguous_strides, dense_strides, memory_order};

/// The elements that are worth a thread.
const GRAIN: usize = 16 << 10;

/// Evaluates `$body` with `$T` as one of the three ordered types that the kernels take.
macro_rules! with_ordered {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!(@match $dtype, $T, $body;
            F32 => f32, F64 | F16 | BF16 | C64 | C128 => f64, I64 | I32 | I16 | I8 | U8 | Bool | QInt8 | QUInt8 | QInt32 => i64)
    };
}

impl ReduceKernels for Cpu {
    fn reduce(&self, reduction: Reduction, x: &Tensor, dims: &[usize], sizes: &[usize]) -> Result<Tensor> {
        let (mut result, order) = self.dense(x)?;
        let (mut left, mut pass) = (Dims::from_slice(x.sizes()), reduction);
        // Each pass reduces the innermost run of dimensions that are neighbours in memory.
        loop {
            let run = innermost_run(&left, &order, dims);
            let extents = extents(&left, &order, run.clone());
            order[run].iter().for_each(|&dim| left[dim] = 1);
            let is_last = dims.iter().all(|&dim| left[dim] == 1);
            let count = || dims.iter().map(|&dim| x.sizes()[dim]).product();
            let divisor = (is_last && reduction == Reduction::Mean).then(count);
            let strides = dense_strides(&left, order.iter().copied());
            let out = self.reduce_once(pass, &result, extents, divisor)?;
            if is_last {
                return self.in_row_major(out, x.dtype(), &left, strides, sizes);
            }
            result = Tensor::from_buffer(out, x.dtype(), &left, strides)?;
            pass = if pass == Reduction::SumOfSquares { Reduction::Sum } else { pass };
        }
    }

    fn reduces_masks(&self) -> bool {
        true
    }

    fn find_extreme(&self, extreme: Extreme, x: &Tensor, dim: usize, sizes: &[usize]) -> Result<(Tensor, Tensor)> {
        let (x, order) = self.dense(x)?;
        let at = order.iter().position(|&other| other == dim).unwrap_or(0);
        let extents = extents(x.sizes(), &order, at..at + 1);
        let (mut values, mut indices) = (bytes_for(extents, x.dtype())?, bytes_for(extents, DType::I64)?);
        if x.numel() > 0 {
            with_ordered!(x.dtype(), T => {
                let results = (bytemuck::cast_slice_mut(&mut values), bytemuck::cast_slice_mut(&mut indices));
                extremes::find::<T>(self.threads, extreme, x.elements()?, extents, results);
            });
        }
        let mut left = Dims::from_slice(x.sizes());
        left[dim] = 1;
        let strides = dense_strides(&left, order);
        let values = self.in_row_major(values, x.dtype(), &left, strides.clone(), sizes)?;
        Ok((values, self.in_row_major(indices, DType::I64, &left, strides, sizes)?))
    }

    fn scan(&self, scan: Scan, x: &Tensor, dim: usize) -> Result<Tensor> {
        scans::scan(self.threads, scan, x, dim)
    }

    fn scan_extreme(&self, extreme: Extreme, x: &Tensor, dim: usize) -> Result<(Tensor, Tensor)> {
        with_ordered!(x.dtype(), T => scans::running_extreme::<T>(extreme, x, dim))
    }
}

impl Cpu {
    /// `x` or a copy that has no gaps, and the order of its dimensions in memory.
    fn dense(&self, x: &Tensor) -> Result<(Tensor, Dims)> {
        if x.is_contiguous() {
            return Ok((x.clone(), (0..x.rank()).rev().collect()));
        }
        let order = memory_order(x.sizes(), x.strides());
        if x.is_dense() {
            return Ok((x.clone(), order));
        }
        let copy = self.empty(x.dtype(), x.sizes(), dense_strides(x.sizes(), order.iter().copied()))?;
        self.copy(&copy, x)?;
        Ok((copy, order))
    }

    /// A contiguous tensor of `sizes`, from elements that have other strides and some more dimensions of size 1.
    pub(super) fn in_row_major<T: bytemuck::Pod>(
        &self,
        data: Buffer<T>,
        dtype: DType,
        kept: &[usize],
        strides: Dims,
        sizes: &[usize],
    ) -> Result<Tensor> {
        if crate::is_dense_in(kept, &strides, (0..kept.len()).rev()) {
            return Tensor::from_buffer(data, dtype, sizes, contiguous_strides(sizes));
        }
        let result = self.empty(dtype, sizes, contiguous_strides(sizes))?;
        self.copy(&result.view(kept)?, &Tensor::from_buffer(data, dtype, kept, strides)?)?;
        Ok(result)
    }

    fn reduce_once(
        &self,
        reduction: Reduction,
        x: &Tensor,
        extents: Extents,
        divisor: Option<usize>,
    ) -> Result<Buffer<u8>> {
        let mut bytes = bytes_for(extents, x.dtype())?;
        let (input, out): (&[u8], &mut [u8]) = (x.raw()?, &mut bytes);
        match (x.dtype(), fold_of(reduction)) {
            _ if out.is_empty() => {}
            (DType::F32, Some(fold)) => {
                reduce::reduce::<f32>(self.threads, fold, x.elements()?, extents, bytemuck::cast_slice_mut(out));
            }
            (DType::F32, None) => fold_lines::<f32>(input, extents, out, 1.0, |total, x| total * x),
            (DType::I64, Some(fold)) => {
                reduce::reduce::<i64>(self.threads, fold, x.elements()?, extents, bytemuck::cast_slice_mut(out));
            }
            (DType::Bool, Some(fold)) => {
                reduce::reduce::<u8>(self.threads, fold, input, extents, out);
                out.iter_mut().for_each(|flag| *flag = u8::from(*flag != 0));
            }
            (DType::I64, None) => fold_lines(input, extents, out, 1, i64::wrapping_mul),
            (DType::F64, Some(fold)) => {
                reduce::reduce::<f64>(self.threads, fold, x.elements()?, extents, bytemuck::cast_slice_mut(out));
            }
            (DType::F64, None) => fold_lines::<f64>(input, extents, out, 1.0, |total, x| total * x),
            _ => fold_lines(input, extents, out, Complex64::ONE, |total, x| total * x),
        }
        match (divisor, x.dtype()) {
            (Some(count), DType::F32) => divide(out, count as f32),
            (Some(count), _) => divide(out, count as f64),
            (None, _) => {}
        }
        Ok(bytes)
    }
}

impl From<Extreme> for Fold {
    fn from(extreme: Extreme) -> Fold {
        if extreme == Extreme::Max { Fold::Max } else { Fold::Min }
    }
}

pub(super) fn fold_of(reduction: Reduction) -> Option<Fold> {
    match reduction {
        Reduction::Sum | Reduction::Mean => Some(Fold::Sum),
        Reduction::SumOfSquares => Some(Fold::SumOfSquares),
        Reduction::Extreme(extreme) => Some(extreme.into()),
        Reduction::Prod => None,
    }
}

/// The innermost range of `order` that holds only `dims`, and dimensions of size 1.
pub(super) fn innermost_run(sizes: &[usize], order: &[usize], dims: &[usize]) -> std::ops::Range<usize> {
    let is_reduced = |dim: &usize| dims.contains(dim) && sizes[*dim] != 1;
    let start = order.iter().position(is_reduced).unwrap_or(0);
    let end = start + order[start..].iter().take_while(|&dim| is_reduced(dim) || sizes[*dim] == 1).count();
    start..end
}

/// `order` starts with the innermost dimension, and `reduced` is a range of it.
pub(super) fn extents(sizes: &[usize], order: &[usize], reduced: std::ops::Range<usize>) -> Extents {
    let product = |dims: &[usize]| dims.iter().map(|&dim| sizes[dim]).product();
    Extents {
        outer: product(&order[reduced.end..]),
        inner: product(&order[..reduced.start]),
        len: product(&order[reduced]),
    }
}

fn bytes_for(extents: Extents, dtype: DType) -> Result<Buffer<u8>> {
    Buffer::new(&[extents.outer, extents.inner, dtype.size()])
}

fn divide<T: Element + Num>(sums: &mut [u8], count: T) {
    if !sums.is_empty() {
        bytemuck::cast_slice_mut(sums).iter_mut().for_each(|sum: &mut T| *sum = *sum / count);
    }
}

fn fold_lines<T: Element>(x: &[u8], extents: Extents, out: &mut [u8], identity: T, step: impl Fn(T, T) -> T) {
    let out: &mut [T] = bytemuck::cast_slice_mut(out);
    out.fill(identity);
    if x.is_empty() {
        return;
    }
    let slabs = bytemuck::cast_slice::<_, T>(x).chunks_exact(extents.len * extents.inner);
    for (slab, out) in slabs.zip(out.chunks_exact_mut(extents.inner)) {
        match out {
            [total] => *total = slab.iter().fold(identity, |total, &x| step(total, x)),
            _ => slab.chunks_exact(extents.inner).for_each(|row| {
                out.iter_mut().zip(row).for_each(|(total, &x)| *total = step(*total, x));
            }),
        }
    }
}
