//! Recurrent cells and networks whose weights are constants. A step of a layer is one launch, and works in float32.

use std::sync::Arc;

use smallvec::SmallVec;
use unjit_graph::DType;
use unjit_kernels::rnn::Cell;

use crate::backend::{CellWeights, Kernel, LayerWork, Network, WeightCache, split_state};
use crate::cuda::Cuda;
use crate::cuda::format::format_of;
use crate::cuda::operands::Operands;
use crate::cuda::rnn::RecurrentStep;
use crate::{Context, MemoryFormat, Result, Tensor, Value};

/// A step's kernel reads the weights once for every few rows. With more rows than this, a matrix product goes first.
const MOST_FUSED_ROWS: usize = 64;

/// Contiguous float32 weights.
struct WideWeights(CellWeights);

/// None unless they make a cell with no projection, in one dtype that the kernels take.
fn widen(cuda: Cuda, cell: Cell, weights: &CellWeights, cache: &WeightCache) -> Result<Option<Arc<WideWeights>>> {
    let CellWeights { input, hidden, input_bias, hidden_bias, projection } = weights;
    let (&[rows, (1..)], &[hidden_rows, units @ (1..)], None) = (input.sizes(), hidden.sizes(), projection) else {
        return Ok(None);
    };
    let all: Vec<_> = [input, hidden].into_iter().chain(input_bias).chain(hidden_bias).collect();
    let fits = [rows, hidden_rows] == [cell.gates() * units; 2]
        && all[2..].iter().all(|bias| bias.sizes() == [rows])
        && all.iter().all(|each| each.dtype() == input.dtype() && format_of(each.dtype()).is_some());
    let wide = |x: &Tensor| cuda.constant_as(x, DType::F32);
    let make = || {
        let [input_bias, hidden_bias] = [input_bias, hidden_bias].map(|bias| bias.as_ref().map(wide).transpose());
        let (input, hidden, input_bias, hidden_bias) = (wide(input)?, wide(hidden)?, input_bias?, hidden_bias?);
        Ok(WideWeights(CellWeights { input, hidden, input_bias, hidden_bias, projection: None }))
    };
    fits.then(|| cache.get(&all, &[input_bias.is_some().into()], make)).transpose()
}

impl Cuda {
    /// `x @ weight.T + bias`.
    fn gates(&self, x: &Tensor, weight: &Tensor, bias: &Option<Tensor>) -> Result<Tensor> {
        let columns = weight.transpose(0, 1)?;
        let operands = Operands::plain(x, &columns, bias.as_ref());
        self.multiply_in_library(operands)?.map_or_else(|| self.multiply(operands), Ok)
    }

    /// The product with the last output, if that has too many rows to leave to the step's kernel.
    fn gates_of_many(&self, last: &Tensor, weights: &CellWeights) -> Result<Option<Tensor>> {
        (last.sizes()[0] > MOST_FUSED_ROWS).then(|| self.gates(last, &weights.hidden, &weights.hidden_bias)).transpose()
    }
}

pub(super) struct FusedCell {
    cuda: Cuda,
    cell: Cell,
    dtype: DType,
    weights: Arc<WideWeights>,
}

impl FusedCell {
    pub fn new(cuda: Cuda, cell: Cell, weights: &CellWeights, cache: &WeightCache) -> Result<Option<Self>> {
        let dtype = weights.input.dtype();
        Ok(widen(cuda, cell, weights, cache)?.map(|weights| FusedCell { cuda, cell, dtype, weights }))
    }
}

impl Kernel for FusedCell {
    fn run(&self, _: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let &[Value::Tensor(x), state] = arguments else { return Ok(None) };
        let (cuda, WideWeights(weights), [hidden, memory]) =
            (self.cuda, &*self.weights, split_state(self.cell, state)?);
        let sizes = [x.size(0)?, weights.hidden.sizes()[1]];
        let fits = |x: &Tensor, width| x.dtype() == self.dtype && x.sizes() == [sizes[0], width];
        if !(fits(x, weights.input.sizes()[1]) && fits(&hidden, sizes[1]) && fits(&memory, sizes[1])) {
            return Ok(None);
        }
        let initial = &cuda.contiguous_as(&hidden, DType::F32)?;
        let (output, kept) = (cuda.output(DType::F32, &sizes)?, cuda.output(DType::F32, &sizes)?);
        let step = RecurrentStep {
            from_input: cuda.gates(&cuda.cast(x, DType::F32)?, &weights.input, &weights.input_bias)?,
            from_hidden: cuda.gates_of_many(initial, weights)?,
            weight: &weights.hidden,
            bias: weights.hidden_bias.as_ref(),
            last: None,
            initial,
            output: output.clone(),
            hidden: None,
            memory: if self.cell == Cell::Lstm { &cuda.contiguous_as(&memory, DType::F32)? } else { initial },
            kept: &kept,
        };
        cuda.recurrent_step(self.cell, &[step])?;
        let output = cuda.cast(&output, self.dtype)?;
        Ok(Some(if self.cell == Cell::Lstm { (output, cuda.cast(&kept, self.dtype)?).into() } else { output.into() }))
    }
}

