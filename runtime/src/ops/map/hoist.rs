//! Computes the small parts of a `Map` first, so that broadcasting does not repeat their work.

use smallvec::SmallVec;

use super::Map;
use crate::expr::{Expression, MAX_OPERANDS, Operand, Shape, Term, sizes_of};
use crate::{Context, Result, Tensor};

/// A term is computed apart if each of its elements is used at least this often.
const LEAST_REUSE: usize = 4;

#[derive(Clone, Copy)]
enum Input {
    Operand(usize),
    /// The result of an earlier stage.
    Stage(usize),
}

struct Stage {
    map: Map,
    inputs: Vec<Input>,
}

/// A `Map` in stages: the small parts, and last the rest.
pub struct Split(Vec<Stage>);

impl Split {
    /// Bit `i` of `small` says that term `i` is small. None if a stage would have too many operands.
    fn new(expression: &Expression, small: u64) -> Option<Split> {
        let is_small = |at: usize| small >> at & 1 != 0;
        let as_operand = |at: usize| if let Term::Operand(index) = expression.terms()[at] { Some(index) } else { None };
        let mut stages = Vec::new();
        let (rest, sources) = expression.extract(expression.root(), |at| is_small(at) || as_operand(at).is_some());
        let input = |at| {
            as_operand(at).map(Input::Operand).unwrap_or_else(|| {
                let (part, sources) = expression.extract(at, |at| as_operand(at).is_some());
                let inputs = sources.into_iter().filter_map(as_operand).map(Input::Operand).collect();
                stages.push(Stage { map: Map::new(part), inputs });
                Input::Stage(stages.len() - 1)
            })
        };
        let inputs: Vec<Input> = sources.into_iter().map(input).collect();
        (inputs.len() <= MAX_OPERANDS).then(|| {
            stages.push(Stage { map: Map::new(rest), inputs });
            Split(stages)
        })
    }
}

impl Map {
    /// Bit `i` says that term `i` is worth computing apart.
    pub(super) fn small_terms(&self, operands: &[Operand], shape: &Shape) -> Result<u64> {
        let mut small = 0;
        for (at, term) in self.expression.terms()[..self.expression.root()].iter().enumerate() {
            if !term.arguments().is_empty() {
                // The back ends compute a single element once by themselves.
                let numel: usize = sizes_of(operands, self.supports[at])?.iter().product();
                small |= u64::from((2..=shape.numel / LEAST_REUSE).contains(&numel)) << at;
            }
        }
        Ok(small)
    }

    /// None if no part is worth computing apart.
    pub(super) fn run_split(&self, cx: &Context, operands: &[Operand], shape: &Shape) -> Result<Option<Tensor>> {
        let small = self.small_terms(operands, shape)?;
        if small == 0 {
            return Ok(None);
        }
        let mut spare = None;
        let Some(Split(stages)) = self.splits.get(small, &mut spare, || Ok(Split::new(&self.expression, small)))?
        else {
            return Ok(None);
        };
        let mut results: SmallVec<[Tensor; 4]> = SmallVec::new();
        for (index, Stage { map, inputs }) in stages.iter().enumerate() {
            let operand = |input: &Input| match *input {
                Input::Operand(index) => operands[index],
                Input::Stage(index) => Operand::Tensor(&results[index]),
            };
            let inputs: SmallVec<[Operand; 8]> = inputs.iter().map(operand).collect();
            if index + 1 == stages.len() {
                return map.run_at(cx, &inputs, shape.clone()).map(Some);
            }
            let result = map.run(cx, &inputs)?;
            drop(inputs);
            results.push(result);
        }
        Ok(None)
    }
}
