//! Reductions and scans.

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
            let is_reduced = |dim: &usize| dims.contains(dim) && left[*dim] != 1;
            let start = order.iter().position(is_reduced).unwrap_or(0);
            let end = start + order[start..].iter().take_while(|&dim| is_reduced(dim) || left[*dim] == 1).count();
            let extents = extents(&left, &order, start..end);
            order[start..end].iter().for_each(|&dim| left[dim] = 1);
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

    fn find_extreme(&self, extreme: Extreme, x: &Tensor, dim: usize, sizes: &[usize]) -> Result<(Tensor, Tensor)> {
        let (x, order) = self.dense(x)?;
        let at = order.iter().position(|&other| other == dim).unwrap_or(0);
        let extents = extents(x.sizes(), &order, at..at + 1);
        let (mut values, mut indices) = (bytes_for(extents, x.dtype())?, bytes_for(extents, DType::I64)?);
        if x.numel() > 0 {
            let Extents { len, inner, .. } = extents;
            let rows = (GRAIN / (len * inner)).max(extents.outer / 8).max(1);
            let tasks = x.raw::<u8>()?.chunks(rows * len * inner * x.dtype().size());
            let tasks = tasks.zip(values.chunks_mut(rows * inner * x.dtype().size()));
            let tasks = tasks.zip(bytemuck::cast_slice_mut(&mut indices).chunks_mut(rows * inner));
            self.threads.for_items(tasks, |((input, values), indices)| {
                if x.dtype() == DType::F32 && inner == 1 && len >= 16 {
                    return find_in_rows(
                        extreme,
                        bytemuck::cast_slice(input),
                        bytemuck::cast_slice_mut(values),
                        indices,
                    );
                }
                with_ordered!(x.dtype(), T => {
                    find::<T>(extreme, bytemuck::cast_slice(input), extents, bytemuck::cast_slice_mut(values), indices);
                });
            });
        }
        let mut left = Dims::from_slice(x.sizes());
        left[dim] = 1;
        let strides = dense_strides(&left, order);
        let values = self.in_row_major(values, x.dtype(), &left, strides.clone(), sizes)?;
        Ok((values, self.in_row_major(indices, DType::I64, &left, strides, sizes)?))
    }

    fn scan(&self, scan: Scan, x: &Tensor, dim: usize) -> Result<Tensor> {
        match (scan, x.dtype()) {
            (Scan::Sum, DType::I64) => running::<i64, i64>(x, dim, i64::wrapping_add),
            (_, DType::I64) => running::<i64, i64>(x, dim, i64::wrapping_mul),
            (Scan::Sum, DType::F32) => running::<f32, f64>(x, dim, |total, x| total + x),
            (_, DType::F32) => running::<f32, f64>(x, dim, on_floats(scan)),
            (_, DType::F64) => running::<f64, f64>(x, dim, on_floats(scan)),
            _ => running::<Complex64, Complex64>(x, dim, on_complex(scan)),
        }
    }

    fn scan_extreme(&self, extreme: Extreme, x: &Tensor, dim: usize) -> Result<(Tensor, Tensor)> {
        with_ordered!(x.dtype(), T => running_extreme::<T>(extreme, x, dim))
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
    fn in_row_major(
        &self,
        data: Buffer<u8>,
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
        let fold = match reduction {
            Reduction::Sum | Reduction::Mean => Some(Fold::Sum),
            Reduction::SumOfSquares => Some(Fold::SumOfSquares),
            Reduction::Extreme(extreme) => Some(extreme.into()),
            Reduction::Prod => None,
        };
        match (x.dtype(), fold) {
            _ if out.is_empty() => {}
            (DType::F32, Some(fold)) => {
                reduce::reduce::<f32>(self.threads, fold, x.elements()?, extents, bytemuck::cast_slice_mut(out));
            }
            (DType::F32, None) => fold_lines::<f32>(input, extents, out, 1.0, |total, x| total * x),
            (DType::I64, Some(fold)) => {
                reduce::reduce::<i64>(self.threads, fold, x.elements()?, extents, bytemuck::cast_slice_mut(out));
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

/// `order` starts with the innermost dimension, and `reduced` is a range of it.
fn extents(sizes: &[usize], order: &[usize], reduced: std::ops::Range<usize>) -> Extents {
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

fn is_nan<T: PartialOrd>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

/// Whether `x` is strictly more extreme than `best`.
#[inline(always)]
fn beats<T: PartialOrd + Copy>(extreme: Extreme, x: T, best: T) -> bool {
    (if extreme == Extreme::Max { x > best } else { x < best }) || (is_nan(x) && !is_nan(best))
}

fn find_in_rows(extreme: Extreme, x: &[f32], values: &mut [f32], indices: &mut [i64]) {
    for ((row, value), index) in x.chunks_exact(x.len() / values.len()).zip(values).zip(indices) {
        let at = reduce::position_of_extreme(extreme.into(), row);
        (*value, *index) = (row[at], at as i64);
    }
}

fn find<T: Element + PartialOrd>(extreme: Extreme, x: &[T], extents: Extents, values: &mut [T], indices: &mut [i64]) {
    let Extents { len, inner, .. } = extents;
    indices.fill(0);
    for ((slab, values), indices) in
        x.chunks_exact(len * inner).zip(values.chunks_mut(inner)).zip(indices.chunks_mut(inner))
    {
        values.copy_from_slice(&slab[..inner]);
        for (at, row) in (0..).zip(slab.chunks_exact(inner)).skip(1) {
            for ((best, index), &x) in values.iter_mut().zip(indices.iter_mut()).zip(row) {
                (*best, *index) = if beats(extreme, x, *best) { (x, at) } else { (*best, *index) };
            }
        }
    }
}

fn on_floats(scan: Scan) -> fn(f64, f64) -> f64 {
    match scan {
        Scan::Sum => |total, x| total + x,
        Scan::Prod => |total, x| total * x,
        Scan::LogSumExp => |a, b| if a == b && a.is_infinite() { a } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() },
    }
}

fn on_complex(scan: Scan) -> fn(Complex64, Complex64) -> Complex64 {
    match scan {
        Scan::Sum => |total, x| total + x,
        Scan::Prod => |total, x| total * x,
        Scan::LogSumExp => |a, b| {
            let (small, large) = if a.re < b.re { (a, b) } else { (b, a) };
            if small.re == f64::NEG_INFINITY { large } else { large + ((small - large).exp() + 1.0).ln() }
        },
    }
}

/// The length of `dim` and of what lies inside it, or 1 for each if the tensor is empty.
fn lines(x: &Tensor, dim: usize) -> (usize, usize) {
    (x.sizes()[dim].max(1), x.sizes()[dim + 1..].iter().product::<usize>().max(1))
}

/// Carries the totals in the type `A`.
fn running<T: Element, A: Element>(x: &Tensor, dim: usize, step: impl Fn(A, A) -> A) -> Result<Tensor> {
    let (len, inner) = lines(x, dim);
    let (mut out, mut totals) = (Buffer::<T>::new(x.sizes())?, Buffer::<A>::new(&[inner.min(x.numel())])?);
    let widen = |x: T| A::from_scalar(x.to_scalar());
    for (slab, out) in x.elements::<T>()?.chunks_exact(len * inner).zip(out.chunks_exact_mut(len * inner)) {
        out[..inner].copy_from_slice(&slab[..inner]);
        totals.iter_mut().zip(slab).for_each(|(total, &x)| *total = widen(x));
        let advance = |total: &mut A, x: T| {
            *total = step(*total, widen(x));
            T::from_scalar(total.to_scalar())
        };
        if let [mut total] = totals[..] {
            out.iter_mut().zip(slab).skip(1).for_each(|(out, &x)| *out = advance(&mut total, x));
            continue;
        }
        for (row, out) in slab.chunks_exact(inner).zip(out.chunks_exact_mut(inner)).skip(1) {
            totals.iter_mut().zip(row).zip(out).for_each(|((total, &x), out)| *out = advance(total, x));
        }
    }
    Tensor::new(out, x.sizes())
}

fn running_extreme<T: Element + PartialOrd>(extreme: Extreme, x: &Tensor, dim: usize) -> Result<(Tensor, Tensor)> {
    let (len, inner) = lines(x, dim);
    let (mut values, mut indices) = (Buffer::<T>::new(x.sizes())?, Buffer::<i64>::new(x.sizes())?);
    for (at, &x) in x.elements::<T>()?.iter().enumerate() {
        (values[at], indices[at]) = match at / inner % len {
            1.. if beats(extreme, values[at - inner], x) => (values[at - inner], indices[at - inner]),
            index => (x, index as i64),
        };
    }
    Ok((Tensor::new(values, x.sizes())?, Tensor::new(indices, x.sizes())?))
}
