//! The fused step: follows the dimensions through the nodes that it replaced, and runs the kernel.

use std::fmt;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use unjit_cpu::fft::{Bands, Level, Order, Padding, Spectrogram, TileMap};
use unjit_graph::ops::{ArrangeOp, DenseOp, LinalgOp, ReduceOp, SpectralOp, TensorOp, ViewOp};
use unjit_graph::{DType, Primitive};

use super::axes::{Axes, Axis};
use crate::cuda::SpectrogramKernel;
use crate::fuse::replay::{Input, Replay};
use crate::host::map::MapEpilogue;
use crate::host::spectral::frames_of;
use crate::ir::{Fused, Op};
use crate::map::{Map, Operand};
use crate::ops::spectral::stft::{self, Stft};
use crate::ops::{Args, make_fresh};
use crate::plan::evaluate;
use crate::{Buffer, Context, Ints, MemoryFormat, Result, Tensor, Value};

/// The elements that are worth a thread in the last pass.
const GRAIN: usize = 1 << 15;

/// What the step makes.
pub(super) enum Stages {
    /// A stand-in with the result's sizes. It knows the filter bank's.
    Sizes(Option<Arc<Bands>>),
    /// The STFT of a padded signal.
    Spectrum,
    Levels(Box<Levels>),
}

pub(super) struct Levels {
    pub scale: f64,
    pub level: Level,
    pub map_levels: Option<Stage>,
    pub bands: Option<Arc<Bands>>,
    pub map_bands: Option<Stage>,
    /// A second pass, in place on the host. Its other operands are the peaks, in the order of their uses.
    pub after_peaks: Option<Stage>,
    /// What `bands` were made from, with a row for each filter.
    pub matrix: Option<Tensor>,
    pub on_gpu: OnceLock<Result<SpectrogramKernel>>,
}

pub(super) struct Stage {
    pub map: Map,
    pub on_host: MapEpilogue,
}

impl Stages {
    pub fn sizes_only(&self) -> Stages {
        Stages::Sizes(self.bands().cloned())
    }

    fn bands(&self) -> Option<&Arc<Bands>> {
        match self {
            Stages::Sizes(bands) => bands.as_ref(),
            Stages::Spectrum => None,
            Stages::Levels(levels) => levels.bands.as_ref(),
        }
    }
}

pub(super) struct SpectrogramStep {
    pub replay: Replay,
    pub stages: Stages,
}

impl Fused for SpectrogramStep {
    fn run(&self, cx: &Context, args: Args) -> Result<Value> {
        let mut result = match self.run_fused(cx, args.values) {
            Some(result) => result.into(),
            None => self.replay.run(cx, args.values)?,
        };
        if !matches!(self.stages, Stages::Sizes(_)) {
            make_fresh(cx, &mut result)?;
        }
        Ok(result)
    }
}

impl fmt::Display for SpectrogramStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let levels = match &self.stages {
            Stages::Sizes(_) => return f.write_str("stft_sizes"),
            Stages::Spectrum => return f.write_str("padded_stft"),
            Stages::Levels(levels) => levels,
        };
        f.write_str(if levels.level == Level::Power { "spectrogram[power" } else { "spectrogram[magnitude" })?;
        let stages = [
            (levels.map_levels.is_some(), "map"),
            (levels.bands.is_some(), "bands"),
            (levels.map_bands.is_some(), "map"),
            (levels.after_peaks.is_some(), "peaks"),
        ];
        stages.iter().filter(|(is_there, _)| *is_there).try_for_each(|(_, name)| write!(f, ", {name}"))?;
        f.write_str("]")
    }
}

/// A node's result: only its dimensions, unless it is a peak.
enum Slot {
    Pending(Axes),
    Plain(Value),
}

