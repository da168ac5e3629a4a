//! Strided copies, with conversion.

use std::ops::Range;

use bytemuck::Pod;
use num_complex::Complex64;
use unjit_graph::DType;
use unjit_kernels::Threads;
use unjit_kernels::gemm::Matrix;
use unjit_kernels::halves::Half;
use unjit_kernels::simd::with_vectors;

use super::Cpu;
use crate::backend::CopyKernels;
use crate::tensor::Walk;
use crate::{Buffer, Dims, Element, Result, Tensor, memory_order};

/// Bytes that are worth a thread of their own.
const GRAIN: usize = 1 << 16;
/// Elements converted at a time.
const TILE: usize = 256;
/// The side of the squares in which a transposing copy goes, so that both tensors use whole cache lines.
const SQUARE: usize = 32;

impl CopyKernels for Cpu {
    fn empty(&self, dtype: DType, sizes: &[usize], strides: Dims) -> Result<Tensor> {
        with_width!(dtype, T => Tensor::from_buffer(Buffer::<T>::new(sizes)?, dtype, sizes, strides))
    }

    fn copy(&self, target: &Tensor, source: &Tensor) -> Result<()> {
        let order = memory_order(target.sizes(), target.strides());
        let walk = Walk::in_order(target.sizes(), [target.strides(), source.strides()], order);
        let threads = self.threads.limit(walk.len() * target.dtype().size(), GRAIN);
        let (to, from, bytes) = (target.dtype(), source.dtype(), source.raw::<u8>()?);
        // These fail here if the memory is misaligned, so that the casts below cannot.
        with_width!(from, T => source.raw::<T>().map(drop))?;
        with_width!(to, T => target.raw::<T>().map(drop))?;
        let kernel = match (to.stored() == from.stored(), from) {
            (true, _) => with_width!(to, T => move_elements::<T> as Kernel),
            (false, from) if fits_float32(from) && to.is_float() => convert::<f32>,
            (false, from) if from.is_integral() => convert::<i64>,
            (false, from) if from.is_complex() => convert::<Complex64>,
            (false, _) => convert::<f64>,
        };
        target.modify(|out: &mut [u8]| {
            split(threads, &walk, out, to.size(), &|walk, out, shift| {
                kernel(walk, out, to, &bytes[shift * from.size()..], from)
            });
            Ok(())
        })
    }
}

pub(super) fn half_format(dtype: DType) -> Option<Half> {
    match dtype {
        DType::F16 => Some(Half::Float16),
        DType::BF16 => Some(Half::BFloat16),
        _ => None,
    }
}

/// Whether float32 holds each of the dtype's values.
fn fits_float32(dtype: DType) -> bool {
    dtype == DType::F32 || dtype.size() <= 2
}

type Kernel = fn(&Walk<2>, &mut [u8], DType, &[u8], DType);
/// Takes a walk, its part of the target, and where its source starts.
type Task<'a> = &'a (dyn Fn(&Walk<2>, &mut [u8], usize) + Sync);

/// Shares out the outermost axis, if its slices of the target do not interleave.
fn split(threads: Threads, walk: &Walk<2>, out: &mut [u8], width: usize, task: Task) {
    let Some((outer, inner)) = walk.axes.split_last() else { return };
    let reach: usize = inner.iter().map(|axis| (axis.size - 1) * axis.strides[0]).sum();
    if threads.count() == 1 || reach >= outer.strides[0] {
        return task(walk, out, 0);
    }
    let each = outer.size.div_ceil(threads.count());
    threads.for_chunks(out, each * outer.strides[0] * width, |index, out| {
        let mut part = walk.clone();
        part.axes[inner.len()].size = each.min(outer.size - index * each);
        task(&part, out, index * each * outer.strides[1]);
    });
}

fn move_elements<T: Pod>(walk: &Walk<2>, out: &mut [u8], _: DType, source: &[u8], _: DType) {
    let (out, source): (&mut [T], &[T]) = (bytemuck::cast_slice_mut(out), bytemuck::cast_slice(source));
    let [out_step, step] = walk.steps();
    match walk.axes.iter().position(|axis| axis.strides[1] == 1) {
        Some(across @ 1..) if out_step == 1 && step > 1 => transpose(walk, across, out, source),
        _ => walk.runs(0..walk.len(), |[to, from], length| match (out_step, step) {
            (1, 1) => out[to..][..length].copy_from_slice(&source[from..][..length]),
            (1, 0) => out[to..][..length].fill(source[from]),
            _ => (0..length).for_each(|at| out[to + at * out_step] = source[from + at * step]),
        }),
    }
}

