//! Linear layers and convolutions with constant weights, and the steps around them.
//!
//! The first pass makes a [`Layer`] of each product. The later ones join layers, and have those as their fallback.

mod activation;
mod blocks;
mod chain;
mod concat;
mod follower;
mod mapped;

pub(super) use blocks::{fuse_bottleneck, fuse_gate};
pub(super) use chain::{fuse_layer, read_rank_upstream};
pub(super) use concat::fuse_concat;
pub(super) use mapped::fuse_map_epilogue;

use super::{At, Editor};
use crate::backend::{Layer, Product, Region};

/// The convolution that a node runs, if its result may have any layout.
fn free_convolution<'e>(e: &'e Editor, at: At) -> Option<&'e Layer> {
    match e.region(at)? {
        Region::Layer(layer) if !layer.keeps_strides && !matches!(layer.product, Product::Linear) => Some(layer),
        _ => None,
    }
}
