//! Quantized linear layers: static, dynamic and float16.

use unjit_graph::DType;
use unjit_graph::ops::methods::{Elementwise as _, Quantized as _, View as _};

use super::weight_and_bias;
use crate::convert::{Builder, Var};
use crate::operators::Table;
use crate::operators::quantized::{has_relu, output_parameters, to_output};

/// A quantized `x` times an int8 weight, as float32.
fn real_product<'b>(x: Var<'b>, (weight, bias): (Var<'b>, Var<'b>), relu: bool) -> Var<'b> {
    let (scale, zero_point) = ((), ());
    x.quantized_linear(weight, bias, scale, zero_point, relu)
}

fn to_float16(weight: Var<'_>) -> Var<'_> {
    const LARGEST: f64 = 65504.0;
    weight.clamp(-LARGEST, LARGEST).to(DType::F16)
}

fn float16_product<'b>(b: &'b Builder, x: Var<'b>, (weight, bias): (Var<'b>, Var<'b>)) -> Var<'b> {
    let result = b.call("linear", (x, weight.to(DType::F32), bias));
    if has_relu(b) { result.relu() } else { result }
}

pub(super) fn register(t: &mut Table) {
    t.row("quantized::linear_prepack quantized::linear_prepack_legacy", |b| b.tuple((b.arg("W"), b.arg("B"))));
    t.row("quantized::linear_prepack_fp16", |b| b.tuple((to_float16(b.arg("W")), b.arg("B"))));
    t.row("quantized::linear_unpack.{,legacy}", |b| b.arg("W_prepack"));
    t.row("quantized::linear_unpack_fp16", |b| {
        let (weight, bias) = weight_and_bias(b.arg("W_prepack"));
        b.tuple((weight.to(DType::F32), bias))
    });

    t.row("quantized::linear quantized::linear_relu", |b| {
        let ((weight, bias), (scale, zero_point)) = (weight_and_bias(b.arg("W_prepack")), output_parameters(b));
        b.arg("X").quantized_linear(weight, bias, scale, zero_point, has_relu(b))
    });
    t.row("quantized::linear_leaky_relu quantized::linear_tanh", |b| {
        let real = real_product(b.arg("X"), weight_and_bias(b.arg("W_prepack")), false);
        to_output(b, b.try_arg("negative_slope").map_or_else(|| real.tanh(), |slope| real.leaky_relu(slope)))
    });
    for relu in ["", "_relu"] {
        t.row(&format!("quantized::linear_with_input_q_dq_qweight_dq{relu}_output_fp32"), |b| {
            let [x, scale, zero_point, packed] = b.args("X X_scale X_zero_point W_prepack");
            real_product(x.quantize(scale, zero_point, (), DType::QUInt8), weight_and_bias(packed), has_relu(b))
        });
    }

    t.row("quantized::linear_dynamic quantized::linear_relu_dynamic", |b| {
        let x = b.arg("X").quantize_dynamic(DType::QUInt8, b.arg("reduce_range"));
        real_product(x, weight_and_bias(b.arg("W_prepack")), has_relu(b))
    });
    t.row("quantized::linear_dynamic_fp16 quantized::linear_relu_dynamic_fp16", |b| {
        float16_product(b, b.arg("X"), weight_and_bias(b.arg("W_prepack")))
    });
    t.row("quantized::linear_dynamic_fp16_unpacked_weight", |b| {
        float16_product(b, b.arg("X"), (to_float16(b.arg("weight")), b.arg("bias")))
    });

    // The operators of `torch.jit.quantized`, whose packed weight is a tensor beside the plain one.
    t.row("fbgemm_pack_quantized_matrix", |b| b.arg("input"));
    t.row("fbgemm_pack_gemm_matrix_fp16", |b| to_float16(b.arg("input")));
    t.row("fbgemm_linear_int8_weight fbgemm_linear_int8_weight_fp32_activation", |b| {
        b.ignore("packed col_offsets");
        let [x, weight, scale, zero_point, bias] = b.args("input weight weight_scale weight_zero_point bias");
        let (reduce_range, axis) = (false, ());
        let x = x.quantize_dynamic(DType::QUInt8, reduce_range);
        real_product(x, (weight.from_integers(scale, zero_point, axis), bias), false)
    });
    t.row("fbgemm_linear_fp16_weight fbgemm_linear_fp16_weight_fp32_activation", |b| {
        float16_product(b, b.arg("input"), (b.arg("packed_weight"), b.arg("bias")))
    });
}
