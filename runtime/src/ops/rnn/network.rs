//! Layers of cells over whole sequences.

use unjit_cpu::rnn::Cell;

use super::cell::{Product, update};
use super::{batch_sizes_of, split_state};
use crate::{Buffer, Context, MemoryFormat, Result, Tensor, Value};

#[derive(Clone, Copy)]
pub(crate) struct Network {
    pub cell: Cell,
    pub layers: usize,
    pub bidirectional: bool,
    /// Whether each output goes through one more matrix.
    pub projected: bool,
}

/// The work of one layer.
pub(crate) struct Layer<'a> {
    /// The index of its first direction among those of all layers.
    pub first: usize,
    /// The rows of each step in turn.
    pub input: &'a Tensor,
    pub batch_sizes: &'a [usize],
    /// Contiguous, with sizes `[directions, batch, _]`. The layer changes both to the final state.
    pub hidden: Tensor,
    pub memory: Tensor,
    /// Contiguous, for the layer to fill. A row has the outputs of both directions.
    pub output: &'a Tensor,
}

impl Network {
    pub fn directions(self) -> usize {
        1 + usize::from(self.bidirectional)
    }

    /// Returns a tuple of the output and the tensors of the final state.
    pub fn run(
        self,
        cx: &Context,
        x: &Tensor,
        batch_sizes: Option<&Tensor>,
        state: &Value,
        run_layer: &dyn Fn(Layer) -> Result<()>,
    ) -> Result<Value> {
        let (packed_sizes, even_sizes);
        let (mut rows, batch_sizes): (_, &[usize]) = match (x.sizes(), batch_sizes) {
            ([_, _], Some(batch_sizes)) => {
                packed_sizes = batch_sizes_of(cx, x, batch_sizes)?;
                (x.clone(), &packed_sizes)
            }
            (&[steps @ (1..), batch, width], None) => {
                even_sizes = Buffer::filled(&[if batch == 0 { 1 } else { steps }], batch)?;
                (cx.reshape(x, &[steps * batch, width])?, &even_sizes)
            }
            _ => bail!("expected a sequence of one step or more, with a batch and features, not {x:?}"),
        };
        let (directions, [hidden, memory]) = (self.directions(), split_state(self.cell, state)?);
        let leading = [self.layers.saturating_mul(directions), batch_sizes[0]];
        for state in [&hidden, &memory] {
            let fits = state.rank() == 3 && state.sizes()[..2] == leading && state.dtype() == x.dtype();
            ensure!(fits, "expected a {} state whose sizes start with {leading:?}, not {state:?}", x.dtype());
        }
        ensure!(
            self.projected || hidden.sizes() == memory.sizes(),
            "the states {hidden:?} and {memory:?} differ in size"
        );

        let (hidden, memory) =
            (cx.copy(&hidden, MemoryFormat::Contiguous)?, cx.copy(&memory, MemoryFormat::Contiguous)?);
        let width = directions * hidden.size(2)?;
        for first in (0..leading[0]).step_by(directions) {
            let output = cx.empty(&[rows.size(0)?, width], x.dtype())?;
            let (hidden, memory) = (hidden.narrow(0, first, directions)?, memory.narrow(0, first, directions)?);
            run_layer(Layer { first, input: &rows, batch_sizes, hidden, memory, output: &output })?;
            rows = output;
        }
        if let &[steps, batch, _] = x.sizes() {
            rows = rows.view(&[steps, batch, width])?;
        }
        Ok(if self.cell == Cell::Lstm { (rows, hidden, memory).into() } else { (rows, hidden).into() })
    }

    /// As [`run`](Self::run), with `multiply(index, product, rows)` for each direction of each layer. It is given the
    /// input of all steps at once, and the hidden state at each step.
    pub fn run_stepwise(
        self,
        cx: &Context,
        x: &Tensor,
        batch_sizes: Option<&Tensor>,
        state: &Value,
        multiply: &dyn Fn(usize, Product, &Tensor) -> Result<Tensor>,
    ) -> Result<Value> {
        self.run(cx, x, batch_sizes, state, &|layer| {
            (0..self.directions()).try_for_each(|direction| {
                self.run_direction(cx, &layer, direction, &|product, rows| {
                    multiply(layer.first + direction, product, rows)
                })
            })
        })
    }

    fn run_direction(
        self,
        cx: &Context,
        layer: &Layer,
        direction: usize,
        multiply: &dyn Fn(Product, &Tensor) -> Result<Tensor>,
    ) -> Result<()> {
        let from_input = multiply(Product::Input, layer.input)?;
        let (hidden, memory) = (layer.hidden.select(0, direction as i64)?, layer.memory.select(0, direction as i64)?);
        let (steps, total, width) = (layer.batch_sizes.len(), layer.input.size(0)?, hidden.size(1)?);
        let output = layer.output.narrow(1, direction * width, width)?;
        let mut done = 0;
        for step in 0..steps {
            cx.poll()?;
            let rows = layer.batch_sizes[if direction == 0 { step } else { steps - 1 - step }];
            let first = if direction == 0 { done } else { total - done - rows };
            let (hidden, memory) = (hidden.narrow(0, 0, rows)?, memory.narrow(0, 0, rows)?);
            let from_hidden = multiply(Product::Hidden, &hidden)?;
            let [mut shown, kept] = update(cx, self.cell, &from_input.narrow(0, first, rows)?, &from_hidden, &memory)?;
            if self.projected {
                shown = multiply(Product::Projection, &shown)?;
                ensure!(shown.sizes() == hidden.sizes(), "the projection gives {shown:?} for the state {hidden:?}");
            }
            cx.write(&memory, &kept)?;
            cx.write(&hidden, &shown)?;
            cx.write(&output.narrow(0, first, rows)?, &shown)?;
            done += rows;
        }
        Ok(())
    }
}
