//! Makes and keeps a model's plans.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Cells, Method, Sites};
use crate::fuse::{Knowledge, Packed, fuse};
use crate::ir::Graph;
use crate::passes::{self, Fact};
use crate::plan::Plan;
use crate::{Context, Result, Value, release_kept_memory};

/// A method is specialized for this many kinds of argument. Further kinds share one plan that assumes nothing.
const MOST_SPECIALIZATIONS: usize = 16;

type Signature = SmallVec<[Fact; 4]>;
type Specializations = Vec<(Signature, Arc<Plan>)>;

/// A method's graph for any arguments. Its specializations start from it, and so share its folded constants.
pub(super) struct General {
    pub graph: Graph,
    pub sites: Sites,
}

pub(super) struct Plans {
    optimize: bool,
    on_gpu: bool,
    /// Its lock is held while a plan is made, so that two threads do not pack the same weights.
    general: Mutex<FxHashMap<Method, Arc<General>>>,
    ready: RwLock<FxHashMap<Method, Specializations>>,
    packed: Packed,
}

fn signature_of(arguments: &[Value]) -> Signature {
    // A list that the caller passes may be changed by the method, and a tuple's length is in its type.
    arguments.iter().map(Fact::of).map(|fact| if fact.length().is_some() { Fact::Something } else { fact }).collect()
}

impl Plans {
    pub fn new(optimize: bool, on_gpu: bool) -> Plans {
        Plans { optimize, on_gpu, general: Mutex::default(), ready: RwLock::default(), packed: Packed::default() }
    }

    pub fn general(cx: &Context, cells: &Cells, method: Method, optimize: bool) -> Result<General> {
        let mut sites = Sites::default();
        let mut graph = passes::inline(cx, cells, method, &mut sites)?;
        passes::remove_dead(&mut graph);
        passes::check(&graph, "inlining");
        if optimize {
            passes::optimize(cx, cells, &mut graph, &[])?;
        }
        Ok(General { graph, sites })
    }

    fn find(&self, method: Method, signature: &mut Signature) -> Option<Arc<Plan>> {
        let ready = self.ready.read();
        let plans = ready.get(&method)?;
        let with = |wanted: &Signature| plans.iter().find(|(own, _)| own == wanted).map(|(_, plan)| plan.clone());
        with(signature).or_else(|| {
            signature.truncate(if plans.len() < MOST_SPECIALIZATIONS { usize::MAX } else { 0 });
            with(signature)
        })
    }

    pub fn plan(&self, cx: &Context, cells: &Cells, method: Method, arguments: &[Value]) -> Result<Arc<Plan>> {
        let mut signature = signature_of(arguments);
        if let Some(plan) = self.find(method, &mut signature) {
            return Ok(plan);
        }
        let mut general = self.general.lock();
        if let Some(plan) = self.find(method, &mut signature) {
            return Ok(plan);
        }
        let (graph, sites) = self.specialize(cx, cells, method, &signature, &mut general)?;
        let plan = Arc::new(Plan::new(&graph, sites));
        self.ready.write().entry(method).or_default().push((signature, plan.clone()));
        release_kept_memory();
        Ok(plan)
    }

    /// The graph that a call with these arguments runs.
    pub fn graph(&self, cx: &Context, cells: &Cells, method: Method, arguments: &[Value]) -> Result<Graph> {
        Ok(self.specialize(cx, cells, method, &signature_of(arguments), &mut self.general.lock())?.0)
    }

    fn specialize(
        &self,
        cx: &Context,
        cells: &Cells,
        method: Method,
        signature: &[Fact],
        general: &mut FxHashMap<Method, Arc<General>>,
    ) -> Result<(Graph, Sites)> {
        let start = match general.get(&method) {
            Some(start) => start.clone(),
            None => Arc::new(Plans::general(cx, cells, method, self.optimize)?),
        };
        general.insert(method, start.clone());
        let mut graph = start.graph.clone();
        if self.optimize {
            let facts = passes::optimize(cx, cells, &mut graph, signature)?;
            let observed = passes::free_layouts(cells, &mut graph);
            fuse(&mut graph, &mut Knowledge { cx, packed: &self.packed, facts, observed }, self.on_gpu)?;
        }
        Ok((graph, start.sites.clone()))
    }
}
