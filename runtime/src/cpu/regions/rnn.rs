//! Recurrent cells and networks whose weights are constants, which are packed once.

use std::sync::Arc;

use smallvec::SmallVec;
use unjit_graph::DType;
use unjit_kernels::gemm::{Epilogue, Matrix, PackedMatrix, gemm};
use unjit_kernels::rnn::{Cell, Direction, GateWeights, run_cell, run_sequence};

use super::release_source;
use crate::backend::{CellWeights, Kernel, LayerWork, Network, WeightCache, split_state};
use crate::{Buffer, Context, Result, Tensor, Value};

fn can_pack(cell: Cell, weights: &CellWeights) -> bool {
    let (&[rows, (1..)], &[hidden_rows, units @ (1..)]) = (weights.input.sizes(), weights.hidden.sizes()) else {
        return false;
    };
    let mut biases = weights.input_bias.iter().chain(&weights.hidden_bias);
    weights.projection.is_none()
        && [rows, hidden_rows] == [cell.gates() * units; 2]
        && biases.all(|bias| bias.sizes() == [rows])
}

fn gate_weights(
    cx: &Context,
    cache: &WeightCache,
    cell: Cell,
    weight: &Tensor,
    bias: &Option<Tensor>,
) -> Result<Arc<GateWeights>> {
    let sources: Vec<_> = std::iter::once(weight).chain(bias).collect();
    cache.get(&sources, &[cell as u64], || {
        let bias = bias.as_ref().map(|bias| cx.to_vec::<f32>(bias)).transpose()?;
        let packed =
            GateWeights::new(cell, cx.contiguous_as(weight, DType::F32)?.elements()?, weight.size(1)?, bias.as_deref());
        release_source(weight);
        Ok(packed)
    })
}

pub(super) struct PackedCell {
    cell: Cell,
    input: Arc<GateWeights>,
    hidden: Arc<GateWeights>,
}

impl PackedCell {
    pub fn new(cx: &Context, cell: Cell, weights: &CellWeights, cache: &WeightCache) -> Result<Option<Self>> {
        if !can_pack(cell, weights) {
            return Ok(None);
        }
        let input = gate_weights(cx, cache, cell, &weights.input, &weights.input_bias)?;
        let hidden = gate_weights(cx, cache, cell, &weights.hidden, &weights.hidden_bias)?;
        Ok(Some(Self { cell, input, hidden }))
    }
}

impl Kernel for PackedCell {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let &[Value::Tensor(x), state] = arguments else { return Ok(None) };
        let [hidden, memory] = split_state(self.cell, state)?;
        let sizes = [x.size(0)?, self.hidden.units()];
        let fits = |x: &Tensor, width| x.dtype() == DType::F32 && x.sizes() == [sizes[0], width];
        if !(fits(x, self.input.depth()) && fits(&hidden, sizes[1]) && fits(&memory, sizes[1])) {
            return Ok(None);
        }
        let (mut output, mut kept) = (Buffer::new(&sizes)?, Buffer::new(&sizes)?);
        kept.copy_from_slice(cx.contiguous(&memory)?.elements()?);
        let (x, hidden) = (cx.contiguous(x)?, cx.contiguous(&hidden)?);
        run_cell(cx.threads, (x.elements()?, &self.input), (hidden.elements()?, &self.hidden), &mut kept, &mut output);
        cx.count_flops(2 * self.cell.gates() * sizes[1] * (x.numel() + hidden.numel()));
        let output = Tensor::new(output, &sizes)?;
        Ok(Some(if self.cell == Cell::Lstm { (output, Tensor::new(kept, &sizes)?).into() } else { output.into() }))
    }
}

struct PackedDirection {
    input: Arc<InputWeights>,
    input_bias: Option<Vec<f32>>,
    hidden: Arc<GateWeights>,
}

/// A type of its own, which keeps it apart from other packings of the same tensor.
struct InputWeights(PackedMatrix);

