//! Sums of rows of a table, with no copy of the rows.

use num_traits::Float;
use unjit_kernels::Threads;
use unjit_kernels::simd::{prefetch, with_vectors};

use super::GRAIN;
use crate::backend::Bags;
use crate::{Buffer, Element, Result, Tensor};

/// A large table is in no cache, so a row is asked for this many members before it is needed.
const LEAD: usize = 12;
const CACHE_LINE: usize = 64;

/// The table's rows are dense.
pub(super) fn sum<T: Element + Float>(threads: Threads, table: &Tensor, bags: &Bags) -> Result<Tensor> {
    let (sizes, stride) = ([bags.bounds.len() - 1, table.sizes()[1]], table.strides()[0]);
    let (elements, scales) = (table.elements::<T>()?, bags.scales.map(Tensor::elements::<T>).transpose()?);
    let (width, mut out) = (sizes[1], Buffer::<T>::zeros(&sizes)?);
    let threads = threads.limit(bags.rows.len() * width, GRAIN);
    threads.for_rows(&mut out, width, 1, |first, out| {
        with_vectors(
            #[inline(always)]
            || {
                for (sums, bounds) in out.chunks_exact_mut(width).zip(bags.bounds[first..].windows(2)) {
                    let mut count = 0u32;
                    for member in bounds[0] as usize..bounds[1] as usize {
                        if let Some(&later) = bags.rows.get(member + LEAD) {
                            let start = elements.as_ptr().wrapping_add(later as usize * stride);
                            for line in (0..width * size_of::<T>()).step_by(CACHE_LINE) {
                                prefetch::<1>(start.wrapping_byte_add(line).cast());
                            }
                        }
                        let row = bags.rows[member] as usize;
                        if Some(row) != bags.padding {
                            let scale = scales.map_or(T::one(), |scales| scales[member]);
                            sums.iter_mut()
                                .zip(&elements[row * stride..])
                                .for_each(|(sum, &x)| *sum = *sum + scale * x);
                            count = count.saturating_add(1);
                        }
                    }
                    if bags.averages && count > 1 {
                        let count = T::from_i64(count.into());
                        sums.iter_mut().for_each(|sum| *sum = *sum / count);
                    }
                }
            },
        );
    });
    Tensor::new(out, &sizes)
}
