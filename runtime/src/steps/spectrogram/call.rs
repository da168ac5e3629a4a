//! One call of a fused spectrogram: follows the dimensions from node to node, and runs the kernel.

use smallvec::SmallVec;
use unjit_graph::ops::arguments::{arrange, dense, linalg, reduce, tensor, view};
use unjit_graph::ops::{ArrangeOp, DenseOp, LinalgOp, ReduceOp, SpectralOp, TensorOp, ViewOp};
use unjit_graph::{DType, Primitive};
use unjit_kernels::fft::Padding;

use super::axes::{Axes, Axis};
use super::{Goal, SpectrogramStep};
use crate::backend::Order;
use crate::error::Speculative;
use crate::expr::Operand;
use crate::ir::{Op, ReplayInput, evaluate};
use crate::ops::Args;
use crate::ops::spectral::stft::{self, Stft};
use crate::{Context, Error, Ints, MemoryFormat, Result, Tensor, Value};

/// Why a call has no result from the kernel.
pub(super) enum Stop {
    /// The kernel does not take these arguments. The plain ops give the result, or PyTorch's error.
    Declined,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Failed(error)
    }
}

type Attempt<T> = Result<T, Stop>;

fn require(condition: bool) -> Attempt<()> {
    if condition { Ok(()) } else { Err(Stop::Declined) }
}

/// The outcome of checking a node's arguments. If PyTorch would refuse them, it is for the node itself to say so.
fn checked<T>(outcome: Result<T>) -> Attempt<T> {
    outcome.unless_refused()?.ok_or(Stop::Declined)
}

/// A node's result.
enum Outcome {
    /// The kernel will make it, so only its dimensions are known.
    Pending(Axes),
    /// A function of the clips' largest elements, which is small and has been computed.
    Peak(Value),
}

/// A node's inputs in this call.
#[derive(Default)]
struct Inputs<'v> {
    /// All of them, with None for those that are pending.
    values: SmallVec<[&'v Value; 12]>,
    pending: SmallVec<[&'v Axes; 2]>,
    peaks: SmallVec<[&'v Value; 2]>,
}

impl<'v> Inputs<'v> {
    fn gather(inputs: &'v [ReplayInput], arguments: &[&'v Value], outcomes: &'v [Outcome]) -> Self {
        let mut gathered = Inputs::default();
        for input in inputs {
            gathered.values.push(match *input {
                ReplayInput::Constant(ref value) => value,
                ReplayInput::Argument(index) => arguments[index],
                ReplayInput::Result(node) => match &outcomes[node] {
                    Outcome::Peak(peak) => {
                        gathered.peaks.push(peak);
                        peak
                    }
                    Outcome::Pending(axes) => {
                        gathered.pending.push(axes);
                        &Value::None
                    }
                },
            });
        }
        gathered
    }
}

/// What one call has learnt so far.
pub(super) struct Call<'c> {
    cx: &'c Context<'c>,
    goal: &'c Goal,
    signal: Tensor,
    /// The padding before the STFT: its width at the start, and its mode.
    padding: Option<(usize, Padding)>,
    stft: Option<Stft>,
    /// The order that the plain ops would leave the result in.
    order: Order,
    /// What the kernel made, as `[clips, elements]`.
    levels: Option<Tensor>,
    /// For each use of a peak, its value for each clip, as a column.
    peaks: Vec<Tensor>,
}

impl<'c> Call<'c> {
    pub fn run(cx: &'c Context<'c>, step: &'c SpectrogramStep, arguments: &[&Value]) -> Attempt<Tensor> {
        let ((first_op, first_inputs), rest) = step.replay.nodes.split_first().ok_or(Stop::Declined)?;
        let first = Inputs::gather(first_inputs, arguments, &[]);
        let signal = first.values[0].as_tensor().filter(|signal| signal.dtype() == DType::F32).ok_or(Stop::Declined)?;
        let samples = Axes::new(signal.sizes(), &[Axis::Time]).ok_or(Stop::Declined)?;

        let (signal, order) = (signal.clone(), Order::FramesByBins);
        let mut call =
            Call { cx, goal: &step.goal, signal, padding: None, stft: None, order, levels: None, peaks: Vec::new() };
        let mut outcomes = vec![Outcome::Pending(call.follow(&samples, first_op, &first.values)?)];
        for (op, inputs) in rest {
            let outcome = call.pass_node(op, &Inputs::gather(inputs, arguments, &outcomes))?;
            outcomes.push(outcome);
        }
        match outcomes.last() {
            Some(Outcome::Pending(axes)) => call.finish(axes),
            _ => Err(Stop::Declined),
        }
    }

