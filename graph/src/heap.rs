//! The values that a model is saved with: its objects, containers and tensors, with their sharing.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{CellId, ClassId, DType, Float, Literal, StorageId};

/// How a quantized tensor's integers map to real numbers: `(q - zero_point) * scale`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantization {
    PerTensor {
        scale: Float,
        zero_point: i64,
    },
    PerChannel {
        axis: usize,
        scales: Vec<Float>,
        zero_points: Vec<i64>,
    },
    /// What embedding tables use: zero points that need not be whole.
    PerChannelFloat {
        axis: usize,
        scales: Vec<Float>,
        zero_points: Vec<Float>,
    },
}

/// A strided view of a little-endian storage. Strides and the offset count elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredTensor {
    pub storage: StorageId,
    pub dtype: DType,
    pub sizes: Vec<usize>,
    pub strides: Vec<usize>,
    pub offset: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quantization: Option<Quantization>,
    /// A tensor of PyTorch's meta device has a header and no elements, so its storage is empty.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_meta: bool,
    /// PyTorch's flag, which a model may read. No gradient is computed for a weight.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub requires_grad: bool,
}

/// A value with an identity: a change to it shows under all its names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cell {
    Tensor(StoredTensor),
    List(Vec<Literal>),
    Dict(Vec<(Literal, Literal)>),
    /// Its fields are in the order of its class's.
    Object {
        class: ClassId,
        fields: Vec<Literal>,
    },
}

impl Cell {
    /// Calls `visit` with each cell that this one holds directly.
    pub fn for_each_child(&self, visit: &mut dyn FnMut(CellId)) {
        match self {
            Cell::Tensor(_) => {}
            Cell::List(items) | Cell::Object { fields: items, .. } => {
                items.iter().for_each(|item| item.for_each_cell(visit));
            }
            Cell::Dict(entries) => {
                entries.iter().flat_map(|(key, value)| [key, value]).for_each(|item| item.for_each_cell(visit));
            }
        }
    }
}

/// A cell refers to earlier cells only, so there are no cycles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Heap {
    pub cells: Vec<Cell>,
    /// Whoever serializes a heap carries these beside it, as raw bytes.
    #[serde(skip)]
    pub storages: Vec<Bytes>,
}

impl Heap {
    pub fn add(&mut self, cell: Cell) -> CellId {
        self.cells.push(cell);
        CellId::new(self.cells.len() - 1)
    }

    pub fn add_storage(&mut self, bytes: impl Into<Bytes>) -> StorageId {
        self.storages.push(bytes.into());
        StorageId::new(self.storages.len() - 1)
    }
}
