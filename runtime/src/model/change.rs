//! Changes to a model's attributes from outside. State changes in place. For anything else there is a new model.

use unjit_graph::{Cell, CellId, DType, Literal, Program};

use super::draft::{Attribute, Draft, Part};
use super::{Model, State};
use crate::ops::conjugate::resolved;
use crate::{Context, Dims, MemoryFormat, Result, Saved, Tensor, Value};

/// What happens to an attribute.
pub enum Change {
    /// It stands for this value from now on. The value has the attribute's type, and nothing else can reach it.
    Assign(Value),
    /// Its tensor gets these elements, converted to its dtype. Whatever shares the tensor sees them.
    Write(Tensor),
}

/// The changes that cannot be made in an instance's state.
#[derive(Default)]
struct Edits {
    assignments: Vec<(Attribute, Value)>,
    writes: Vec<(CellId, Tensor)>,
}

impl Model {
    /// Changes attributes by their dotted names. If any is not state, it returns the model and the state to go on with.
    pub fn change(&self, state: &State, changes: Vec<(&str, Change)>) -> Result<Option<(Model, State)>> {
        let (mut values, mut edits) = (state.lock()?, Edits::default());
        let check = |(name, change)| self.checked(&values, name, change);
        for (attribute, change) in changes.into_iter().map(check).collect::<Result<Vec<_>>>()? {
            match change {
                Change::Assign(value) => self.assign(&mut values, attribute, value, &mut edits)?,
                Change::Write(elements) => {
                    self.prepare(|cx| self.write(cx, &values, attribute, elements, &mut edits))?
                }
            }
        }
        drop(values);
        if edits.assignments.is_empty() && edits.writes.is_empty() {
            return Ok(None);
        }
        let mut draft = Draft::of(&self.cells);
        self.prepare(|cx| draft.write(cx, &edits.writes))?;
        edits.assignments.iter().try_for_each(|(attribute, value)| draft.assign(*attribute, value))?;
        self.finish(draft, state, self.options).map(Some)
    }

    /// All changes are checked before the first is made.
    fn checked(&self, values: &[Value], name: &str, change: Change) -> Result<(Attribute, Change)> {
        let attribute = self.find_attribute(name)?;
        if let Change::Write(elements) = &change {
            let Value::Tensor(target) = attribute.value(&self.cells, values)? else { bail!("`{name}` is no tensor") };
            ensure!(target.sizes() == elements.sizes(), "`{name}` is {target:?}, and cannot take {elements:?}");
            ensure!(!target.repeats_elements(), "several elements of `{name}` are one in memory; assign it instead");
            if target.dtype().is_quantized() {
                unsupported!("writing to the quantized tensor `{name}`");
            }
        }
        Ok((attribute, change))
    }

    fn assign(&self, values: &mut [Value], attribute: Attribute, value: Value, edits: &mut Edits) -> Result<()> {
        if !self.cells.is_rebound(attribute.field) {
            let old = attribute.value(&self.cells, values)?;
            if old.is_plain() && value.is_plain() && literal_of(&old)? == literal_of(&value)? {
                return Ok(());
            }
            // Plans find a tensor or a container that they change by its slot, where another of its kind can stand.
            let is_alike = std::mem::discriminant(&old) == std::mem::discriminant(&value);
            let slot = self.own_cell(attribute).and_then(|cell| self.cells.slot(cell));
            let Some(slot) = slot.filter(|_| is_alike && !matches!(value, Value::Object(_))) else {
                edits.assignments.push((attribute, value));
                return Ok(());
            };
            values[slot] = value.clone();
        }
        attribute.fields(&self.cells, values)?.write()?[attribute.field.index] = value;
        Ok(())
    }

    fn write(&self, cx: &Context, values: &[Value], to: Attribute, elements: Tensor, edits: &mut Edits) -> Result<()> {
        let value = to.value(&self.cells, values)?;
        let target: &Tensor = value.get()?;
        if !target.is_frozen() {
            return cx.write(target, &elements);
        }
        let is_first_value = |cell| self.cells.is_rebound(to.field) && self.own_cell(to) == Some(cell);
        match self.cells.cell_of(&value) {
            Some(cell) if !is_first_value(cell) => edits.writes.push((cell, elements)),
            // State that no method writes to can be a constant, or a view of one. It gets a tensor of its own.
            _ => {
                let own = cx.copy(target, MemoryFormat::Preserve)?;
                cx.write(&own, &elements)?;
                to.fields(&self.cells, values)?.write()?[to.field.index] = own.into();
            }
        }
        Ok(())
    }

    /// The cell that an attribute was saved with, unless something else holds that too.
    fn own_cell(&self, Attribute { object, field }: Attribute) -> Option<CellId> {
        let Literal::Cell(cell) = self.program().object(object)?.1[field.index] else { return None };
        let mut holders = 0;
        let count = |holder: &Cell| holder.for_each_child(&mut |child| holders += usize::from(child == cell));
        self.program().heap.cells.iter().for_each(count);
        (holders == 1).then_some(cell)
    }

    /// The program with this state as its initial one.
    pub fn snapshot(&self, state: &State) -> Result<Program> {
        let mut draft = Draft::of(&self.cells);
        draft.keep(&state.lock()?, &Part::all(&self.cells))?;
        Ok(draft.finished()?.0)
    }

    /// The very tensor that an attribute stands for now, if it is one.
    pub fn hold(&self, state: &State, name: &str) -> Result<Option<Held>> {
        let values = state.lock()?;
        let Value::Tensor(tensor) = self.find_attribute(name)?.value(&self.cells, &values)? else { return Ok(None) };
        let strides = MemoryFormat::Preserve.strides_like(tensor.sizes(), tensor.strides())?;
        Ok(Some(Held {
            dtype: tensor.dtype(),
            sizes: tensor.sizes().into(),
            strides,
            repeats_elements: tensor.repeats_elements(),
            tensor,
        }))
    }

    /// The elements that a tensor of this state has now. Those of a constant are not copied, so nothing may write to them.
    pub fn elements(&self, state: &State, held: &Held) -> Result<Tensor> {
        let (_turn, tensor) = (state.lock()?, &held.tensor);
        ensure!(tensor.sizes() == &held.sizes[..], "the model has resized this tensor; read the attribute again");
        if tensor.is_frozen() && tensor.strides() == &held.strides[..] && !tensor.is_conjugate() {
            return Ok(tensor.clone());
        }
        self.prepare(|cx| cx.copy_as(&resolved(cx, tensor)?, held.dtype, held.strides.clone()))
    }
}

/// A tensor of a model that is seen from outside. A call may be changing it, so only [`Model::elements`] reads it.
pub struct Held {
    tensor: Tensor,
    pub dtype: DType,
    pub sizes: Dims,
    /// Those that `elements` gives. They leave no gaps.
    pub strides: Dims,
    pub repeats_elements: bool,
}

impl Held {
    /// Equal for two that hold one tensor.
    pub fn identity(&self) -> usize {
        self.tensor.identity()
    }
}

/// Literals are equal only if nothing can tell them apart, which does not hold for 0.0 and -0.0.
fn literal_of(value: &Value) -> Result<Saved> {
    Saved::of(std::slice::from_ref(value))
}
