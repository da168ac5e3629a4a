//! PyTorch's rules for the dtypes of elementwise ops.

use unjit_graph::ops::ElementwiseOp as Op;
use unjit_graph::{Category, DType};

use crate::default_dtype;

/// How much say an operand has in promotion: a weaker one counts only if it is of a higher category.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    Number,
    ZeroDim,
    Tensor,
}

/// What promotion looks at. A plain number has the widest dtype of its category.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OperandType {
    pub dtype: DType,
    pub strength: Strength,
}

/// `torch.result_type`, for any number of operands.
pub fn result_type(operands: impl IntoIterator<Item = OperandType>) -> Option<DType> {
    let mut by_strength = [None; 3];
    for OperandType { dtype, strength } in operands {
        let dtype = match (strength, dtype) {
            (Strength::Number, DType::F64) => default_dtype(),
            (Strength::Number, DType::C128) => default_dtype().complex(),
            _ => dtype,
        };
        let slot = &mut by_strength[strength as usize];
        *slot = Some(slot.map_or(dtype, |known: DType| known.promote(dtype)));
    }
    by_strength.into_iter().flatten().reduce(|weak, strong| match (weak.category(), strong.category()) {
        (Category::Complex, Category::Float) => strong.complex(),
        (weak_category, strong_category) if weak_category > strong_category => weak,
        _ => strong,
    })
}

/// The dtype that `op` converts its operands to, given their result type; None if it does not take that type.
pub fn common_type(op: Op, promoted: DType) -> Option<DType> {
    use Category::{Bool, Complex, Float, Integer};
    use Op::*;
    let dtype = match op {
        FloatPow if promoted.is_complex() => DType::C128,
        FloatPow => DType::F64,
        Div | Reciprocal | CopySign | Ldexp | Sqrt | Rsqrt | Exp | Exp2 | Expm1 | Log | Log2 | Log10 | Log1p
        | XLogY | XLog1pY | Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh | Tanh | Asinh | Acosh
        | Atanh | Sinc | Erf | Erfc | Erfcx | Erfinv | LogNdtr | Ndtri | LogGamma | Polygamma | Zeta | I0 | I0e
        | I1 | I1e | K0 | K0e | K1 | K1e | J0 | J1 | Y0 | Y1 | AiryAi | ChebyshevT | ChebyshevU | ChebyshevV
        | ChebyshevW | HermiteH | HermiteHe | Laguerre | Legendre | Entropy | Logit | Sigmoid | Angle => {
            return Some(if promoted.is_integral() { default_dtype() } else { promoted });
        }
        _ => promoted,
    };
    // The complex formulas refuse the ops that they lack.
    let categories = match op {
        BitAnd | BitOr | BitXor | BitNot => Bool..=Integer,
        Gcd | Lcm | ShiftLeft | ShiftRight => Integer..=Integer,
        Sub | Neg | Abs | FloorDiv | TruncDiv | Remainder | Fmod | Floor | Ceil | Trunc | Round | Relu | Hardtanh
        | Threshold => Integer..=Complex,
        AddQuotient | Lerp | RoundDecimals | NextAfter | Mantissa | Exponent | Hypot | LogAddExp | LogAddExp2
        | GammaLower | GammaUpper | LeakyRelu | LogSigmoid | Hardsigmoid | Hardswish | Silu | Mish | Gelu
        | GeluTanh | Elu | Softplus | Softshrink | Hardshrink => Float..=Complex,
        Op::Complex | Polar => return matches!(dtype, DType::F32 | DType::F64).then_some(dtype),
        _ => Bool..=Complex,
    };
    categories.contains(&dtype.category()).then_some(dtype)
}

/// The dtype of the result of `op` on operands of the `common` type.
pub fn output_type(op: Op, common: DType) -> DType {
    use Op::*;
    match op {
        Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual | IsClose | IsNan | IsInf | IsFinite | SignBit
        | LogicalAnd | LogicalOr | LogicalXor | LogicalNot => DType::Bool,
        Abs | Angle | ImaginaryPart => common.real(),
        Complex | Polar => common.complex(),
        Exponent => DType::I32,
        _ => common,
    }
}

/// The type that arithmetic on `dtype` is carried out in.
pub fn arithmetic_type(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        _ if dtype.is_integral() => DType::I64,
        _ => dtype,
    }
}
