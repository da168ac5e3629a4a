//! The tensors that the tape keeps for a backward pass. A write gives each a copy first, so none ever changes.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::node::{Edge, Node};
use crate::{Context, MemoryFormat, Result, Tensor};

/// What a storage knows of the tape.
type Readers = Mutex<SmallVec<[Weak<Mutex<Reading>>; 2]>>;

pub(super) struct Reading {
    /// None if it is only watched. It has no history, or a node that keeps its own result would never be freed.
    elements: Option<Tensor>,
    /// Once it is overwritten: the number of the node whose in-place form did that, or else 0.
    overwritten_by: Option<u64>,
}

#[derive(Clone)]
pub(super) enum Kept {
    Constant(Tensor),
    Changeable(Arc<Mutex<Reading>>),
}

fn start_reading(x: &Tensor, elements: Option<Tensor>) -> Arc<Mutex<Reading>> {
    let (reading, slot) =
        (Arc::new(Mutex::new(Reading { elements, overwritten_by: None })), &x.storage().slots.readers);
    let readers = slot.get::<Readers>().unwrap_or_else(|| {
        let readers = Arc::<Readers>::default();
        slot.set(readers.clone());
        readers
    });
    let mut readers = readers.lock();
    if readers.len() == readers.capacity() {
        readers.retain(|reader| reader.strong_count() > 0);
    }
    readers.push(Arc::downgrade(&reading));
    reading
}

impl Kept {
    pub fn new(x: &Tensor) -> Result<Kept> {
        Ok(if x.is_frozen() { Kept::Constant(x.bare()?) } else { Kept::Changeable(start_reading(x, Some(x.bare()?))) })
    }

    /// The elements that it had when it was kept, as the output of `edge` if there is one.
    pub fn get(&self, edge: Option<&Edge>) -> Result<Tensor> {
        let tensor = match self {
            Kept::Constant(tensor) => tensor.detached()?,
            Kept::Changeable(reading) => {
                reading.lock().elements.as_ref().ok_or_else(|| invalid!("a kept tensor is gone"))?.detached()?
            }
        };
        edge.cloned().into_iter().for_each(|edge| edge.attach(&tensor));
        Ok(tensor)
    }
}

/// A tensor that PyTorch's rule for a step needs, so that PyTorch fails if it is overwritten. Ours may need another.
pub(super) struct Watched(Arc<Mutex<Reading>>);

impl Watched {
    pub fn new(x: &Tensor) -> Option<Watched> {
        (!x.is_frozen()).then(|| Watched(start_reading(x, None)))
    }

    /// An in-place operator may overwrite its own input.
    pub fn check(&self, node: &Node) -> Result<()> {
        ensure!(
            self.0.lock().overwritten_by.is_none_or(|writer| writer == node.number),
            "a tensor that the gradient needs has been modified by an in-place operation; clone it before the write"
        );
        Ok(())
    }
}

/// Readies the storage of `target` for a write. `writer` is the number of the node whose in-place form that is, or 0.
pub(super) fn before_write(cx: &Context, target: &Tensor, writer: Option<u64>) -> Result<()> {
    let slot = &target.storage().slots.readers;
    let Some(readers) = slot.get::<Readers>() else { return Ok(()) };
    for reading in readers.lock().iter().filter_map(Weak::upgrade) {
        let mut reading = reading.lock();
        reading.overwritten_by = writer;
        if let Some(elements) = &mut reading.elements {
            *elements = cx.copy(elements, MemoryFormat::Preserve)?;
        }
    }
    slot.clear();
    Ok(())
}
