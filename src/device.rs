//! Devices by name.

use unjit_runtime::{self as runtime, Device};

use crate::Result;

/// The `N` of `cuda:N`, or None for the CPU.
pub fn parse(name: &str) -> Result<Option<usize>> {
    let (kind, ordinal) = name.split_once(':').unwrap_or((name, "0"));
    match (kind, ordinal.parse()) {
        ("cpu", Ok(_)) => Ok(None),
        ("cuda", Ok(ordinal)) => Ok(Some(ordinal)),
        _ => Err(invalid!("there is no device named {name:?}; use `cpu`, `cuda` or `cuda:N`")),
    }
}

pub(crate) fn open(name: &str) -> Result<Option<&'static Device>> {
    parse(name)?.map(gpu).transpose()
}

pub(crate) fn gpu(ordinal: usize) -> Result<&'static Device> {
    Ok(Device::get(ordinal).map_err(runtime::Error::of_device)?)
}

pub(crate) fn name(device: Option<&Device>) -> String {
    device.map_or_else(|| "cpu".to_owned(), |device| format!("cuda:{}", device.ordinal()))
}
