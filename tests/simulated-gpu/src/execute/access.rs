//! Loads, stores and atomics, with a loop for each size so that the checks compile to a few instructions.

use std::ops::Range;

use super::threads::fill;
use super::{Block, Registers};
use crate::fault::{Code, Fault, Result};
use crate::kernel::{Access, Register, Runs, Update};
use crate::memory::{Violation, bounded, read_value, resolve, write_value};
use crate::ptx::Space;

type Checked<T> = std::result::Result<T, Violation>;

macro_rules! by_size {
    ($size:expr, $block:ident.$method:ident $arguments:tt) => {
        match $size {
            1 => $block.$method::<1> $arguments,
            2 => $block.$method::<2> $arguments,
            4 => $block.$method::<4> $arguments,
            _ => $block.$method::<8> $arguments,
        }
    };
}

impl Block<'_> {
    pub(super) fn load(&mut self, access: Access, target: Register, signed: bool, runs: &Runs) -> Result<()> {
        by_size!(access.size, self.load_each(access, target, signed, runs))
    }

    pub(super) fn store(&mut self, access: Access, source: Register, runs: &Runs) -> Result<()> {
        by_size!(access.size, self.store_each(access, source, runs))
    }

    pub(super) fn atomic(
        &mut self,
        access: Access,
        target: Register,
        sources: [Register; 2],
        update: &Update,
        runs: &Runs,
    ) -> Result<()> {
        by_size!(access.size, self.update_each(access, target, sources, update, runs))
    }

    fn load_each<const N: usize>(&mut self, access: Access, target: Register, signed: bool, runs: &Runs) -> Result<()> {
        let (registers, target) = (self.registers, self.registers.column(target));
        let sign = u64::from(signed) << (8 * N - 1);
        let set = |thread: usize, value: u64| target[thread].set((value ^ sign).wrapping_sub(sign));
        match access.space {
            // Every thread reads the same bytes.
            Space::Param if access.is_fixed => {
                let mut value = 0;
                each(registers, "load", access, std::slice::from_ref(&(0..1)), |_, address| {
                    self.argument::<N>(address).map(|bits| value = (bits ^ sign).wrapping_sub(sign))
                })?;
                fill(target, runs, value);
                Ok(())
            }
            Space::Global if access.is_volatile => each(registers, "load", access, runs, |thread, address| {
                self.global.update::<N>(address, |old| old).map(|value| set(thread, value))
            }),
            Space::Global => each(registers, "load", access, runs, |thread, address| {
                self.global.load::<N>(address, thread).map(|value| set(thread, value))
            }),
            Space::Shared => each(registers, "load", access, runs, |thread, address| {
                self.shared.load::<N>(address, thread).map(|value| set(thread, value))
            }),
            space => each(registers, "load", access, runs, |thread, address| {
                self.load_one::<N>(space, address, thread).map(|value| set(thread, value))
            }),
        }
    }

    fn store_each<const N: usize>(&mut self, access: Access, source: Register, runs: &Runs) -> Result<()> {
        let source = self.registers.column(source);
        if access.is_volatile && access.space == Space::Global {
            return each(self.registers, "store", access, runs, |thread, address| {
                self.global.upload(address, &source[thread].get().to_le_bytes()[..N])
            });
        }
        each(self.registers, "store", access, runs, |thread, address| {
            self.store_one::<N>(access.space, address, thread, source[thread].get())
        })
    }

    fn update_each<const N: usize>(
        &mut self,
        access: Access,
        target: Register,
        sources: [Register; 2],
        update: &Update,
        runs: &Runs,
    ) -> Result<()> {
        let [target, a, b] = [target, sources[0], sources[1]].map(|register| self.registers.column(register));
        each(self.registers, "atomic update", access, runs, |thread, address| {
            let update = |old| update(old, a[thread].get(), b[thread].get());
            target[thread].set(match specific(access.space, address) {
                (Space::Shared, address) => self.shared.update::<N>(address, update)?,
                (_, address) => self.global.update::<N>(address, update)?,
            });
            Ok(())
        })
    }

    #[inline(always)]
    fn load_one<const N: usize>(&mut self, space: Space, address: u64, thread: usize) -> Checked<u64> {
        match specific(space, address) {
            (Space::Shared, address) => self.shared.load::<N>(address, thread),
            (Space::Local, address) => Ok(read_value(&self.local[self.in_frame(address, N, thread)?])),
            (Space::Param, address) => self.argument::<N>(address),
            (_, address) => self.global.load::<N>(address, thread),
        }
    }

    #[inline(always)]
    fn store_one<const N: usize>(&mut self, space: Space, address: u64, thread: usize, value: u64) -> Checked<()> {
        match specific(space, address) {
            (Space::Shared, address) => self.shared.store::<N>(address, thread, value),
            (Space::Local, address) => {
                self.in_frame(address, N, thread).map(|at| write_value(&mut self.local[at], value))
            }
            (Space::Param, _) => Err(Violation::ReadOnly),
            (_, address) => self.global.store::<N>(address, thread, value),
        }
    }

    #[inline(always)]
    fn argument<const N: usize>(&self, address: u64) -> Checked<u64> {
        Ok(read_value(&self.arguments[bounded(address, N, self.arguments.len())?]))
    }

    #[inline(always)]
    fn in_frame(&self, address: u64, len: usize, thread: usize) -> Checked<Range<usize>> {
        let start = thread * self.kernel.frame + bounded(address, len, self.kernel.frame)?.start;
        Ok(start..start + len)
    }
}

#[inline(always)]
fn specific(space: Space, address: u64) -> (Space, u64) {
    if space == Space::Generic { resolve(address) } else { (space, address) }
}

#[inline(always)]
fn each(
    registers: Registers,
    verb: &str,
    access: Access,
    runs: &Runs,
    mut f: impl FnMut(usize, u64) -> Checked<()>,
) -> Result<()> {
    let bases = registers.column(access.base);
    for run in runs {
        for (thread, base) in run.clone().zip(&bases[run.clone()]) {
            let address = base.get().wrapping_add(access.offset);
            let aligned = address & (access.align as u64 - 1) == 0;
            if let Err(violation) = if aligned { f(thread, address) } else { Err(Violation::Misaligned) } {
                return Err(describe(violation, verb, access, thread, address));
            }
        }
    }
    Ok(())
}

#[cold]
fn describe(violation: Violation, verb: &str, access: Access, thread: usize, address: u64) -> Fault {
    let code = match violation {
        Violation::Misaligned => Code::MisalignedAddress,
        Violation::Uninitialised | Violation::MissingBarrier | Violation::Race => Code::LaunchFailed,
        _ => Code::IllegalAddress,
    };
    let space = match specific(access.space, address).0 {
        Space::Shared => "shared",
        Space::Local => "local",
        Space::Param => "parameter",
        Space::Global | Space::Generic => "global",
    };
    Fault {
        code,
        detail: format!("thread {thread}: {space} {verb} of {} bytes at {address:#x}: {violation}", access.align),
    }
}
