//! Random numbers. Where each takes a fixed count of the generator's, a seed gives what it gives on the CPU.

use std::ops::RangeInclusive;

use unjit_graph::DType;

use super::Cuda;
use super::launch::{Out, fits, items};
use super::source::Source;
use crate::backend::{Distribution, RandomKernels};
use crate::tensor::Walk;
use crate::{Dims, Result, Tensor};

pub(super) static RANDOM: Source =
    Source { name: "random", files: &[include_str!("kernels/random.cu")], variants: &[] };

/// For an element that takes as many of the generator's numbers as its luck demands.
const AMPLE_STRETCH: usize = 1 << 24;

/// The one element of a tensor that repeats it, if the host has that.
fn lone_number(x: &Tensor) -> Result<Option<Tensor>> {
    let is_lone = x.is_on_host() && x.sizes().iter().zip(x.strides()).all(|(&size, &stride)| size == 1 || stride == 0);
    is_lone.then(|| x.as_strided(Dims::new(), Dims::new(), x.offset())).transpose()
}

impl RandomKernels for Cuda {
    fn draw(&self, seed: u64, distribution: Distribution, parameters: [&Tensor; 2]) -> Result<Tensor> {
        let sizes = parameters[0].sizes();
        let walk = Walk::new(sizes, parameters.map(Tensor::strides));
        if sizes.is_empty() || sizes.contains(&0) || !fits(&walk) {
            return self.host.draw(seed, distribution, parameters);
        }
        let numbers = [lone_number(parameters[0])?, lone_number(parameters[1])?];
        let fault = match &numbers {
            // The host's draw of one element checks them.
            [Some(first), Some(second)] => self.host.draw(seed, distribution, [first, second]).map(|_| None)?,
            _ => Some(self.fault_word()?),
        };
        let [first, second] = numbers.map(|number| number.map(|number| number.item()).transpose());
        let [first, second] = [first?, second?].map(|number| number.map(|number| number.to::<f64>()));
        let (kind, stretch, bits): (i32, usize, u32) = match distribution {
            Distribution::Uniform { bits } => (0, 1, bits),
            Distribution::Normal => (1, 2, 0),
            Distribution::LogNormal => (2, 2, 0),
            Distribution::Cauchy => (3, 1, 0),
            Distribution::Exponential => (4, 1, 0),
            Distribution::Geometric => (5, 1, 0),
            Distribution::Binomial => (6, if second == Some(1.0) { 1 } else { AMPLE_STRETCH }, 0),
            Distribution::Poisson => (7, AMPLE_STRETCH, 0),
            Distribution::Gamma => (8, AMPLE_STRETCH, 0),
        };
        let [first, second] = [(parameters[0], first), (parameters[1], second)]
            .map(|(tensor, number)| (number.is_none().then_some(tensor), number.unwrap_or_default()));
        let (result, count, seed) = (self.output(DType::F64, sizes)?, walk.len(), seed as usize);
        self.launch(
            self.kernel(&RANDOM, "", "draw")?,
            items(count),
            &[
                &Out(&result),
                &fault.as_ref().map(Out),
                &first,
                &second,
                &walk,
                &seed,
                &stretch,
                &count,
                &kind,
                &(bits as i32),
            ],
        )?;
        Ok(result)
    }

    fn draw_integers(&self, seed: u64, sizes: &[usize], range: RangeInclusive<i64>) -> Result<Tensor> {
        if sizes.is_empty() {
            return self.host.draw_integers(seed, sizes, range);
        }
        let (result, span) = (self.output(DType::I64, sizes)?, range.end().abs_diff(*range.start()) as usize);
        self.launch(
            self.kernel(&RANDOM, "", "draw_integers")?,
            items(result.numel()),
            &[&Out(&result), &(seed as usize), &AMPLE_STRETCH, range.start(), &span, &result.numel()],
        )?;
        Ok(result)
    }
}