    fn pass_node(&mut self, op: &Op, Inputs { values, pending, peaks }: &Inputs) -> Attempt<Outcome> {
        let Some((&axes, others)) = pending.split_first() else {
            return Ok(Outcome::Peak(checked(evaluate(self.cx, &[], op, values))?));
        };
        require(others.iter().all(|&other| other == axes))?;
        if op.is(ReduceOp::Amax) {
            return self.take_peaks(axes, values).map(Outcome::Peak);
        }
        peaks.iter().try_for_each(|peak| self.use_peak(axes, peak))?;
        self.follow(axes, op, values).map(Outcome::Pending)
    }

    /// The dimensions of a node's result, from those of its pending input.
    fn follow(&mut self, axes: &Axes, op: &Op, values: &[&Value]) -> Attempt<Axes> {
        let Op::Primitive(op) = *op else { return Ok(axes.clone()) };
        let args = Args::of(op, values);
        let followed = match op {
            Primitive::Arrange(ArrangeOp::Pad) => return self.pad(axes, args),
            Primitive::Spectral(SpectralOp::Stft) => return self.transform(axes, args),
            Primitive::Dense(op @ (DenseOp::MatMul | DenseOp::Linear)) => return self.filter(axes, op, args),
            Primitive::Elementwise(_) | Primitive::View(ViewOp::To) => Some(axes.clone()),
            Primitive::View(ViewOp::Contiguous) | Primitive::Tensor(TensorOp::Clone) => {
                let tensor::Clone { memory_format, .. } = args.named();
                match checked(memory_format.get())? {
                    Some(MemoryFormat::Contiguous) => self.lay_out_as(axes),
                    None | Some(MemoryFormat::Preserve) if op == TensorOp::Clone.into() => {}
                    _ => return Err(Stop::Declined),
                }
                Some(axes.clone())
            }
            Primitive::View(ViewOp::AsReal) => Some(Axes(axes.0.iter().copied().chain([(Axis::Pair, 2)]).collect())),
            Primitive::View(ViewOp::Select) if axes.position(Axis::Pair).is_some() => {
                let view::Select { dim, index, .. } = args.named();
                axes.without_pair(dim.value, false).filter(|_| matches!(index.value, Value::Int(-2..2)))
            }
            Primitive::View(op) => axes.viewed(self.cx, op, values)?,
            // A vector norm starts with the parameters of a sum.
            Primitive::Reduce(ReduceOp::Sum | ReduceOp::VectorNorm) => {
                let reduce::Sum { dims, keep, .. } = args.named();
                axes.without_pair(dims.value, checked(keep.get())?)
            }
            Primitive::Linalg(LinalgOp::Norm) => {
                let linalg::Norm { dims, keep, .. } = args.named();
                axes.without_pair(dims.value, checked(keep.get())?)
            }
            _ => None,
        };
        followed.ok_or(Stop::Declined)
    }

    /// The kernel pads the samples alone, and a constant must be zero.
    fn pad(&mut self, signal: &Axes, args: Args) -> Attempt<Axes> {
        let arrange::Pad { pads, mode, value, .. } = args.named();
        let pads: Ints = checked(pads.get())?;
        let &[before @ (0..), after @ (0..), ref others @ ..] = &pads[..] else { return Err(Stop::Declined) };
        require(
            others.len().is_multiple_of(2) && others.len() / 2 < signal.0.len() && others.iter().all(|&pad| pad == 0),
        )?;
        require(checked(value.get::<Option<f64>>())?.is_none_or(|value| value == 0.0))?;

        let (before, after, samples) = (before as usize, after as usize, signal.size(Axis::Time));
        self.padding = Some((before, checked(stft::padding(checked(mode.get())?, before.max(after), samples))?));
        let mut sizes = signal.sizes();
        sizes[signal.0.len() - 1] = samples.saturating_add(before).saturating_add(after);
        Axes::new(&sizes, &[Axis::Time]).ok_or(Stop::Declined)
    }

