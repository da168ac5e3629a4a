//! Reads and writes at computed places.

use bytemuck::Pod;
use smallvec::smallvec;

use super::Cpu;
use crate::backend::{Combine, IndexKernels, Indices, Selection};
use crate::tensor::Walk;
use crate::{Bool, Buffer, Dims, Element, Result, Tensor, memory_order};

/// Elements that are worth a thread of their own.
const GRAIN: usize = 1 << 14;

impl IndexKernels for Cpu {
    fn locate(&self, sizes: &[usize], indices: &[Indices], wrap: bool) -> Result<Tensor> {
        let mut offsets = Buffer::<i64>::zeros(sizes)?;
        for Indices { indices, size, stride } in indices {
            let (walk, indices) = (Walk::new(sizes, [indices.strides()]), indices.elements::<i64>()?);
            let ([step], size, stride) = (walk.steps(), *size as i64, *stride as i64);
            let (mut done, mut stray) = (0, None);
            walk.runs(0..walk.len(), |[start], length| {
                for (at, offset) in offsets[done..][..length].iter_mut().enumerate() {
                    let index = indices[start + at * step];
                    match if wrap && index < 0 { index + size } else { index } {
                        place if (0..size).contains(&place) => {
                            *offset = offset.wrapping_add(place.wrapping_mul(stride))
                        }
                        _ => stray = Some(index),
                    }
                }
                done += length;
            });
            if let Some(index) = stray {
                bail!("index {index} is out of range for size {size}");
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
            self.threads.for_rows(&mut out, 1, GRAIN, |first, out| take(&walk, first, out, source, offsets));
            Tensor::from_buffer(out, x.dtype(), sizes, strides)
        })
    }

    fn put(&self, target: &Tensor, selection: &Selection, source: &Tensor, reduction: Combine) -> Result<()> {
        let walk = Walk::new(&selection.sizes, [&selection.strides, &selection.offset_strides, source.strides()]);
        let offsets = selection.offsets.elements()?;
        if reduction == Combine::Replace {
            return with_width!(target.dtype(), T => put::<T>(&walk, target, offsets, source, |_, new| new));
        }
        with_element!(target.dtype(), T => put::<T>(&walk, target, offsets, source, |a, b| combine(reduction, a, b)))
    }

    fn nonzero(&self, mask: &Tensor) -> Result<Tensor> {
        let (flags, rank) = (mask.elements::<Bool>()?, mask.rank());
        let sizes = [flags.iter().filter(|flag| flag.0 != 0).count(), rank];
        let mut coordinates = Buffer::<i64>::new(&sizes)?;
        if let Some((&width @ 1.., outer)) = mask.sizes().split_last() {
            let (mut rows, mut line_at): (_, Dims) = (coordinates.chunks_mut(rank), smallvec![0; rank - 1]);
            for line in flags.chunks(width) {
                for (column, row) in (0..width).filter(|&column| line[column].0 != 0).zip(&mut rows) {
                    row.iter_mut().zip(line_at.iter().chain([&column])).for_each(|(slot, &at)| *slot = at as i64);
                }
                for (at, &size) in line_at.iter_mut().zip(outer).rev() {
                    *at = if *at + 1 == size { 0 } else { *at + 1 };
                    if *at > 0 {
                        break;
                    }
                }
            }
        }
        Tensor::new(coordinates, &sizes)
    }
}

/// Fills `out`, which is the part of the result from element `first` on.
fn take<T: Pod>(walk: &Walk<2>, first: usize, out: &mut [T], source: &[T], offsets: &[i64]) {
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

fn put<T: Pod>(
    walk: &Walk<3>,
    target: &Tensor,
    offsets: &[i64],
    source: &Tensor,
    combine: impl Fn(T, T) -> T,
) -> Result<()> {
    let source = source.raw::<T>()?;
    target.modify(|target: &mut [T]| {
        walk.runs(0..walk.len(), |[to, offset_at, from], length| match walk.steps() {
            [1, 0, 1] => {
                let run = target[to + offsets[offset_at] as usize..].iter_mut().zip(&source[from..][..length]);
                run.for_each(|(old, &new)| *old = combine(*old, new));
            }
            [step, offset_step, source_step] => (0..length).for_each(|at| {
                let old = &mut target[to + at * step + offsets[offset_at + at * offset_step] as usize];
                *old = combine(*old, source[from + at * source_step]);
            }),
        });
        Ok(())
    })
}

#[inline]
fn combine<T: Element>(reduction: Combine, old: T, new: T) -> T {
    let is_sum = reduction == Combine::Sum;
    match reduction {
        Combine::Replace => new,
        Combine::Max | Combine::Min => {
            let (low, high) = if reduction == Combine::Max { (old, new) } else { (new, old) };
            let wins = if T::DTYPE.is_integral() { low.to_i64() < high.to_i64() } else { low.to_f64() < high.to_f64() };
            if wins || new.to_f64().is_nan() { new } else { old }
        }
        _ if T::DTYPE.is_integral() => {
            let (a, b) = (old.to_i64(), new.to_i64());
            T::from_i64(if is_sum { a.wrapping_add(b) } else { a.wrapping_mul(b) })
        }
        _ if T::DTYPE.is_complex() => {
            let (a, b) = (old.to_complex(), new.to_complex());
            T::from_complex(if is_sum { a + b } else { a * b })
        }
        _ => T::from_f64(if is_sum { old.to_f64() + new.to_f64() } else { old.to_f64() * new.to_f64() }),
    }
}
