//! Aligning a transcript with the frames of a speech recognizer.

use unjit_graph::ops::ReduceOp;
use unjit_graph::ops::methods::{Align, Elementwise, Reduce, Scalar, Tensor, View};
use unjit_graph::{DType, Type};

use super::Table;
use super::losses::reduced_by;
use crate::convert::{Builder, Var};

/// An argument that holds a length for each sequence, as a tensor in every overload.
fn lengths<'b>(b: &'b Builder, name: &str) -> Var<'b> {
    let is_list = b.schema.arguments.iter().any(|argument| argument.name == name && argument.ty != Type::Tensor);
    if is_list { b.arg(name).from_data(DType::I64) } else { b.arg(name) }
}

fn score<'b>(b: &'b Builder, log_probs: Var<'b>) -> Var<'b> {
    log_probs.ctc_loss(b.arg("targets"), lengths(b, "input_lengths"), lengths(b, "target_lengths"), b.arg("blank"))
}

pub(super) fn register(t: &mut Table) {
    t.row("_ctc_loss.{,Tensor}", |b| {
        // It matters only to the gradient.
        b.ignore("zero_infinity");
        score(b, b.arg("log_probs"))
    });
    t.row("ctc_loss.{IntList,Tensor}", |b| {
        let log_probs = b.arg("log_probs");
        let is_batch = log_probs.rank().equals(3);
        let losses = score(b, b.when(is_batch, || log_probs, || log_probs.unsqueeze(1))).item(0);
        let losses = b.when(b.arg("zero_infinity"), || losses.masked_fill(losses.eq(f64::INFINITY), 0), || losses);
        let per_label = || (losses / lengths(b, "target_lengths").reshape([-1]).maximum(1)).mean((), false, ());
        reduced_by(b, b.when(is_batch, || losses, || losses.squeeze(0)), per_label)
    });
    t.row("torchaudio::forced_align", |b| {
        let log_probs = b.of_rank("log_probs", 3..=3);
        let targets = b.of_dtype("targets", &[DType::I32, DType::I64]);
        b.of_sizes("targets", b.list((1, targets.size(-1))));
        for (name, sequences) in [("input_lengths", log_probs), ("target_lengths", targets)] {
            let longest = b.of_rank(name, 1..=1).op(ReduceOp::Amax, ((), false)).to_int();
            b.need(longest.equals(sequences.size(1)), &format!("`{name}` to be {{}}"), &[sequences.size(1)]);
        }
        let path = log_probs.transpose(0, 1).ctc_best_path(targets.select(0, 0), b.arg("blank"));
        b.tuple((path.unsqueeze(0).to(targets.dtype()), log_probs))
    });
}
