//! Scores and finds the paths of connectionist temporal classification.
//!
//! Each frame waits for the last, so the host walks the frames on every device. It reads only the classes that it needs.

use unjit_graph::DType;
use unjit_graph::ops::AlignOp;

use super::{Args, Family, Layout};
use crate::{Buffer, Context, Element, Result, Tensor, Value};

const IMPOSSIBLE: f64 = f64::NEG_INFINITY;

impl Family for AlignOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        match self {
            AlignOp::CtcLoss => args.call(cx, ctc_loss),
            AlignOp::BestPath => args.call(cx, best_path),
        }
    }

    fn layout(self) -> Layout {
        Layout::Own
    }
}

/// The states of one sequence, and how likely each is at each frame.
struct Trellis {
    /// Each state's class.
    classes: Vec<i64>,
    /// Contiguous float64 log probabilities, `[frames, states]`.
    emissions: Tensor,
}

impl Trellis {
    /// `log_probs` is `[frames, classes]`.
    fn new(cx: &Context, log_probs: &Tensor, labels: &[i64], blank: i64) -> Result<Trellis> {
        let classes: Vec<i64> = labels.iter().flat_map(|&label| [blank, label]).chain([blank]).collect();
        let count = log_probs.size(1)? as i64;
        if let Some(stray) = classes.iter().find(|class| !(0..count).contains(class)) {
            bail!("the labels and the blank must be among the {count} classes, unlike {stray}");
        }
        let emissions = cx.index_select(log_probs, 1, &Tensor::from_slice(&classes, &[classes.len()])?)?;
        Ok(Trellis { classes, emissions: cx.contiguous_as(&emissions, DType::F64)? })
    }

    fn frames(&self) -> Result<impl Iterator<Item = &[f64]>> {
        Ok(self.emissions.elements()?.chunks_exact(self.classes.len()))
    }

    /// The scores before the first frame, from which a path enters the first blank or the first label.
    fn start(&self) -> Vec<f64> {
        (0..self.classes.len()).map(|state| if state == 0 { 0.0 } else { IMPOSSIBLE }).collect()
    }

    /// The scores of the ways into a state: by staying, by advancing one state, and by skipping the blank before it.
    fn ways_into(&self, state: usize, earlier: &[f64]) -> [f64; 3] {
        let may_skip = state >= 2 && self.classes[state] != self.classes[state - 2];
        let advanced = if state >= 1 { earlier[state - 1] } else { IMPOSSIBLE };
        [earlier[state], advanced, if may_skip { earlier[state - 2] } else { IMPOSSIBLE }]
    }
}

fn log_sum_exp(scores: &[f64]) -> f64 {
    let greatest = scores.iter().copied().fold(f64::MIN, f64::max);
    scores.iter().map(|score| (score - greatest).exp()).sum::<f64>().ln() + greatest
}

fn sizes_of_scores(log_probs: &Tensor) -> Result<[usize; 3]> {
    match *log_probs.sizes() {
        [frames, batch, classes] if log_probs.dtype().is_float() && log_probs.numel() > 0 => {
            Ok([frames, batch, classes])
        }
        _ => bail!("the log probabilities must be floats of [frames, batch, classes], and not empty: {log_probs:?}"),
    }
}

/// One length for each of `batch` sequences, none of which is above `most`.
fn lengths(cx: &Context, given: &Tensor, batch: usize, most: usize) -> Result<Vec<usize>> {
    ensure!(given.dtype().is_integral() && given.numel() == batch, "{given:?} is not {batch} whole lengths");
    let checked = |length: i64| {
        let fitting = usize::try_from(length).ok().filter(|&length| length <= most);
        fitting.ok_or_else(|| invalid!("a length must be from 0 to {most}, not {length}"))
    };
    cx.to_vec(given)?.into_iter().map(checked).collect()
}

