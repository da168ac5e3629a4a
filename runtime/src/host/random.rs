//! Random numbers. One generator fills a tensor in order, so that a seed means the same for any number of threads.

use std::ops::RangeInclusive;

use rand::{Rng, SeedableRng};
use rand_distr::{Binomial, Cauchy, Exp1, Gamma, Poisson, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus as Generator;

use super::Host;
use super::walk::Walk;
use crate::backend::{Distribution, RandomKernels};
use crate::{Buffer, Result, Tensor, contiguous_strides};

/// None if the parameters are out of range.
fn draw(generator: &mut Generator, distribution: Distribution, a: f64, b: f64) -> Option<f64> {
    Some(match distribution {
        Distribution::Uniform { bits } if a <= b => {
            a + (b - a) * ((generator.random::<u64>() >> (64 - bits)) as f64 / (1u64 << bits) as f64)
        }
        Distribution::Normal if b >= 0.0 => a + b * generator.sample::<f64, _>(StandardNormal),
        Distribution::LogNormal if b > 0.0 => (a + b * generator.sample::<f64, _>(StandardNormal)).exp(),
        Distribution::Cauchy => generator.sample(Cauchy::new(a, b).ok()?),
        Distribution::Exponential if a > 0.0 => generator.sample::<f64, _>(Exp1) / a,
        Distribution::Geometric if a > 0.0 && a < 1.0 => (generator.sample::<f64, _>(Exp1) / -(-a).ln_1p()).ceil(),
        Distribution::Binomial if b == 1.0 && (0.0..=1.0).contains(&a) => (generator.random::<f64>() < a).into(),
        Distribution::Binomial if b < 2f64.powi(53) => generator.sample(Binomial::new(b as u64, a).ok()?) as f64,
        Distribution::Poisson if a == 0.0 => 0.0,
        Distribution::Poisson => generator.sample(Poisson::new(a).ok()?),
        Distribution::Gamma => generator.sample(Gamma::new(a, 1.0).ok()?),
        _ => return None,
    })
}

impl RandomKernels for Host {
    fn draw(&self, seed: u64, distribution: Distribution, [first, second]: [&Tensor; 2]) -> Result<Tensor> {
        let (sizes, mut generator) = (first.sizes(), Generator::seed_from_u64(seed));
        let (a, b, mut out, mut wrong) = (first.elements()?, second.elements()?, Buffer::<f64>::new(sizes)?, None);
        Walk::new(sizes, [&contiguous_strides(sizes), first.strides(), second.strides()]).for_each(|[at, i, j]| {
            match draw(&mut generator, distribution, a[i], b[j]) {
                Some(value) => out[at] = value,
                None => wrong = Some((a[i], b[j])),
            }
        });
        if let Some(parameters) = wrong {
            bail!("the parameters {parameters:?} are out of range for the distribution {distribution:?}");
        }
        Tensor::new(out, sizes)
    }

    fn draw_integers(&self, seed: u64, sizes: &[usize], range: RangeInclusive<i64>) -> Result<Tensor> {
        let (mut out, mut generator) = (Buffer::<i64>::new(sizes)?, Generator::seed_from_u64(seed));
        out.fill_with(|| generator.random_range(range.clone()));
        Tensor::new(out, sizes)
    }
}
