//! Which threads run next. Those at the earliest step go first, so threads that have parted meet again where their
//! paths do.

use std::ops::Range;

use super::Block;
use super::threads::{Threads, fill};
use crate::fault::{Result, fault};
use crate::kernel::{Poll, Step, Tally};

/// Threads by the step that they are at, with the earliest last.
#[derive(Default)]
struct Groups(Vec<(usize, Threads)>);

impl Groups {
    fn add(&mut self, step: usize, threads: Threads) {
        if !threads.is_empty() {
            match self.0.binary_search_by(|group| step.cmp(&group.0)) {
                Ok(index) => self.0[index].1 = self.0[index].1.with(&threads),
                Err(index) => self.0.insert(index, (step, threads)),
            }
        }
    }

    fn take(&mut self, step: usize) -> Threads {
        let index = self.0.iter().position(|group| group.0 == step);
        index.map(|index| self.0.remove(index).1).unwrap_or_default()
    }
}

#[derive(Default)]
struct Schedule {
    alive: Threads,
    ready: Groups,
    at_barrier: Groups,
    awaiting_warp: Groups,
}

impl Block<'_> {
    pub(super) fn run(&mut self) -> Result<()> {
        let mut schedule = Schedule { alive: Threads::first(self.registers.threads), ..Schedule::default() };
        schedule.ready.add(0, schedule.alive);
        let mut runs = Vec::new();
        while !schedule.alive.is_empty() {
            match schedule.ready.0.pop() {
                Some((mut step, threads)) => self
                    .advance(&mut step, threads, &mut runs, &mut schedule)
                    .map_err(|fault| fault.within(format_args!("line {} of the PTX", self.kernel.lines[step])))?,
                None => self.release(&mut runs, &mut schedule)?,
            }
        }
        Ok(())
    }

    /// Runs some threads until they part, wait, or reach others.
    fn advance(
        &mut self,
        at: &mut usize,
        threads: Threads,
        runs: &mut Vec<Range<usize>>,
        schedule: &mut Schedule,
    ) -> Result<()> {
        let (kernel, registers) = (self.kernel, self.registers);
        let others = schedule.ready.0.last().map_or(usize::MAX, |group| group.0);
        threads.fill_runs(runs);
        while *at < others {
            let mut next = *at + 1;
            match &kernel.steps[*at] {
                Step::Compute { operation, target, sources } => {
                    operation(registers.column(*target), sources.map(|source| registers.column(source)), runs);
                }
                Step::Load { access, target, signed } => self.load(*access, *target, *signed, runs)?,
                Step::Store { access, source } => self.store(*access, *source, runs)?,
                Step::Atomic { access, target, sources, update } => {
                    self.atomic(*access, *target, *sources, update, runs)?;
                }
                Step::Branch { condition, label } => {
                    let taken = condition.map_or(threads, |(p, value)| threads.having(registers.column(p), value));
                    if taken == threads {
                        next = kernel.labels[*label];
                    } else if !taken.is_empty() {
                        schedule.ready.add(kernel.labels[*label], taken);
                        schedule.ready.add(next, threads.without(&taken));
                        return Ok(());
                    }
                }
                Step::Warp { .. } => return self.meet_warps(*at, threads, schedule),
                Step::Barrier(_) => {
                    schedule.at_barrier.add(*at, threads);
                    return Ok(());
                }
                Step::Exit => {
                    schedule.alive = schedule.alive.without(&threads);
                    return Ok(());
                }
                Step::Trap => return Err(fault!(LaunchFailed, "the kernel trapped")),
                Step::FailAssertion => return Err(fault!(Assert, "the kernel failed an assertion")),
            }
            *at = next;
        }
        schedule.ready.add(*at, threads);
        Ok(())
    }

    fn meet_warps(&self, at: usize, arriving: Threads, schedule: &mut Schedule) -> Result<()> {
        if let Step::Warp { members, exchange } = &self.kernel.steps[at] {
            let present = arriving.with(&schedule.awaiting_warp.take(at));
            let done = self.exchange(exchange, *members, &present, &schedule.alive)?;
            schedule.awaiting_warp.add(at, present.without(&done));
            schedule.ready.add(at + 1, done);
        }
        Ok(())
    }

    /// Lets threads go on when all are waiting.
    fn release(&mut self, runs: &mut Vec<Range<usize>>, schedule: &mut Schedule) -> Result<()> {
        // Those that a warp was waiting for may have exited.
        for (at, threads) in std::mem::take(&mut schedule.awaiting_warp).0 {
            self.meet_warps(at, threads, schedule)?;
        }
        if !schedule.ready.0.is_empty() {
            return Ok(());
        }
        let (&[(at, threads)], []) = (&schedule.at_barrier.0[..], &schedule.awaiting_warp.0[..]) else {
            let waiting = schedule.at_barrier.0.iter().chain(&schedule.awaiting_warp.0);
            let lines: Vec<_> = waiting.map(|group| self.kernel.lines[group.0]).collect();
            return Err(fault!(LaunchFailed, "divergent barrier: threads wait at lines {lines:?} of the PTX"));
        };
        if let Step::Barrier(Some(Poll { tally, target, predicate })) = self.kernel.steps[at] {
            let agreeing = threads.having(self.registers.column(predicate), true);
            let result = match tally {
                Tally::All => u32::from(agreeing == threads),
                Tally::Any => u32::from(!agreeing.is_empty()),
                Tally::Count | Tally::Ballot => agreeing.0.iter().map(|word| word.count_ones()).sum(),
            };
            threads.fill_runs(runs);
            fill(self.registers.column(target), runs, result.into());
        }
        self.shared.pass_barrier();
        self.global.clock.pass_barrier(self.registers.threads);
        schedule.ready.add(at + 1, schedule.at_barrier.take(at));
        Ok(())
    }
}
