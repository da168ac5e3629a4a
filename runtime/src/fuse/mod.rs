//! Passes that replace patterns of ops by fused steps. None of what they make is ever saved, so they are free to change.
//!
//! A pass matches structure and constants, never sizes, dtypes or devices. It describes what it found as a
//! [`Region`](crate::backend::Region), which the back end may decline, or makes one of the `steps` that serve them all.

mod attention;
mod batch_norm;
mod editor;
mod layer;
mod layouts;
mod map;
mod norm;
mod quantized;
mod reduce;
mod rnn;
mod rows;
mod spectrogram;

pub(crate) use editor::Knowledge;
use editor::{At, Editor};

use crate::backend::Target;
use crate::ir::Graph;
use crate::{Context, Result};

/// Looks at one node, and rewrites it and its neighbours if they match. A node that does not match is no error.
type Pass = fn(&mut Editor, At) -> Result<()>;

/// Each runs over the whole graph before the next starts.
const PASSES: &[(&str, Pass)] = &[
    // Patterns of plain ops.
    ("quantized weights", quantized::prepack),
    ("quantized tables", quantized::tabulate),
    ("framed transforms", spectrogram::recognize_stft),
    ("spectrograms", spectrogram::fuse),
    ("spelled attention", attention::recognize),
    ("copies for attention", attention::drop_copies),
    ("recurrent weights", rnn::fuse),
    ("rows that are kept", rows::slice_first),
    // Products with constant weights, and the elementwise ops around them.
    ("reading ranks upstream", layer::read_rank_upstream),
    ("layers", layer::fuse_layer),
    ("bottlenecks", layer::fuse_bottleneck),
    ("gates", layer::fuse_gate),
    ("concatenations", layer::fuse_concat),
    ("free layouts", layouts::free),
    ("norms of sums", norm::fuse),
    // Chains of elementwise ops, into maps.
    ("batch norms that are left", batch_norm::spell_out),
    ("map", map::merge),
    // Steps that take a map as their epilogue.
    ("convolution epilogues", layer::fuse_map_epilogue),
    ("reductions of maps", reduce::fuse),
];

/// For a graph with a tape, which needs a gradient for each step that it meets.
const TAPED_PASSES: &[(&str, Pass)] = &[("quantized weights", quantized::prepack), ("map", map::merge)];

/// `cx` runs ops on constants.
pub(crate) fn fuse(cx: &Context, target: Target, graph: &mut Graph, knowledge: &mut Knowledge) -> Result<()> {
    for (name, pass) in if crate::passes::is_taped(graph) { TAPED_PASSES } else { PASSES } {
        editor::run(cx, target, graph, knowledge, *pass)?;
        crate::passes::check(graph, name);
    }
    Ok(())
}
