//! Quantized convolutions. A one-dimensional one is packed as a two-dimensional one of height 1.

use unjit_graph::DType;
use unjit_graph::ops::TensorOp;
use unjit_graph::ops::methods::{Container as _, Elementwise as _, Quantized as _, Scalar as _, View as _};

use super::weight_and_bias;
use crate::convert::{Builder, IntoVar, Var};
use crate::operators::Table;
use crate::operators::quantized::{has_relu, output_parameters, to_output};

/// The parts of the packed tuple, by the names of the operators and methods that read them.
const PARTS: [&str; 8] = ["weight", "bias", "stride", "padding", "output_padding", "dilation", "groups", "transpose"];
/// The dimension that a one-dimensional convolution's input and weight gain.
const HEIGHT: i64 = 2;

/// None if there is no part of this name.
pub(super) fn read_part<'e>(packed: Var<'e>, name: &str) -> Option<Var<'e>> {
    let part = packed.item(PARTS.iter().position(|&part| part == name)? as i64);
    Some(match name {
        "weight" | "bias" | "groups" => part,
        "transpose" => part.to_int(),
        _ => part.container_copy(),
    })
}

fn is_one_dimensional(b: &Builder) -> bool {
    b.schema.name.contains("1d")
}

/// The result is float32 if `scale` is None.
fn convolve<'b>(b: &'b Builder, x: Var<'b>, scale: impl IntoVar, zero_point: impl IntoVar, relu: bool) -> Var<'b> {
    // Old files repeat the packed settings as arguments, which PyTorch ignores too.
    b.ignore("stride padding dilation groups");
    let [weight, bias, stride, padding, output_padding, dilation, groups, transposed] =
        b.arg("packed_weight|weight").unpack();
    let x = if is_one_dimensional(b) { x.unsqueeze(HEIGHT) } else { x };
    let result = x.quantized_convolution(
        weight,
        bias,
        stride,
        padding,
        output_padding,
        dilation,
        groups,
        transposed,
        scale,
        zero_point,
        relu,
    );
    if is_one_dimensional(b) { result.select(HEIGHT, 0) } else { result }
}

fn run<'b>(b: &'b Builder) -> Var<'b> {
    let (scale, zero_point) = output_parameters(b);
    convolve(b, b.arg("qx"), scale, zero_point, has_relu(b))
}

/// The result is quantized as the input is, and then dequantized.
fn run_dynamic<'b>(b: &'b Builder) -> Var<'b> {
    let x = b.arg("qx").quantize_dynamic(DType::QUInt8, b.arg("reduce_range"));
    let per_channel = false;
    let [scale, zero_point, _] = x.quantization(per_channel).unpack();
    convolve(b, x, scale, zero_point, false).dequantize()
}

fn pack<'b>(b: &'b Builder) -> Var<'b> {
    let setting = |name, neutral: i64| match b.try_arg(name) {
        Some(list) if is_one_dimensional(b) => b.tuple((neutral, list.item(-1))),
        Some(list) => list.container_copy(),
        None => b.tuple(neutral),
    };
    let weight = b.arg("weight");
    let lacks_height = weight.apply(TensorOp::Rank).equals(3);
    b.tuple((
        b.when(lacks_height, || weight.unsqueeze(HEIGHT), || weight),
        b.arg("bias"),
        setting("stride", 1),
        setting("padding", 0),
        setting("output_padding", 0),
        setting("dilation", 1),
        b.arg("groups"),
        b.schema.name.contains("transpose"),
    ))
}

fn unpack<'b>(b: &'b Builder) -> Var<'b> {
    let (weight, bias) = weight_and_bias(b.arg("packed_weights"));
    b.tuple((if is_one_dimensional(b) { weight.squeeze(HEIGHT) } else { weight }, bias))
}

pub(super) fn register(t: &mut Table) {
    for kind in ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"] {
        let name = format!("quantized::{kind}");
        t.rows_where(&name, |_| true, run);
        if !kind.contains("transpose") {
            t.rows_where(&format!("{name}_relu"), |_| true, run);
        }
        t.row(&format!("{name}_prepack"), pack);
        t.row(&format!("{name}_unpack"), unpack);
        t.row(&format!("{name}_dynamic"), run_dynamic);
        let has_reader = |part: &&str| !kind.contains("1d") && !matches!(*part, "weight" | "bias");
        for part in PARTS.into_iter().filter(has_reader) {
            t.row(&format!("{name}_{part}"), move |b| {
                read_part(b.arg("packed_weights"), part).unwrap_or_else(|| b.refuse(part))
            });
        }
    }
    t.row("quantized::conv_prepack", pack);
    t.row("quantized::conv_unpack", unpack);
    t.row("quantized::conv2d_add quantized::conv2d_add_relu", |b| {
        let sum = convolve(b, b.arg("qx"), (), (), false) + b.arg("qaccum").dequantize();
        to_output(b, if has_relu(b) { sum.relu() } else { sum })
    });
}
