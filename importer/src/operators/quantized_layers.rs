//! Quantized layers that have packed weights. Those are the plain tuples that [`crate::module`] describes.

use unjit_graph::DType;
use unjit_graph::ops::QuantizedOp::*;
use unjit_graph::ops::{ContainerOp, ElementwiseOp, ScalarOp, TensorOp, ViewOp};

use super::Table;
use super::quantized::{has_relu, output_parameters, to_output};
use super::rnn::time_first;
use crate::convert::{Builder, Emitter, Var};

/// The parts of a convolution's tuple, by the names of the operators that read them.
const CONVOLUTION_PARTS: [&str; 8] =
    ["weight", "bias", "stride", "padding", "output_padding", "dilation", "groups", "transpose"];

fn part_of<'e>(packed: Var<'e>, name: &str, index: i64) -> Var<'e> {
    match (name, packed.item(index)) {
        ("weight" | "bias" | "groups", part) => part,
        ("transpose", flag) => flag.apply(ScalarOp::ToInt),
        (_, ints) => ints.apply(ContainerOp::Copy),
    }
}

/// A method of the packed weights of a linear layer or a convolution.
pub(crate) fn packed_method<'e>(e: &'e Emitter, class: &str, method: &str, packed: Var<'e>) -> Option<Var<'e>> {
    if !["Linear", "Conv2d", "Conv3d"].iter().any(|kind| class.ends_with(&format!("quantized.{kind}PackedParamsBase")))
    {
        return None;
    }
    match (0..).zip(CONVOLUTION_PARTS).find(|(_, part)| *part == method) {
        Some((index, part)) => Some(part_of(packed, part, index)),
        None => (method == "unpack").then(|| e.tuple((packed.item(0), packed.item(1)))),
    }
}

/// `x` times an int8 weight, with `x` quantized by its own range.
fn dynamic_linear<'b>(x: Var<'b>, weight: Var<'b>, bias: Var<'b>, reduce_range: Var<'b>, relu: bool) -> Var<'b> {
    x.op(QuantizeDynamic, (DType::QUInt8, reduce_range)).op(Linear, (weight, bias, (), (), relu))
}

fn to_float16(weight: Var<'_>) -> Var<'_> {
    const LARGEST: f64 = 65504.0;
    weight.op(ElementwiseOp::Clamp, (-LARGEST, LARGEST)).op(ViewOp::To, DType::F16)
}

fn float16_linear<'b>(b: &'b Builder, weight: Var<'b>, bias: Var<'b>) -> Var<'b> {
    let result = b.call("linear", (b.at(0), weight.op(ViewOp::To, DType::F32), bias));
    if has_relu(b) { result.apply(ElementwiseOp::Relu) } else { result }
}

fn register_linear(t: &mut Table) {
    t.row("quantized::linear_prepack quantized::linear_prepack_legacy", |b| b.tuple(b.rest(0)));
    t.row("quantized::linear_prepack_fp16", |b| b.tuple((to_float16(b.at(0)), b.at(1))));
    t.row("quantized::linear_unpack.{,legacy}", |b| b.at(0));
    t.row("quantized::linear_unpack_fp16", |b| b.tuple((b.at(0).item(0).op(ViewOp::To, DType::F32), b.at(0).item(1))));
    t.row("quantized::linear quantized::linear_relu", |b| {
        let ([weight, bias], (scale, zero_point)) = (b.at(1).unpack(), output_parameters(b));
        b.at(0).op(Linear, (weight, bias, scale, zero_point, has_relu(b)))
    });
    t.row("quantized::linear_leaky_relu quantized::linear_tanh", |b| {
        let [weight, bias] = b.at(1).unpack();
        let real = b.at(0).op(Linear, (weight, bias, (), (), false));
        let slope = b.try_arg("negative_slope");
        to_output(
            b,
            slope.map_or_else(|| real.apply(ElementwiseOp::Tanh), |slope| real.op(ElementwiseOp::LeakyRelu, slope)),
        )
    });
    let float_output =
        ["", "_relu"].map(|relu| format!("quantized::linear_with_input_q_dq_qweight_dq{relu}_output_fp32"));
    t.row(&float_output.join(" "), |b| {
        let [weight, bias] = b.arg("W_prepack").unpack();
        b.at(0).op(Quantize, (b.at(1), b.at(2), (), DType::QUInt8)).op(Linear, (weight, bias, (), (), has_relu(b)))
    });
    t.row("quantized::linear_dynamic quantized::linear_relu_dynamic", |b| {
        let [weight, bias] = b.at(1).unpack();
        dynamic_linear(b.at(0), weight, bias, b.arg("reduce_range"), has_relu(b))
    });
    t.row("quantized::linear_dynamic_fp16 quantized::linear_relu_dynamic_fp16", |b| {
        float16_linear(b, b.at(1).item(0), b.at(1).item(1))
    });
    t.row("quantized::linear_dynamic_fp16_unpacked_weight", |b| float16_linear(b, to_float16(b.at(1)), b.at(2)));

    // The operators of `torch.jit.quantized`, whose packed weight is a tensor beside the plain one.
    t.row("fbgemm_pack_quantized_matrix", |b| b.at(0));
    t.row("fbgemm_pack_gemm_matrix_fp16", |b| to_float16(b.at(0)));
    t.row("fbgemm_linear_int8_weight fbgemm_linear_int8_weight_fp32_activation", |b| {
        b.ignore("packed col_offsets");
        let weight = b.arg("weight").op(FromIntegers, (b.arg("weight_scale"), b.arg("weight_zero_point"), ()));
        dynamic_linear(b.at(0), weight, b.arg("bias"), b.constant(false), false)
    });
    t.row("fbgemm_linear_fp16_weight fbgemm_linear_fp16_weight_fp32_activation", |b| {
        float16_linear(b, b.at(1), b.at(2))
    });
}

