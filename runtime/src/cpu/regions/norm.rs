//! A layer or RMS norm that adds a residual as it reads its input.

use unjit_graph::DType;
use unjit_kernels::norm::LayerNorm;

use super::float32;
use crate::backend::{Kernel, RowNorm};
use crate::{Buffer, Context, Result, Tensor, Value};

pub(super) struct NormOfSum(RowNorm);

impl NormOfSum {
    pub fn new(norm: &RowNorm) -> Option<Self> {
        let fits = |terms: &Tensor| terms.dtype() == DType::F32 && terms.is_contiguous();
        norm.weight.iter().chain(&norm.bias).all(fits).then(|| Self(norm.clone()))
    }
}

impl Kernel for NormOfSum {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let RowNorm { centered, ref sizes, ref weight, ref bias, epsilon } = self.0;
        let Some(x) = float32(arguments[0]).filter(|x| x.sizes().ends_with(sizes)) else { return Ok(None) };
        let residual = match arguments.get(1).map(|residual| float32(residual)) {
            Some(Some(residual)) if residual.sizes() == x.sizes() => Some(cx.contiguous(residual)?),
            Some(_) => return Ok(None),
            None => None,
        };
        let norm = LayerNorm {
            len: sizes.iter().product(),
            weight: weight.as_ref().map(Tensor::elements).transpose()?,
            bias: bias.as_ref().map(Tensor::elements).transpose()?,
            epsilon: epsilon.map_or(f32::EPSILON, |epsilon| epsilon as f32),
            centered,
        };
        let (residual, mut out) = (residual.as_ref().map(Tensor::elements).transpose()?, Buffer::new(x.sizes())?);
        norm.apply(cx.threads, cx.contiguous(x)?.elements()?, residual, &mut out);
        Ok(Some(Tensor::new(out, x.sizes())?.into()))
    }
}
