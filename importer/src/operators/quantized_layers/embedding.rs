//! Quantized tables of embeddings, and bags of their rows.

use unjit_graph::DType;
use unjit_graph::ops::TensorOp;
use unjit_graph::ops::methods::{Elementwise as _, Quantized as _, View as _};

use crate::convert::{Builder, Var};
use crate::operators::Table;

const LAST: i64 = -1;

/// Sums the rows that `look_up` gives for the indices, bag by bag.
fn sum_bags<'b>(b: &'b Builder, look_up: impl FnOnce(Var<'b>) -> Var<'b>) -> Var<'b> {
    // PyTorch's quantized bags always sum.
    b.ignore("scale_grad_by_freq mode");
    let [indices, offsets, weights, has_end] = b.args("indices offsets per_sample_weights include_last_offset");
    let rows = look_up(indices.flatten(0, LAST));
    let order = b.call("arange", indices.apply(TensorOp::Numel));
    let weights = b.when(weights.is_none(), || weights, || weights.flatten(0, LAST));
    // A matrix of indices has a bag in each row.
    let row_starts = || order.slice(0, (), (), indices.op(TensorOp::Size, 1));
    let offsets = b.when(indices.apply(TensorOp::Rank).equals(2), row_starts, || offsets.to(DType::I64));
    let (scale_gradients, sum, sparse) = (false, 0, false);
    b.call("embedding_bag", (rows, order, offsets, scale_gradients, sum, sparse, weights, has_end)).item(0)
}

/// Rows of `bits`-wide integers that each end in their scale and offset, as real numbers.
fn unpack_rows<'b>(b: &'b Builder, rows: Var<'b>, bits: i64) -> Var<'b> {
    let dtype = if bits == 8 { DType::F32 } else { DType::F16 };
    let tail_start = -2 * dtype.size() as i64;
    let contiguous_format = 0;
    let tail = rows.slice(LAST, tail_start, (), 1).op(TensorOp::Clone, contiguous_format).reinterpret(dtype);
    let [scale, offset] = [0, 1].map(|place| tail.narrow(LAST, place, 1).to(DType::F32));

    let shifts: Vec<_> = (0..8 / bits).map(|place| b.constant(place * bits)).collect();
    let shifts = b.list(shifts).op(TensorOp::FromData, DType::U8);
    let bytes = rows.slice(LAST, (), tail_start, 1).unsqueeze(LAST);
    let integers = bytes.shift_right(shifts).bit_and((1 << bits) - 1);
    integers.flatten(-2, LAST) * scale + offset
}

/// Rows of the table that is the one part of the packed weights.
fn packed_rows<'b>(b: &'b Builder, indices: Var<'b>) -> Var<'b> {
    let has_half_scales = b.schema.name.ends_with("4bit");
    b.arg("weight").item(0).dequantize_rows(indices, has_half_scales)
}

pub(super) fn register(t: &mut Table) {
    t.row("quantized::embedding_bag_prepack", |b| b.tuple(b.arg("weight")));
    t.row("quantized::embedding_bag_unpack", |b| b.arg("W_prepack").item(0));
    t.row("quantized::embedding_byte quantized::embedding_4bit", |b| packed_rows(b, b.arg("indices")));
    t.row("quantized::embedding_bag_byte quantized::embedding_bag_4bit", |b| {
        sum_bags(b, |indices| packed_rows(b, indices))
    });
    for (width, bits) in [("byte", 8), ("4bit", 4), ("2bit", 2)] {
        t.row(&format!("quantized::embedding_bag_{width}_unpack"), move |b| unpack_rows(b, b.arg("weight"), bits));
        t.row(&format!("quantized::embedding_bag_{width}_rowwise_offsets"), move |b| {
            sum_bags(b, |indices| unpack_rows(b, b.call("index_select", (b.arg("weight"), 0, indices)), bits))
        });
    }
}
