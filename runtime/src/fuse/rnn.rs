//! Recurrent cells and networks whose weights are constants, which are packed once.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use unjit_cpu::gemm::{Epilogue, Matrix, Packed, gemm};
use unjit_cpu::rnn::{Cell, Direction, GateWeights, run_cell, run_sequence};
use unjit_graph::DType;
use unjit_graph::ops::RnnOp;

use super::{At, Editor};
use crate::ir::{Fused, Op};
use crate::ops::rnn::{Layer, Network, Weights, split_state};
use crate::ops::{self, Args};
use crate::{Buffer, Context, Result, Tensor, Value};

/// The steps keep the inputs of the plain op, which runs whenever the kernels do not fit.
pub(super) fn pack(e: &mut Editor, at: At) -> Result<()> {
    let step: Arc<dyn Fused> = if let Some((cell, weights)) = constant_cell(e, at) {
        let input = gate_weights(e, cell, &weights.input, &weights.input_bias)?;
        Arc::new(PackedCell { cell, input, hidden: gate_weights(e, cell, &weights.hidden, &weights.hidden_bias)? })
    } else if let Some((network, weights)) = constant_network(e, at) {
        let directions = weights.iter().map(|weights| PackedDirection::new(e, network.cell, weights));
        Arc::new(PackedNetwork { network, directions: directions.collect::<Result<_>>()? })
    } else {
        return Ok(());
    };
    e.replace(at, Op::Fused(step), e.node(at).inputs.clone());
    Ok(())
}

fn constant_cell(e: &Editor, at: At) -> Option<(Cell, Weights)> {
    let [cell, _, _, input, hidden, input_bias, hidden_bias] = e.inputs_of(at, RnnOp::Cell)?;
    let (cell, input, hidden) = (e.get(cell)?, e.get(input)?, e.get(hidden)?);
    let weights =
        Weights { input, hidden, input_bias: e.get(input_bias)?, hidden_bias: e.get(hidden_bias)?, projection: None };
    can_pack(cell, &weights).then_some((cell, weights))
}

fn constant_network(e: &Editor, at: At) -> Option<(Network, Vec<Weights>)> {
    let [cell, _, _, _, flat, biased, layers, both] = e.inputs_of(at, RnnOp::Network)?;
    let flat: Vec<Tensor> = e.get(flat)?;
    let (network, weights) =
        Weights::of_network(e.get(cell)?, &flat, e.get(biased)?, e.get(layers)?, e.get(both)?).ok()?;
    weights.iter().all(|weights| can_pack(network.cell, weights)).then_some((network, weights))
}

fn can_pack(cell: Cell, weights: &Weights) -> bool {
    let (&[rows, (1..)], &[hidden_rows, units @ (1..)]) = (weights.input.sizes(), weights.hidden.sizes()) else {
        return false;
    };
    let mut biases = weights.input_bias.iter().chain(&weights.hidden_bias);
    weights.projection.is_none()
        && [rows, hidden_rows] == [cell.gates() * units; 2]
        && [weights.input.dtype(), weights.hidden.dtype()] == [DType::F32; 2]
        && biases.all(|bias| bias.sizes() == [rows] && bias.dtype() == DType::F32)
}

fn gate_weights(e: &Editor, cell: Cell, weight: &Tensor, bias: &Option<Tensor>) -> Result<Arc<GateWeights>> {
    let sources: Vec<_> = std::iter::once(weight).chain(bias).collect();
    e.packed.get(&sources, &[cell as u64], || {
        let bias = bias.as_ref().map(|bias| e.cx.to_vec::<f32>(bias)).transpose()?;
        Ok(GateWeights::new(cell, e.cx.contiguous(weight)?.elements()?, weight.size(1)?, bias.as_deref()))
    })
}

struct PackedCell {
    cell: Cell,
    input: Arc<GateWeights>,
    hidden: Arc<GateWeights>,
}

impl Fused for PackedCell {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        let (x, [hidden, memory]): (&Tensor, _) = (args.get(1)?, split_state(self.cell, args.get(2)?)?);
        let sizes = [x.size(0)?, self.hidden.units()];
        let fits = |x: &Tensor, width| x.dtype() == DType::F32 && x.sizes() == [sizes[0], width];
        if !(fits(x, self.input.depth()) && fits(&hidden, sizes[1]) && fits(&memory, sizes[1])) {
            return ops::run(cx, RnnOp::Cell.into(), args.values);
        }
        let (mut output, mut kept) = (Buffer::new(&sizes)?, Buffer::new(&sizes)?);
        kept.copy_from_slice(cx.contiguous(&memory)?.elements()?);
        let (x, hidden) = (cx.contiguous(x)?, cx.contiguous(&hidden)?);
        run_cell(cx.threads, (x.elements()?, &self.input), (hidden.elements()?, &self.hidden), &mut kept, &mut output);
        cx.count_flops(2 * self.cell.gates() * sizes[1] * (x.numel() + hidden.numel()));
        let output = Tensor::new(output, &sizes)?;
        Ok(if self.cell == Cell::Lstm { (output, Tensor::new(kept, &sizes)?).into() } else { output.into() })
    }
}

impl fmt::Display for PackedCell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("packed_rnn_cell")
    }
}

struct PackedDirection {
    input: Arc<InputWeights>,
    input_bias: Option<Vec<f32>>,
    hidden: Arc<GateWeights>,
}

/// A type of its own, which keeps it apart from other packings of the same tensor.
struct InputWeights(Packed);

impl PackedDirection {
    fn new(e: &Editor, cell: Cell, weights: &Weights) -> Result<Self> {
        let input = e.packed.get(&[&weights.input], &[], || {
            let weight = e.cx.contiguous(&weights.input)?;
            let (gates, depth) = (weight.size(0)?, weight.size(1)?);
            Ok(InputWeights(Packed::new(Matrix::new(weight.elements()?, gates, depth, depth).transposed())))
        })?;
        let input_bias = weights.input_bias.as_ref().map(|bias| e.cx.to_vec(bias)).transpose()?;
        Ok(Self { input, input_bias, hidden: gate_weights(e, cell, &weights.hidden, &weights.hidden_bias)? })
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

struct PackedNetwork {
    network: Network,
    directions: Vec<PackedDirection>,
}

impl PackedNetwork {
    fn run_layer(&self, cx: &Context, layer: Layer) -> Result<()> {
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

impl Fused for PackedNetwork {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        let x: &Tensor = args.get(1)?;
        if x.dtype() != DType::F32 {
            return ops::run(cx, RnnOp::Network.into(), args.values);
        }
        self.network.run(cx, x, args.get(2)?, args.get(3)?, &|layer| self.run_layer(cx, layer))
    }
}

impl fmt::Display for PackedNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("packed_rnn")
    }
}