pub(super) struct FusedNetwork {
    cuda: Cuda,
    network: Network,
    dtype: DType,
    directions: Vec<Arc<WideWeights>>,
}

/// One direction of a layer, part of the way through a sequence.
struct Progress<'a> {
    weights: &'a CellWeights,
    from_input: Tensor,
    /// Its columns of the layer's output.
    output: Tensor,
    /// A step writes the state while other threads still read it, so the first reads a copy.
    initial: Tensor,
    hidden: Tensor,
    memory: Tensor,
    rows_done: usize,
    last: Option<Tensor>,
}

impl Progress<'_> {
    fn next_step(&mut self, cuda: Cuda, rows: usize, is_backward: bool) -> Result<RecurrentStep<'_>> {
        let first = if is_backward { self.output.sizes()[0] - self.rows_done - rows } else { self.rows_done };
        let output = self.output.narrow(0, first, rows)?;
        let last = self.last.replace(output.clone());
        self.rows_done += rows;
        // Going backward through packed sequences, some rows start at a later step than others.
        let from_hidden = match last.as_ref().unwrap_or(&self.initial) {
            start if start.sizes()[0] >= rows => cuda.gates_of_many(&start.narrow(0, 0, rows)?, self.weights)?,
            _ => None,
        };
        Ok(RecurrentStep {
            from_input: self.from_input.narrow(0, first, rows)?,
            from_hidden,
            weight: &self.weights.hidden,
            bias: self.weights.hidden_bias.as_ref(),
            last,
            initial: &self.initial,
            output,
            hidden: Some(&self.hidden),
            memory: &self.memory,
            kept: &self.memory,
        })
    }
}

impl FusedNetwork {
    pub fn new(cuda: Cuda, network: Network, weights: &[CellWeights], cache: &WeightCache) -> Result<Option<Self>> {
        let dtype = weights[0].input.dtype();
        let widen =
            |own: &CellWeights| Ok(widen(cuda, network.cell, own, cache)?.filter(|_| own.input.dtype() == dtype));
        let directions = weights.iter().map(widen).collect::<Result<Option<_>>>()?;
        Ok(directions.map(|directions| FusedNetwork { cuda, network, dtype, directions }))
    }

    fn run_layer(&self, cx: &Context, layer: LayerWork) -> Result<()> {
        let (initial, units) = (cx.copy(&layer.hidden, MemoryFormat::Contiguous)?, layer.hidden.size(2)?);
        let start = |direction: usize| {
            let WideWeights(weights) = &*self.directions[layer.first + direction];
            let (wanted, given) = ([weights.input.size(1)?, weights.hidden.size(1)?], [layer.input.size(1)?, units]);
            ensure!(given == wanted, "the weights take an input and a state of widths {wanted:?}, not {given:?}");
            let own = |state: &Tensor| state.select(0, direction as i64);
            Ok(Progress {
                weights,
                from_input: self.cuda.gates(layer.input, &weights.input, &weights.input_bias)?,
                output: layer.output.narrow(1, direction * units, units)?,
                initial: own(&initial)?,
                hidden: own(&layer.hidden)?,
                memory: own(&layer.memory)?,
                rows_done: 0,
                last: None,
            })
        };
        let mut directions = (0..self.network.directions()).map(start).collect::<Result<SmallVec<[_; 2]>>>()?;
        for (&forward, &backward) in layer.batch_sizes.iter().zip(layer.batch_sizes.iter().rev()) {
            cx.poll()?;
            let steps = directions.iter_mut().zip([(forward, false), (backward, true)]);
            let steps = steps.map(|(progress, (rows, is_backward))| progress.next_step(self.cuda, rows, is_backward));
            self.cuda.recurrent_step(self.network.cell, &steps.collect::<Result<SmallVec<[_; 2]>>>()?)?;
        }
        Ok(())
    }

    /// A tensor, or a tuple of those of a state or a result, in another dtype. None if one is not in the dtype `from`.
    fn cast(&self, value: &Value, from: DType, to: DType) -> Result<Option<Value>> {
        if let Value::Tensor(x) = value {
            return (x.dtype() == from).then(|| self.cuda.cast(x, to).map(Value::from)).transpose();
        }
        let items = value
            .with_items(|items| items.iter().map(|item| self.cast(item, from, to)).collect::<Result<Option<Vec<_>>>>());
        Ok(items.transpose()?.flatten().map(Value::tuple))
    }
}

impl Kernel for FusedNetwork {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let &[x, batch_sizes, state] = arguments else { return Ok(None) };
        let widen = |value| self.cast(value, self.dtype, DType::F32);
        let (Some(Value::Tensor(x)), Some(state)) = (widen(x)?, widen(state)?) else { return Ok(None) };
        let result = self.network.run(cx, &x, batch_sizes.get()?, &state, &|layer| self.run_layer(cx, layer))?;
        self.cast(&result, DType::F32, self.dtype)
    }
}
