//! Operators that work on each element alone.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use unjit_graph::ops::ElementwiseOp::{self, *};
use unjit_graph::ops::methods::{Scalar, View};
use unjit_graph::ops::{ScalarOp, TensorOp, ViewOp};
use unjit_graph::{Float, Literal, Type};

use super::Table;
use crate::convert::{Builder, Var};
use crate::schema::Schema;

/// Operators whose arguments are those of one op, in the same order, in every overload that gives a new tensor.
const ALIKE: &[(ElementwiseOp, &str)] = &[
    (Mul, "mul multiply"),
    (Div, "true_divide"),
    (FloorDiv, "floor_divide"),
    (Remainder, "remainder"),
    (Fmod, "fmod"),
    (Pow, "pow"),
    (FloatPow, "float_power"),
    (AddProduct, "addcmul"),
    (AddQuotient, "addcdiv"),
    (Lerp, "lerp"),
    (Neg, "neg negative"),
    (Abs, "abs absolute"),
    (Sign, "sign sgn"),
    (Reciprocal, "reciprocal"),
    (Gcd, "gcd"),
    (Lcm, "lcm"),
    (Maximum, "maximum clamp_min"),
    (Minimum, "minimum clamp_max"),
    (Fmax, "fmax"),
    (Fmin, "fmin"),
    (Clamp, "clamp clip"),
    (Where, "where"),
    (NanToNum, "nan_to_num"),
    (Heaviside, "heaviside"),
    (Equal, "eq"),
    (NotEqual, "ne not_equal"),
    (Less, "lt less"),
    (LessEqual, "le less_equal"),
    (Greater, "gt greater"),
    (GreaterEqual, "ge greater_equal"),
    (IsNan, "isnan"),
    (IsInf, "isinf"),
    (IsFinite, "isfinite"),
    (SignBit, "signbit"),
    (LogicalAnd, "logical_and"),
    (LogicalOr, "logical_or"),
    (LogicalXor, "logical_xor"),
    (LogicalNot, "logical_not"),
    (BitAnd, "bitwise_and __and__"),
    (BitOr, "bitwise_or __or__"),
    (BitXor, "bitwise_xor __xor__"),
    (BitNot, "bitwise_not"),
    (ShiftLeft, "bitwise_left_shift __lshift__"),
    (ShiftRight, "bitwise_right_shift __rshift__"),
    (Floor, "floor"),
    (Ceil, "ceil"),
    (Trunc, "trunc fix"),
    (CopySign, "copysign"),
    (NextAfter, "nextafter"),
    (Ldexp, "ldexp"),
    (Sqrt, "sqrt"),
    (Rsqrt, "rsqrt"),
    (Hypot, "hypot"),
    (Exp, "exp"),
    (Exp2, "exp2 special_exp2"),
    (Expm1, "expm1 special_expm1"),
    (Log, "log"),
    (Log2, "log2"),
    (Log10, "log10"),
    (Log1p, "log1p special_log1p"),
    (LogAddExp, "logaddexp"),
    (LogAddExp2, "logaddexp2"),
    (XLogY, "xlogy special_xlogy"),
    (XLog1pY, "special_xlog1py"),
    (Sin, "sin"),
    (Cos, "cos"),
    (Tan, "tan"),
    (Asin, "asin arcsin"),
    (Acos, "acos arccos"),
    (Atan, "atan arctan"),
    (Atan2, "atan2 arctan2"),
    (Sinh, "sinh"),
    (Cosh, "cosh"),
    (Tanh, "tanh"),
    (Asinh, "asinh arcsinh"),
    (Acosh, "acosh arccosh"),
    (Atanh, "atanh arctanh"),
    (Sinc, "sinc special_sinc"),
    (Erf, "erf special_erf"),
    (Erfc, "erfc special_erfc"),
    (Erfcx, "special_erfcx"),
    (Erfinv, "erfinv special_erfinv"),
    (LogNdtr, "special_log_ndtr"),
    (Ndtri, "special_ndtri"),
    (LogGamma, "lgamma special_gammaln"),
    (GammaLower, "igamma special_gammainc"),
    (GammaUpper, "igammac special_gammaincc"),
    (Zeta, "special_zeta"),
    (I0, "i0 special_i0 special_modified_bessel_i0"),
    (I0e, "special_i0e"),
    (I1, "special_i1 special_modified_bessel_i1"),
    (I1e, "special_i1e"),
    (K0, "special_modified_bessel_k0"),
    (K0e, "special_scaled_modified_bessel_k0"),
    (K1, "special_modified_bessel_k1"),
    (K1e, "special_scaled_modified_bessel_k1"),
    (J0, "special_bessel_j0"),
    (J1, "special_bessel_j1"),
    (Y0, "special_bessel_y0"),
    (Y1, "special_bessel_y1"),
    (AiryAi, "special_airy_ai"),
    (ChebyshevT, "special_chebyshev_polynomial_t"),
    (ChebyshevU, "special_chebyshev_polynomial_u"),
    (ChebyshevV, "special_chebyshev_polynomial_v"),
    (ChebyshevW, "special_chebyshev_polynomial_w"),
    (HermiteH, "special_hermite_polynomial_h"),
    (HermiteHe, "special_hermite_polynomial_he"),
    (Laguerre, "special_laguerre_polynomial_l"),
    (Legendre, "special_legendre_polynomial_p"),
    (Entropy, "special_entr"),
    (Logit, "logit special_logit"),
    (Relu, "relu"),
    (LeakyRelu, "leaky_relu _prelu_kernel"),
    (Hardtanh, "hardtanh"),
    (Sigmoid, "sigmoid special_expit"),
    (LogSigmoid, "log_sigmoid"),
    (Hardsigmoid, "hardsigmoid"),
    (Hardswish, "hardswish"),
    (Silu, "silu"),
    (Mish, "mish"),
    (Elu, "elu"),
    (Softplus, "softplus"),
    (Hardshrink, "hardshrink"),
    (Threshold, "threshold"),
    (Complex, "complex"),
    (Polar, "polar"),
    (Conj, "_conj_physical _conj_copy"),
    (Angle, "angle"),
];