    fn transform(&mut self, signal: &Axes, args: Args) -> Attempt<Axes> {
        require(signal.0.last().is_some_and(|&(axis, _)| axis == Axis::Time))?;
        let mut stft = checked(Stft::new(DType::F32, &signal.sizes(), args))?;
        require(stft.is_tiled(self.cx))?;
        if let Some(padding) = self.padding {
            require(stft.framing.lead == 0)?;
            (stft.framing.lead, stft.framing.padding) = padding;
        }
        let mut axes = Axes::new(&stft.sizes(), &[Axis::Bins, Axis::Time]).ok_or(Stop::Declined)?;
        axes.0.extend((!stft.returns_complex).then_some((Axis::Pair, 2)));
        self.stft = Some(stft);
        Ok(axes)
    }

    /// The product with the filter bank, which is the one input that is not pending.
    fn filter(&mut self, levels: &Axes, op: DenseOp, args: Args) -> Attempt<Axes> {
        let dense::MatMul { a, b } = args.named();
        let (matrix, from_end) = if a.value.is_none() { (b, 1) } else { (a, 2) };
        let matrix: &Tensor = matrix.get()?;
        let (rows, columns) = (matrix.size(-2)?, matrix.size(-1)?);
        let has_a_column_for_each_filter = op == DenseOp::MatMul && from_end == 1;
        let (bins, filters) = if has_a_column_for_each_filter { (rows, columns) } else { (columns, rows) };
        let axes = levels.filtered(matrix.rank(), from_end, bins, filters).ok_or(Stop::Declined)?;
        self.lay_out_as(&axes);
        Ok(axes)
    }

    /// Notes that the plain ops would make a contiguous tensor of these dimensions, if the kernel can still follow suit.
    fn lay_out_as(&mut self, axes: &Axes) {
        if self.levels.is_none() && self.stft.is_some() {
            self.order = axes.order();
        }
    }

    /// Runs the kernel unless it has run, for as many frames as `axes` have.
    fn levels(&mut self, axes: &Axes) -> Attempt<Tensor> {
        let (Goal::Levels(goal), Some(stft)) = (self.goal, &mut self.stft) else { return Err(Stop::Declined) };
        let frames = axes.size(Axis::Time);
        if let Some(levels) = &self.levels {
            return require(stft.framing.count == frames).map(|()| levels.clone());
        }
        stft.framing.count = frames;
        let mut input = stft.windowed_clips(self.cx, &self.signal)?;
        input.scale *= goal.scale;
        self.cx.count_flops(stft.flops());
        Ok(self.levels.insert(goal.kernel.levels(self.cx, &input, self.order)?).clone())
    }

    /// Reduces each clip first, which leaves a tensor that the node's own arguments fit.
    fn take_peaks(&mut self, axes: &Axes, values: &[&Value]) -> Attempt<Value> {
        let reduce::Amax { dims, keep, .. } = Args::of(ReduceOp::Amax, values).named();
        require(axes.covers_clips(dims.value) == Some(true))?;
        let levels = self.levels(axes)?;
        let of_clips = self.cx.amax(&levels, &[1], false)?.view(&axes.clip_sizes())?;
        checked(self.cx.op(ReduceOp::Amax, &[of_clips.into(), dims.value.clone(), keep.value.clone()]))
    }

    /// Keeps a peak that the second pass reads.
    fn use_peak(&mut self, axes: &Axes, peak: &Value) -> Attempt<()> {
        let promotes_nothing = |x: &&Tensor| x.dtype() == DType::F32 || x.rank() == 0 && x.dtype().is_float();
        let peak = peak.as_tensor().filter(promotes_nothing).ok_or(Stop::Declined)?;
        let by_clip = checked(peak.expand(&axes.clip_sizes()))?;
        self.peaks.push(self.cx.contiguous_as(&by_clip, DType::F32)?.view(&[by_clip.numel(), 1])?);
        Ok(())
    }

    fn finish(mut self, axes: &Axes) -> Attempt<Tensor> {
        let goal = match self.goal {
            Goal::Sizes => return Ok(axes.stand_in()?),
            Goal::Spectrum => return Ok(self.stft.ok_or(Stop::Declined)?.run(self.cx, &self.signal)?),
            Goal::Levels(goal) => goal,
        };
        let mut levels = self.levels(axes)?;
        if let Some(map) = &goal.after_peaks
            && !goal.kernel.finish_in_place(&levels, &self.peaks)?
        {
            let operands: Vec<_> = [&levels].into_iter().chain(&self.peaks).map(Operand::Tensor).collect();
            levels = self.cx.contiguous(&map.run(self.cx, &operands)?)?;
        }
        Ok(levels.as_strided(axes.sizes(), axes.strides(self.order), 0)?)
    }
}
