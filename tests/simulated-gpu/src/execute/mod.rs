//! Runs a grid, a block at a time.

mod access;
mod schedule;
mod threads;
mod warp;

use std::cell::Cell;

use crate::fault::Result;
use crate::kernel::{Column, Kernel, Preset, Register};
use crate::launch::Launch;
use crate::memory::{GlobalMemory, POISON, SharedMemory};

#[derive(Clone, Copy)]
struct Registers<'a> {
    cells: &'a Column,
    threads: usize,
}

impl<'a> Registers<'a> {
    fn column(self, register: Register) -> &'a Column {
        &self.cells[register * self.threads..][..self.threads]
    }
}

struct Block<'a> {
    kernel: &'a Kernel,
    registers: Registers<'a>,
    arguments: &'a [u8],
    global: &'a mut GlobalMemory,
    shared: SharedMemory,
    /// A frame for each thread.
    local: Vec<u8>,
}

/// `scratch` holds the registers. It is kept between launches, since fresh pages cost more than a small launch does.
pub fn run(kernel: &Kernel, launch: &Launch, global: &mut GlobalMemory, scratch: &mut Vec<u64>) -> Result<()> {
    let threads = launch.block.iter().product();
    scratch.resize(scratch.len().max(kernel.registers * threads), 0);
    let registers = Registers { cells: Cell::from_mut(&mut scratch[..]).as_slice_of_cells(), threads };
    for &(preset, register) in &kernel.presets {
        let column = registers.column(register);
        match preset {
            Preset::Constant(value) => set(column, |_| value as usize),
            Preset::Thread(axis) => set(column, |thread| position(thread, launch.block)[axis]),
            Preset::BlockSize(axis) => set(column, |_| launch.block[axis]),
            Preset::GridSize(axis) => set(column, |_| launch.grid[axis]),
            Preset::Lane => set(column, |thread| thread % 32),
            Preset::Block(_) => {}
        }
    }
    let (shared, local) = (SharedMemory::new(&kernel.shared, launch.shared), vec![0; kernel.frame * threads]);
    let mut block = Block { kernel, registers, arguments: &launch.arguments, global, shared, local };
    // Last to first, so that a kernel which counts on the natural order goes wrong.
    for number in (0..launch.grid.iter().product()).rev() {
        let place = position(number, launch.grid);
        for &(preset, register) in &kernel.presets {
            if let Preset::Block(axis) = preset {
                set(registers.column(register), |_| place[axis]);
            }
        }
        block.shared.start_block();
        block.global.clock.start_block(threads);
        block.local.fill(POISON);
        block.run().map_err(|fault| fault.within(format_args!("block {place:?}")))?;
    }
    Ok(())
}

fn set(column: &Column, value_of_thread: impl Fn(usize) -> usize) {
    column.iter().enumerate().for_each(|(thread, register)| register.set(value_of_thread(thread) as u64));
}

fn position(number: usize, [x, y, _]: [usize; 3]) -> [usize; 3] {
    [number % x, number / x % y, number / x / y]
}