/// The target is contiguous along the first axis, and the source along `across`.
fn transpose<T: Pod>(walk: &Walk<2>, across: usize, out: &mut [T], source: &[T]) {
    let mut planes = walk.clone();
    let (rows, columns) = (planes.axes.remove(across), walk.axes[0]);
    planes.axes[0].size = 1;
    let squares = |size: usize| (0..size).step_by(SQUARE).map(move |start| start..size.min(start + SQUARE));
    planes.for_each(|[to, from]| {
        let (out, source) = (&mut out[to..], &source[from..]);
        if size_of::<T>() == size_of::<f32>() {
            let matrix = Matrix::new(bytemuck::cast_slice(source), columns.size, rows.size, columns.strides[1]);
            return matrix.transposed().copy_to(bytemuck::cast_slice_mut(out), rows.strides[0]);
        }
        for (some_rows, some_columns) in
            squares(rows.size).flat_map(|r| squares(columns.size).map(move |c| (r.clone(), c)))
        {
            for row in some_rows {
                let line = &mut out[row * rows.strides[0]..][some_columns.clone()];
                for (element, column) in line.iter_mut().zip(Range::clone(&some_columns)) {
                    *element = source[column * columns.strides[1] + row];
                }
            }
        }
    });
}

/// A type that holds every value of a kind of dtype, so that each pair of dtypes needs no loop of its own.
trait Wide: Element {
    fn widen<T: Element>(element: T) -> Self;
    fn narrow<T: Element>(self) -> T;
}

macro_rules! wide {
    ($($type:ty: $widen:ident, $narrow:ident;)*) => {$(
        impl Wide for $type {
            fn widen<T: Element>(element: T) -> Self {
                element.$widen()
            }

            fn narrow<T: Element>(self) -> T {
                T::$narrow(self)
            }
        }
    )*};
}

wide! {
    i64: to_i64, from_i64;
    f64: to_f64, from_f64;
    Complex64: to_complex, from_complex;
}

impl Wide for f32 {
    fn widen<T: Element>(element: T) -> Self {
        element.to_f64() as f32
    }

    fn narrow<T: Element>(self) -> T {
        T::from_f64(self.into())
    }
}

fn convert<W: Wide>(walk: &Walk<2>, out: &mut [u8], to: DType, source: &[u8], from: DType) {
    fn load<T: Element, W: Wide>(source: &[u8], step: usize, tile: &mut [W]) {
        let source: &[T] = bytemuck::cast_slice(source);
        match (step, half_format(T::DTYPE)) {
            (1, Some(format)) if W::DTYPE == DType::F32 => {
                format.widen(bytemuck::cast_slice(&source[..tile.len()]), bytemuck::cast_slice_mut(tile));
            }
            (1, _) => with_vectors(
                #[inline(always)]
                || tile.iter_mut().zip(source).for_each(|(wide, &x)| *wide = W::widen(x)),
            ),
            _ => tile.iter_mut().enumerate().for_each(|(at, wide)| *wide = W::widen(source[at * step])),
        }
    }
    fn store<T: Element, W: Wide>(out: &mut [u8], step: usize, tile: &[W]) {
        let out: &mut [T] = bytemuck::cast_slice_mut(out);
        match (step, half_format(T::DTYPE)) {
            (1, Some(format)) if W::DTYPE == DType::F32 => {
                format.narrow(bytemuck::cast_slice(tile), bytemuck::cast_slice_mut(&mut out[..tile.len()]));
            }
            (1, _) => out.iter_mut().zip(tile).for_each(|(out, wide)| *out = wide.narrow()),
            _ => tile.iter().enumerate().for_each(|(at, wide)| out[at * step] = wide.narrow()),
        }
    }
    let load = with_element!(from, T => load::<T, W> as fn(&[u8], usize, &mut [W]));
    let store = with_element!(to, T => store::<T, W> as fn(&mut [u8], usize, &[W]));
    let ([out_step, step], mut tile) = (walk.steps(), [W::zeroed(); TILE]);
    walk.runs(0..walk.len(), |[out_start, start], length| {
        for done in (0..length).step_by(TILE) {
            let tile = &mut tile[..TILE.min(length - done)];
            load(&source[(start + done * step) * from.size()..], step, tile);
            store(&mut out[(out_start + done * out_step) * to.size()..], out_step, tile);
        }
    });
}
