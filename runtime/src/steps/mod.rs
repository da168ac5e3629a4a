//! Fused steps: what runs in the place of the ops that a pass of `fuse` has matched.
//!
//! [`RegionStep`] runs a back end's kernel. The others are made of ops, so they serve every back end.

mod attention;
mod layouts;
mod map;
mod per_channel;
pub(crate) mod quantized;
mod reduced_map;
mod region;
pub(crate) mod spectrogram;

pub(crate) use attention::{Masking, Scaling, SpelledAttention};
pub(crate) use layouts::{FreePool, LayoutKeepingNorm};
pub(crate) use map::MapStep;
pub(crate) use per_channel::PerChannel;
pub(crate) use reduced_map::ReducedMap;
pub(crate) use region::RegionStep;
