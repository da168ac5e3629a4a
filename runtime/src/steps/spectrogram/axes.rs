//! The dimensions of a spectrogram that has not been computed, and what views do to them.

use smallvec::SmallVec;
use unjit_graph::DType;
use unjit_graph::ops::ViewOp;
use unjit_graph::ops::arguments::view;

use crate::backend::Order;
use crate::error::Speculative;
use crate::ops::Args;
use crate::{Context, Dims, Ints, Result, Tensor, Value, wrap_dims};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Axis {
    /// These together number the clips, in row-major order.
    Batch,
    Bins,
    /// Frames, or the samples of a signal.
    Time,
    /// The real part and the imaginary.
    Pair,
}

/// How a view rearranges dimensions.
#[derive(Clone, Copy)]
pub(crate) enum Motion {
    /// It keeps the elements in their order.
    Regroup,
    Permute,
    Crop,
}

impl Motion {
    pub fn of(op: ViewOp) -> Option<Motion> {
        use ViewOp::*;
        match op {
            View | Reshape | Flatten | Unflatten | Squeeze | Unsqueeze | Select | Alias => Some(Motion::Regroup),
            Transpose | Permute | MoveDims | Contiguous => Some(Motion::Permute),
            Slice | Narrow => Some(Motion::Crop),
            _ => None,
        }
    }
}

/// No size is zero.
#[derive(Clone, PartialEq)]
pub(super) struct Axes(pub SmallVec<[(Axis, usize); 6]>);

impl Axes {
    /// `sizes` end with those of `last`.
    pub fn new(sizes: &[usize], last: &[Axis]) -> Option<Axes> {
        let batch = std::iter::repeat_n(&Axis::Batch, sizes.len().checked_sub(last.len())?);
        let is_sound = crate::checked_numel(sizes).is_ok_and(|numel| numel > 0);
        is_sound.then(|| Axes(batch.chain(last).copied().zip(sizes.iter().copied()).collect()))
    }

    pub fn sizes(&self) -> Dims {
        self.0.iter().map(|&(_, size)| size).collect()
    }

    pub fn position(&self, axis: Axis) -> Option<usize> {
        self.0.iter().position(|&(own, _)| own == axis)
    }

    /// The product of the sizes of this kind.
    pub fn size(&self, axis: Axis) -> usize {
        self.0.iter().filter(|(own, _)| *own == axis).map(|(_, size)| size).product()
    }

    /// The sizes of what has one element for each clip.
    pub fn clip_sizes(&self) -> Dims {
        self.0.iter().map(|&(axis, size)| if axis == Axis::Batch { size } else { 1 }).collect()
    }

    /// The order in which these dimensions are contiguous.
    pub fn order(&self) -> Order {
        if self.position(Axis::Bins) < self.position(Axis::Time) { Order::BinsByFrames } else { Order::FramesByBins }
    }

    /// The strides with which they see clips that lie in this order.
    pub fn strides(&self, order: Order) -> Dims {
        let (bins, frames) = (self.size(Axis::Bins), self.size(Axis::Time));
        let (mut strides, mut clip) = (self.sizes(), bins * frames);
        for (stride, &(axis, size)) in strides.iter_mut().zip(&self.0).rev() {
            *stride = match (axis, order) {
                (Axis::Bins, Order::BinsByFrames) => frames,
                (Axis::Time, Order::FramesByBins) => bins,
                (Axis::Batch, _) => clip,
                _ => 1,
            };
            clip *= if axis == Axis::Batch { size } else { 1 };
        }
        strides
    }

    /// A tensor that has these sizes, and one element in memory.
    pub fn stand_in(&self) -> Result<Tensor> {
        let sizes = self.sizes();
        Tensor::scalar(0, DType::F32)?.as_strided(sizes.clone(), sizes.iter().map(|_| 0).collect(), 0)
    }