fn is_one_dimensional(b: &Builder) -> bool {
    b.schema.name.contains("1d")
}

/// A one-dimensional convolution is packed as a two-dimensional one of height 1.
fn convolve<'b>(b: &'b Builder, x: Var<'b>, scale: Var<'b>, zero_point: Var<'b>, relu: bool) -> Var<'b> {
    // Old files repeat the packed settings as arguments, which PyTorch ignores too.
    b.ignore("stride padding dilation groups");
    let packed: [_; CONVOLUTION_PARTS.len()] = b.arg("packed_weight|weight").unpack();
    let x = if is_one_dimensional(b) { x.op(ViewOp::Unsqueeze, 2) } else { x };
    let result = x.op(Convolution, [&packed[..], &[scale, zero_point, b.constant(relu)]].concat());
    if is_one_dimensional(b) { result.op(ViewOp::Select, (2, 0)) } else { result }
}

fn pack_convolution<'b>(b: &'b Builder) -> Var<'b> {
    let setting = |name, added: i64| match b.try_arg(name) {
        Some(list) if is_one_dimensional(b) => b.tuple((added, list.item(-1))),
        Some(list) => list.apply(ContainerOp::Copy),
        None => b.tuple(added),
    };
    let weight = b.arg("weight");
    let is_flat = weight.apply(TensorOp::Rank).equals(3);
    b.tuple((
        b.when(is_flat, || weight.op(ViewOp::Unsqueeze, 2), || weight),
        b.arg("bias"),
        setting("stride", 1),
        setting("padding", 0),
        setting("output_padding", 0),
        setting("dilation", 1),
        b.arg("groups"),
        b.schema.name.contains("transpose"),
    ))
}

fn register_convolution(t: &mut Table) {
    fn unpack<'b>(b: &'b Builder) -> Var<'b> {
        let weight = b.at(0).item(0);
        b.tuple((if is_one_dimensional(b) { weight.op(ViewOp::Squeeze, 2) } else { weight }, b.at(0).item(1)))
    }
    fn run<'b>(b: &'b Builder) -> Var<'b> {
        let (scale, zero_point) = output_parameters(b);
        convolve(b, b.at(0), scale, zero_point, has_relu(b))
    }
    for kind in ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"] {
        let name = format!("quantized::{kind}");
        t.rows_where(&name, |_| true, run);
        if !kind.contains("transpose") {
            t.rows_where(&format!("{name}_relu"), |_| true, run);
        }
        t.row(&format!("{name}_prepack"), pack_convolution);
        t.row(&format!("{name}_unpack"), unpack);
        t.row(&format!("{name}_dynamic"), |b| {
            let x = b.at(0).op(QuantizeDynamic, (DType::QUInt8, b.arg("reduce_range")));
            let [scale, zero_point, _] = x.op(Parameters, false).unpack();
            convolve(b, x, scale, zero_point, false).apply(Dequantize)
        });
        for (index, part) in (0..).zip(CONVOLUTION_PARTS).skip(2).filter(|_| !kind.contains("1d")) {
            t.row(&format!("{name}_{part}"), move |b| part_of(b.at(0), part, index));
        }
    }
    t.row("quantized::conv_prepack", pack_convolution);
    t.row("quantized::conv_unpack", unpack);
    t.row("quantized::conv2d_add quantized::conv2d_add_relu", |b| {
        let sum = convolve(b, b.at(0), b.constant(()), b.constant(()), false) + b.arg("qaccum").apply(Dequantize);
        to_output(b, if has_relu(b) { sum.apply(ElementwiseOp::Relu) } else { sum })
    });
}

