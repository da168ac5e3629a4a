//! What operators meant in old files. `upgraders.txt` says it in the language of saved code.
//!
//! `gelu` needs nothing: the argument that it gained has the old meaning as its default.

use super::Code;

pub const NAMESPACE: &str = "__unjit__";
pub const CODE: Code<'static> = Code { name: "upgraders.txt", text: include_str!("upgraders.txt") };

/// For an operator that libtorch has dropped.
const NEVER: u32 = u32::MAX;

/// An operator, the first version in which it has today's meaning, and the functions that stand for it before then.
const UPGRADERS: &[(&str, u32, &[&str])] = &[
    ("aten::div", 4, &["div_tensor", "div_scalar", "div_out"]),
    ("aten::div_", 4, &["div_in_place_tensor", "div_in_place_scalar"]),
    ("aten::full", 5, &["full"]),
    ("aten::linspace", 8, &["linspace", "linspace_out"]),
    ("aten::logspace", 9, &["logspace", "logspace_out"]),
    ("aten::fft", NEVER, &["fft"]),
    ("aten::ifft", NEVER, &["ifft"]),
    ("aten::rfft", NEVER, &["rfft"]),
    ("aten::irfft", NEVER, &["irfft"]),
    ("aten::list_with_default", NEVER, &["list_with_default"]),
    ("aten::_assert_int_or_pair", NEVER, &["assert_int_or_pair"]),
    ("prim::shape", NEVER, &["shape"]),
];

/// The functions to try, in order, before an operator's own overloads.
pub fn candidates(operator: &str, version: u32) -> impl Iterator<Item = String> {
    let row = UPGRADERS.iter().find(|(name, since, _)| *name == operator && version < *since);
    row.into_iter().flat_map(|(_, _, functions)| *functions).map(|function| format!("{NAMESPACE}.{function}"))
}
