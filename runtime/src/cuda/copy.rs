//! Strided copies, with conversion.

use unjit_graph::DType;

use super::Cuda;
use super::launch::{Out, fits, items, tasks};
use super::source::Source;
use crate::backend::CopyKernels;
use crate::tensor::{Walk, with_memory_limit};
use crate::{Dims, MemoryFormat, Result, Tensor, channels_last_strides, contiguous_strides, memory_order};

pub(super) static COPY: Source = Source {
    name: "copy",
    files: &[include_str!("kernels/copy.cu")],
    variants: &[
        "Word=u8 PARTS=1",
        "Word=u16 PARTS=1",
        "Word=u32 PARTS=1",
        "Word=u64 PARTS=1",
        "Word=u32 PARTS=2",
        "Word=u64 PARTS=2",
    ],
};

pub(super) static CONVERT: Source = Source {
    name: "convert",
    files: &[include_str!("kernels/convert.cu")],
    variants: &["Wide=i64", "Wide=float", "Wide=double"],
};

/// The side of the squares in which a transposing copy goes.
const SQUARE: usize = 32;

pub(super) fn copy_variant(dtype: DType) -> &'static str {
    COPY.variants[dtype.size().ilog2() as usize + usize::from(dtype.is_complex())]
}

impl CopyKernels for Cuda {
    /// A tensor of rank 0 is most often a number that the host will want, so it starts there.
    fn empty(&self, dtype: DType, sizes: &[usize], strides: Dims) -> Result<Tensor> {
        if sizes.is_empty() { self.host.empty(dtype, sizes, strides) } else { self.output_with(dtype, sizes, strides) }
    }

    fn copy(&self, target: &Tensor, source: &Tensor) -> Result<()> {
        let order = memory_order(target.sizes(), target.strides());
        let walk = Walk::in_order(target.sizes(), [target.strides(), source.strides()], order);
        let (to, from, count) = (target.dtype().stored(), source.dtype().stored(), walk.len());
        let is_fill = source.is_on_host() && (count == 1 || walk.axes.iter().all(|axis| axis.strides[1] == 0));
        if count == 0 {
            Ok(())
        } else if target.is_written_on_host() || !fits(&walk) || (is_fill && is_lone_host_element(target)) {
            self.host.copy(target, source)
        } else if is_fill {
            let kernel = self.kernel(&COPY, copy_variant(to), "fill")?;
            self.launch(kernel, items(count), &[&Out(target), &self.first_bits(source, to)?, &walk, &count])
        } else if to == from {
            self.move_elements(target, source, walk)
        } else {
            let variant = match from.real() {
                DType::F64 => "Wide=double",
                real if real.is_float() => "Wide=float",
                _ => "Wide=i64",
            };
            let (kernel, [to, from]) =
                (self.kernel(&CONVERT, variant, "convert")?, [to, from].map(|d| d.code() as i32));
            self.launch(kernel, items(count), &[&Out(target), &to, source, &from, &walk, &count])
        }
    }
}

fn is_lone_host_element(x: &Tensor) -> bool {
    x.storage().len() == x.dtype().size() && x.is_on_host()
}

impl Cuda {
    /// `x` itself if it has this dtype, and otherwise a copy with its order of dimensions.
    pub(super) fn cast(&self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        if x.dtype() == dtype {
            return Ok(x.clone());
        }
        self.copy_with(x, dtype, MemoryFormat::Preserve.strides_like(x.sizes(), x.strides())?)
    }

    /// `x` itself if it has this dtype and is contiguous, and otherwise such a copy.
    pub(super) fn contiguous_as(&self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        if x.dtype() == dtype && x.is_contiguous() {
            return Ok(x.clone());
        }
        self.copy_with(x, dtype, contiguous_strides(x.sizes()))
    }

    /// As [`contiguous_as`](Self::contiguous_as), with dimension 1 innermost.
    pub(super) fn channels_last_as(&self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        if x.dtype() == dtype && x.is_channels_last() {
            return Ok(x.clone());
        }
        self.copy_with(x, dtype, channels_last_strides(x.sizes()))
    }

    /// A converted copy on the device, with these dense strides.
    pub(super) fn copy_with(&self, x: &Tensor, dtype: DType, strides: Dims) -> Result<Tensor> {
        let copy = self.output_with(dtype, x.sizes(), strides)?;
        self.copy(&copy, x).map(|()| copy)
    }

    /// As [`copy_with`](Self::copy_with), for a constant that the host makes. It is no part of a call's memory.
    pub(super) fn constant_with(&self, x: &Tensor, dtype: DType, strides: Dims) -> Result<Tensor> {
        let copy = with_memory_limit(None, || self.host.empty(dtype, x.sizes(), strides))?;
        self.host.copy(&copy, x)?;
        copy.storage().freeze();
        Ok(copy)
    }

    /// A constant itself if it has this dtype and is contiguous, and otherwise such a copy.
    pub(super) fn constant_as(&self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        if x.dtype() == dtype && x.is_contiguous() {
            return Ok(x.clone());
        }
        self.constant_with(x, dtype, contiguous_strides(x.sizes()))
    }

    /// The first element of a tensor on the host, converted.
    fn first_bits(&self, x: &Tensor, dtype: DType) -> Result<[usize; 2]> {
        let (element, mut bits) = (self.host.empty(dtype, &[], Dims::new())?, [0; 2]);
        let first = Tensor::over(x.storage().clone(), x.dtype().stored(), Dims::new(), Dims::new(), x.offset())?;
        self.host.copy(&element, &first)?;
        bytemuck::cast_slice_mut(&mut bits)[..dtype.size()].copy_from_slice(element.raw::<u8>()?);
        Ok(bits)
    }

    fn move_elements(&self, target: &Tensor, source: &Tensor, walk: Walk<2>) -> Result<()> {
        let (variant, columns) = (copy_variant(target.dtype()), walk.axes[0]);
        let across = walk.axes.iter().position(|axis| axis.strides[1] == 1 && axis.size >= SQUARE / 2);
        let Some(across @ 1..) = across.filter(|_| columns.strides[0] == 1 && columns.size >= SQUARE / 2) else {
            let count = walk.len();
            return self.launch(
                self.kernel(&COPY, variant, "move")?,
                items(count),
                &[&Out(target), source, &walk, &count],
            );
        };
        let mut planes = walk;
        let rows = planes.axes.remove(across);
        planes.axes[0].size = 1;
        let squares = planes.len() * rows.size.div_ceil(SQUARE) * columns.size.div_ceil(SQUARE);
        self.launch(
            self.kernel(&COPY, variant, "transpose")?,
            tasks(squares),
            &[
                &Out(target),
                source,
                &planes,
                &rows.size,
                &columns.size,
                &rows.strides[0],
                &columns.strides[1],
                &squares,
            ],
        )
    }
}
