//! Making and reading quantized tensors, their arithmetic, and fake quantization.

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp::{self, Clamp, Greater, IsInf, Reciprocal, Relu, Round, Where};
use unjit_graph::ops::QuantizedOp::*;
use unjit_graph::ops::methods::Gradient;
use unjit_graph::ops::{ContainerOp, ReduceOp, ScalarOp, TensorOp, ViewOp};

use super::Table;
use crate::convert::{Builder, Var};

/// Quantizes a real result to the operator's output scale and zero point, in the dtype of its input.
pub(super) fn to_output<'b>(b: &'b Builder, real: Var<'b>) -> Var<'b> {
    let (scale, zero_point) = output_parameters(b);
    real.op(Quantize, (scale, zero_point, (), b.at(0).apply(TensorOp::DType)))
}

pub(super) fn output_parameters<'b>(b: &'b Builder) -> (Var<'b>, Var<'b>) {
    (b.arg("output_scale|Y_scale_i|scale"), b.arg("output_zero_point|Y_zero_point_i|zero_point"))
}

/// Whether the operator's name says that a ReLU follows.
pub(super) fn has_relu(b: &Builder) -> bool {
    b.schema.name.contains("_relu")
}

fn with_relu<'b>(b: &'b Builder, x: Var<'b>) -> Var<'b> {
    if has_relu(b) { x.apply(Relu) } else { x }
}

/// The sizes that make a vector broadcast along one dimension of `x`.
fn along<'b>(b: &'b Builder, x: Var<'b>, axis: Var<'b>) -> Var<'b> {
    let ones = b.constant([1]).op(ContainerOp::Repeat, x.apply(TensorOp::Rank));
    ones.op(ContainerOp::SetItem, (axis, -1));
    ones
}

/// Rounds to the integers between the operator's limits and back. The scale and the zero point are tensors.
fn fake_quantize<'b>(b: &'b Builder, scale: Var<'b>, zero_point: Var<'b>, axis: Option<Var<'b>>) -> Var<'b> {
    let [x, least, most] = b.args("self quant_min quant_max");
    // PyTorch's gradient passes the rounding by.
    let [x, scale, zero_point] =
        [x, scale, zero_point].map(|input| input.without_gradient_rule(b.schema.name.as_str()));
    let sizes = axis.map_or_else(|| b.list(Vec::new()), |axis| along(b, x, axis));
    let [scale, zero] = [scale, zero_point].map(|part| part.op(ViewOp::To, DType::F32).op(ViewOp::Reshape, sizes));
    let dtype = x.apply(TensorOp::DType);
    let steps = x.op(ViewOp::To, b.call("promote_types", (dtype, DType::F32))) * scale.apply(Reciprocal);
    let is_fractional = b.call("is_floating_point", zero_point);
    let rounded = b.when(is_fractional, || (steps + zero).apply(Round), || steps.apply(Round) + zero);
    // PyTorch's clamp sends NaN to the lower limit.
    let clamped = rounded.op(ElementwiseOp::Fmax, least).op(ElementwiseOp::Fmin, most);
    ((clamped - zero) * scale).op(ViewOp::To, dtype)
}

/// Quantization-aware training's observer, which updates the module's buffers as it runs.
fn observe_and_fake_quantize<'b>(b: &'b Builder) -> Var<'b> {
    let [x, low, high, scale, zero_point] = b.args("self running_min running_max scale zero_point");
    let [per_channel, axis, rate] = b.args("per_row_fake_quant ch_axis averaging_const");
    let is_on = |name| b.arg(name).apply(TensorOp::Item).op(ScalarOp::NotEqual, 0);
    let nothing = || b.constant(());
    let observe = || {
        let rows = b.when(per_channel, || x.op(ViewOp::Transpose, (0, axis)), || x.op(ViewOp::Unsqueeze, 0));
        let rows = rows.op(ViewOp::Unsqueeze, -1).op(ViewOp::Flatten, (1, -1));
        for (running, extreme) in [(low, ReduceOp::Amin), (high, ReduceOp::Amax)] {
            let seen = rows.op(extreme, (1, false));
            let is_unset = running.apply(TensorOp::Numel).op(ScalarOp::NotEqual, seen.apply(TensorOp::Numel));
            let start = || running.op(TensorOp::WriteOut, seen);
            let update = || {
                let seen = seen.op(ViewOp::Reshape, running.apply(TensorOp::Sizes));
                running
                    .op(TensorOp::Write, b.op(Where, (running.apply(IsInf), seen, running + (seen - running) * rate)))
            };
            b.when(is_unset, start, update);
        }
        let [least, most, symmetric] = b.args("quant_min quant_max symmetric_quant");
        let [scales, zero_points] = low.op(ChooseParameters, (high, least, most, symmetric)).unpack();
        scale.op(TensorOp::WriteOut, scales.op(ViewOp::Reshape, [-1]));
        zero_point.op(TensorOp::WriteOut, zero_points.op(ViewOp::Reshape, [-1]))
    };
    b.when(is_on("observer_on"), observe, nothing);
    let rounded = || {
        b.when(
            per_channel,
            || fake_quantize(b, scale, zero_point, Some(axis)),
            || fake_quantize(b, scale, zero_point, None),
        )
    };
    b.when(is_on("fake_quant_on"), rounded, || x.op(TensorOp::Clone, ()))
}

