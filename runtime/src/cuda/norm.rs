//! Softmax and the norms.

use unjit_kernels::softmax::Softmax;

use super::Cuda;
use super::format::FORMAT;
use super::launch::Out;
use super::source::Source;
use super::teams::{TEAMS, Teams};
use crate::backend::{Affine, NormKernels};
use crate::tensor::Walk;
use crate::{Result, Tensor};

pub(super) static NORM: Source =
    Source { name: "norm", files: &[TEAMS, FORMAT, include_str!("kernels/norm.cu")], variants: &[] };

impl NormKernels for Cuda {
    fn softmax(&self, kind: Softmax, x: &Tensor, dim: usize) -> Result<Tensor> {
        let (len, inner) = (x.sizes()[dim], x.sizes()[dim + 1..].iter().product::<usize>());
        let (result, count) = (self.output(x.dtype(), x.sizes())?, x.numel() / len);
        let teams = Teams::new(inner, len, inner > 1);
        let kind: i32 = match kind {
            Softmax::Plain => 0,
            Softmax::Log => 1,
            Softmax::Safe => 2,
        };
        let kernel = self.kernel(&NORM, "", "softmax")?;
        self.launch(kernel, teams.grid(count), &[&Out(&result), x, &count, &len, &inner, &teams.argument(), &kind])?;
        Ok(result)
    }

    fn layer_norm(&self, x: &Tensor, len: usize, centered: bool, affine: &Affine) -> Result<Tensor> {
        let lines = Walk::new(&[x.numel() / len], [&[len], &[0]]);
        self.standardize(x, lines, Walk::new(&[len], [&[1], &[1]]), centered, affine)
    }

    fn group_norm(&self, x: &Tensor, groups: usize, affine: &Affine) -> Result<Tensor> {
        let (batch, channels) = (x.sizes()[0], x.sizes()[1]);
        let (members, positions) = (channels / groups, x.numel() / batch / channels);
        let (line, channel_stride) = if x.is_contiguous() {
            (Walk::new(&[members, positions], [&[positions, 1], &[1, 0]]), positions)
        } else {
            (Walk::new(&[positions, members], [&[channels, 1], &[0, 1]]), 1)
        };
        let lines = Walk::new(&[batch, groups], [&[channels * positions, members * channel_stride], &[0, members]]);
        self.standardize(x, lines, line, true, affine)
    }
}

impl Cuda {
    fn standardize(
        &self,
        x: &Tensor,
        lines: Walk<2>,
        line: Walk<2>,
        centered: bool,
        affine: &Affine,
    ) -> Result<Tensor> {
        let result = self.output_like(x.dtype(), x)?;
        let (Affine { weight, bias, eps }, count, len) = (affine, lines.len(), line.len());
        let (teams, epsilon) = (Teams::new(count, len, false), *eps as f32);
        self.launch(
            self.kernel(&NORM, "", "standardize")?,
            teams.grid(count),
            &[&Out(&result), x, weight, bias, &lines, &line, &count, &len, &teams.argument(), &centered, &epsilon],
        )?;
        Ok(result)
    }
}