impl SpectrogramStep {
    /// None if the call is not what the kernel takes, or fails. The replay then gives the result or the error.
    fn run_fused(&self, cx: &Context, arguments: &[&Value]) -> Option<Tensor> {
        let mut call = Call::new(cx, &self.stages);
        let mut slots: Vec<Slot> = Vec::new();
        for (op, inputs) in self.replay.nodes() {
            let (mut values, mut pending) = (SmallVec::<[&Value; 12]>::new(), SmallVec::<[_; 2]>::new());
            let mut peaks = SmallVec::<[&Value; 2]>::new();
            for input in inputs {
                values.push(match *input {
                    Input::Constant(ref value) => value,
                    Input::Slot(slot) => match slot.checked_sub(arguments.len()).map(|node| &slots[node]) {
                        None => arguments[slot],
                        Some(Slot::Plain(value)) => {
                            peaks.push(value);
                            value
                        }
                        Some(Slot::Pending(axes)) => {
                            pending.push(axes);
                            &Value::None
                        }
                    },
                });
            }
            let slot = match pending[..] {
                [] if slots.is_empty() => Slot::Pending(call.start(op, &values)?),
                [] => Slot::Plain(evaluate(cx, &[], op, &values).ok()?),
                [axes] if op.is(ReduceOp::Amax) => Slot::Plain(call.peak(axes, op, &values)?),
                [axes, ref others @ ..] if others.iter().all(|other| *other == axes) => {
                    peaks.iter().try_for_each(|peak| call.use_peak(axes, peak))?;
                    Slot::Pending(call.follow(axes, op, &values)?)
                }
                _ => return None,
            };
            drop((values, pending, peaks));
            slots.push(slot);
        }
        let Slot::Pending(axes) = slots.pop()? else { return None };
        call.finish(&axes)
    }
}

/// What one call has learnt so far.
struct Call<'c> {
    cx: &'c Context<'c>,
    stages: &'c Stages,
    signal: Option<Tensor>,
    /// The padding before the STFT: its width at the start, and its mode.
    padding: Option<(usize, Padding)>,
    stft: Option<Stft>,
    /// The order that the plain ops would leave the result in.
    order: Order,
    /// What the kernel made, as `[clips, elements]`, and its number of frames.
    made: Option<(Tensor, usize)>,
    /// For each use of a peak, its value for each clip, as a column.
    peaks: Vec<Tensor>,
}

impl<'c> Call<'c> {
    fn new(cx: &'c Context<'c>, stages: &'c Stages) -> Self {
        let order = Order::FramesByBins;
        Call { cx, stages, signal: None, padding: None, stft: None, order, made: None, peaks: Vec::new() }
    }

    fn start(&mut self, op: &Op, values: &[&Value]) -> Option<Axes> {
        let x = self.signal.insert(values[0].as_tensor().filter(|x| x.dtype() == DType::F32)?.clone());
        let mut axes = Axes::new(x.sizes(), &[Axis::Time])?;
        if !op.is(ArrangeOp::Pad) {
            return self.follow(&axes, op, values);
        }
        let pads: Ints = values[1].get().ok()?;
        let (&[before, after], rest) = pads.split_first_chunk()?;
        let (before, after) = (usize::try_from(before).ok()?, usize::try_from(after).ok()?);
        let fills_zeros = values[3].get::<Option<f64>>().ok()?.is_none_or(|value| value == 0.0);
        let is_last_alone =
            rest.len().is_multiple_of(2) && rest.len() / 2 < x.rank() && rest.iter().all(|&pad| pad == 0);
        let samples = &mut axes.0.last_mut()?.1;
        self.padding = Some((before, stft::padding(values[2].get().ok()?, before.max(after), *samples).ok()?));
        *samples = samples.checked_add(before)?.checked_add(after)?;
        Axes::new(&axes.sizes(), &[Axis::Time]).filter(|_| fills_zeros && is_last_alone)
    }

