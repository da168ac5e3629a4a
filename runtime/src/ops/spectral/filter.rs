//! Filters that feed their results back. Each sample waits for the last, so the host runs them on every device.

use std::ops::{Mul, Sub};

use unjit_graph::DType;

use crate::{Buffer, Context, Element, Result, Tensor};

pub(super) fn recursive(cx: &Context, x: &Tensor, feedback: &Tensor, history: &Tensor) -> Result<Tensor> {
    let (&[batch, channels, _], &[rows, order]) = (x.sizes(), feedback.sizes()) else {
        bail!("a filter takes [batch, channels, samples] and [channels, order], not {x:?} and {feedback:?}")
    };
    let fits = rows == channels && history.sizes() == [batch, channels, order];
    ensure!(fits, "the coefficients {feedback:?} and the earlier results {history:?} do not fit the signal {x:?}");
    let filter = match x.dtype() {
        DType::F32 => in_place::<f32>,
        DType::F64 => in_place::<f64>,
        other => bail!("a filter takes float32 or float64, not {other}"),
    };
    let lines = cx.concat(&[history.clone(), x.clone()], 2)?;
    filter(cx, &cx.contiguous(&lines)?, &cx.contiguous(feedback)?)?.narrow(2, order, x.sizes()[2])
}

/// Each line starts with its history.
fn in_place<T: Element + Sub<Output = T> + Mul<Output = T>>(
    cx: &Context,
    lines: &Tensor,
    feedback: &Tensor,
) -> Result<Tensor> {
    let (channels, order, length) = (feedback.sizes()[0], feedback.sizes()[1], lines.sizes()[2]);
    let (feedback, mut out) = (feedback.elements::<T>()?, Buffer::<T>::new(lines.sizes())?);
    out.copy_from_slice(lines.elements()?);
    cx.threads.for_items(out.chunks_exact_mut(length.max(1)).enumerate(), |(index, line)| {
        let factors = &feedback[index % channels * order..][..order];
        for at in order..length {
            line[at] = line[at - order..at].iter().zip(factors).fold(line[at], |rest, (&y, &factor)| rest - y * factor);
        }
    });
    Tensor::new(out, lines.sizes())
}
