//! Random numbers, which the host draws so that a seed means the same on every device.

use super::Cuda;
use crate::backend::{Distribution, RandomKernels};
use crate::{Result, Tensor};

impl RandomKernels for Cuda {
    fn draw(&self, seed: u64, distribution: Distribution, parameters: [&Tensor; 2]) -> Result<Tensor> {
        self.host.draw(seed, distribution, parameters)
    }

    fn draw_integers(&self, seed: u64, sizes: &[usize], range: std::ops::RangeInclusive<i64>) -> Result<Tensor> {
        self.host.draw_integers(seed, sizes, range)
    }
}
