//! The operators that exported programs have and TorchScript does not: assertions, and what decompositions leave.

use unjit_graph::DType;
use unjit_graph::ops::methods::{Container, Elementwise, Scalar, Spectral, Tensor, View};

use super::Table;
use crate::convert::{Builder, Var};

pub(super) fn register(t: &mut Table) {
    register_assertions(t);
    register_transforms(t);
    register_linalg(t);
    register_layers(t);
    register_quantization(t);
    t.row("sym_stride", |b| b.arg("self").strides());
    t.row("sym_stride.int", |b| b.arg("self").strides().item(b.arg("dim")));
    t.row("sym_storage_offset", |b| b.arg("self").storage_offset());
    t.row("sym_is_contiguous", |b| b.arg("self").is_contiguous(b.arg("memory_format")));
    t.row("_is_all_true", |b| b.call("all", b.arg("self")));
    t.row("_is_any_true", |b| b.call("any", b.arg("self")));
    t.row("_print", |b| b.arg("s").print());
}

fn register_assertions(t: &mut Table) {
    t.row("_assert_tensor_metadata", |b| {
        let x = b.arg("a");
        // Asking for strides would fix them, so each is asked for only if it is given.
        let assert = |name, what: &str, actual: &dyn Fn() -> _| {
            let expected = b.arg(name);
            let check = || {
                let (actual, wanted): (Var, _) = (actual(), format!("{what} {{}}, as at export, not {{}}"));
                b.need(actual.equals(expected), &wanted, &[expected, actual]);
                expected
            };
            b.when(expected.is_none(), || expected, check)
        };
        assert("size", "the sizes", &|| x.sizes());
        assert("stride", "the strides", &|| x.strides());
        let dtype = b.arg("dtype").or_else(|| x.dtype());
        b.require(x.dtype().equals(dtype), "a tensor's dtype is not the one that the program was exported with");
        x
    });
    t.row("sym_constrain_range sym_constrain_range_for_size", |b| {
        let (size, is_size) = (b.arg("size"), b.schema.name.ends_with("for_size"));
        let least = b.arg("min").or_else(|| b.constant(if is_size { 0 } else { i64::MIN }));
        let most = b.arg("max").or_else(|| b.constant(i64::MAX));
        b.need(least.less_equal(size).scalar_and(size.less_equal(most)), "{} to {}, not {}", &[least, most, size]);
        size
    });
}

/// `torch.fft`'s name for a `normalization`, which divides by nothing, by the length's root, or by the length.
fn norm_name<'b>(b: &'b Builder, is_inverse: Var<'b>) -> Var<'b> {
    let names =
        b.when(is_inverse, || b.tuple(("forward", "ortho", "backward")), || b.tuple(("backward", "ortho", "forward")));
    names.item(b.arg("normalization"))
}

fn register_transforms(t: &mut Table) {
    t.row("_fft_c2c", |b| {
        let is_inverse = b.arg("forward").not();
        b.arg("self").fft((), b.arg("dim"), norm_name(b, is_inverse), is_inverse)
    });
    t.row("_fft_r2c", |b| {
        let ([x, dims], norm) = (b.args("self dim"), norm_name(b, b.constant(false)));
        b.when(b.arg("onesided"), || x.real_fft((), dims, norm, false), || x.fft((), dims, norm, false))
    });
    t.row("_fft_c2r", |b| {
        let [x, dims, last_size] = b.args("self dim last_dim_size");
        let sizes = dims.sequence_slice((), -1, 1).map_items(|dim| x.size(dim)).sequence_join([last_size]);
        x.hermitian_fft(sizes, dims, norm_name(b, b.constant(true)), true)
    });
}

/// These return more than their public forms, for PyTorch's gradients. What a program does not use is never computed.
fn register_linalg(t: &mut Table) {
    fn factors<'b>(b: &'b Builder) -> [Var<'b>; 3] {
        b.call("linalg_lu_factor_ex", b.arg("A")).unpack()
    }
    t.row("_linalg_det", |b| {
        let [triangles, pivots, _] = factors(b);
        b.tuple((b.call("linalg_det", b.arg("A")), triangles, pivots))
    });
    t.row("_linalg_slogdet", |b| {
        let ([sign, magnitude], [triangles, pivots, _]) = (b.call("linalg_slogdet", b.arg("A")).unpack(), factors(b));
        b.tuple((sign, magnitude, triangles, pivots))
    });
    t.row("_linalg_solve_ex", |b| {
        let [solution, info] = b.call("linalg_solve_ex", &b.args::<4>("A B left check_errors")[..]).unpack();
        let [triangles, pivots, _] = factors(b);
        b.tuple((solution, triangles, pivots, info))
    });
    t.row("_linalg_eigh", |b| {
        let [a, triangle] = b.args("A UPLO");
        let values_alone = || b.tuple((b.call("linalg_eigvalsh", (a, triangle)), b.call("new_zeros", (a, [0]))));
        b.when(b.arg("compute_v"), || b.call("linalg_eigh", (a, triangle)), values_alone)
    });
    t.row("_linalg_svd", |b| {
        let [a, full] = b.args("A full_matrices");
        let nothing = || b.call("new_zeros", (a, [0]));
        let values_alone = || b.tuple((nothing(), b.call("linalg_svdvals", a), nothing()));
        b.when(b.arg("compute_uv"), || b.call("linalg_svd", (a, full)), values_alone)
    });
    t.row("_linalg_check_errors", |b| {
        b.ignore("is_matrix");
        let [info, function] = b.args("info api_name");
        b.need(b.call("any", info).to_bool().not(), "a matrix that {} can factor", &[function]);
        info
    });
}

