//! Running totals and extremes.

use unjit_driver::Kernel;
use unjit_graph::DType;

use super::Cuda;
use super::launch::{Out, items};
use super::source::Source;
use crate::backend::{Extreme, ReduceKernels, Scan};
use crate::{Result, Tensor};

pub(super) static SCAN: Source = Source {
    name: "scan",
    files: &[include_str!("kernels/scan.cu")],
    variants: &[
        "T=i64",
        "T=float",
        "T=double",
        "T=i64 Total=i64 JOIN=plus",
        "T=i64 Total=i64 JOIN=times",
        "T=float Total=double JOIN=plus",
        "T=float Total=double JOIN=times",
        "T=float Total=double JOIN=log_sum_exp",
        "T=double Total=double JOIN=plus",
        "T=double Total=double JOIN=times",
        "T=double Total=double JOIN=log_sum_exp",
        "T=C128 Total=C128 JOIN=plus",
        "T=C128 Total=C128 JOIN=times",
    ],
};

/// The elements that a thread takes of a line that is shared out.
const CHUNK: usize = 32;
/// So many lines keep a GPU busy with a thread each.
const ENOUGH_LINES: usize = 1 << 15;

/// One scan, and the scans of its chunks' totals.
struct Job {
    kernel: Kernel,
    outer: usize,
    inner: usize,
    may_split: bool,
    is_max: bool,
}

impl Job {
    fn new(kernel: Kernel, x: &Tensor, dim: usize) -> Job {
        let (outer, inner) = (x.sizes()[..dim].iter().product(), x.sizes()[dim + 1..].iter().product());
        Job { kernel, outer, inner, may_split: true, is_max: false }
    }
}

/// The kernel's type for an element, and for a total of them.
fn types_of(dtype: DType) -> (&'static str, &'static str) {
    match dtype {
        DType::I64 => ("i64", "i64"),
        DType::F32 => ("float", "double"),
        DType::F64 => ("double", "double"),
        _ => ("C128", "C128"),
    }
}

/// What a launch scans.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Elements {
        x: &'a Tensor,
        values: &'a Tensor,
        indices: Option<&'a Tensor>,
    },
    /// In place.
    States(&'a Tensor),
}

impl Cuda {
    pub(super) fn scan_along(&self, scan: Scan, x: &Tensor, dim: usize) -> Result<Tensor> {
        let join = match scan {
            Scan::Sum => "plus",
            Scan::Prod => "times",
            Scan::LogSumExp if x.dtype().is_float() => "log_sum_exp",
            Scan::LogSumExp => return self.host.scan(scan, x, dim),
        };
        let ((element, total), values) = (types_of(x.dtype()), self.output(x.dtype(), x.sizes())?);
        let kernel = self.kernel(&SCAN, &format!("T={element} Total={total} JOIN={join}"), "scan")?;
        // A chunk's product can overflow where the running one does not.
        let job = Job { may_split: scan != Scan::Prod, ..Job::new(kernel, x, dim) };
        self.run_scan(&job, x.sizes()[dim], Subject::Elements { x, values: &values, indices: None })?;
        Ok(values)
    }

    pub(super) fn scan_extreme_along(&self, extreme: Extreme, x: &Tensor, dim: usize) -> Result<(Tensor, Tensor)> {
        let (values, indices) = (self.output(x.dtype(), x.sizes())?, self.output(DType::I64, x.sizes())?);
        let kernel = self.kernel(&SCAN, &format!("T={}", types_of(x.dtype()).0), "scan")?;
        let job = Job { is_max: extreme == Extreme::Max, ..Job::new(kernel, x, dim) };
        self.run_scan(&job, x.sizes()[dim], Subject::Elements { x, values: &values, indices: Some(&indices) })?;
        Ok((values, indices))
    }

    fn run_scan(&self, job: &Job, len: usize, subject: Subject) -> Result<()> {
        let Job { kernel, outer, inner, may_split, is_max } = *job;
        let chunk = if may_split && outer * inner < ENOUGH_LINES && len > 2 * CHUNK { CHUNK } else { len.max(1) };
        let chunks = len.div_ceil(chunk);
        let (lines, count) = ([len, inner, chunk, chunks], outer * chunks * inner);
        let (values, indices, x, states) = match subject {
            Subject::Elements { x, values, indices } => (Some(Out(values)), indices.map(Out), Some(x), None),
            Subject::States(states) => (None, None, None, Some(Out(states))),
        };
        let launch = |totals: Option<Out>, carries: Option<&Tensor>| {
            self.launch(
                kernel,
                items(count),
                &[&values, &indices, &x, &states, &totals, &carries, &lines, &is_max, &count],
            )
        };
        if chunks <= 1 || count == 0 {
            return launch(None, None);
        }
        // No state is larger than two words.
        let totals = self.output(DType::I64, &[count, 2])?;
        launch(Some(Out(&totals)), None)?;
        self.run_scan(job, chunks, Subject::States(&totals))?;
        launch(None, Some(&totals))
    }
}
