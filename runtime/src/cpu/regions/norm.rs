//! A layer or RMS norm that adds a residual as it reads its input. Half precision is widened a few rows at a time.

use unjit_graph::DType;
use unjit_kernels::Threads;
use unjit_kernels::halves::Half;
use unjit_kernels::norm::LayerNorm;
use unjit_kernels::scratch::Scratch;

use crate::backend::{Kernel, RowNorm};
use crate::cpu::copy::half_format;
use crate::{Buffer, Context, Result, Tensor, Value, contiguous_strides};

/// How many elements are widened at a time.
const BLOCK: usize = 2048;

pub(super) struct NormOfSum {
    /// Its weight and bias are contiguous and float32.
    norm: RowNorm,
    /// The dtype that those had, which the input must have too. Half precision may also come with float32 ones.
    dtype: DType,
}

impl NormOfSum {
    pub fn new(cx: &Context, norm: &RowNorm) -> Result<Option<Self>> {
        let mut dtypes = norm.weight.iter().chain(&norm.bias).map(Tensor::dtype);
        let dtype = dtypes.next().unwrap_or(DType::F32);
        if dtypes.any(|other| other != dtype) || dtype != DType::F32 && half_format(dtype).is_none() {
            return Ok(None);
        }
        let wide = |terms: &Option<Tensor>| terms.as_ref().map(|terms| cx.contiguous_as(terms, DType::F32)).transpose();
        Ok(Some(Self { norm: RowNorm { weight: wide(&norm.weight)?, bias: wide(&norm.bias)?, ..norm.clone() }, dtype }))
    }

    fn takes(&self, x: &Tensor) -> bool {
        let has_dtype = x.dtype() == self.dtype || self.dtype == DType::F32 && half_format(x.dtype()).is_some();
        has_dtype && x.numel() > 0 && x.sizes().ends_with(&self.norm.sizes)
    }
}

impl Kernel for NormOfSum {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let RowNorm { centered, ref sizes, ref weight, ref bias, epsilon } = self.norm;
        let Some(x) = arguments[0].as_tensor().filter(|x| self.takes(x)) else { return Ok(None) };
        let residual = match arguments.get(1).map(|residual| residual.as_tensor()) {
            Some(Some(residual)) if residual.sizes() == x.sizes() && residual.dtype() == x.dtype() => {
                Some(cx.contiguous(residual)?)
            }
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
        let x = cx.contiguous(x)?;
        if let Some(format) = half_format(x.dtype()) {
            let (residual, mut out) = (residual.as_ref().map(Tensor::raw).transpose()?, Buffer::new(x.sizes())?);
            in_halves(cx.threads, &norm, format, x.raw()?, residual, &mut out);
            return Ok(Some(Tensor::from_buffer(out, x.dtype(), x.sizes(), contiguous_strides(x.sizes()))?.into()));
        }
        let (residual, mut out) = (residual.as_ref().map(Tensor::elements).transpose()?, Buffer::new(x.sizes())?);
        norm.apply(cx.threads, x.elements()?, residual, &mut out);
        Ok(Some(Tensor::new(out, x.sizes())?.into()))
    }
}

fn in_halves(threads: Threads, norm: &LayerNorm, format: Half, x: &[u16], residual: Option<&[u16]>, out: &mut [u16]) {
    let block = BLOCK.next_multiple_of(norm.len);
    threads.for_rows(out, block, 8, |first, out| {
        let (mut wide, mut spare) = (Scratch::<f32>::new(block), Scratch::<f32>::new(block));
        for (start, out) in (first * block..).step_by(block).zip(out.chunks_mut(block)) {
            let (rows, wide, spare) = (start..start + out.len(), &mut wide[..out.len()], &mut spare[..out.len()]);
            format.widen(&x[rows.clone()], wide);
            if let Some(residual) = residual {
                format.widen(&residual[rows], spare);
                spare.iter_mut().zip(&*wide).for_each(|(sum, x)| *sum += x);
                format.round(spare, wide);
            }
            norm.apply(Threads::ONE, wide, None, spare);
            format.narrow(spare, out);
        }
    });
}
