//! Sorting and searching.

use unjit_graph::DType;

use super::Cuda;
use super::launch::{Out, items, tasks};
use super::source::Source;
use crate::backend::SortKernels;
use crate::{Result, Tensor, resized};

pub(super) static SORT: Source =
    Source { name: "sort", files: &[include_str!("kernels/sort.cu")], variants: &["T=float", "T=double", "T=i64"] };

/// As in `kernels/sort.cu`.
const TILE: usize = 1024;

fn variant(x: &Tensor) -> &'static str {
    match x.dtype() {
        DType::F32 => "T=float",
        DType::F64 => "T=double",
        _ => "T=i64",
    }
}

impl SortKernels for Cuda {
    fn argsort(&self, x: &Tensor, count: usize, descending: bool) -> Result<Tensor> {
        let (len, sizes) = (x.size(-1)?, resized(x, x.rank() - 1, count));
        if sizes.contains(&0) {
            return self.output(DType::I64, &sizes);
        }
        let rows = x.numel() / len;
        // The last runs need no keys.
        let new_runs = |runs: usize, kept: usize| -> Result<_> {
            let new = || self.output(DType::I64, &[rows, runs, kept]);
            Ok(((runs > 1).then(new).transpose()?, new()?))
        };
        let width = len.min(TILE).next_power_of_two();
        let (mut runs, mut kept) = (len.div_ceil(width), width.min(count));
        let ((mut keys, mut indices), tiles) = (new_runs(runs, kept)?, (rows * runs).div_ceil(TILE / width));
        self.launch(
            self.kernel(&SORT, variant(x), "sort_tiles")?,
            tasks(tiles),
            &[
                &keys.as_ref().map(Out),
                &Out(&indices),
                x,
                &len,
                &runs,
                &width,
                &kept,
                &descending,
                &(rows * runs),
                &tiles,
            ],
        )?;
        while runs > 1 {
            let (pairs, longer) = (runs.div_ceil(2), count.min(2 * kept));
            let ((new_keys, new_indices), elements) = (new_runs(pairs, longer)?, rows * pairs * 2 * kept);
            self.launch(
                self.kernel(&SORT, variant(x), "merge_runs")?,
                items(elements),
                &[&new_keys.as_ref().map(Out), &Out(&new_indices), &keys, &indices, &runs, &kept, &longer, &elements],
            )?;
            (keys, indices, runs, kept) = (new_keys, new_indices, pairs, longer);
        }
        indices.view(&sizes)
    }

    fn search(&self, sorted: &Tensor, values: &Tensor, right: bool) -> Result<Tensor> {
        let (out, count) = (self.output(DType::I64, values.sizes())?, values.numel());
        let (len, in_row) = (sorted.size(-1)?, if sorted.rank() == 1 { count } else { values.size(-1)? });
        let kernel = self.kernel(&SORT, variant(sorted), "search")?;
        self.launch(kernel, items(count), &[&Out(&out), sorted, values, &len, &in_row, &right, &count])?;
        Ok(out)
    }
}