fn ctc_loss(
    cx: &Context,
    log_probs: &Tensor,
    targets: &Tensor,
    frame_counts: &Tensor,
    target_lengths: &Tensor,
    blank: i64,
) -> Result<(Tensor, Tensor)> {
    let [frames, batch, _] = sizes_of_scores(log_probs)?;
    let is_padded = targets.rank() == 2 && targets.sizes()[0] == batch;
    ensure!(is_padded || targets.rank() == 1, "{targets:?} is not the targets of {batch} sequences");
    let width = targets.size(-1)?;
    let frame_counts = lengths(cx, frame_counts, batch, frames)?;
    let target_lengths = lengths(cx, target_lengths, batch, width)?;
    let total: usize = target_lengths.iter().sum();
    ensure!(is_padded || total == width, "the lengths add up to {total} labels, but the targets are {targets:?}");

    let most_states = 2 * target_lengths.iter().max().unwrap_or(&0) + 1;
    let sizes = [batch, frames, most_states];
    let (mut losses, mut reached) = (Buffer::<f64>::new(&[batch])?, Buffer::<f64>::new(&sizes)?);
    reached.fill(IMPOSSIBLE);
    let (labels, mut first_label) = (cx.to_vec::<i64>(targets)?, 0);
    for (sequence, table) in reached.chunks_exact_mut(frames * most_states).enumerate() {
        let own_frames = log_probs.select(1, sequence as i64)?.narrow(0, 0, frame_counts[sequence])?;
        let trellis = Trellis::new(cx, &own_frames, &labels[first_label..][..target_lengths[sequence]], blank)?;
        first_label += if is_padded { width } else { target_lengths[sequence] };

        let start = trellis.start();
        let mut earlier = &start[..];
        for (emissions, row) in trellis.frames()?.zip(table.chunks_exact_mut(most_states)) {
            cx.poll()?;
            for (state, emission) in emissions.iter().enumerate() {
                row[state] = log_sum_exp(&trellis.ways_into(state, earlier)) + emission;
            }
            earlier = &row[..emissions.len()];
        }
        // A path ends in the last label, or in the blank after it.
        losses[sequence] = -log_sum_exp(&earlier[earlier.len().saturating_sub(2)..]);
    }
    let rounded = |scores, sizes: &[usize]| cx.cast(&Tensor::new(scores, sizes)?, log_probs.dtype());
    Ok((rounded(losses, &[batch])?, rounded(reached, &sizes)?))
}

fn best_path(cx: &Context, log_probs: &Tensor, targets: &Tensor, blank: i64) -> Result<Tensor> {
    let [frames, batch, _] = sizes_of_scores(log_probs)?;
    ensure!(batch == 1 && targets.rank() == 1, "one sequence is aligned at a time, not {log_probs:?} and {targets:?}");
    let labels = cx.to_vec::<i64>(targets)?;
    let least_frames = labels.len() + labels.windows(2).filter(|pair| pair[0] == pair[1]).count();
    ensure!(frames >= least_frames, "the targets need {least_frames} frames, and there are {frames}");
    let trellis = Trellis::new(cx, &log_probs.select(1, 0)?, &labels, blank)?;

    // Sums are rounded, and ties broken, as torchaudio's are, since either can decide the path.
    let rounded = |sum: f64| with_element!(log_probs.dtype(), T => Element::to_f64(<T as Element>::from_f64(sum)));
    let states = trellis.classes.len();
    let (mut scores, mut moves) = (trellis.start(), Buffer::<u8>::new(&[frames, states])?);
    for (emissions, moves) in trellis.frames()?.zip(moves.chunks_exact_mut(states)) {
        cx.poll()?;
        for state in (0..states).rev() {
            let ways @ [stay, advance, skip] = trellis.ways_into(state, &scores);
            moves[state] = if skip > advance && skip > stay { 2 } else { u8::from(advance > stay && advance > skip) };
            scores[state] = rounded(ways[usize::from(moves[state])] + emissions[state]);
        }
    }

    let mut state = if states == 1 || scores[states - 1] > scores[states - 2] { states - 1 } else { states - 2 };
    let mut path = Buffer::<i64>::new(&[frames])?;
    for (class, moves) in path.iter_mut().zip(moves.chunks_exact(states)).rev() {
        *class = trellis.classes[state];
        state -= usize::from(moves[state]);
    }
    Tensor::new(path, &[frames])
}
