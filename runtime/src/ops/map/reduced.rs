//! A `Map` that ends in a reduction.

use super::Map;
use crate::backend::Reduction;
use crate::expr::{Operand, Shape};
use crate::ops::reduce::reduced_sizes;
use crate::{Context, Result, Tensor};

/// A smaller result stays in the cache anyway.
const LARGE: usize = 32 << 10;

impl Map {
    /// As [`Context::reduce`] of the map's result.
    pub(crate) fn reduce(
        &self,
        cx: &Context,
        operands: &[Operand],
        reduction: Reduction,
        dims: &[usize],
        keep: bool,
    ) -> Result<Tensor> {
        match self.reduce_as_made(cx, operands, &Shape::of(operands)?, reduction, dims, keep)? {
            Some(result) => Ok(result),
            None => cx.reduce(reduction, &self.run(cx, operands)?, dims, keep),
        }
    }

    /// The same in one pass. None if that would be no quicker, or if the back end cannot do it.
    pub(crate) fn reduce_as_made(
        &self,
        cx: &Context,
        operands: &[Operand],
        shape: &Shape,
        reduction: Reduction,
        dims: &[usize],
        keep: bool,
    ) -> Result<Option<Tensor>> {
        let is_crosswise = || operands.iter().filter_map(Operand::tensor).any(|x| shape.cuts_across(x));
        if shape.numel < LARGE || !shape.is_flat && (is_crosswise() || self.small_terms(operands, shape)? != 0) {
            return Ok(None);
        }
        self.check_updates(operands, shape)?;
        let mut spare = None;
        let Some(compiled) = self.compiled(operands, &mut spare)? else { return Ok(None) };
        cx.backend.reduce_map(compiled, operands, shape, reduction, dims, &reduced_sizes(&shape.sizes, dims, keep))
    }
}
