//! A `Map` that another kernel runs on its own results, while they are still in the cache.

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::SmallVec;
use unjit_kernels::scratch::Scratch;

use super::{TILE, TileProgram};
use crate::expr::Expression;

pub struct MapEpilogue(TileProgram);

impl MapEpilogue {
    /// None unless `map`, on this many float32 tensors, gives float32 and cannot fail.
    pub fn new(map: &Expression, operands: usize) -> Option<Self> {
        map.float32_program(operands).map(|program| MapEpilogue(TileProgram::new(&program)))
    }

    /// Replaces `values`, which are operand 0, by the result. Each of the other operands is as long, or has one value.
    pub fn run(&self, values: &mut [f32], others: &[&[f32]]) {
        let mut copy = Scratch::<f32>::new(values.len().min(TILE));
        for (index, tile) in values.chunks_mut(TILE).enumerate() {
            let len = tile.len();
            copy[..len].copy_from_slice(tile);
            let read = |operand: usize| match operand.checked_sub(1).map(|other| others[other]) {
                None => &copy[..len],
                Some(one @ [_]) => one,
                Some(all) => &all[index * TILE..][..len],
            };
            let inputs: SmallVec<[&[u8]; 8]> =
                self.0.inputs().iter().map(|input| cast_slice(read(input.operand))).collect();
            let outcome = self.0.run(&inputs, len, cast_slice_mut(tile));
            debug_assert!(outcome.is_ok());
        }
    }
}
