//! Constants.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::CellId;

/// A float that is saved, compared and hashed by its bits, so that NaN and negative zero survive.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
pub struct Float(pub f64);

impl From<u64> for Float {
    fn from(bits: u64) -> Self {
        Float(f64::from_bits(bits))
    }
}

impl From<Float> for u64 {
    fn from(float: Float) -> Self {
        float.0.to_bits()
    }
}

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float {}

impl Hash for Float {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// An immutable value, or a reference to a mutable one in the [`Heap`](crate::Heap).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Literal {
    None,
    Bool(bool),
    Int(i64),
    Float(Float),
    Complex(Float, Float),
    Str(String),
    /// A model always sees its device as `cpu`, so there is only one.
    Device,
    Tuple(Vec<Literal>),
    Cell(CellId),
}

impl Literal {
    /// Calls `visit` with each cell that this literal names, inside tuples too.
    pub fn for_each_cell(&self, visit: &mut dyn FnMut(CellId)) {
        match self {
            Literal::Cell(cell) => visit(*cell),
            Literal::Tuple(items) => items.iter().for_each(|item| item.for_each_cell(visit)),
            _ => {}
        }
    }
}

/// Starts the last item of an enum's member, and so tells it from a tuple.
pub const ENUM_MARK: &str = "\0enum ";
/// The last item of a sparse tensor, which tells it from a tuple.
pub const SPARSE_MARK: &str = "\0sparse";

impl Literal {
    /// The tuple `(name, value, mark)`, whose mark ends in the qualified name of the class.
    pub fn enum_member(class: &str, name: &str, value: Literal) -> Literal {
        Literal::Tuple(vec![Literal::Str(name.into()), value, Literal::Str(format!("{ENUM_MARK}{class}"))])
    }

    /// The tuple `(layout, sizes, indices, places, values, is_ordered, mark)`, where `layout` is `torch.layout`'s code.
    ///
    /// A COO tensor has no `places`, and is not known to be in order. In CSR and CSC, `indices` are the compressed ones.
    pub fn sparse_tensor(
        layout: i64,
        sizes: Literal,
        indices: Literal,
        places: Option<Literal>,
        values: Literal,
    ) -> Literal {
        let (is_ordered, mark) = (Literal::Bool(places.is_some()), Literal::Str(SPARSE_MARK.into()));
        Literal::Tuple(vec![
            Literal::Int(layout),
            sizes,
            indices,
            places.unwrap_or(Literal::None),
            values,
            is_ordered,
            mark,
        ])
    }

    pub fn is_sparse_tensor(&self) -> bool {
        matches!(self, Literal::Tuple(items) if matches!(items.last(), Some(Literal::Str(mark)) if mark == SPARSE_MARK))
    }
}
