//! Reductions.

use unjit_graph::DType;

use super::Cuda;
use super::launch::{Out, fits};
use super::source::Source;
use super::teams::{TEAMS, Teams};
use crate::backend::{Extreme, ReduceKernels, Reduction, Scan};
use crate::tensor::Walk;
use crate::{Dims, Result, Tensor, contiguous_strides, memory_order};

pub(super) static REDUCE: Source = Source {
    name: "reduce",
    files: &[TEAMS, include_str!("kernels/reduce.cu")],
    variants: &["T=float", "T=double", "T=i64"],
};

/// Lines are cut into parts until there are about this many threads.
const THREADS_WANTED: usize = 1 << 17;
/// The elements that one thread takes in a row: enough to be worth a part, and few enough for a precise sum.
const RUN: std::ops::RangeInclusive<usize> = 16..=512;

/// A tensor as lines along some of its dimensions.
struct Lines {
    /// Where each line starts, and its place in a contiguous result.
    starts: Walk<2>,
    line: Walk<1>,
    teams: Teams,
    variant: &'static str,
}

impl Lines {
    /// None if no kernel takes them.
    fn new(x: &Tensor, dims: &[usize]) -> Option<Lines> {
        let variant = [DType::F32, DType::F64, DType::I64].iter().position(|&dtype| dtype == x.dtype())?;
        let (sizes, order) = (x.sizes(), memory_order(x.sizes(), x.strides()));
        let kept: Dims = (0..x.rank()).map(|dim| if dims.contains(&dim) { 1 } else { sizes[dim] }).collect();
        let starts = Walk::in_order(&kept, [x.strides(), &contiguous_strides(&kept)], order.iter().copied());
        let line = Walk::in_order(sizes, [x.strides()], order.into_iter().filter(|dim| dims.contains(dim)));
        let teams = Teams::new(starts.len(), line.len(), starts.len() > 1 && starts.steps()[0] < line.steps()[0]);
        (fits(&starts) && fits(&line)).then_some(Lines { starts, line, teams, variant: REDUCE.variants[variant] })
    }
}

fn kind_of(reduction: Reduction) -> i32 {
    match reduction {
        Reduction::Sum | Reduction::Mean => 0,
        Reduction::SumOfSquares => 1,
        Reduction::Prod => 2,
        Reduction::Extreme(Extreme::Max) => 3,
        Reduction::Extreme(Extreme::Min) => 4,
    }
}

impl Cuda {
    fn reduce_lines(
        &self,
        reduction: Reduction,
        x: &Tensor,
        lines: Lines,
        sizes: &[usize],
        divisor: f64,
    ) -> Result<Tensor> {
        let Lines { starts, line, teams, variant } = lines;
        let (count, len) = (starts.len(), line.len());
        let run = (count.saturating_mul(len) / THREADS_WANTED).clamp(*RUN.start(), *RUN.end());
        let (part_len, kind) = (run * teams.size, kind_of(reduction));
        let parts = len.div_ceil(part_len).max(1);
        let (result, own_divisor) = if parts == 1 {
            (self.output(x.dtype(), sizes)?, divisor)
        } else {
            (self.output(x.dtype(), &[count, parts])?, 1.0)
        };
        self.launch(
            self.kernel(&REDUCE, variant, "reduce")?,
            teams.grid(count * parts),
            &[
                &Out(&result),
                x,
                &starts,
                &line,
                &count,
                &len,
                &parts,
                &part_len,
                &teams.argument(),
                &kind,
                &own_divisor,
            ],
        )?;
        let rest = if reduction == Reduction::SumOfSquares { Reduction::Sum } else { reduction };
        match (parts > 1).then(|| Lines::new(&result, &[1])).flatten() {
            Some(lines) => self.reduce_lines(rest, &result, lines, sizes, divisor),
            None => Ok(result),
        }
    }
}

impl ReduceKernels for Cuda {
    fn reduce(&self, reduction: Reduction, x: &Tensor, dims: &[usize], sizes: &[usize]) -> Result<Tensor> {
        let Some(lines) = Lines::new(x, dims) else { return self.host.reduce(reduction, x, dims, sizes) };
        let divisor = if reduction == Reduction::Mean { lines.line.len() as f64 } else { 1.0 };
        self.reduce_lines(reduction, x, lines, sizes, divisor)
    }

    fn find_extreme(&self, extreme: Extreme, x: &Tensor, dim: usize, sizes: &[usize]) -> Result<(Tensor, Tensor)> {
        let Some(Lines { starts, line, teams, variant }) = Lines::new(x, &[dim]) else {
            return self.host.find_extreme(extreme, x, dim, sizes);
        };
        let (values, indices) = (self.output(x.dtype(), sizes)?, self.output(DType::I64, sizes)?);
        let (count, kind) = (starts.len(), kind_of(Reduction::Extreme(extreme)));
        self.launch(
            self.kernel(&REDUCE, variant, "find_extreme")?,
            teams.grid(count),
            &[
                &Out(&values),
                &Out(&indices),
                x,
                &starts,
                &x.strides()[dim],
                &count,
                &line.len(),
                &teams.argument(),
                &kind,
            ],
        )?;
        Ok((values, indices))
    }

    fn scan(&self, scan: Scan, x: &Tensor, dim: usize) -> Result<Tensor> {
        self.scan_along(scan, x, dim)
    }

    fn scan_extreme(&self, extreme: Extreme, x: &Tensor, dim: usize) -> Result<(Tensor, Tensor)> {
        self.scan_extreme_along(extreme, x, dim)
    }
}
