//! Makes and keeps a model's plans.

use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unjit_graph::DType;

use super::turns::Turns;
use crate::backend::{Backend, Target, WeightCache};
use crate::fuse::{Knowledge, fuse};
use crate::ir::{Cells, Graph, Listing, Method, Sites};
use crate::ops::Fact;
use crate::plan::Plan;
use crate::{Context, Result, Value, empty_own_pool, passes};

/// A method is specialized for this many kinds of argument. Further kinds share one plan that assumes nothing.
const MOST_SPECIALIZATIONS: usize = 16;

type Signature = SmallVec<[Fact; 4]>;
type Specializations = Vec<(Signature, Arc<Plan>)>;

/// How far a method has been compiled.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// The passes that hold for every back end have run.
    Simplified,
    Fused,
    /// It is a list of instructions over registers.
    Lowered,
}

/// A method's graph for any arguments. Its specializations start from it, and so share its folded constants.
pub(super) struct General {
    pub graph: Graph,
    pub sites: Sites,
}

pub(super) struct Plans {
    optimize: bool,
    /// Whether they are for calls whose gradients the caller will ask for.
    is_tracked: bool,
    precision: Option<DType>,
    /// Its lock is held while a plan is made, so that two threads do not pack the same weights.
    general: Turns<FxHashMap<Method, Arc<General>>>,
    ready: RwLock<FxHashMap<Method, Specializations>>,
    pub weights: WeightCache,
}

fn signature_of(arguments: &[Value]) -> Signature {
    // A list that the caller passes may be changed by the method, and a tuple's length is in its type.
    arguments.iter().map(Fact::of).map(|fact| if fact.length().is_some() { Fact::Something } else { fact }).collect()
}

impl Plans {
    pub fn new(optimize: bool, precision: Option<DType>) -> Plans {
        Plans {
            optimize,
            is_tracked: false,
            precision,
            general: Turns::default(),
            ready: RwLock::default(),
            weights: WeightCache::default(),
        }
    }

    pub fn tracked(optimize: bool) -> Plans {
        Plans { is_tracked: true, ..Plans::new(optimize, None) }
    }

    pub fn general(cx: &Context, cells: &Cells, method: Method, optimize: bool) -> Result<General> {
        Plans::new(optimize, None).general_graph(cx, cells, method)
    }

    fn general_graph(&self, cx: &Context, cells: &Cells, method: Method) -> Result<General> {
        let mut sites = Sites::default();
        let mut graph = passes::inline(cx, cells, method, &mut sites)?;
        passes::remove_dead(&mut graph);
        passes::settle_gradients(&mut graph, self.is_tracked);
        passes::check(&graph, "inlining");
        if self.optimize {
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

    pub fn plan(
        &self,
        cx: &Context,
        backend: &dyn Backend,
        cells: &Cells,
        method: Method,
        arguments: &[Value],
    ) -> Result<Arc<Plan>> {
        let mut signature = signature_of(arguments);
        if let Some(plan) = self.find(method, &mut signature) {
            return Ok(plan);
        }
        let mut general = self.general.lock();
        if let Some(plan) = self.find(method, &mut signature) {
            return Ok(plan);
        }
        let start = self.start(cx, cells, method, general.as_deref_mut().unwrap_or(&mut FxHashMap::default()))?;
        let (graph, facts) = self.specialize(cx, Some(backend), cells, &start.graph, &signature)?;
        let plan = Arc::new(Plan::new(&graph, &facts, start.sites.clone()));
        self.ready.write().entry(method).or_default().push((signature, plan.clone()));
        empty_own_pool();
        Ok(plan)
    }

    pub fn listing(
        &self,
        cx: &Context,
        backend: &dyn Backend,
        cells: &Cells,
        method: Method,
        arguments: &[Value],
        stage: Stage,
    ) -> Result<String> {
        let mut general = self.general.lock();
        let start = self.start(cx, cells, method, general.as_deref_mut().unwrap_or(&mut FxHashMap::default()))?;
        let backend = (stage != Stage::Simplified).then_some(backend);
        let (graph, facts) = self.specialize(cx, backend, cells, &start.graph, &signature_of(arguments))?;
        Ok(match stage {
            Stage::Simplified | Stage::Fused => Listing(&graph).to_string(),
            Stage::Lowered => Plan::new(&graph, &facts, Sites::default()).to_string(),
        })
    }

    /// The general graph that the method's plans start from.
    pub fn kept_general(&self, cx: &Context, cells: &Cells, method: Method) -> Result<Arc<General>> {
        self.start(cx, cells, method, self.general.lock().as_deref_mut().unwrap_or(&mut FxHashMap::default()))
    }

    fn start(
        &self,
        cx: &Context,
        cells: &Cells,
        method: Method,
        general: &mut FxHashMap<Method, Arc<General>>,
    ) -> Result<Arc<General>> {
        if let Some(start) = general.get(&method) {
            return Ok(start.clone());
        }
        let start = Arc::new(self.general_graph(cx, cells, method)?);
        general.insert(method, start.clone());
        Ok(start)
    }

    /// The graph for arguments of this signature, and its values' facts. It is fused if there is a back end to fuse for.
    fn specialize(
        &self,
        cx: &Context,
        backend: Option<&dyn Backend>,
        cells: &Cells,
        general: &Graph,
        signature: &[Fact],
    ) -> Result<(Graph, Vec<Fact>)> {
        let mut graph = general.clone();
        if !self.optimize {
            return Ok((graph, Vec::new()));
        }
        let facts = passes::optimize(cx, cells, &mut graph, signature)?;
        let visible_strides = passes::free_layouts(cells, &mut graph);
        let mut knowledge = Knowledge { facts, visible_strides };
        if let Some(backend) = backend {
            fuse(cx, Target::new(backend, &self.weights, self.precision), &mut graph, &mut knowledge)?;
            if passes::is_taped(&graph) {
                crate::grad::prepare(cx, Target::new(backend, &self.weights, None), &mut graph)?;
            } else {
                // A tape tells equal tensors apart.
                passes::share_work(&mut graph, &mut knowledge.facts);
            }
        }
        Ok((graph, knowledge.facts))
    }
}
