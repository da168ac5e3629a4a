//! One stream's state.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use unjit_graph::{Cell, CellId, Literal};

use crate::ir::Cells;
use crate::value::heap::{Saved, Saver, instantiate, value_of};
use crate::{Result, Value};

/// Marks, as its first item, the list that stands for one of the model's constants in a saved state. Its second is the cell.
const CONSTANT: &str = "\0unjit constant";

/// What an instance has of its own. Calls that share one take turns, unless the model has no state.
pub struct State {
    pub(super) cells: Arc<Cells>,
    pub(super) values: Mutex<Vec<Value>>,
    pub(super) random: AtomicU64,
}

impl State {
    pub(super) fn new(cells: Arc<Cells>, values: Vec<Value>) -> State {
        State { cells, values: Mutex::new(values), random: AtomicU64::new(RandomState::new().hash_one(0)) }
    }

    /// Makes the random operators of later calls repeatable.
    pub fn seed(&self, seed: u64) {
        self.random.store(seed, Relaxed);
    }

    /// A copy that goes its own way from here.
    pub fn duplicate(&self) -> Result<State> {
        State::load(self.cells.clone(), &self.save()?)
    }

    /// Its items are the place in the random stream, and then the cells. The model's constants are only named.
    pub(super) fn save(&self) -> Result<Saved> {
        let stand_in = |value: &Value| {
            let cell = self.cells.cell_of(value)?;
            Some(Cell::List(vec![Literal::Str(CONSTANT.to_owned()), Literal::Int(cell.0.into())]))
        };
        let values = self.values.lock();
        Saver::new(&stand_in).save(&[&[Value::Int(self.random.load(Relaxed) as i64)], &values[..]].concat())
    }

    pub(super) fn load(cells: Arc<Cells>, saved: &Saved) -> Result<State> {
        let foreign = || invalid!("the saved state is damaged, or belongs to another model");
        cells.program.verify_heap(&saved.heap).map_err(|_| foreign())?;
        let constant = |cell: CellId| match &saved.heap.cells[cell.index()] {
            Cell::List(items) => match &items[..] {
                [Literal::Str(mark), Literal::Int(cell)] if mark == CONSTANT => {
                    cells.constant(CellId(*cell as u32)).cloned()
                }
                _ => None,
            },
            _ => None,
        };
        let loaded = instantiate(&saved.heap, constant)?;
        let Some((Literal::Int(random), items)) = saved.items.split_first() else { return Err(foreign()) };
        let values: Vec<_> = items.iter().map(|item| value_of(item, &loaded)).collect();
        let fits = |(value, cell): (&Value, &Cell)| match (value, cell) {
            (Value::Object(object), Cell::Object { class, .. }) => object.class == *class,
            pair => matches!(
                pair,
                (Value::Tensor(_), Cell::Tensor(_)) | (Value::List(_), Cell::List(_)) | (Value::Dict(_), Cell::Dict(_))
            ),
        };
        if values.len() != cells.state_cells().count() || !values.iter().zip(cells.state_cells()).all(fits) {
            return Err(foreign());
        }
        Ok(State { cells, values: Mutex::new(values), random: AtomicU64::new(*random as u64) })
    }
}
