use std::ops::Range;

use crate::kernel::{Column, Runs};

/// Some of a block's threads: a word for each warp, and a bit for each lane.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Threads(pub [u32; 32]);

impl Threads {
    pub fn first(count: usize) -> Threads {
        Threads(std::array::from_fn(|warp| !u32::MAX.unbounded_shl(count.saturating_sub(32 * warp) as u32)))
    }

    pub fn is_empty(&self) -> bool {
        *self == Threads::default()
    }

    pub fn with(&self, others: &Threads) -> Threads {
        Threads(std::array::from_fn(|warp| self.0[warp] | others.0[warp]))
    }

    pub fn without(&self, others: &Threads) -> Threads {
        Threads(std::array::from_fn(|warp| self.0[warp] & !others.0[warp]))
    }

    /// Those whose predicate has this value.
    pub fn having(&self, predicate: &Column, value: bool) -> Threads {
        let mut chosen = *self;
        for (word, lanes) in chosen.0.iter_mut().zip(predicate.chunks(32)).filter(|(word, _)| **word != 0) {
            let set = lanes.iter().enumerate().fold(0, |set, (lane, p)| set | ((p.get() & 1) << lane)) as u32;
            *word &= if value { set } else { !set };
        }
        chosen
    }

    pub fn fill_runs(&self, runs: &mut Vec<Range<usize>>) {
        runs.clear();
        for (warp, mut word) in self.0.into_iter().enumerate() {
            while word != 0 {
                let skipped = word.trailing_zeros();
                let len = (word >> skipped).trailing_ones();
                let start = 32 * warp + skipped as usize;
                match runs.last_mut() {
                    Some(last) if last.end == start => last.end += len as usize,
                    _ => runs.push(start..start + len as usize),
                }
                word &= u32::MAX.unbounded_shl(skipped + len);
            }
        }
    }
}

pub fn lanes(word: u32) -> impl Iterator<Item = usize> {
    (0..32).filter(move |lane| word >> lane & 1 == 1)
}

pub fn fill(column: &Column, runs: &Runs, value: u64) {
    runs.iter().flat_map(|run| &column[run.clone()]).for_each(|register| register.set(value));
}
