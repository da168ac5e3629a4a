//! Where a call's time goes.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Step;
use crate::Value;
use crate::backend::Work;

/// Totals for each step, in the order of their first runs, over all the calls that it was handed to.
#[derive(Debug, Default)]
pub struct Profile {
    pub steps: Vec<StepProfile>,
    /// By the step's address.
    index: FxHashMap<usize, usize>,
}

#[derive(Clone, Debug, Default)]
pub struct StepProfile {
    pub op: String,
    /// The dotted name of the module whose code it is.
    pub module: String,
    pub place: Option<String>,
    /// Of the tensors that it took and gave when it first ran.
    pub shapes: String,
    pub calls: u64,
    /// How often a fused kernel declined its arguments, so that the ops which it replaced ran instead.
    pub replays: u64,
    pub time: Duration,
    /// Zero for a step that does not count its arithmetic.
    pub flops: u64,
    /// In the tensors that it took and gave.
    pub bytes: u64,
}

fn bytes_in(value: &Value) -> u64 {
    let of = |value: &Value| value.as_tensor().map_or(0, |tensor| (tensor.numel() * tensor.dtype().size()) as u64);
    value.with_items(|items| items.iter().map(of).fold(0, u64::saturating_add)).unwrap_or_else(|| of(value))
}

impl Profile {
    pub(super) fn record(
        &mut self,
        step: &Step,
        time: Duration,
        work: Work,
        inputs: &[&Value],
        result: &Value,
        origin: impl FnOnce() -> (String, Option<String>),
    ) {
        let index = *self.index.entry(std::ptr::from_ref(step).addr()).or_insert(self.steps.len());
        if index == self.steps.len() {
            let tensors: Vec<_> = inputs.iter().filter_map(|value| Some(format!("{:?}", value.as_tensor()?))).collect();
            let (shapes, (module, place)) = (format!("{} -> {result:?}", tensors.join(", ")), origin());
            self.steps.push(StepProfile { op: step.op.to_string(), module, place, shapes, ..StepProfile::default() });
        }
        let total = &mut self.steps[index];
        total.calls += 1;
        total.time += time;
        total.flops = total.flops.saturating_add(work.flops);
        total.replays += work.replays;
        if matches!(step.op.effect(), unjit_graph::Effect::Fresh | unjit_graph::Effect::Write) {
            total.bytes = inputs.iter().copied().chain([result]).map(bytes_in).fold(total.bytes, u64::saturating_add);
        }
    }
}