    /// After a view, whose first argument stands for this. None if PyTorch would refuse it, or if the kernel could not
    /// make its result.
    pub fn viewed(&self, cx: &Context, op: ViewOp, arguments: &[&Value]) -> Result<Option<Axes>> {
        let apply = |x: Tensor| {
            let values: SmallVec<[Value; 5]> =
                [x.into()].into_iter().chain(arguments[1..].iter().map(|&v| v.clone())).collect();
            cx.op(op, &values).and_then(|view| view.get::<Tensor>()).unless_refused()
        };
        Ok(match Motion::of(op) {
            Some(Motion::Regroup) => apply(self.stand_in()?)?.and_then(|view| self.regrouped(view.sizes())),
            Some(Motion::Permute) => {
                // With every size 1, the strides are free to number the dimensions.
                let (ones, numbers) = (0..self.0.len()).map(|dim| (1, dim)).unzip();
                let numbered = Tensor::scalar(0, DType::F32)?.as_strided(ones, numbers, 0)?;
                apply(numbered)?.and_then(|view| self.permuted(view.strides()))
            }
            Some(Motion::Crop) if keeps_a_prefix(op, arguments) => {
                apply(self.stand_in()?)?.and_then(|view| self.cropped(view.sizes()))
            }
            Some(Motion::Crop) | None => None,
        })
    }

    /// The clips must keep their order.
    fn permuted(&self, dims: &[usize]) -> Option<Axes> {
        let batch = dims.iter().filter(|&&dim| self.0[dim].0 == Axis::Batch && self.0[dim].1 > 1);
        batch.is_sorted().then(|| Axes(dims.iter().map(|&dim| self.0[dim]).collect()))
    }

    /// Only the last frames may go.
    fn cropped(&self, sizes: &[usize]) -> Option<Axes> {
        let (mut axes, time) = (self.clone(), self.position(Axis::Time)?);
        axes.0[time].1 = sizes[time];
        (sizes[time] > 0 && *sizes == *axes.sizes()).then_some(axes)
    }

    /// Each dimension that is not of the batch must come through whole.
    fn regrouped(&self, sizes: &[usize]) -> Option<Axes> {
        let mut new = Axes::new(sizes, &[])?;
        let after = |axes: &Axes, dim: usize| axes.0[dim + 1..].iter().map(|(_, size)| size).product::<usize>();
        let mut unplaced = sizes.len();
        for (dim, &(axis, size)) in self.0.iter().enumerate().rev().filter(|(_, (axis, _))| *axis != Axis::Batch) {
            unplaced = (0..unplaced).rfind(|&to| sizes[to] == size && after(&new, to) == after(self, dim))?;
            new.0[unplaced].0 = axis;
        }
        (new.size(Axis::Batch) == self.size(Axis::Batch)).then_some(new)
    }

    /// After a reduction of `dims`, if that is the pair alone.
    pub fn without_pair(&self, dims: &Value, keep: bool) -> Option<Axes> {
        let (mut axes, pair) = (self.clone(), self.position(Axis::Pair)?);
        if keep {
            axes.0[pair] = (Axis::Batch, 1);
        } else {
            axes.0.remove(pair);
        }
        (wrap_dims(&dims.get::<Ints>().ok()?, self.0.len()).ok()?[..] == [pair]).then_some(axes)
    }

    /// Whether a reduction of `dims` takes in whole clips.
    pub fn covers_clips(&self, dims: &Value) -> Option<bool> {
        let dims = wrap_dims(&dims.get::<Option<Ints>>().ok()?.unwrap_or_default(), self.0.len()).ok()?;
        Some(
            dims.is_empty()
                || self.0.iter().enumerate().all(|(dim, (axis, _))| *axis == Axis::Batch || dims.contains(&dim)),
        )
    }

    /// After a product with a matrix of this rank that takes the dimension `from_end` from `bins` to `filters`.
    pub fn filtered(&self, rank: usize, from_end: usize, bins: usize, filters: usize) -> Option<Axes> {
        let (mut axes, dim) = (self.clone(), self.0.len().checked_sub(from_end)?);
        axes.0[dim].1 = filters;
        axes.0.insert_many(0, (self.0.len()..rank).map(|_| (Axis::Batch, 1)));
        (self.0[dim] == (Axis::Bins, bins)).then_some(axes)
    }
}

/// Whether a slice or a narrowing starts at the first element and leaves no gaps.
fn keeps_a_prefix(op: ViewOp, arguments: &[&Value]) -> bool {
    // `narrow` has its start in the same place, and no step.
    let view::Slice { start, step, .. } = Args::of(op, arguments).named();
    matches!(start.value, Value::None | Value::Int(0)) && matches!(step.value, Value::None | Value::Int(1))
}
