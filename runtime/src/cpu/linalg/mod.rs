//! Hands each matrix of a batch to `unjit_linalg`.

mod tiny;

use std::sync::OnceLock;

use smallvec::SmallVec;
use unjit_kernels::Threads;
use unjit_kernels::limits::checkpoint;
use unjit_linalg::{Failure, Matrix, Routine};

use super::Cpu;
use crate::backend::LinalgKernels;
use crate::{Buffer, Element, Result, Tensor};

/// The multiplications that are worth a thread, and those that one matrix costs besides its own.
const GRAIN: usize = 1 << 14;
const SETTING_UP: usize = 100;

type Run<T> = fn(Routine, &[Matrix<T>], &mut [&mut [T]]) -> Result<(), Failure>;

impl LinalgKernels for Cpu {
    fn decompose(&self, routine: Routine, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        if routine == Routine::Solve
            && let [a, b] = inputs
            && let Some(results) = tiny::solve(self.threads, a, b)?
        {
            return Ok(results.into());
        }
        if inputs[0].dtype().is_complex() {
            each_matrix(self.threads, routine, inputs, Routine::run_complex)
        } else {
            each_matrix(self.threads, routine, inputs, Routine::run_real)
        }
    }
}

fn each_matrix<T: Element>(threads: Threads, routine: Routine, inputs: &[Tensor], run: Run<T>) -> Result<Vec<Tensor>> {
    let batch = &inputs[0].sizes()[..inputs[0].rank() - 2];
    let whole = |x| Ok(Matrix { elements: Tensor::elements(x)?, rows: x.size(-2)?, columns: x.size(-1)? });
    let inputs: Vec<Matrix<T>> = inputs.iter().map(whole).collect::<Result<_>>()?;
    let own_sizes = routine.output_sizes(inputs[0].rows, inputs[0].columns, inputs[inputs.len() - 1].columns);
    let sizes: Vec<Vec<usize>> = own_sizes.iter().map(|own| [batch, own].concat()).collect();
    let mut outputs: Vec<Buffer<T>> = sizes.iter().map(|sizes| Buffer::new(sizes)).collect::<Result<_>>()?;
    let count = if outputs.iter().all(|output| output.is_empty()) { 0 } else { batch.iter().product() };
    if count > 0 {
        let (rows, columns) = (inputs[0].rows, inputs[0].columns);
        let threads = threads.limit(count.saturating_mul(rows * columns * rows.min(columns) + SETTING_UP), GRAIN);
        let each = count.div_ceil(threads.count());
        let lens: Vec<usize> = outputs.iter().map(|all| all.len() / count).collect();
        let mut rests: Vec<&mut [T]> = outputs.iter_mut().map(|all| &mut all[..]).collect();
        let shares = (0..count).step_by(each).map(|first| {
            let matrices = first..count.min(first + each);
            (split_off(&mut rests, &lens, matrices.len()), matrices)
        });
        let failure = OnceLock::new();
        threads.for_items(shares, |(mut rests, mut matrices)| {
            let outcome = matrices.try_for_each(|index| {
                checkpoint();
                let own = |all: &Matrix<'_, T>| index * all.rows * all.columns..(index + 1) * all.rows * all.columns;
                let inputs: SmallVec<[_; 2]> =
                    inputs.iter().map(|all| Matrix { elements: &all.elements[own(all)], ..*all }).collect();
                run(routine, &inputs, &mut split_off(&mut rests, &lens, 1))
            });
            outcome.unwrap_or_else(|cause| _ = failure.set(cause));
        });
        failure.into_inner().map_or(Ok(()), |failure| Err(invalid!("{failure}")))?;
    }
    outputs.into_iter().zip(&sizes).map(|(output, sizes)| Tensor::new(output, sizes)).collect()
}

/// Takes the next `count` results off each output. One result has as many elements as `lens` says.
fn split_off<'a, T>(rests: &mut [&'a mut [T]], lens: &[usize], count: usize) -> SmallVec<[&'a mut [T]; 4]> {
    rests.iter_mut().zip(lens).map(|(rest, len)| rest.split_off_mut(..len * count).unwrap_or_default()).collect()
}