    fn follow(&mut self, axes: &Axes, op: &Op, values: &[&Value]) -> Option<Axes> {
        let Op::Primitive(op) = *op else { return Some(axes.clone()) };
        let keeps = |index: usize| values[index].get::<bool>().ok();
        match op {
            Primitive::Spectral(SpectralOp::Stft) => self.transform(axes, values),
            Primitive::Elementwise(_) | Primitive::View(ViewOp::To) => Some(axes.clone()),
            Primitive::View(ViewOp::Contiguous) | Primitive::Tensor(TensorOp::Clone) => {
                match values[1].get().ok()? {
                    Some(MemoryFormat::Contiguous) => self.lay_out_as(axes),
                    None | Some(MemoryFormat::Preserve) if op == TensorOp::Clone.into() => {}
                    _ => return None,
                }
                Some(axes.clone())
            }
            Primitive::View(ViewOp::AsReal) => Some(Axes(axes.0.iter().copied().chain([(Axis::Pair, 2)]).collect())),
            Primitive::View(ViewOp::Select) if axes.position(Axis::Pair).is_some() => {
                axes.without_pair(values[1], false).filter(|_| matches!(values[2], Value::Int(-2..2)))
            }
            Primitive::View(op) => axes.viewed(self.cx, op, &values[1..]),
            Primitive::Reduce(_) => axes.without_pair(values[1], keeps(2)?),
            Primitive::Linalg(LinalgOp::Norm) => axes.without_pair(values[2], keeps(3)?),
            Primitive::Dense(DenseOp::MatMul | DenseOp::Linear) => {
                let (matrix, from_end) = values[0].as_tensor().map_or((values[1], 1), |_| (values[0], 2));
                let bands = self.stages.bands()?;
                let axes = axes.filtered(matrix.as_tensor()?.rank(), from_end, bands.bins(), bands.filters())?;
                self.lay_out_as(&axes);
                Some(axes)
            }
            _ => None,
        }
    }

    fn transform(&mut self, signal: &Axes, values: &[&Value]) -> Option<Axes> {
        let mut stft = Stft::new(DType::F32, &signal.sizes(), Args { values, names: &[] }).ok()?;
        if let Some(padding) = self.padding {
            if stft.framing.lead > 0 {
                return None;
            }
            (stft.framing.lead, stft.framing.padding) = padding;
        }
        let mut axes = Axes::new(&stft.sizes(), &[Axis::Bins, Axis::Time])?;
        axes.0.extend((!stft.returns_complex).then_some((Axis::Pair, 2)));
        let is_in_order = signal.0.last()?.0 == Axis::Time;
        self.stft.insert(stft).is_tiled(self.cx).then_some(axes).filter(|_| is_in_order)
    }

    fn lay_out_as(&mut self, axes: &Axes) {
        if self.made.is_none() && self.stft.is_some() {
            self.order = axes.order();
        }
    }

    /// Runs the kernel unless it has run, for as many frames as `axes` have.
    fn levels(&mut self, axes: &Axes) -> Option<&Tensor> {
        let (Stages::Levels(levels), count) = (self.stages, axes.size(Axis::Time)) else { return None };
        if self.made.is_none() {
            self.stft.as_mut()?.framing.count = count;
            let sizes = [axes.size(Axis::Batch), axes.size(Axis::Bins) * count];
            self.made =
                Some((levels.run(self.cx, self.stft.as_ref()?, self.signal.as_ref()?, self.order, sizes).ok()?, count));
        }
        self.made.as_ref().filter(|(_, made)| *made == count).map(|(levels, _)| levels)
    }

    /// Reduces each clip first, which leaves a tensor that the node's own arguments fit.
    fn peak(&mut self, axes: &Axes, op: &Op, values: &[&Value]) -> Option<Value> {
        let cx = self.cx;
        axes.covers_clips(values[1])?.then_some(())?;
        let peaks = cx.amax(self.levels(axes)?, &[1], false).ok()?.view(&axes.clip_sizes()).ok()?.into();
        evaluate(cx, &[], op, &[&peaks, values[1], values[2]]).ok()
    }

