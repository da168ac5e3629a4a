//! Passes that replace patterns of ops by fused steps. None of what they make is ever saved, so they are free to change.
//!
//! A pass matches structure and constants, never sizes. Its step checks at run time whatever it assumes about dtypes and
//! shapes, and falls back to the plain ops, so it raises their errors too.

mod attention;
mod batch_norm;
mod editor;
mod layer;
pub(crate) mod map;
mod norm;
mod packed;
mod quantized;
mod replay;
mod rnn;
mod spectrogram;

pub(crate) use editor::{At, Editor, Knowledge};
pub(crate) use packed::Packed;

use crate::Result;

/// Looks at one node, and rewrites it and its neighbours if they match.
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
    ("recurrent weights", rnn::pack),
    // Products with constant weights, and the elementwise ops around them.
    ("reading ranks upstream", layer::read_rank_upstream),
    ("layers", layer::fuse_layer),
    ("bottlenecks", layer::fuse_bottleneck),
    ("gates", layer::fuse_gate),
    ("concatenations", layer::fuse_concat),
    ("pooling", layer::free_pool_layout),
    ("norm layouts", norm::keep_layout),
    ("norms of sums", norm::with_residual),
    // Chains of elementwise ops, into Maps.
    ("map", map::merge),
    // Steps that take a Map as their epilogue.
    ("convolution epilogues", layer::fuse_map_epilogue),
];

/// The passes whose steps run on any back end. The others make steps that call the CPU's kernels.
const GPU_PASSES: &[(&str, Pass)] = &[
    ("quantized weights", quantized::prepack),
    ("quantized tables", quantized::tabulate),
    ("framed transforms", spectrogram::recognize_stft),
    ("spectrograms", spectrogram::fuse),
    ("spelled attention", attention::recognize),
    ("copies for attention", attention::drop_copies),
    ("batch norms", batch_norm::spell_out),
    ("map", map::merge),
];

pub(crate) fn fuse(graph: &mut crate::ir::Graph, knowledge: &mut Knowledge, on_gpu: bool) -> Result<()> {
    for (name, pass) in if on_gpu { GPU_PASSES } else { PASSES } {
        editor::run(graph, knowledge, *pass)?;
        crate::passes::check(graph, name);
    }
    Ok(())
}
