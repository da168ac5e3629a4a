//! Shuffles and votes.

use super::Block;
use super::threads::{Threads, lanes};
use crate::fault::{Result, fault};
use crate::kernel::{Exchange, Poll, Register, Shuffle, Tally};
use crate::memory::POISON;

impl Block<'_> {
    /// Makes the exchange for the threads whose members are all present or gone, and returns those threads.
    pub(super) fn exchange(
        &self,
        exchange: &Exchange,
        members: Register,
        present: &Threads,
        alive: &Threads,
    ) -> Result<Threads> {
        let mut done = Threads::default();
        for (warp, &here) in present.0.iter().enumerate().filter(|(_, here)| **here != 0) {
            let column = |register| &self.registers.column(register)[32 * warp..];
            let members = column(members);
            for lane in lanes(here) {
                let members = members[lane].get() as u32;
                if members >> lane & 1 == 0 {
                    return Err(fault!(LaunchFailed, "thread {} is not in its own member mask", 32 * warp + lane));
                }
                done.0[warp] |= u32::from(members & alive.0[warp] & !here == 0) << lane;
            }
            let peers = |lane: usize| members[lane].get() as u32 & here;
            let mut results = [0; 32];
            let target = match *exchange {
                Exchange::Nothing => continue,
                Exchange::Vote(Poll { tally, target, predicate }) => {
                    let agreeing = Threads::first(32).having(column(predicate), true).0[0];
                    for lane in lanes(done.0[warp]) {
                        results[lane] = u64::from(match tally {
                            Tally::All => u32::from(peers(lane) & !agreeing == 0),
                            Tally::Any => u32::from(peers(lane) & agreeing != 0),
                            Tally::Count | Tally::Ballot => peers(lane) & agreeing,
                        });
                    }
                    target
                }
                Exchange::Shuffle { mode, target, in_range, value, lane: operand, clamp } => {
                    let [in_range, value, operand, clamp] = [in_range, value, operand, clamp].map(column);
                    for lane in lanes(done.0[warp]) {
                        let source =
                            source_lane(mode, lane as i64, operand[lane].get() as i64, clamp[lane].get() as i64);
                        in_range[lane].set(source.is_some().into());
                        results[lane] = match source.unwrap_or(lane) {
                            source if peers(lane) >> source & 1 == 1 => value[source].get(),
                            _ => u64::from_le_bytes([POISON; 8]),
                        };
                    }
                    target
                }
            };
            let target = column(target);
            lanes(done.0[warp]).for_each(|lane| target[lane].set(results[lane]));
        }
        Ok(done)
    }
}

fn source_lane(mode: Shuffle, lane: i64, operand: i64, clamp: i64) -> Option<usize> {
    let (operand, segment) = (operand & 31, clamp >> 8 & 31);
    let limit = (lane & segment) | (clamp & 31 & !segment);
    let source = match mode {
        Shuffle::Up => return (lane - operand >= limit).then_some((lane - operand) as usize),
        Shuffle::Down => lane + operand,
        Shuffle::Butterfly => lane ^ operand,
        Shuffle::Index => (lane & segment) | (operand & !segment),
    };
    (source <= limit).then_some(source as usize)
}
