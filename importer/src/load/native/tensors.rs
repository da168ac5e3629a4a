//! Reads pickled tensors.

use unjit_graph::{Cell, DType, Float, Literal, Quantization, StoredTensor};

use super::library::Library;
use super::values::Tree;
use crate::load::archive::Storage;
use crate::load::error::{LoadError, Result, damaged};
use crate::load::pickle::Id;
use crate::load::view::View;

impl<'a> Library<'a> {
    fn view(&self, tree: Tree, id: Id) -> Result<View<'a>> {
        View::read(&self.archive.records, tree.folder(), self.pickle(tree), id, self.budget)
    }

    pub fn tensor(&mut self, tree: Tree, id: Id) -> Result<Literal> {
        let (view, pickle) = (self.view(tree, id)?, self.pickle(tree));
        let is_conjugate = view.has_flag(pickle, "conj") && view.storage.dtype.is_complex();
        let (is_negative, requires_grad) = (view.has_flag(pickle, "neg"), view.requires_grad(pickle));
        let View { storage, offset, sizes, strides, rest } = view;
        let Storage { mut record, bytes, dtype, values_per_element, is_meta } = storage;
        let quantization = match rest.first() {
            Some(parameters) if dtype.is_quantized() => Some(self.quantization(tree, *parameters)?),
            _ => None,
        };
        if is_negative && dtype.is_integral() {
            return Err(LoadError::Unsupported("a negative view of integers".into()));
        }
        if is_conjugate || is_negative {
            record = format!("{is_conjugate} {is_negative} {dtype} {record}");
        }
        let storage = *self.storages.entry(record).or_insert_with(|| match (is_conjugate, is_negative) {
            _ if values_per_element > 1 => self.heap.add_storage(widened(bytes, 8 / values_per_element)),
            (false, false) => self.heap.add_storage(bytes.clone()),
            _ => self.heap.add_storage(with_signs_flipped(bytes, dtype, [is_negative, is_negative != is_conjugate])),
        });
        self.add_cell(Cell::Tensor(StoredTensor {
            storage,
            dtype,
            sizes,
            strides,
            offset,
            quantization,
            is_meta,
            requires_grad,
        }))
    }

    fn quantization(&self, tree: Tree, parameters: Id) -> Result<Quantization> {
        let pickle = self.pickle(tree);
        let floats = |id| Ok::<_, LoadError>(self.numbers(tree, id)?.into_iter().map(Float).collect());
        match *pickle.items(parameters)? {
            [_, scale, zero_point] => {
                Ok(Quantization::PerTensor { scale: Float(pickle.float(scale)?), zero_point: pickle.int(zero_point)? })
            }
            [scheme, scales, zero_points, axis] => {
                let (axis, scales) = (pickle.size(axis)?, floats(scales)?);
                Ok(match pickle.global(scheme)? {
                    "torch.per_channel_affine_float_qparams" => {
                        Quantization::PerChannelFloat { axis, scales, zero_points: floats(zero_points)? }
                    }
                    _ => Quantization::PerChannel { axis, scales, zero_points: self.ints(tree, zero_points)? },
                })
            }
            _ => Err(damaged("a tensor's quantization is malformed")),
        }
    }

    /// The elements of a tensor of parameters, which has one dimension at most, or of a list.
    fn numbers(&self, tree: Tree, id: Id) -> Result<Vec<f64>> {
        let pickle = self.pickle(tree);
        if let Ok(items) = pickle.items(id) {
            self.budget.spend(size_of::<f64>() * items.len())?;
            return items.iter().map(|item| pickle.float(*item).or_else(|_| Ok(pickle.int(*item)? as f64))).collect();
        }
        let View { storage: Storage { dtype, bytes, .. }, offset, sizes, strides, .. } = self.view(tree, id)?;
        let (count, stride) = (sizes.first().copied().unwrap_or(1), strides.first().copied().unwrap_or(0));
        self.budget.spend(count.saturating_mul(size_of::<f64>()))?;
        let number = |index: usize| {
            let element = bytes.get(index.checked_mul(stride)?.checked_add(offset)?.checked_mul(dtype.size())?..)?;
            Some(match dtype {
                DType::I16 => i16::from_le_bytes(*element.first_chunk()?).into(),
                DType::I32 => i32::from_le_bytes(*element.first_chunk()?).into(),
                DType::I64 => i64::from_le_bytes(*element.first_chunk()?) as f64,
                DType::F32 => f32::from_le_bytes(*element.first_chunk()?).into(),
                DType::F64 => f64::from_le_bytes(*element.first_chunk()?),
                _ => return None,
            })
        };
        let numbers = (0..count).map(number).collect::<Option<_>>().filter(|_| sizes.len() <= 1);
        numbers.ok_or_else(|| damaged("a tensor of parameters is malformed"))
    }

    pub fn ints(&self, tree: Tree, id: Id) -> Result<Vec<i64>> {
        Ok(self.numbers(tree, id)?.into_iter().map(|number| number as i64).collect())
    }

    /// The weight of a packed linear layer. The fp16 form saves its own as float32.
    pub fn linear_weight(&mut self, tree: Tree, id: Id, depth: usize) -> Result<Literal> {
        let View { storage: Storage { dtype, record, bytes, .. }, offset, sizes, strides, .. } = self.view(tree, id)?;
        if dtype != DType::F32 {
            return self.value(tree, id, depth + 1);
        }
        let storage = *self.storages.entry(format!("float16 {record}")).or_insert_with(|| {
            let half = |bytes: &[u8; 4]| half::f16::from_f32(f32::from_le_bytes(*bytes)).to_le_bytes();
            self.heap.add_storage(bytes.as_chunks().0.iter().flat_map(half).collect::<Vec<_>>())
        });
        self.add_cell(Cell::Tensor(StoredTensor {
            storage,
            dtype: DType::F16,
            sizes,
            strides,
            offset,
            quantization: None,
            is_meta: false,
            requires_grad: false,
        }))
    }
}

/// `flips` says which of the real and the imaginary parts to negate.
fn with_signs_flipped(bytes: &[u8], dtype: DType, flips: [bool; 2]) -> Vec<u8> {
    let (mut bytes, width) = (bytes.to_vec(), dtype.real().size());
    for (index, part) in bytes.chunks_exact_mut(width).enumerate() {
        part[width - 1] ^= u8::from(flips[index % 2]) << 7;
    }
    bytes
}

/// Gives each value of a few bits a byte of its own. The lowest bits come first.
fn widened(bytes: &[u8], bits: usize) -> Vec<u8> {
    bytes.iter().flat_map(|byte| (0..8).step_by(bits).map(move |shift| byte >> shift & ((1 << bits) - 1))).collect()
}
