//! Joins the pullbacks of separate calls into one graph, and walks that backward.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use unjit::Result;

use crate::call::OPERATORS;
use crate::tensor::Tensor;

thread_local! {
    /// Whether this thread's calls are recorded.
    pub static IS_RECORDING: Cell<bool> = const { Cell::new(true) };
}

/// An entry for each of several tensors. None stands for zeros.
pub type Gradients = Vec<Option<unjit::Tensor<'static>>>;

/// From the gradients of a call's results to those of its tracked arguments.
pub type Pull = Arc<dyn Fn(&[Option<unjit::Tensor>]) -> Result<Gradients> + Send + Sync>;

/// Where a tensor that requires grad came from: one of the results of a step.
#[derive(Clone)]
pub struct Origin {
    step: Arc<Step>,
    index: usize,
}

/// A recorded call, or a tensor that the caller marked. The latter is a leaf, which has no arguments and one result.
struct Step {
    /// A step's arguments come from steps with lower numbers.
    number: u64,
    arguments: Vec<Origin>,
    result_count: usize,
    /// A backward pass takes it, unless that keeps the graph.
    pull: Mutex<Option<Pull>>,
    /// A leaf's, summed over the backward passes so far.
    gradient: Mutex<Option<Arc<Tensor>>>,
}

impl Step {
    fn new(arguments: Vec<Origin>, result_count: usize, pull: Option<Pull>) -> Arc<Step> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = COUNT.fetch_add(1, Relaxed);
        Arc::new(Step { number, arguments, result_count, pull: pull.into(), gradient: None.into() })
    }
}

/// A long simulation makes a chain of steps that is too deep to drop by recursion.
impl Drop for Step {
    fn drop(&mut self) {
        let mut earlier = std::mem::take(&mut self.arguments);
        while let Some(origin) = earlier.pop() {
            if let Some(mut step) = Arc::into_inner(origin.step) {
                earlier.append(&mut step.arguments);
            }
        }
    }
}

impl Origin {
    pub fn leaf() -> Origin {
        Origin { step: Step::new(Vec::new(), 1, None), index: 0 }
    }

    /// Records a call on tracked arguments, of which there must be some, and gives the origin of each of its results.
    pub fn of_results(arguments: Vec<Origin>, result_count: usize, pull: Pull) -> impl Iterator<Item = Origin> {
        let step = Step::new(arguments, result_count, Some(pull));
        (0..result_count).map(move |index| Origin { step: step.clone(), index })
    }

    pub fn is_leaf(&self) -> bool {
        self.step.arguments.is_empty()
    }

    /// It stays None unless this is a leaf.
    pub fn gradient(&self) -> &Mutex<Option<Arc<Tensor>>> {
        &self.step.gradient
    }

    pub fn is(&self, other: &Origin) -> bool {
        Arc::ptr_eq(&self.step, &other.step) && self.index == other.index
    }
}

/// The steps that a gradient has reached and not yet passed, by their numbers.
#[derive(Default)]
struct Pending(BTreeMap<u64, (Arc<Step>, Gradients)>);

impl Pending {
    fn add(&mut self, Origin { step, index }: &Origin, gradient: unjit::Tensor<'static>) -> Result<()> {
        let nothing_yet = || (step.clone(), (0..step.result_count).map(|_| None).collect());
        let sum = &mut self.0.entry(step.number).or_insert_with(nothing_yet).1[*index];
        *sum = Some(match sum.take() {
            Some(so_far) => OPERATORS.call("add.Tensor", [so_far.into(), gradient.into()])?.tensor()?,
            None => gradient,
        });
        Ok(())
    }
}

/// Passes gradients from these tensors back to the leaves. `visit` is shown the whole gradient of each tensor on the
/// way.
pub fn walk_backward(
    starts: Vec<(Origin, unjit::Tensor<'static>)>,
    keep_graph: bool,
    mut visit: impl FnMut(&Origin, &unjit::Tensor) -> Result<()>,
) -> Result<()> {
    let mut pending = Pending::default();
    starts.into_iter().try_for_each(|(origin, gradient)| pending.add(&origin, gradient))?;
    while let Some((_, (step, gradients))) = pending.0.pop_last() {
        for (index, gradient) in gradients.iter().enumerate() {
            gradient.iter().try_for_each(|gradient| visit(&Origin { step: step.clone(), index }, gradient))?;
        }
        if step.arguments.is_empty() {
            continue;
        }
        let pull = if keep_graph { step.pull.lock().clone() } else { step.pull.lock().take() };
        let pull =
            pull.ok_or_else(|| invalid!("a backward pass has freed this graph; give that one `retain_graph`"))?;
        for (argument, gradient) in step.arguments.iter().zip(pull(&gradients)?) {
            gradient.into_iter().try_for_each(|gradient| pending.add(argument, gradient))?;
        }
    }
    Ok(())
}
