use crate::{Result, Tensor};

/// What [`RandomOp::Draw`](unjit_graph::ops::RandomOp::Draw) names, but for integers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Distribution {
    /// With no more bits than the final dtype has, so that rounding does not reach the upper bound.
    Uniform {
        bits: u32,
    },
    Normal,
    LogNormal,
    Cauchy,
    Exponential,
    Geometric,
    Binomial,
    Poisson,
    Gamma,
}

pub(crate) trait RandomKernels {
    /// Float64 draws. The parameters are float64 and have the sizes of the result; a wrong one is an error.
    fn draw(&self, seed: u64, distribution: Distribution, parameters: [&Tensor; 2]) -> Result<Tensor>;

    /// Int64 draws from a range that is not empty.
    fn draw_integers(&self, seed: u64, sizes: &[usize], range: std::ops::RangeInclusive<i64>) -> Result<Tensor>;
}