/// Whether an overload gives one tensor and writes nothing: the others are on plain numbers, or derive from it.
pub(super) fn gives_a_tensor(schema: &Schema) -> bool {
    schema.returns == [Type::Tensor] && !schema.arguments.iter().any(|argument| argument.is_written)
}

fn is_one(number: Var) -> bool {
    matches!(number.literal(), Some(Literal::Int(1) | Literal::Bool(true)))
        || number.literal() == Some(Literal::Float(Float(1.0)))
}

fn add<'b>(x: Var<'b>, y: Var<'b>, alpha: Var<'b>) -> Var<'b> {
    if is_one(alpha) { x + y } else { x.op(AddScaled, (y, alpha)) }
}

fn sub<'b>(x: Var<'b>, y: Var<'b>, alpha: Var<'b>) -> Var<'b> {
    if is_one(alpha) { x - y } else { x.op(AddScaled, (y, alpha.apply(ScalarOp::Neg))) }
}

/// The op that a string argument names; the first if it is None or the overload lacks it.
fn chosen_by<'b>(b: &'b Builder, name: &str, choices: &[(Literal, ElementwiseOp)], inputs: &[Var<'b>]) -> Var<'b> {
    let Some(((choice, op), rest)) = choices.split_first() else {
        return b.op(ScalarOp::Raise, (&*format!("{} has no such `{name}`", b.schema.name), ()));
    };
    let given = b.arg_or(name, choice.clone());
    let is_chosen = given.literal().map_or_else(|| given.equals(choice.clone()), |known| b.constant(known == *choice));
    b.when(is_chosen, || b.op(*op, inputs), || chosen_by(b, name, rest, inputs))
}

/// `values` shaped to broadcast along dimension 1 of `x`, or along its only one.
pub(super) fn per_channel<'b>(b: &'b Builder, values: Var<'b>, x: Var<'b>) -> Var<'b> {
    let rank = x.apply(TensorOp::Rank);
    let ones = b.call("mul.left_t", ([1], rank.op(ScalarOp::Sub, 2).op(ScalarOp::Max, 0)));
    values.op(ViewOp::Reshape, b.when(rank.equals(0), || ones, || b.call("add.t", ([-1], ones))))
}

fn text(value: &str) -> Literal {
    Literal::Str(value.to_owned())
}

pub(super) fn register(t: &mut Table) {
    for &(op, names) in ALIKE {
        t.rows_where(names, gives_a_tensor, move |b| b.op(op, b.rest(0)));
    }
    register_arithmetic(t);
    register_activations(t);
}