fn register_conversions(t: &mut Table) {
    t.direct("quantize_per_tensor quantize_per_tensor.tensor_qparams", Quantize, "self scale zero_point None dtype");
    t.direct("quantize_per_channel", Quantize, "self scales zero_points axis dtype");
    t.row("quantize_per_tensor.tensors", |b| {
        let [tensors, scales, zero_points, dtype] = b.args("tensors scales zero_points dtype");
        b.repeat(tensors.apply(ContainerOp::Length), b.list(Vec::new()), |index, done| {
            let [scale, zero_point] = [scales, zero_points].map(|all| all.op(ViewOp::Select, (0, index)));
            done.op(ContainerOp::Join, [tensors.item(index).op(Quantize, (scale, zero_point, (), dtype))])
        })
    });
    t.direct("quantize_per_tensor_dynamic", QuantizeDynamic, "self dtype reduce_range");
    t.direct("dequantize.{self,tensor}", Dequantize, "self|qtensor");
    t.row("dequantize.{list,tensors}", |b| b.at(0).map_items(|x| x.apply(Dequantize)));
    t.direct("int_repr", Integers, "self");
    t.direct(
        "_make_per_tensor_quantized_tensor _make_per_channel_quantized_tensor",
        FromIntegers,
        "self scale zero_point axis|None",
    );
    t.direct("qscheme", Scheme, "self");
    for (name, per_channel, index) in [
        ("q_scale", false, 0),
        ("q_zero_point", false, 1),
        ("q_per_channel_scales", true, 0),
        ("q_per_channel_zero_points", true, 1),
        ("q_per_channel_axis", true, 2),
    ] {
        t.row(name, move |b| b.at(0).op(Parameters, per_channel).item(index));
    }
    t.row("_choose_qparams_per_tensor", |b| {
        let [low, high] = [ReduceOp::Amin, ReduceOp::Amax].map(|extreme| b.at(0).op(extreme, ((), false)));
        let most = b.when(b.arg("reduce_range"), || b.constant(127), || b.constant(255));
        let chosen: [_; 2] = low.op(ChooseParameters, (high, 0, most, false)).unpack();
        b.tuple(&chosen.map(|part| part.apply(TensorOp::Item))[..])
    });
    t.row("_empty_affine_quantized", |b| {
        b.ignore("memory_format");
        let [sizes, scale, zero_point, dtype] = b.args("size scale zero_point dtype");
        b.op(TensorOp::FromData, (0.0, ())).op(ViewOp::Expand, sizes).op(Quantize, (scale, zero_point, (), dtype))
    });

    t.row("fake_quantize_per_tensor_affine", |b| {
        let [scale, zero_point] = b.args("scale zero_point").map(|number| number.op(TensorOp::FromData, ()));
        fake_quantize(b, scale, zero_point, None)
    });
    t.row("fake_quantize_per_tensor_affine.tensor_qparams fake_quantize_per_channel_affine", |b| {
        fake_quantize(b, b.arg("scale"), b.arg("zero_point"), b.try_arg("axis"))
    });
    t.row("_fake_quantize_learnable_per_tensor_affine _fake_quantize_learnable_per_channel_affine", |b| {
        b.ignore("grad_factor");
        let zero_point = b.arg("zero_point").apply(Round).op(Clamp, (b.arg("quant_min"), b.arg("quant_max")));
        fake_quantize(b, b.arg("scale"), zero_point.op(ViewOp::To, DType::I32), b.try_arg("axis"))
    });
    t.row("fused_moving_avg_obs_fake_quant", observe_and_fake_quantize);
}

fn register_arithmetic(t: &mut Table) {
    for (name, op, number_op) in [("add", Add, AddNumber), ("mul", Mul, MulNumber)] {
        for relu in ["", "_relu"] {
            t.row(&format!("quantized::{name}{relu}"), move |b| {
                let [x, y, scale, zero_point] = b.args("qa qb scale zero_point");
                x.op(op, (y, scale, zero_point, has_relu(b)))
            });
            let overloads =
                format!("quantized::{name}{relu}.{{Scalar,Scalar2}} quantized::{name}_scalar{relu}.{{,Tensor}}");
            t.row(&overloads, move |b| with_relu(b, b.arg("qa").op(number_op, b.arg("b"))));
        }
    }
    t.row("quantized::cat quantized::cat_relu", |b| with_relu(b, b.op(Concat, b.rest(0))));
    // PyTorch too multiplies these as floats.
    t.row("quantized::matmul", |b| {
        to_output(b, b.call("matmul", &b.args::<2>("qa qb").map(|x| x.apply(Dequantize))[..]))
    });
}

