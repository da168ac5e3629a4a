//! Attention that a model spells out as products and a softmax.

use std::fmt;

use unjit_graph::DType;
use unjit_kernels::softmax::Softmax;

use crate::ir::{Fused, Replay};
use crate::ops::attention::{Scores, Spelling};
use crate::{Context, Result, Scalar, Tensor, Value, broadcast_sizes};

/// What follows the first product. Its operand is a number.
#[derive(Clone, Copy)]
pub(crate) enum Scaling {
    Multiply,
    Divide,
}

#[derive(Clone, Copy)]
pub(crate) enum Masking {
    /// Its operand is the mask.
    Add,
    /// Its operands are the mask and the number that replaces a score.
    Fill,
}

/// Its arguments are the query, the transposed key, the value, and then the operands of `scaling` and of `masking`.
pub(crate) struct SpelledAttention {
    pub scaling: Option<Scaling>,
    pub masking: Option<Masking>,
    /// The softmax's.
    pub dim: i64,
    pub replay: Replay,
}

/// Arguments that the kernel takes.
struct Operands<'v> {
    query: &'v Tensor,
    transposed_key: &'v Tensor,
    value: &'v Tensor,
    scale: f64,
    mask: Option<&'v Tensor>,
    fill: Option<f64>,
}

/// A tensor of this dtype that has elements.
fn tensor_of(value: &Value, dtype: DType) -> Option<&Tensor> {
    value.as_tensor().filter(|x| x.dtype() == dtype && x.numel() > 0)
}

/// A real number, or a tensor that acts as one. The outer result says whether it could be read.
fn number(value: &Value) -> Result<Option<f64>> {
    let scalar = match value {
        Value::Tensor(tensor) if tensor.rank() == 0 && !tensor.dtype().is_quantized() => Some(tensor.item()?),
        _ => value.as_scalar(),
    };
    Ok(scalar.filter(|scalar| !matches!(scalar, Scalar::Complex(_))).map(Scalar::to))
}

impl SpelledAttention {
    /// None declines the arguments.
    fn operands<'v>(&self, arguments: &[&'v Value]) -> Result<Option<Operands<'v>>> {
        let [query, transposed_key, value, rest @ ..] = arguments else { return Ok(None) };
        let [Some(query), Some(transposed_key), Some(value)] =
            [query, transposed_key, value].map(|x| tensor_of(x, DType::F32))
        else {
            return Ok(None);
        };
        let (scale, rest) = match (self.scaling, rest) {
            (Some(Scaling::Multiply), [factor, rest @ ..]) => (number(factor)?, rest),
            (Some(Scaling::Divide), [divisor, rest @ ..]) => (number(divisor)?.map(f64::recip), rest),
            _ => (Some(1.0), rest),
        };
        let Some(scale) = scale.filter(|&scale| (scale as f32).is_normal()) else { return Ok(None) };
        let plain = Operands { query, transposed_key, value, scale, mask: None, fill: None };
        // The kernel takes zero to mean no fill, and a fill beyond float32 is the plain op's to refuse.
        let can_fill = |fill: &f64| *fill as f32 != 0.0 && (fill.abs() <= f32::MAX.into() || !fill.is_finite());
        let operands = match (self.masking, rest) {
            (Some(Masking::Add), [mask]) => {
                tensor_of(mask, DType::F32).map(|mask| Operands { mask: Some(mask), ..plain })
            }
            (Some(Masking::Fill), [mask, fill]) => {
                let both = tensor_of(mask, DType::Bool).zip(number(fill)?.filter(can_fill));
                both.map(|(mask, fill)| Operands { mask: Some(mask), fill: Some(fill), ..plain })
            }
            _ => Some(plain),
        };
        Ok(operands.filter(|operands| self.fits(operands)))
    }

    /// Whether the products are of matrices, the softmax is over the keys, and the mask adds no scores.
    fn fits(&self, operands: &Operands) -> bool {
        let ([query_batch @ .., queries, width], [key_batch @ .., key_width, keys], [value_batch @ .., values, _]) =
            (operands.query.sizes(), operands.transposed_key.sizes(), operands.value.sizes())
        else {
            return false;
        };
        let Ok(mut scores) = broadcast_sizes(query_batch, key_batch) else { return false };
        let multiplies = width == key_width && keys == values && broadcast_sizes(&scores, value_batch).is_ok();
        scores.extend([*queries, *keys]);
        let covers = |mask: &Tensor| broadcast_sizes(mask.sizes(), &scores).is_ok_and(|sizes| sizes == scores);
        multiplies && operands.mask.is_none_or(covers) && (self.dim == -1 || self.dim == scores.len() as i64 - 1)
    }
}

impl Fused for SpelledAttention {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Value> {
        let Some(Operands { query, transposed_key, value, scale, mask, fill }) = self.operands(arguments)? else {
            return self.replay.run(cx, arguments);
        };
        let key = &transposed_key.transpose(-1, -2)?;
        let scores = Scores { query, key, mask, causal: false, scale: Some(scale), grouped: false };
        scores.attend_as(cx, value, Spelling { softmax: Softmax::Plain, fill, keeps_layout: false }).map(Value::from)
    }

    fn changes_layout(&self) -> bool {
        true
    }
}

impl fmt::Display for SpelledAttention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("spelled_attention")
    }
}
