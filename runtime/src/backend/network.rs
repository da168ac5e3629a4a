//! A recurrent network's arguments, and the loop over its layers, which the plain op and the back ends share.

use unjit_graph::DType;
use unjit_kernels::rnn::Cell;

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
pub(crate) struct LayerWork<'a> {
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
    /// Splits PyTorch's flat list, and finds the network that it describes.
    pub fn with_weights(
        cell: Cell,
        flat: &[Tensor],
        biased: bool,
        layers: usize,
        bidirectional: bool,
    ) -> Result<(Network, Vec<CellWeights>)> {
        let (count, plain) = (layers.saturating_mul(1 + usize::from(bidirectional)), if biased { 4 } else { 2 });
        let projected = cell == Cell::Lstm && count.checked_mul(plain + 1) == Some(flat.len());
        let each = plain + usize::from(projected);
        ensure!(
            count > 0 && count.checked_mul(each) == Some(flat.len()),
            "{} weights do not make {layers} layers",
            flat.len()
        );
        let gather = |own: &[Tensor]| CellWeights {
            input: own[0].clone(),
            hidden: own[1].clone(),
            input_bias: biased.then(|| own[2].clone()),
            hidden_bias: biased.then(|| own[3].clone()),
            projection: own.get(plain).cloned(),
        };
        Ok((Network { cell, layers, bidirectional, projected }, flat.chunks(each).map(gather).collect()))
    }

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
        run_layer: &dyn Fn(LayerWork) -> Result<()>,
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
            run_layer(LayerWork { first, input: &rows, batch_sizes, hidden, memory, output: &output })?;
            rows = output;
        }
        if let &[steps, batch, _] = x.sizes() {
            rows = rows.view(&[steps, batch, width])?;
        }
        Ok(if self.cell == Cell::Lstm { (rows, hidden, memory).into() } else { (rows, hidden).into() })
    }
}

/// The weights of one direction of one layer.
#[derive(Clone)]
pub(crate) struct CellWeights {
    pub input: Tensor,
    pub hidden: Tensor,
    pub input_bias: Option<Tensor>,
    pub hidden_bias: Option<Tensor>,
    pub projection: Option<Tensor>,
}

/// The last output of a cell, and its memory, which for all but an LSTM is the same.
pub(crate) fn split_state(cell: Cell, state: &Value) -> Result<[Tensor; 2]> {
    if cell != Cell::Lstm {
        return Ok([state.get()?, state.get()?]);
    }
    let pair = state.with_items(|items| match items {
        [Value::Tensor(hidden), Value::Tensor(memory)] => Some([hidden.clone(), memory.clone()]),
        _ => None,
    });
    pair.flatten().ok_or_else(|| invalid!("the state of an LSTM must be two tensors"))
}

/// Lengths or batch sizes, which are above zero and never grow.
pub(crate) fn descending_counts(cx: &Context, counts: &Tensor, name: &str) -> Result<Vec<usize>> {
    let is_list = counts.rank() == 1 && counts.dtype() == DType::I64 && counts.numel() > 0;
    ensure!(is_list, "{name} must be a vector of int64 that is not empty, not {counts:?}");
    let counts = cx.to_vec::<i64>(counts)?;
    ensure!(counts.iter().all(|&count| count > 0), "all {name} must be greater than 0");
    ensure!(counts.is_sorted_by(|a, b| a >= b), "{name} must be sorted in decreasing order");
    Ok(counts.into_iter().map(|count| count as usize).collect())
}

/// The batch sizes of a packed sequence, checked against its rows.
pub(crate) fn batch_sizes_of(cx: &Context, packed: &Tensor, batch_sizes: &Tensor) -> Result<Vec<usize>> {
    let batch_sizes = descending_counts(cx, batch_sizes, "batch sizes")?;
    let rows = batch_sizes.iter().fold(0usize, |rows, &size| rows.saturating_add(size));
    ensure!(rows == packed.size(0)?, "the batch sizes add up to {rows}, but the packed sequence is {packed:?}");
    Ok(batch_sizes)
}

impl CellWeights {
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        let optional = [&self.input_bias, &self.hidden_bias, &self.projection];
        [&self.input, &self.hidden].into_iter().chain(optional.into_iter().flatten())
    }
}
