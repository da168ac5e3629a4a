//! Random numbers. One generator fills a tensor in order, so that a seed means the same for any number of threads.

use std::f64::consts::{PI, TAU};
use std::ops::RangeInclusive;

use super::Cpu;
use crate::backend::{Distribution, RandomKernels};
use crate::tensor::Walk;
use crate::{Buffer, Result, Tensor, contiguous_strides};

/// Counts up to this are drawn one event at a time. Larger ones are first cut down by a gamma draw.
const FEW: f64 = 16.0;

/// SplitMix64. It is written out, so that no update of a library changes what a seed gives.
struct Generator(u64);

impl Generator {
    /// The seed is scrambled, since those of successive ops are successive states.
    fn new(seed: u64) -> Generator {
        Generator(Generator(seed).bits())
    }

    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ mixed >> 31
    }

    /// From 0 to `most`, with no bias.
    fn up_to(&mut self, most: u64) -> u64 {
        loop {
            let number = self.bits().checked_shr(most.leading_zeros()).unwrap_or(0);
            if number <= most {
                return number;
            }
        }
    }

    /// Strictly between 0 and 1.
    fn open(&mut self) -> f64 {
        ((self.bits() >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    fn exponential(&mut self) -> f64 {
        -self.open().ln()
    }

    fn normal(&mut self) -> f64 {
        (2.0 * self.exponential()).sqrt() * (TAU * self.open()).cos()
    }

    /// Marsaglia and Tsang's method.
    fn gamma(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            return self.gamma(shape + 1.0) * self.open().powf(1.0 / shape);
        }
        let centre = shape - 1.0 / 3.0;
        loop {
            let normal = self.normal();
            let cube = (1.0 + normal / (9.0 * centre).sqrt()).powi(3);
            if cube > 0.0 && -self.exponential() < normal * normal / 2.0 + centre * (1.0 - cube + cube.ln()) {
                return centre * cube;
            }
        }
    }

    /// Counts uniform numbers below `share`. Their median is a beta draw, which settles half of them.
    fn binomial(&mut self, share: f64, trials: f64) -> f64 {
        if trials <= FEW {
            return (0..trials as usize).filter(|_| self.open() < share).count() as f64;
        }
        let rank = (trials / 2.0).ceil();
        let below = self.gamma(rank);
        match below / (below + self.gamma(trials + 1.0 - rank)) {
            median if median < share => rank + self.binomial((share - median) / (1.0 - median), trials - rank),
            median => self.binomial(share / median, rank - 1.0),
        }
    }

    /// Counts the events before `time`. The time of any one of them is a gamma draw.
    fn poisson(&mut self, mut time: f64) -> f64 {
        if time <= FEW {
            let occurs = |_: &u32| {
                time -= self.exponential();
                time > 0.0
            };
            return (0..).take_while(occurs).count() as f64;
        }
        let events = (time * 0.875).floor();
        match self.gamma(events) {
            spent if spent < time => events + self.poisson(time - spent),
            spent => self.binomial(time / spent, events - 1.0),
        }
    }

    /// None if the parameters are out of range.
    fn draw(&mut self, distribution: Distribution, a: f64, b: f64) -> Option<f64> {
        let is_count = |number: f64| (0.0..=i64::MAX as f64).contains(&number);
        Some(match distribution {
            Distribution::Uniform { bits } if a <= b => {
                a + (b - a) * ((self.bits() >> (64 - bits)) as f64 / (1u64 << bits) as f64)
            }
            Distribution::Normal if b >= 0.0 => a + b * self.normal(),
            Distribution::LogNormal if b > 0.0 => (a + b * self.normal()).exp(),
            Distribution::Cauchy if b > 0.0 => a + b * (PI * (self.open() - 0.5)).tan(),
            Distribution::Exponential if a > 0.0 => self.exponential() / a,
            Distribution::Geometric if a > 0.0 && a < 1.0 => (self.exponential() / -(-a).ln_1p()).ceil(),
            Distribution::Binomial if (0.0..=1.0).contains(&a) && is_count(b) => self.binomial(a, b.floor()),
            Distribution::Poisson if is_count(a) => self.poisson(a),
            Distribution::Gamma if is_count(a) => self.gamma(a),
            _ => return None,
        })
    }
}

impl RandomKernels for Cpu {
    fn draw(&self, seed: u64, distribution: Distribution, [first, second]: [&Tensor; 2]) -> Result<Tensor> {
        let (sizes, mut generator) = (first.sizes(), Generator::new(seed));
        let (a, b, mut out, mut wrong) = (first.elements()?, second.elements()?, Buffer::<f64>::new(sizes)?, None);
        Walk::new(sizes, [&contiguous_strides(sizes), first.strides(), second.strides()]).for_each(|[at, i, j]| {
            match generator.draw(distribution, a[i], b[j]) {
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
        let (mut out, mut generator) = (Buffer::<i64>::new(sizes)?, Generator::new(seed));
        out.fill_with(|| range.start().wrapping_add_unsigned(generator.up_to(range.end().abs_diff(*range.start()))));
        Tensor::new(out, sizes)
    }
}
