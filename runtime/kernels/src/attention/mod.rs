//! Scaled dot-product attention, which never holds more than a tile of the scores.
#![allow(unsafe_code)]

mod few_queries;
mod product;
#[cfg(test)]
mod tests;
mod tiled;

use std::ops::Range;

use crate::Threads;
use crate::pool::Disjoint;
use crate::simd::{Floats, Isa, Simd, dispatch, prefetch};
use crate::softmax::Softmax;

/// The fewest multiplications that are worth another thread.
const GRAIN: usize = 1 << 17;
const FLOATS_PER_LINE: usize = 16;

/// An array of sizes `[batch, heads, rows, _]` whose last stride is 1.
#[derive(Clone, Copy)]
pub struct Heads<'a> {
    pub data: &'a [f32],
    pub strides: [usize; 3],
}

/// One head of a [`Heads`].
#[derive(Clone, Copy)]
struct Rows<'a> {
    data: &'a [f32],
    stride: usize,
}

impl<'a> Heads<'a> {
    fn head(self, sample: usize, head: usize) -> Rows<'a> {
        Rows { data: &self.data[sample * self.strides[0] + head * self.strides[1]..], stride: self.strides[2] }
    }
}

impl<'a> Rows<'a> {
    #[inline(always)]
    fn row(self, index: usize, len: usize) -> &'a [f32] {
        &self.data[index * self.stride..][..len]
    }

    /// Hardware does not foresee short rows that lie far apart. The row need not exist.
    #[inline(always)]
    fn prefetch(self, index: usize, len: usize) {
        for at in (0..len).step_by(FLOATS_PER_LINE) {
            prefetch::<2>(self.data.as_ptr().wrapping_add(index * self.stride + at));
        }
    }
}

/// `softmax(scale * query @ key.T + mask) @ value`. No size may be zero.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub batch: usize,
    pub heads: usize,
    /// How many neighbouring heads of `query` share one of `key` and `value`.
    pub group: usize,
    pub queries: usize,
    pub keys: usize,
    pub key_width: usize,
    pub value_width: usize,
    pub query: Heads<'a>,
    pub key: Heads<'a>,
    pub value: Heads<'a>,
    /// It has a row for each query, with a number for each key.
    pub mask: Option<Heads<'a>>,
    /// Whether the mask is not added, but replaces the scores where it is not zero.
    pub mask_replaces: bool,
    pub scale: f32,
    /// Plain or safe.
    pub softmax: Softmax,
    /// Whether a query sees only the keys up to its own index.
    pub causal: bool,
    /// How the output nests its batch (0), heads (1) and queries (2), outermost first.
    pub output_order: [usize; 3],
}

/// A task: some queries of one head. It alone writes their rows of the output.
struct Task<'a> {
    attention: &'a Attention<'a>,
    queries: Range<usize>,
    query: Rows<'a>,
    key: Rows<'a>,
    value: Rows<'a>,
    mask: Option<Rows<'a>>,
    output: &'a Disjoint<'a, f32>,
    output_start: usize,
    output_stride: usize,
}

impl Task<'_> {
    #[inline(always)]
    fn output_row(&mut self, query: usize) -> &mut [f32] {
        assert!(self.queries.contains(&query));
        let start = self.output_start + query * self.output_stride;
        // SAFETY: the output is dense, and no other task has this query of this head.
        unsafe { self.output.slice(start..start + self.attention.value_width) }
    }

    /// How many keys the queries before `end` see.
    #[inline(always)]
    fn visible_keys(&self, end: usize) -> usize {
        if self.attention.causal { end.min(self.attention.keys) } else { self.attention.keys }
    }
}

impl Attention<'_> {
    #[inline(always)]
    fn masked<S: Simd>(&self, s: S, scores: S::F32, mask: S::F32) -> S::F32 {
        if self.mask_replaces { S::F32::select(mask.eq(s.zero()), scores, mask) } else { scores + mask }
    }

    /// The mask of one head, unless it changes nothing for these queries, as in a batch with no padding.
    fn mask_for(&self, isa: Isa, sample: usize, head: usize, queries: Range<usize>) -> Option<Rows<'_>> {
        let mask = self.mask?.head(sample, head);
        let rows = if mask.stride == 0 { 0..1 } else { queries };
        dispatch!(isa, _s => {
            for row in rows {
                let mut bits = 0;
                for bias in mask.row(row, self.keys) {
                    bits |= bias.to_bits() << 1;
                }
                if bits != 0 {
                    return Some(mask);
                }
            }
            None
        })
    }
    pub fn apply(&self, threads: Threads, output: &mut [f32]) {
        self.apply_with(Isa::best(), threads, output);
    }

    fn apply_with(&self, isa: Isa, threads: Threads, output: &mut [f32]) {
        let sizes = [self.batch, self.heads, self.queries];
        let (mut strides, mut len) = ([0; 3], self.value_width);
        for dimension in self.output_order.into_iter().rev() {
            (strides[dimension], len) = (len, len * sizes[dimension]);
        }
        assert!(!strides.contains(&0) && len == output.len());

        let heads = self.batch * self.heads;
        let work = (heads * self.queries).saturating_mul(self.keys).saturating_mul(self.key_width + self.value_width);
        let threads = threads.limit(work, GRAIN);
        let vectors = self.queries.div_ceil(isa.lanes());
        let parts = if threads == Threads::ONE { 1 } else { tiled::parts(vectors, heads, threads.count()) };
        let boundary = |part: usize| (vectors * part / parts * isa.lanes()).min(self.queries);
        let output = Disjoint::new(output);
        threads.for_each(heads * parts, |index| {
            let (sample, head, part) = (index / parts / self.heads, index / parts % self.heads, index % parts);
            let queries = boundary(part)..boundary(part + 1);
            let task = Task {
                attention: self,

                query: self.query.head(sample, head),
                key: self.key.head(sample, head / self.group),
                value: self.value.head(sample, head / self.group),
                mask: self.mask_for(isa, sample, head, queries.clone()),
                queries,
                output: &output,
                output_start: sample * strides[0] + head * strides[1],
                output_stride: strides[2],
            };
            if 4 * self.queries <= isa.lanes() {
                dispatch!(isa, s => few_queries::attend(s, task));
            } else {
                dispatch!(isa, s => tiled::attend(s, task));
            }
        });
    }
}
