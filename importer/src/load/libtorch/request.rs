//! Writes the request for a call, which `importer/loader/shim/arguments.h` reads.

use unjit_graph::{Cell, Heap, Literal, StoredTensor};

use super::Values;
use crate::load::error::{LoadError, Result};
use crate::load::limits::check_nesting;

pub fn call(method: &str, arguments: &Values, is_traced: bool) -> Result<Vec<u8>> {
    let mut writer = Writer { heap: &arguments.heap, out: vec![if is_traced { b'S' } else { b'C' }] };
    writer.bytes(method.as_bytes());
    writer.sequence(&arguments.items, 0)?;
    Ok(writer.out)
}

struct Writer<'a> {
    heap: &'a Heap,
    out: Vec<u8>,
}

impl Writer<'_> {
    fn number(&mut self, number: u64) {
        self.out.extend(number.to_le_bytes());
    }

    fn tagged(&mut self, tag: u8, numbers: &[u64]) -> &mut Self {
        self.out.push(tag);
        numbers.iter().for_each(|number| self.number(*number));
        self
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.out.extend_from_slice(bytes);
    }

    fn sequence(&mut self, items: &[Literal], depth: usize) -> Result<()> {
        self.number(items.len() as u64);
        items.iter().try_for_each(|item| self.value(item, depth + 1))
    }

    fn value(&mut self, literal: &Literal, depth: usize) -> Result<()> {
        check_nesting(depth)?;
        match literal {
            Literal::None => self.out.push(b'n'),
            Literal::Device => self.out.push(b'v'),
            Literal::Bool(value) => _ = self.tagged(b'b', &[u64::from(*value)]),
            Literal::Int(value) => _ = self.tagged(b'i', &[*value as u64]),
            Literal::Float(value) => _ = self.tagged(b'f', &[value.0.to_bits()]),
            Literal::Complex(real, imaginary) => _ = self.tagged(b'c', &[real.0.to_bits(), imaginary.0.to_bits()]),
            Literal::Str(text) => self.tagged(b's', &[]).bytes(text.as_bytes()),
            Literal::Tuple(items) => self.tagged(b't', &[]).sequence(items, depth)?,
            Literal::Cell(cell) => match &self.heap.cells[cell.index()] {
                Cell::Tensor(tensor) if tensor.quantization.is_none() => self.tensor(tensor),
                Cell::List(items) => self.tagged(b'l', &[]).sequence(items, depth)?,
                Cell::Dict(entries) => {
                    self.tagged(b'd', &[entries.len() as u64]);
                    let mut items = entries.iter().flat_map(|(key, value)| [key, value]);
                    items.try_for_each(|item| self.value(item, depth + 1))?;
                }
                _ => return Err(LoadError::Libtorch("it cannot be handed an object or a quantized tensor".into())),
            },
        }
        Ok(())
    }

    fn tensor(&mut self, tensor: &StoredTensor) {
        let storage = &self.heap.storages[tensor.storage.index()];
        self.tagged(b'T', &[tensor.dtype.code() as u64]).bytes(storage);
        for numbers in [&tensor.sizes, &tensor.strides] {
            self.number(numbers.len() as u64);
            numbers.iter().for_each(|number| self.number(*number as u64));
        }
        self.number(tensor.offset as u64);
    }
}
