//! Where a mask is set.

use unjit_kernels::Threads;

use crate::{Buffer, Dims, Result, Tensor};

/// The flags that one task looks at.
const BLOCK: usize = 64 << 10;

/// A row of coordinates for each set element of a contiguous mask.
pub(super) fn coordinates(threads: Threads, mask: &Tensor) -> Result<Tensor> {
    let (flags, rank) = (&mask.raw::<u8>()?[..mask.numel()], mask.rank());
    let mut counts = vec![0; flags.len().div_ceil(BLOCK)];
    threads.for_items(flags.chunks(BLOCK).zip(&mut counts), |(flags, count)| {
        let in_piece = |piece: &[u8]| piece.iter().map(|&flag| u8::from(flag != 0)).sum::<u8>();
        *count = flags.chunks(128).map(|piece| usize::from(in_piece(piece))).sum();
    });
    let sizes = [counts.iter().sum(), rank];
    let mut coordinates = Buffer::<i64>::new(&sizes)?;
    if !coordinates.is_empty() {
        let mut rest = &mut coordinates[..];
        let parts = counts.iter().map(|count| rest.split_off_mut(..count * rank).unwrap_or_default());
        threads.for_items(flags.chunks(BLOCK).zip(parts).enumerate(), |(block, (flags, out))| {
            locate(flags, block * BLOCK, mask.sizes(), out);
        });
    }
    Tensor::new(coordinates, &sizes)
}

/// Bit `i` says whether flag `i` is set. There are at most 64.
#[inline]
fn bits_of(flags: &[u8]) -> u64 {
    let mut ones = [0; 64];
    ones.iter_mut().zip(flags).for_each(|(one, &flag)| *one = u8::from(flag != 0));
    // The product moves the low bit of each byte into the top byte.
    let byte = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    ones.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | byte(eight))
}

/// `flags` start at element `first` of a mask of these sizes.
fn locate(flags: &[u8], first: usize, sizes: &[usize], out: &mut [i64]) {
    let (width, mut rows) = (sizes[sizes.len() - 1], out.chunks_exact_mut(sizes.len()));
    let (mut line, mut line_end) = (Dims::from_elem(0, sizes.len() - 1), 0);
    for (start, flags) in (first..).step_by(64).zip(flags.chunks(64)) {
        let mut bits = bits_of(flags);
        while bits != 0 {
            let place = start + bits.trailing_zeros() as usize;
            bits &= bits - 1;
            if place >= line_end {
                let mut rest = place / width;
                line_end = (rest + 1) * width;
                line.iter_mut().zip(sizes).rev().for_each(|(at, size)| (*at, rest) = (rest % size, rest / size));
            }
            if let Some([outer @ .., column]) = rows.next() {
                outer.iter_mut().zip(&line).for_each(|(slot, &at)| *slot = at as i64);
                *column = (place + width - line_end) as i64;
            }
        }
    }
}
