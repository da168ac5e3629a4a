//! Padding: one copy of the inside, then the borders of each dimension.

use smallvec::SmallVec;

use crate::ops::tensor::fill_value;
use crate::{Context, Dims, Ints, Result, Scalar, Tensor, strides_for};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Constant,
    Reflect,
    Replicate,
    Circular,
}

/// One dimension, of `size` elements, and what it gains on each side.
#[derive(Clone, Copy)]
struct Margins {
    dim: usize,
    size: i64,
    before: i64,
    after: i64,
}

impl Margins {
    fn check(self, mode: Mode) -> Result<usize> {
        let Margins { dim, size, before, after } = self;
        let padded = size.saturating_add(before).saturating_add(after);
        let fits = match mode {
            Mode::Constant => size.saturating_add(before.min(0)).saturating_add(after.min(0)) >= 0,
            Mode::Reflect => before.max(after) < size && padded > 0,
            Mode::Replicate => size > 0 && padded > 0,
            Mode::Circular => before.max(after) <= size + before.min(after).clamp(-size, 0) && padded >= 0,
        };
        ensure!(fits, "the padding ({before}, {after}) does not fit dimension {dim}, of size {size}");
        Ok(padded as usize)
    }

    /// The elements of the input that `length` places of the result, from `start` on, copy.
    fn sources(self, mode: Mode, start: usize, length: usize) -> Result<Tensor> {
        let last = self.size - 1;
        Tensor::from_fn(length, |at| match (mode, ((start + at) as i64).saturating_sub(self.before)) {
            (Mode::Reflect, at) => last - (last - at.abs()).abs(),
            (Mode::Circular, at) => at.rem_euclid(self.size),
            (_, at) => at.clamp(0, last),
        })
    }
}

impl Context<'_> {
    /// `torch.nn.functional.pad`, on any dimensions of a tensor of any rank.
    pub fn pad(&self, x: &Tensor, pads: &[i64], mode: &str, value: Option<Scalar>) -> Result<Tensor> {
        let mode = match mode {
            "constant" => Mode::Constant,
            "reflect" => Mode::Reflect,
            "replicate" => Mode::Replicate,
            "circular" => Mode::Circular,
            other => bail!("the padding mode is constant, reflect, replicate or circular, not {other:?}"),
        };
        let value = value.unwrap_or(Scalar::Int(0));
        ensure!(mode == Mode::Constant || value.to::<f64>() == 0.0, "only constant padding takes a value");
        let is_pairs = pads.len().is_multiple_of(2) && pads.len() / 2 <= x.rank();
        ensure!(is_pairs, "the padding {pads:?} is not a pair for each of some dimensions of {x:?}");

        let (mut inside, mut sizes, mut grown) = (x.clone(), Dims::from_slice(x.sizes()), SmallVec::<[_; 4]>::new());
        for (dim, pair) in (0..x.rank()).rev().zip(pads.chunks(2)).filter(|(_, pair)| pair != &[0, 0]) {
            let mut margins = Margins { dim, size: sizes[dim] as i64, before: pair[0], after: pair[1] };
            sizes[dim] = margins.check(mode)?;
            if pair[0].min(pair[1]) < 0 {
                if matches!(mode, Mode::Reflect | Mode::Replicate) {
                    // The other border may copy what this one crops.
                    inside = self.index_select(&inside, dim as i64, &margins.sources(mode, 0, sizes[dim])?)?;
                    continue;
                }
                let size = margins.size + pair[0].min(0) + pair[1].min(0);
                inside = inside.narrow(dim, pair[0].min(0).unsigned_abs() as usize, size as usize)?;
                margins = Margins { dim, size, before: pair[0].max(0), after: pair[1].max(0) };
            }
            grown.push(margins);
        }

        let strides = strides_for(&sizes, mode != Mode::Circular && x.suggests_channels_last())?;
        let result = self.backend.empty(x.dtype(), &sizes, strides)?;
        let within = |whole: Tensor, m: &Margins| whole.narrow(m.dim, m.before as usize, m.size as usize);
        self.backend.copy(&grown.iter().try_fold(result.clone(), within)?, &inside)?;
        let value = fill_value(value, x.dtype())?;
        for (done, margins) in grown.iter().enumerate() {
            let band = grown[done + 1..].iter().try_fold(result.clone(), within)?;
            let Margins { dim, size, before, after } = *margins;
            for (start, length) in [(0, before as usize), ((before + size) as usize, after as usize)] {
                let border = band.narrow(dim, start, length)?;
                if border.numel() == 0 {
                    continue;
                }
                let source = if mode == Mode::Constant {
                    value.expand(border.sizes())?
                } else {
                    let sources = margins.sources(mode, start, length)?;
                    self.select_in_layout(&within(band.clone(), margins)?, dim, &sources)?
                };
                self.backend.copy(&border, &source)?;
            }
        }
        Ok(result)
    }
}

/// As [`Context::pad`], but borders are copied only for the images and the signals that PyTorch does it for.
pub(super) fn checked(cx: &Context, x: &Tensor, pads: Ints, mode: &str, value: Option<Scalar>) -> Result<Tensor> {
    if mode != "constant" {
        let padded = pads.len() / 2;
        let has_channels = (1..=3).contains(&padded) && (padded + 1..=padded + 2).contains(&x.rank());
        ensure!(has_channels, "{mode} padding of {padded} dimensions needs one or two more than that, unlike {x:?}");
        ensure!(
            mode == "circular" || x.rank() == 2 || !x.sizes()[x.rank() - padded - 1..].contains(&0),
            "only the batch of {x:?} may be empty"
        );
    }
    cx.pad(x, &pads, mode, value)
}
