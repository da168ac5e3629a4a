//! Reads and writes at computed places.

mod bags;
mod nonzero;
mod put;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;
use unjit_graph::DType;
use unjit_kernels::Threads;
use unjit_kernels::simd::with_vectors;

use super::Cpu;
use crate::backend::{Bags, Combine, IndexKernels, Indices, Selection};
use crate::tensor::Walk;
use crate::{Buffer, Dims, Result, Tensor, memory_order};

/// Elements that are worth a thread of their own.
const GRAIN: usize = 1 << 14;

impl IndexKernels for Cpu {
    fn locate(&self, sizes: &[usize], indices: &[Indices], wrap: bool) -> Result<Tensor> {
        if let [Indices { indices, size, stride: 1 }] = indices
            && indices.is_contiguous()
            && indices.numel() >= GRAIN
            && are_below(self.threads, &indices.elements()?[..indices.numel()], *size)
        {
            return Ok(indices.clone());
        }
        let mut offsets = if indices.is_empty() { Buffer::<i64>::zeros(sizes)? } else { Buffer::new(sizes)? };
        for (number, Indices { indices, size, stride }) in indices.iter().enumerate() {
            let (walk, indices) = (Walk::new(sizes, [indices.strides()]), indices.elements::<i64>()?);
            let ([step], size, stride) = (walk.steps(), *size as i64, *stride as i64);
            let (turn, kept) = (if wrap { size } else { 0 }, if number == 0 { 0 } else { !0 });
            let place = move |index: i64| if index < 0 { index + turn } else { index };
            let is_stray = move |index: i64| place(index).cast_unsigned() >= size.cast_unsigned();
            let has_stray = AtomicBool::new(false);
            self.threads.for_rows(&mut offsets, 1, GRAIN, |first, mut offsets| {
                let add = move |any: bool, (offset, &index): (&mut i64, &i64)| {
                    *offset = (*offset & kept).wrapping_add(place(index).wrapping_mul(stride));
                    any | is_stray(index)
                };
                walk.runs(first..first + offsets.len(), |[start], length| {
                    let run = offsets.split_off_mut(..length).unwrap_or_default().iter_mut();
                    let any = match step {
                        1 => with_vectors(
                            #[inline(always)]
                            || run.zip(&indices[start..]).fold(false, add),
                        ),
                        _ => run.zip((0..length).map(|at| &indices[start + at * step])).fold(false, add),
                    };
                    if any {
                        has_stray.store(true, Relaxed);
                    }
                });
            });
            if has_stray.into_inner() {
                let mut stray = 0;
                walk.for_each(|[at]| stray = if is_stray(indices[at]) { indices[at] } else { stray });
                bail!("index {stray} is out of range for size {size}");
            }
        }
        Tensor::new(offsets, sizes)
    }

    fn take(&self, x: &Tensor, selection: &Selection, strides: Dims) -> Result<Tensor> {
        let Selection { sizes, offsets, .. } = selection;
        with_width!(x.dtype(), T => {
            let (mut out, source, offsets) = (Buffer::<T>::new(sizes)?, x.raw::<T>()?, offsets.elements()?);
            let order = memory_order(sizes, &strides);
            let walk = Walk::in_order(sizes, [&selection.strides, &selection.offset_strides], order);
            let unit = if walk.axes[0].size <= 4 { walk.axes[0].size.max(1) } else { 1 };
            self.threads.for_rows(&mut out, unit, GRAIN / unit, |first, out| take(&walk, first * unit, out, source, offsets));
            Tensor::from_buffer(out, x.dtype(), sizes, strides)
        })
    }

    fn put(&self, target: &Tensor, selection: &Selection, source: &Tensor, reduction: Combine) -> Result<()> {
        // The offsets may be the caller's own indices.
        let offsets = &selection.offsets;
        let offsets = if target.overlaps(offsets) { &self.copied(offsets)? } else { offsets };
        let walk = Walk::new(&selection.sizes, [&selection.strides, &selection.offset_strides, source.strides()]);
        put::Store { threads: self.threads, walk, offsets: offsets.elements()?, target, source }.run(reduction)
    }

    fn nonzero(&self, mask: &Tensor) -> Result<Tensor> {
        nonzero::coordinates(self.threads, mask)
    }

    fn sum_bags(&self, table: &Tensor, bags: &Bags) -> Result<Option<Tensor>> {
        match table.dtype() {
            _ if table.strides()[1] != 1 || table.numel() == 0 => Ok(None),
            DType::F32 => bags::sum::<f32>(self.threads, table, bags).map(Some),
            DType::F64 => bags::sum::<f64>(self.threads, table, bags).map(Some),
            _ => Ok(None),
        }
    }
}

/// Whether all lie in `0..size`.
fn are_below(threads: Threads, indices: &[i64], size: usize) -> bool {
    let (last, has_stray) = (size as i64 - 1, AtomicBool::new(false));
    threads.for_ranges(indices.len(), GRAIN, |range| {
        let signs = |signs: i64, &index: &i64| signs | index | last.wrapping_sub(index);
        if with_vectors(
            #[inline(always)]
            || indices[range].iter().fold(0, signs),
        ) < 0
        {
            has_stray.store(true, Relaxed);
        }
    });
    !has_stray.into_inner()
}

/// Fills `out`, which is the part of the result from element `first` on.
fn take<T: Pod>(walk: &Walk<2>, first: usize, out: &mut [T], source: &[T], offsets: &[i64]) {
    match (walk.axes[0].size, walk.axes.len()) {
        (2, 2..) => return take_short::<T, 2>(walk, first, out, source, offsets),
        (3, 2..) => return take_short::<T, 3>(walk, first, out, source, offsets),
        (4, 2..) => return take_short::<T, 4>(walk, first, out, source, offsets),
        _ => {}
    }
    let ([step, offset_step], mut done) = (walk.steps(), 0);
    walk.runs(first..first + out.len(), |[start, offset_at], length| {
        let (out, source, offsets) = (&mut out[done..][..length], &source[start..], &offsets[offset_at..]);
        match (step, offset_step) {
            (1, 0) => out.copy_from_slice(&source[offsets[0] as usize..][..length]),
            (0, 1) => out.iter_mut().zip(offsets).for_each(|(slot, &offset)| *slot = source[offset as usize]),
            _ => (0..length).for_each(|at| out[at] = source[at * step + offsets[at * offset_step] as usize]),
        }
        done += length;
    });
}

/// The same for whole rows as short as a pixel's colours or a point's coordinates, each of which is one step.
fn take_short<T: Pod, const LEN: usize>(walk: &Walk<2>, first: usize, out: &mut [T], source: &[T], offsets: &[i64]) {
    let ([step, offset_step], rows) = (walk.steps(), Walk { axes: walk.axes[1..].into() });
    let ([row_step, row_offset_step], mut out) = (rows.steps(), out.as_chunks_mut::<LEN>().0);
    rows.runs(first / LEN..first / LEN + out.len(), |[start, offset_at], count| {
        let places = |row: usize| -> [usize; LEN] {
            std::array::from_fn(|at| at * step + offsets[offset_at + row * row_offset_step + at * offset_step] as usize)
        };
        let (out, shared) = (out.split_off_mut(..count).unwrap_or_default().iter_mut().enumerate(), places(0));
        match row_offset_step {
            0 => out.for_each(|(row, out)| *out = shared.map(|place| source[start + row * row_step + place])),
            _ => out.for_each(|(row, out)| *out = places(row).map(|place| source[start + row * row_step + place])),
        }
    });
}