impl PackedDirection {
    fn new(cx: &Context, cache: &WeightCache, cell: Cell, weights: &CellWeights) -> Result<Self> {
        let input = cache.get(&[&weights.input], &[], || {
            let weight = cx.contiguous_as(&weights.input, DType::F32)?;
            let (gates, depth) = (weight.size(0)?, weight.size(1)?);
            let packed = PackedMatrix::new(Matrix::new(weight.elements()?, gates, depth, depth).transposed());
            release_source(&weights.input);
            Ok(InputWeights(packed))
        })?;
        let input_bias = weights.input_bias.as_ref().map(|bias| cx.to_vec(bias)).transpose()?;
        Ok(Self { input, input_bias, hidden: gate_weights(cx, cache, cell, &weights.hidden, &weights.hidden_bias)? })
    }

    /// The input's share of the gates, for all steps at once.
    fn gates_from(&self, cx: &Context, input: &Tensor) -> Result<Buffer<f32>> {
        let (weight, rows) = (&self.input.0, input.size(0)?);
        let mut gates = Buffer::new(&[rows, weight.columns()])?;
        let input = Matrix::new(input.elements()?, rows, weight.depth(), weight.depth());
        let epilogue = Epilogue { bias: self.input_bias.as_deref(), ..Epilogue::default() };
        gemm(cx.threads, input, weight, &mut gates, weight.columns(), &epilogue);
        cx.count_flops(2 * gates.len() * (weight.depth() + self.hidden.units()));
        Ok(gates)
    }
}

pub(super) struct PackedNetwork {
    network: Network,
    directions: Vec<PackedDirection>,
}

impl PackedNetwork {
    pub fn new(cx: &Context, network: Network, weights: &[CellWeights], cache: &WeightCache) -> Result<Option<Self>> {
        if !weights.iter().all(|weights| can_pack(network.cell, weights)) {
            return Ok(None);
        }
        let directions = weights.iter().map(|weights| PackedDirection::new(cx, cache, network.cell, weights));
        Ok(Some(Self { network, directions: directions.collect::<Result<_>>()? }))
    }

    fn run_layer(&self, cx: &Context, layer: LayerWork) -> Result<()> {
        cx.poll()?;
        let (own, input) = (&self.directions[layer.first..][..self.network.directions()], cx.contiguous(layer.input)?);
        for direction in own {
            let wanted = [direction.input.0.depth(), direction.hidden.units()];
            let given = [input.size(1)?, layer.hidden.size(2)?];
            ensure!(given == wanted, "the weights take an input and a state of widths {wanted:?}, not {given:?}");
        }
        let gates =
            own.iter().map(|direction| direction.gates_from(cx, &input)).collect::<Result<SmallVec<[_; 2]>>>()?;
        let run = |hidden: &mut [f32], memory: &mut [f32], output: &mut [f32]| {
            let each = hidden.len() / own.len();
            let states = hidden.chunks_exact_mut(each).zip(memory.chunks_exact_mut(each));
            let mut directions: SmallVec<[_; 2]> = (own.iter().zip(&gates).zip(states))
                .map(|((own, from_input), (hidden, memory))| Direction {
                    weights: &own.hidden,
                    from_input,
                    hidden,
                    memory,
                })
                .collect();
            run_sequence(cx.threads, layer.batch_sizes, &mut directions, output);
            Ok(())
        };
        layer
            .hidden
            .modify(|hidden| layer.memory.modify(|memory| layer.output.modify(|output| run(hidden, memory, output))))
    }
}

impl Kernel for PackedNetwork {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let &[Value::Tensor(x), batch_sizes, state] = arguments else { return Ok(None) };
        if x.dtype() != DType::F32 {
            return Ok(None);
        }
        self.network.run(cx, x, batch_sizes.get()?, state, &|layer| self.run_layer(cx, layer)).map(Some)
    }
}
