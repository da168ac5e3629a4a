//! A storage's bytes on a GPU. They cross to or from the host only when the side that is read is out of date.

use std::cell::Cell;

use unjit_driver::{Device, Memory};

use super::allocator::Charge;
use crate::{Error, Result};

thread_local! {
    /// Two arguments may share memory, so a write to one outdates the copies of all.
    static WRITES_TO_LOANS: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn note_write_to_loan() {
    WRITES_TO_LOANS.set(WRITES_TO_LOANS.get() + 1);
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Host,
    Device,
}

#[derive(Clone, Copy, PartialEq)]
enum Newest {
    Only(Side),
    Both { writes_to_loans: u64 },
}

pub(super) struct Mirror {
    pub memory: Memory,
    newest: Newest,
    /// Whether the memory is a caller's, who wants to see the writes.
    pub writes_through: bool,
    _charge: Option<Charge>,
}

impl Mirror {
    /// For a new tensor.
    pub fn new(device: &'static Device, len: usize) -> Result<Mirror> {
        let (_charge, memory) = (Some(Charge::new(len)?), device.allocate(len).map_err(Error::of_device)?);
        Ok(Mirror { memory, newest: Newest::Only(Side::Device), writes_through: false, _charge })
    }

    /// For what the host holds, which is an argument, a weight, or counted against the call's limit already.
    pub fn of_host(device: &'static Device, len: usize, is_weight: bool) -> Result<Mirror> {
        let memory = if is_weight { device.allocate_lasting(len) } else { device.allocate_for_upload(len) };
        let memory = memory.map_err(Error::of_device)?;
        Ok(Mirror { memory, newest: Newest::Only(Side::Host), writes_through: false, _charge: None })
    }

    pub fn lent(memory: Memory, writes_through: bool) -> Mirror {
        Mirror { memory, newest: Newest::Only(Side::Device), writes_through, _charge: None }
    }

    /// `is_copy_of_loan` says that the other side is a caller's memory.
    pub fn is_current(&self, side: Side, is_copy_of_loan: bool) -> bool {
        match self.newest {
            Newest::Only(newest) => newest == side,
            Newest::Both { writes_to_loans } => !is_copy_of_loan || writes_to_loans == WRITES_TO_LOANS.get(),
        }
    }

    pub fn note_write(&mut self, side: Side) {
        self.newest = Newest::Only(side);
    }

    pub fn upload(&mut self, bytes: &[u8]) -> Result<()> {
        self.memory.upload(bytes).map_err(Error::of_device)?;
        self.newest = Newest::Both { writes_to_loans: WRITES_TO_LOANS.get() };
        Ok(())
    }

    pub fn download(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.memory.download(bytes).map_err(Error::of_device)?;
        self.newest = Newest::Both { writes_to_loans: WRITES_TO_LOANS.get() };
        Ok(())
    }

    /// Replaces a caller's memory by a copy.
    pub fn make_own(&mut self) -> Result<()> {
        if self.memory.is_borrowed() {
            (self.memory, self.writes_through) = (self.memory.duplicate().map_err(Error::of_device)?, false);
            self.note_write(Side::Device);
        }
        Ok(())
    }

    /// Lets go of a caller's memory with no copy.
    pub fn abandon(&mut self) {
        (self.memory, self.writes_through) = (Memory::empty(self.memory.device()), false);
        self.note_write(Side::Host);
    }
}
