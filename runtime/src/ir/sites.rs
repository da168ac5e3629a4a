//! Where in the model each node of an inlined graph came from.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use unjit_graph::{CellId, SourceId};

use super::Cells;

/// How many source lines an error shows.
const MOST_PLACES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Site {
    source: SourceId,
    module: CellId,
    caller: Option<SourceId>,
}

#[derive(Clone, Default)]
pub(crate) struct Sites(IndexSet<Site, FxBuildHasher>);

impl Sites {
    pub fn add(&mut self, source: SourceId, module: CellId, caller: Option<SourceId>) -> SourceId {
        SourceId::new(self.0.insert_full(Site { source, module, caller }).0)
    }

    fn get(&self, site: SourceId) -> Option<&Site> {
        self.0.get_index(site.index())
    }

    /// The module's dotted name, which is empty for the top one.
    pub fn module(&self, cells: &Cells, site: SourceId) -> String {
        self.get(site).map_or("", |site| cells.module_name(site.module)).to_owned()
    }

    /// PyTorch's name for the node's operator, which may be empty.
    pub fn operator<'c>(&self, cells: &'c Cells, site: SourceId) -> &'c str {
        self.get(site).map_or("", |site| &cells.program.sources[site.source.index()].operator)
    }

    /// The source lines of the node and of the calls that led to it, from the inside out.
    pub fn places(&self, cells: &Cells, site: SourceId) -> Vec<String> {
        let stack = std::iter::successors(self.get(site), |site| self.get(site.caller?));
        let mut places: Vec<_> = stack.filter_map(|site| cells.program.sources[site.source.index()].place()).collect();
        places.dedup();
        places
    }

    /// The lines that follow an error's message. `step` shows the op with its arguments.
    pub fn describe(&self, cells: &Cells, site: SourceId, step: Option<String>) -> String {
        let operator = self.operator(cells, site);
        let step =
            step.map(
                |step| if operator.is_empty() { format!("in {step}") } else { format!("in {operator}, run as {step}") },
            );
        let module =
            Some(self.module(cells, site)).filter(|name| !name.is_empty()).map(|name| format!("in the module {name}"));
        let places = self.places(cells, site).into_iter().take(MOST_PLACES).map(|place| format!("at {place}"));
        step.into_iter().chain(module).chain(places).collect::<Vec<_>>().join("\n  ")
    }
}
