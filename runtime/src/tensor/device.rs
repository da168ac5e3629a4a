//! Tensors on a GPU. Any tensor can be read on the host too, which then waits for the kernels that write it.

use unjit_driver::Device;
use unjit_graph::DType;

use super::{Dims, Storage, Tensor, checked_numel};
use crate::{Error, Result};

impl Tensor {
    /// A tensor with dense strides whose elements are arbitrary until they are written.
    pub(crate) fn on_device(device: &'static Device, dtype: DType, sizes: &[usize], strides: Dims) -> Result<Tensor> {
        let storage = Storage::on_device(device, checked_numel(sizes)? * dtype.size())?;
        Tensor::over(storage, dtype, Dims::from_slice(sizes), strides, 0)
    }

    /// Where the first element is on the device, for the kernels that read it. It is uploaded if need be.
    pub(crate) fn device_address(&self, device: &'static Device) -> Result<u64> {
        self.first_element(|storage| storage.device_address(device))
    }

    /// As [`device_address`](Self::device_address), for a kernel that writes, under the rules of `modify`.
    pub(crate) fn device_address_to_write(&self, device: &'static Device) -> Result<u64> {
        self.first_element(|storage| storage.device_address_to_write(device))
    }

    /// Returns the address and the length of the elements' bytes on the device. Outside a scope, they are then complete.
    pub fn finish_on(&self, device: &'static Device) -> Result<(u64, usize)> {
        let address = self.device_address(device)?;
        device.settle().map_err(Error::of_device)?;
        Ok((address, self.byte_range().len()))
    }

    fn first_element(&self, start: impl FnOnce(&Storage) -> Result<u64>) -> Result<u64> {
        let range = self.byte_range();
        if range.is_empty() { Ok(0) } else { Ok(start(self.storage())? + range.start as u64) }
    }

    /// Whether the host can read it with no wait.
    pub(crate) fn is_on_host(&self) -> bool {
        self.storage().is_on_host()
    }

    /// Whether this is a caller's host memory that writes must reach. No kernel may write to it; the host does.
    pub(crate) fn is_written_on_host(&self) -> bool {
        self.storage().is_written_on_host()
    }
}
