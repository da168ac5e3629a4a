//! One stream's state.

use std::sync::Arc;

use parking_lot::MutexGuard;
use unjit_graph::{Cell, CellId, Literal};

use super::turns::Turns;
use crate::backend::Seeds;
use crate::ir::Cells;
use crate::value::heap::{Saved, Saver, instantiate, value_of};
use crate::{Result, Value};

/// Marks, as its first item, the list that stands for one of the model's constants in a saved state. Its second is the cell.
const CONSTANT: &str = "\0unjit constant";

/// What an instance has of its own. Calls that share one take turns, unless the model has no state.
pub struct State {
    pub(super) cells: Arc<Cells>,
    values: Turns<Vec<Value>>,
    pub(super) seeds: Seeds,
}

impl State {
    pub(super) fn new(cells: Arc<Cells>, values: Vec<Value>) -> State {
        State { cells, values: Turns::new(values), seeds: Seeds::unseeded() }
    }

    /// The state of a model that follows this one's, at the same place in the random stream.
    pub(super) fn with_values(&self, cells: Arc<Cells>, values: Vec<Value>) -> State {
        State { cells, values: Turns::new(values), seeds: self.seeds.copy() }
    }

    pub(super) fn lock(&self) -> Result<MutexGuard<'_, Vec<Value>>> {
        let advice = "go on with a new instance of the model, or fork between calls";
        self.values
            .lock()
            .ok_or_else(|| invalid!("the process was forked while a call was changing this state; {advice}"))
    }

    /// Makes the random operators of later calls repeatable.
    pub fn seed(&self, seed: u64) {
        self.seeds.seed(seed);
    }

    /// A copy that goes its own way from here. It draws other random numbers, unless this one was seeded.
    pub fn duplicate(&self) -> Result<State> {
        let copy = State::load(self.cells.clone(), &self.save()?)?;
        Ok(State { seeds: self.seeds.copy(), ..copy })
    }

    /// Its items are the place in the random stream, in a tuple unless that was seeded, and then the cells. The model's
    /// constants are only named.
    pub(super) fn save(&self) -> Result<Saved> {
        let stand_in = |value: &Value| {
            let cell = self.cells.cell_of(value)?;
            Some(Cell::List(vec![Literal::Str(CONSTANT.to_owned()), Literal::Int(cell.0.into())]))
        };
        let (values, position) = (self.lock()?, Value::Int(self.seeds.position() as i64));
        let position = if self.seeds.is_seeded() { position } else { Value::tuple([position]) };
        Saver::new(&stand_in).save(&[&[position], &values[..]].concat())
    }

    pub(super) fn load(cells: Arc<Cells>, saved: &Saved) -> Result<State> {
        let foreign = || invalid!("the saved state is damaged, or belongs to another model");
        cells.program.verify_heap(&saved.heap).map_err(|fault| invalid!("{}: {fault}", foreign()))?;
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
        let (seeds, items) = match &saved.items[..] {
            [Literal::Int(position), items @ ..] => (Seeds::at(*position as u64, true), items),
            [Literal::Tuple(only), items @ ..] if let [Literal::Int(position)] = only[..] => {
                (Seeds::at(position as u64, false), items)
            }
            _ => return Err(foreign()),
        };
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
        // The attributes that no call sets are the model's, which may have been changed since the state was saved.
        cells.reset_fields(&values, |field| !cells.is_rebound(field))?;
        Ok(State { cells, values: Turns::new(values), seeds })
    }
}