/// Operators that are a float one between a dequantization and a quantization.
fn register_through_floats(t: &mut Table) {
    fn real<'b>(b: &'b Builder) -> Var<'b> {
        b.at(0).apply(Dequantize)
    }
    fn activation<'b>(b: &'b Builder, op: ElementwiseOp, settings: &[Var<'b>]) -> Var<'b> {
        to_output(b, b.at(0).apply(DequantizeFused).op(op, settings))
    }
    t.row("quantized::hardswish", |b| activation(b, ElementwiseOp::Hardswish, &[]));
    t.row("quantized::sigmoid", |b| to_output(b, real(b).apply(ElementwiseOp::Sigmoid)));
    t.row("quantized::leaky_relu", |b| {
        // PyTorch ignores it too.
        b.ignore("inplace");
        activation(b, ElementwiseOp::LeakyRelu, &[b.arg("negative_slope")])
    });
    t.row("quantized::elu", |b| activation(b, ElementwiseOp::Elu, &b.args::<3>("alpha scale input_scale")));
    t.row("quantized::celu", |b| {
        let (alpha, one) = (b.arg("alpha"), b.constant(1.0));
        activation(b, ElementwiseOp::Elu, &[alpha, one, one.op(ScalarOp::Div, alpha)])
    });
    t.row("quantized::prelu", |b| {
        let (x, weight) = (real(b), b.arg("weight"));
        let [scale, zero_point, _] = weight.op(Parameters, false).unpack();
        // Positive inputs are multiplied by the weight's nearest value to 1.
        let one =
            b.op(TensorOp::FromData, (1.0, ())).op(Quantize, (scale, zero_point, (), weight.apply(TensorOp::DType)));
        to_output(
            b,
            b.op(Where, (x.op(Greater, 0), x * one.apply(Dequantize), b.call("prelu", (x, weight.apply(Dequantize))))),
        )
    });
    t.row("quantized::dropout", |b| {
        // PyTorch returns the input as it is.
        b.ignore("p output_scale output_zero_point");
        b.at(0).op(TensorOp::Clone, ())
    });
    t.row("quantized::softmax", |b| to_output(b, b.call("softmax.int", (real(b), b.arg("dim")))));
    t.row("quantized::layer_norm", |b| {
        let [shape, weight, bias, eps] = b.args("normalized_shape weight bias eps");
        to_output(b, b.call("layer_norm", (real(b), shape, weight, bias, eps)))
    });
    t.row("quantized::group_norm quantized::instance_norm", |b| {
        let groups = b.try_arg("num_groups").unwrap_or_else(|| b.at(0).op(TensorOp::Size, 1));
        to_output(b, b.call("group_norm", (real(b), groups, b.arg("weight"), b.arg("bias"), b.arg("eps"))))
    });
    let batch_norms =
        ["", "1d", "2d", "3d"].map(|rank| format!("quantized::batch_norm{rank} quantized::batch_norm{rank}_relu"));
    t.row(&(batch_norms.join(" ") + " quantized_batch_norm"), |b| {
        let [weight, bias, mean, variance, eps] = b.args("weight bias mean var eps");
        to_output(
            b,
            with_relu(b, b.call("batch_norm", (real(b), weight, bias, mean, variance, false, 0.0, eps, false))),
        )
    });
}

pub(super) fn register(t: &mut Table) {
    register_conversions(t);
    register_arithmetic(t);
    register_through_floats(t);
    t.direct("quantized::clamp", Clamp, "qx min max");
    t.direct("quantized::threshold", ElementwiseOp::Threshold, "qx threshold value");
    t.row("quantized::relu6", |b| {
        let (x, result) = (b.at(0), b.at(0).op(Clamp, (0.0, 6.0)));
        b.when(
            b.arg("inplace"),
            || {
                x.op(TensorOp::WriteBack, result);
                x
            },
            || result,
        )
    });
    for (rank, namespaces) in [(1, "quantized:: quantized_"), (2, "quantized:: quantized_"), (3, "quantized_")] {
        for namespace in namespaces.split(' ') {
            t.row(&format!("{namespace}max_pool{rank}d"), move |b| b.call(&format!("max_pool{rank}d"), b.rest(0)));
        }
    }
}