/// Sums the rows that `look_up` gives for the indices, bag by bag.
fn sum_bags<'b>(b: &'b Builder, look_up: impl FnOnce(Var<'b>) -> Var<'b>) -> Var<'b> {
    // PyTorch's quantized bags always sum.
    b.ignore("scale_grad_by_freq mode");
    let [indices, offsets, weights, has_end] = b.args("indices offsets per_sample_weights include_last_offset");
    let rows = look_up(indices.op(ViewOp::Flatten, (0, -1)));
    let order = b.call("arange", indices.apply(TensorOp::Numel));
    let weights = b.when(weights.is_none(), || weights, || weights.op(ViewOp::Flatten, (0, -1)));
    let starts = || b.call("slice.Tensor", (order, 0, (), (), indices.op(TensorOp::Size, 1)));
    let offsets = b.when(indices.apply(TensorOp::Rank).equals(2), starts, || offsets.op(ViewOp::To, DType::I64));
    b.call("embedding_bag", (rows, order, offsets, false, 0, false, weights, has_end)).item(0)
}

/// Rows of `bits`-wide integers that each end in their scale and offset, as real numbers.
fn unpack_rows<'b>(b: &'b Builder, rows: Var<'b>, bits: i64) -> Var<'b> {
    let (dtype, width) = if bits == 8 { (DType::F32, 4) } else { (DType::F16, 2) };
    let tail = rows.op(ViewOp::Slice, (-1, -2 * width, (), 1)).op(TensorOp::Clone, 0).op(ViewOp::Reinterpret, dtype);
    let [scale, offset] = [0, 1].map(|at| tail.op(ViewOp::Narrow, (-1, at, 1)).op(ViewOp::To, DType::F32));
    let shifts =
        b.list((0..8 / bits).map(|at| b.constant(at * bits)).collect::<Vec<_>>()).op(TensorOp::FromData, DType::U8);
    let bytes = rows.op(ViewOp::Slice, (-1, (), -2 * width, 1)).op(ViewOp::Unsqueeze, -1);
    let integers = bytes.op(ElementwiseOp::ShiftRight, shifts).op(ElementwiseOp::BitAnd, (1 << bits) - 1);
    integers.op(ViewOp::Flatten, (-2, -1)) * scale + offset
}

fn register_embedding(t: &mut Table) {
    fn rows<'b>(b: &'b Builder, indices: Var<'b>) -> Var<'b> {
        b.at(0).item(0).op(DequantizeRows, (indices, b.schema.name.ends_with("4bit")))
    }
    t.row("quantized::embedding_bag_prepack", |b| b.tuple(b.at(0)));
    t.row("quantized::embedding_bag_unpack", |b| b.at(0).item(0));
    t.row("quantized::embedding_byte quantized::embedding_4bit", |b| rows(b, b.at(1)));
    t.row("quantized::embedding_bag_byte quantized::embedding_bag_4bit", |b| sum_bags(b, |indices| rows(b, indices)));
    for (width, bits) in [("byte", 8), ("4bit", 4), ("2bit", 2)] {
        t.row(&format!("quantized::embedding_bag_{width}_unpack"), move |b| unpack_rows(b, b.at(0), bits));
        t.row(&format!("quantized::embedding_bag_{width}_rowwise_offsets"), move |b| {
            sum_bags(b, |indices| unpack_rows(b, b.call("index_select", (b.at(0), 0, indices)), bits))
        });
    }
}

/// The state of a cell object whose input and hidden weights are packed as linear layers.
fn cell_parameters<'b>(b: &'b Builder, kind: &str, reduce_range: bool) -> Var<'b> {
    // The linear layers hold these too.
    b.ignore("b_ih b_hh bias_ih bias_hh");
    let nothing = b.tuple(Vec::new());
    b.tuple((
        kind,
        nothing,
        nothing,
        b.tuple(b.arg_or("reduce_range", reduce_range)),
        b.tuple(&b.args::<2>("w_ih w_hh")[..]),
    ))
}

fn register_recurrent(t: &mut Table) {
    t.row("quantized::make_quantized_cell_params_dynamic", |b| cell_parameters(b, "quantized_dynamic", false));
    t.row("quantized::make_quantized_cell_params_fp16", |b| cell_parameters(b, "quantized_fp16", false));
    for (name, cell) in [("lstm", "lstm"), ("gru", "gru"), ("rnn_tanh", "tanh"), ("rnn_relu", "relu")] {
        t.row(&format!("quantized::quantized_{name}_cell_dynamic"), move |b| {
            b.op(Cell, (cell, b.arg("input"), b.arg("hx"), cell_parameters(b, "quantized_dynamic", true)))
        });
    }
    for cell in ["lstm", "gru"] {
        t.row(&format!("quantized_{cell}.{{input,data}}"), move |b| {
            // The parameters themselves say all this.
            b.ignore("has_biases dtype use_dynamic");
            let [state, parameters, layers, both] = b.args("hx params num_layers bidirectional");
            time_first(b, |x, batch_sizes| b.op(Network, (cell, x, batch_sizes, state, parameters, layers, both)))
        });
    }
}

pub(super) fn register(t: &mut Table) {
    register_recurrent(t);
    register_linear(t);
    register_convolution(t);
    register_embedding(t);
}