    fn use_peak(&mut self, axes: &Axes, peak: &Value) -> Option<()> {
        let promotes_nothing = |x: &&Tensor| x.dtype() == DType::F32 || x.rank() == 0 && x.dtype().is_float();
        let by_clip = peak.as_tensor().filter(promotes_nothing)?.expand(&axes.clip_sizes()).ok()?;
        self.peaks.push(self.cx.contiguous_as(&by_clip, DType::F32).ok()?.view(&[by_clip.numel(), 1]).ok()?);
        Some(())
    }

    fn finish(mut self, axes: &Axes) -> Option<Tensor> {
        let levels = match self.stages {
            Stages::Sizes(_) => return axes.stand_in().ok(),
            Stages::Spectrum => return self.stft?.run(self.cx, &self.signal?).ok(),
            Stages::Levels(levels) => levels,
        };
        let mut result = self.levels(axes)?.clone();
        if let Some(stage) = &levels.after_peaks {
            result = stage.run_with_peaks(self.cx, result, &self.peaks).ok()?;
        }
        result.as_strided(axes.sizes(), axes.strides(self.order), 0).ok()
    }
}

impl Stage {
    /// `levels` have a row for each clip.
    fn run_with_peaks(&self, cx: &Context, levels: Tensor, peaks: &[Tensor]) -> Result<Tensor> {
        if cx.backend.cuda().is_some() {
            let operands: Vec<_> = [&levels].into_iter().chain(peaks).map(Operand::Tensor).collect();
            return cx.contiguous(&self.map.run(cx, &operands)?);
        }
        let peaks = peaks.iter().map(Tensor::elements::<f32>).collect::<Result<SmallVec<[_; 2]>>>()?;
        let clip_len = levels.sizes()[1];
        let finish = |first: usize, mut values: &mut [f32]| {
            let mut start = first;
            while let Some(run) =
                values.split_off_mut(..values.len().min(clip_len - start % clip_len)).filter(|run| !run.is_empty())
            {
                let clip = start / clip_len;
                self.on_host.run(run, &peaks.iter().map(|peaks| &peaks[clip..=clip]).collect::<SmallVec<[_; 2]>>());
                start += run.len();
            }
        };
        levels.modify(|values: &mut [f32]| {
            cx.threads.for_rows(values, 1, GRAIN, finish);
            Ok(())
        })?;
        Ok(levels)
    }
}

impl Levels {
    fn run(&self, cx: &Context, stft: &Stft, signal: &Tensor, order: Order, sizes: [usize; 2]) -> Result<Tensor> {
        let (operands, scale) = (stft.operands(cx, signal)?, stft.scale * self.scale);
        let stages = [&self.map_levels, &self.map_bands].map(Option::as_ref);
        cx.count_flops(stft.flops());
        if let Some(cuda) = cx.backend.cuda() {
            let maps = stages.map(|stage| stage.map(|stage| &stage.map));
            let kernel = self.on_gpu.get_or_init(|| cuda.spectrogram_kernel(self.level, maps, self.matrix.as_ref()));
            let kernel = kernel.as_ref().map_err(|error| invalid!("{error}"))?;
            return cuda.spectrogram(kernel, &operands, stft.framing, scale, order);
        }
        let frames = frames_of(&operands.0, &operands.1, stft.framing, scale)?;
        let [first, second] =
            stages.map(|stage| stage.map(|stage| move |tile: &mut [f32]| stage.on_host.run(tile, &[])));
        let [map_levels, map_bands] = [&first, &second].map(|map| map.as_ref().map(|map| map as TileMap));
        let mut output = Buffer::new(&sizes)?;
        Spectrogram { level: self.level, map_levels, bands: self.bands.as_deref(), map_bands, order }.run(
            cx.threads,
            &frames,
            &mut output,
        );
        Tensor::new(output, &sizes)
    }
}