fn register_layers(t: &mut Table) {
    t.row("_batch_norm_no_update", |b| {
        let arguments: [_; 7] = b.args("input weight bias running_mean running_var momentum eps");
        let [result, mean, scale] = b.call("_native_batch_norm_legit_no_training", &arguments[..]).unpack();
        b.tuple((result, mean, scale, b.call("new_zeros", (result, [0], DType::U8))))
    });
    t.row("_native_batch_norm_legit_functional", |b| {
        let [x, weight, bias, training, momentum, eps] = b.args("input weight bias training momentum eps");
        let [mean, variance] = ["running_mean", "running_var"].map(|name| b.call("clone", b.arg(name)));
        let updating = b.call("_native_batch_norm_legit", (x, weight, bias, mean, variance, training, momentum, eps));
        b.tuple([&updating.unpack::<3>()[..], &[mean, variance]].concat())
    });
    // `nn.Bilinear` is its only caller.
    t.row("_trilinear", |b| {
        b.ignore("unroll_dim");
        let dims = b.tuple(&b.args::<4>("expand1 expand2 expand3 sumdim")[..]);
        let bilinear = || b.call("bilinear", (b.arg("i1"), b.arg("i3"), b.arg("i2")));
        b.need(dims.equals(b.tuple(([1, 3], [0], [1, 2], [2, 3]))), "the dimensions of `bilinear` in unjit", &[]);
        bilinear()
    });
    // One direction of one layer of an LSTM, with time first whatever `batch_first` says.
    t.row("mkldnn_rnn_layer", |b| {
        b.ignore("batch_sizes mode hidden_size num_layers bidirectional batch_first train");
        let [x, hidden, cell, reverse, has_biases] = b.args("input hx_ cx_ reverse has_biases");
        let all: [_; 4] = b.args("weight0 weight1 weight2 weight3");
        let weights = b.when(has_biases, || b.list(&all[..]), || b.list(&all[..2]));
        let in_order = |x| b.when(reverse, || b.call("flip", (x, [0])), || x);
        let state = [hidden, cell].map(|part| part.reshape([b.constant(1), x.size(1), part.size(-1)]));
        let [y, last_hidden, last_cell] =
            b.call("lstm.input", (in_order(x), state, weights, has_biases, 1, 0.0, false, false, false)).unpack();
        let workspace = b.call("new_zeros", (x, [0], DType::U8));
        b.tuple((in_order(y), last_hidden.reshape(hidden.sizes()), last_cell.reshape(cell.sizes()), workspace))
    });
}

/// The scale and the zero point: numbers, or tensors that broadcast along the input's `axis`.
fn parameters<'b>(b: &'b Builder) -> [Var<'b>; 2] {
    ["scale|scales", "zero_point|zero_points"].map(|name| match (b.arg(name), b.try_arg("axis")) {
        (numbers, Some(axis)) => {
            let later_dims =
                b.arg("input").rank().scalar_sub(1).scalar_sub(axis.scalar_remainder(b.arg("input").rank()));
            let sizes = b.constant([-1]).sequence_join(b.constant([1]).sequence_repeat(later_dims));
            b.when(numbers.is_none(), || b.constant(0), || numbers.reshape(sizes))
        }
        (number, None) if b.schema.overload == "tensor" => Tensor::item(number),
        (number, None) => number,
    })
}

/// What PT2E quantization puts around a layer. The layer itself runs on floats, as it does in PyTorch.
fn register_quantization(t: &mut Table) {
    let per_tensor_and_channel = |verb| {
        let name = format!("quantized_decomposed::{verb}_per");
        format!("{name}_tensor {name}_tensor.tensor {name}_channel")
    };
    t.row(&per_tensor_and_channel("quantize"), |b| {
        let ([scale, zero_point], [x, least, most, dtype]) = (parameters(b), b.args("input quant_min quant_max dtype"));
        let inverse = if b.try_arg("axis").is_some() { scale.reciprocal() } else { b.constant(1.0).scalar_div(scale) };
        ((x.to(DType::F32) * inverse).round() + zero_point).clamp(least, most).to(dtype)
    });
    t.row(&per_tensor_and_channel("dequantize"), |b| {
        b.ignore("quant_min quant_max dtype");
        let ([scale, zero_point], x) = (parameters(b), b.arg("input"));
        let dtype = b.arg("out_dtype").or_else(|| b.constant(DType::F32));
        let x = if b.try_arg("axis").is_some() { x } else { x.to(dtype) };
        ((x - zero_point) * scale).to(dtype)
    });
}
