//! Running sums, products and extremes.

use num_complex::Complex64;
use unjit_graph::DType;
use unjit_kernels::Threads;
use unjit_kernels::scratch::Scratch;
use unjit_kernels::simd::with_vectors;

use super::GRAIN;
use super::extremes::beats;
use crate::backend::{Extreme, Scan};
use crate::{Buffer, Element, Result, Tensor};

/// The columns that one task takes, where a few wide slabs have to be shared out.
const STRIP: usize = 512;

pub(super) fn scan(threads: Threads, scan: Scan, x: &Tensor, dim: usize) -> Result<Tensor> {
    match (scan, x.dtype()) {
        (Scan::Sum, DType::I64) => running::<i64, i64>(threads, x, dim, i64::wrapping_add),
        (_, DType::I64) => running::<i64, i64>(threads, x, dim, i64::wrapping_mul),
        (Scan::Sum, DType::F32) => running::<f32, f64>(threads, x, dim, |total, x| total + x),
        (Scan::Sum, DType::F64) => running::<f64, f64>(threads, x, dim, |total, x| total + x),
        (_, DType::F32) => running::<f32, f64>(threads, x, dim, on_floats(scan)),
        (_, DType::F64) => running::<f64, f64>(threads, x, dim, on_floats(scan)),
        _ => running::<Complex64, Complex64>(threads, x, dim, on_complex(scan)),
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
fn running<T: Element, A: Element>(
    threads: Threads,
    x: &Tensor,
    dim: usize,
    step: impl Fn(A, A) -> A + Sync,
) -> Result<Tensor> {
    let ((len, inner), elements, mut out) = (lines(x, dim), x.elements::<T>()?, Buffer::<T>::new(x.sizes())?);
    let widen = |x: T| A::from_scalar(x.to_scalar());
    let advance = |total: &mut A, x: T| {
        *total = step(*total, widen(x));
        T::from_scalar(total.to_scalar())
    };
    // Takes where the first row starts in `x`, and the rows of the result.
    let down_columns = |start: usize, rows: &mut dyn Iterator<Item = &mut [T]>| {
        let Some(first) = rows.next() else { return };
        first.copy_from_slice(&elements[start..][..first.len()]);
        let mut totals = Scratch::<A>::new(first.len());
        let totals = &mut totals[..];
        totals.iter_mut().zip(first).for_each(|(total, x)| *total = widen(*x));
        for (out, row) in rows.zip(elements[start..].chunks(inner).skip(1)) {
            let columns = totals.iter_mut().zip(row).zip(out);
            with_vectors(
                #[inline(always)]
                || columns.for_each(|((total, &x), out)| *out = advance(total, x)),
            );
        }
    };
    if inner > STRIP {
        threads.for_strips(&mut out, [len, inner], STRIP, GRAIN, |start, rows| {
            down_columns(start, &mut rows.iter_mut().map(|row| &mut **row));
        });
        return Tensor::new(out, x.sizes());
    }
    threads.for_rows(&mut out, len * inner, GRAIN / (len * inner), |first, slabs| {
        for (start, out) in (first * len * inner..).step_by(len * inner).zip(slabs.chunks_exact_mut(len * inner)) {
            if inner > 1 {
                down_columns(start, &mut out.chunks_exact_mut(inner));
                continue;
            }
            let mut total = widen(elements[start]);
            out[0] = elements[start];
            out.iter_mut().zip(&elements[start..]).skip(1).for_each(|(out, &x)| *out = advance(&mut total, x));
        }
    });
    Tensor::new(out, x.sizes())
}

pub(super) fn running_extreme<T: Element + PartialOrd>(
    extreme: Extreme,
    x: &Tensor,
    dim: usize,
) -> Result<(Tensor, Tensor)> {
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
