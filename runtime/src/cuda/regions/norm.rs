//! A layer or RMS norm that adds a residual as it reads its input.

use unjit_graph::DType;

use super::fitting_residual;
use crate::backend::{Kernel, RowNorm};
use crate::cuda::Cuda;
use crate::cuda::format::format_of;
use crate::cuda::launch::Out;
use crate::cuda::norm::NORM;
use crate::cuda::teams::Teams;
use crate::{Context, Result, Tensor, Value};

pub(super) struct NormOfSum {
    cuda: Cuda,
    /// Its weight and its bias are float32.
    norm: RowNorm,
}

impl NormOfSum {
    pub fn new(cuda: Cuda, norm: &RowNorm) -> Result<Option<Self>> {
        if norm.weight.iter().chain(&norm.bias).any(|terms| format_of(terms.dtype()).is_none()) {
            return Ok(None);
        }
        let widen =
            |terms: &Option<Tensor>| terms.as_ref().map(|terms| cuda.constant_as(terms, DType::F32)).transpose();
        Ok(Some(NormOfSum {
            cuda,
            norm: RowNorm { weight: widen(&norm.weight)?, bias: widen(&norm.bias)?, ..norm.clone() },
        }))
    }
}

impl Kernel for NormOfSum {
    fn run(&self, _: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let (cuda, RowNorm { centered, sizes, weight, bias, epsilon }) = (self.cuda, &self.norm);
        let fits = |x: &&Tensor| format_of(x.dtype()).is_some() && x.numel() > 0 && x.sizes().ends_with(sizes);
        let Some(x) = arguments[0].as_tensor().filter(fits) else { return Ok(None) };
        let Some(residual) = fitting_residual(arguments.get(1), x.dtype(), x.sizes()) else { return Ok(None) };
        let residual = residual.map(|residual| cuda.contiguous_as(residual, x.dtype())).transpose()?;
        let (x, result) = (cuda.contiguous_as(x, x.dtype())?, cuda.output(x.dtype(), x.sizes())?);
        let (len, epsilon) = (sizes.iter().product::<usize>(), epsilon.map_or(f32::EPSILON, |epsilon| epsilon as f32));
        let (count, format) = (x.numel() / len, format_of(x.dtype()));
        let teams = Teams::new(count, len, false);
        cuda.launch(
            cuda.kernel(&NORM, "", "norm_of_sum")?,
            teams.grid(count),
            &[&Out(&result), &x, &residual, weight, bias, &format, &count, &len, &teams.argument(), centered, &epsilon],
        )?;
        Ok(Some(result.into()))
    }
}