fn register_arithmetic(t: &mut Table) {
    t.rows_where("add", gives_a_tensor, |b| add(b.at(0), b.at(1), b.at(2)));
    t.rows_where("_add_relu", gives_a_tensor, |b| add(b.at(0), b.at(1), b.at(2)).apply(Relu));
    t.rows_where("sub subtract", gives_a_tensor, |b| sub(b.at(0), b.at(1), b.at(2)));
    t.rows_where("rsub", gives_a_tensor, |b| sub(b.at(1), b.at(0), b.at(2)));
    t.rows_where("div divide", gives_a_tensor, |b| {
        let modes = [(Literal::None, Div), (text("floor"), FloorDiv), (text("trunc"), TruncDiv)];
        chosen_by(b, "rounding_mode", &modes, &b.args::<2>("self other"))
    });
    t.row("masked_fill.Scalar", |b| b.op(MaskedFill, b.rest(0)));
    t.row("masked_fill.Tensor", |b| b.at(0).op(MaskedFill, (b.arg("mask"), b.of_rank("value", 0..=0))));
    t.row("isclose", |b| {
        b.at(0).op(IsClose, (b.at(1), b.not_negative("rtol"), b.not_negative("atol"), b.arg("equal_nan")))
    });
    t.direct("max.other", Maximum, "self other");
    t.direct("min.other", Minimum, "self other");
    t.direct("square", Pow, "self 2");
    t.row("positive", |b| b.at(0));
    t.row("conj _conj", |b| b.when(b.call("is_complex", b.at(0)), || b.at(0).apply(ViewOp::Conjugate), || b.at(0)));
    t.row("conj_physical", |b| b.when(b.call("is_complex", b.at(0)), || b.at(0).apply(Conj), || b.at(0)));
    t.row("deg2rad", |b| b.at(0) * (PI / 180.0));
    t.row("rad2deg", |b| b.at(0) * (180.0 / PI));
    t.row("frac", |b| b.at(0) - b.at(0).apply(Trunc));
    t.row("round round.decimals special_round", |b| match b.arg_or("decimals", 0) {
        decimals if decimals.literal() == Some(Literal::Int(0)) => b.at(0).apply(Round),
        decimals => b.at(0).op(RoundDecimals, decimals),
    });
    t.row("frexp.Tensor", |b| b.tuple((b.at(0).apply(Mantissa), b.at(0).apply(Exponent))));
    t.row("isposinf", |b| b.at(0).op(Equal, f64::INFINITY));
    t.row("isneginf", |b| b.at(0).op(Equal, f64::NEG_INFINITY));
    t.row("isreal", |b| b.at(0).apply(ImaginaryPart).op(Equal, 0));

    t.row("special_ndtr", |b| ((b.at(0) * FRAC_1_SQRT_2).apply(Erf) + 1.0) * 0.5);
    t.direct("digamma special_digamma special_psi polygamma special_polygamma", Polygamma, "self n|0");
    t.row("polygamma_", |b| {
        b.at(0).op(TensorOp::WriteBack, b.at(0).op(Polygamma, b.arg("n")));
        b.at(0)
    });
    t.row("mvlgamma special_multigammaln", |b| {
        let (x, p) = (b.arg("self").contiguous(0), b.arg("p"));
        b.require(b.op(ScalarOp::LessEqual, (1, p)), "p must be at least 1");
        b.repeat(p.op(ScalarOp::Sub, 1), x.apply(LogGamma), |index, total| {
            let shift = index.op(ScalarOp::Add, 1).op(ScalarOp::Mul, 0.5);
            total + (x - shift).apply(LogGamma) + shift.op(ScalarOp::Mul, PI.ln())
        })
    });
}

fn register_activations(t: &mut Table) {
    t.direct("relu6", Hardtanh, "self 0 6");
    t.direct("selu", Elu, "self 1.6732632423543772 1.0507009873554805 1");
    t.row("celu", |b| b.at(0).op(Elu, (b.at(1), 1, b.op(ScalarOp::Div, (1.0, b.at(1))))));
    t.row("gelu", |b| chosen_by(b, "approximate", &[(text("none"), Gelu), (text("tanh"), GeluTanh)], &[b.at(0)]));
    t.row("rrelu", |b| {
        b.ignore("generator");
        let [x, lower, upper] = b.args("self lower upper");
        b.need(lower.less_equal(upper), "`lower` to be at most `upper`", &[]);
        let drawn = || b.call("uniform", (x, lower, upper));
        x.op(LeakyRelu, b.when(b.arg("training"), drawn, || lower.scalar_add(upper).scalar_div(2.0)))
    });
    t.row("prelu", |b| b.at(0).op(LeakyRelu, per_channel(b, b.of_rank("weight", 0..=1), b.at(0))));
    t.row("softshrink", |b| b.at(0).op(Softshrink, b.not_negative("lambd")));
    t.row("glu", |b| {
        let [x, dim] = b.args("self dim");
        let size = x.op(TensorOp::Size, dim);
        b.require(size.op(ScalarOp::Remainder, 2).equals(0), "glu halves a dimension, whose size must be even");
        let half = size.op(ScalarOp::FloorDiv, 2);
        x.op(ViewOp::Narrow, (dim, 0, half)) * x.op(ViewOp::Narrow, (dim, half, half)).apply(Sigmoid)
    });
}
