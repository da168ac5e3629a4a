//! The float dtypes that one kernel takes alike, for `kernels/format.cu`.

use unjit_graph::DType;

pub(super) const FORMAT: &str = include_str!("kernels/format.cu");

/// The kernels' `Format`, if the dtype has one.
pub(super) fn format_of(dtype: DType) -> Option<usize> {
    [DType::F32, DType::F16, DType::BF16].iter().position(|&own| own == dtype)
}
