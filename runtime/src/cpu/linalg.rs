//! Hands each matrix of a batch to `unjit_linalg`.

use unjit_linalg::{Failure, Matrix, Routine};

use super::Cpu;
use crate::backend::LinalgKernels;
use crate::{Buffer, Element, Result, Tensor};

type Run<T> = fn(Routine, &[Matrix<T>], &mut [&mut [T]]) -> Result<(), Failure>;

impl LinalgKernels for Cpu {
    fn decompose(&self, routine: Routine, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        if inputs[0].dtype().is_complex() {
            each_matrix(routine, inputs, Routine::run_complex)
        } else {
            each_matrix(routine, inputs, Routine::run_real)
        }
    }
}

fn each_matrix<T: Element>(routine: Routine, inputs: &[Tensor], run: Run<T>) -> Result<Vec<Tensor>> {
    let batch = &inputs[0].sizes()[..inputs[0].rank() - 2];
    let whole = |x| Ok(Matrix { elements: Tensor::elements(x)?, rows: x.size(-2)?, columns: x.size(-1)? });
    let inputs: Vec<Matrix<T>> = inputs.iter().map(whole).collect::<Result<_>>()?;
    let own_sizes = routine.output_sizes(inputs[0].rows, inputs[0].columns, inputs[inputs.len() - 1].columns);
    let sizes: Vec<Vec<usize>> = own_sizes.iter().map(|own| [batch, own].concat()).collect();
    let mut outputs: Vec<Buffer<T>> = sizes.iter().map(|sizes| Buffer::new(sizes)).collect::<Result<_>>()?;
    let count = if outputs.iter().all(|output| output.is_empty()) { 0 } else { batch.iter().product() };
    for index in 0..count {
        let part = |len: usize| index * (len / count)..(index + 1) * (len / count);
        let matrices: Vec<_> =
            inputs.iter().map(|all| Matrix { elements: &all.elements[part(all.elements.len())], ..*all }).collect();
        let targets = outputs.iter_mut().map(|all| {
            let part = part(all.len());
            &mut all[part]
        });
        run(routine, &matrices, &mut targets.collect::<Vec<_>>()).map_err(|failure| invalid!("{failure}"))?;
    }
    outputs.into_iter().zip(&sizes).map(|(output, sizes)| Tensor::new(output, sizes)).collect()
}
