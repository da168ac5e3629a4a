//! How a product's tiles are shared among blocks, for `kernels/tile.cu`.

use unjit_driver::Grid;
use unjit_graph::DType;

use super::Cuda;
use super::launch::{Argument, Out, tasks};
use crate::{Buffer, Result, Tensor};

pub(super) const TILE: &str = include_str!("kernels/tile.cu");

/// Those of the sources that take any dtype.
pub(super) const VARIANTS: &[&str] =
    &["T=float SIDE=8", "T=float SIDE=4", "T=float SIDE=2", "T=double SIDE=4", "T=i64 SIDE=4", "T=Complex SIDE=4"];
pub(super) const QUANTIZED_VARIANT: &str = "T=int SIDE=4";

const LARGE_TILE: usize = 128;
pub(super) const USUAL_TILE: usize = 64;
const SMALL_TILE: usize = 32;
/// With no more rows or columns than this, a tile would be mostly empty.
pub(super) const FEW: usize = 4;

/// The sizes of `count` matrix products.
#[derive(Clone, Copy)]
pub(super) struct Products {
    pub count: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
}

#[derive(Debug, PartialEq)]
struct Tiling {
    variant: &'static str,
    side: usize,
    tiles: usize,
    /// The blocks that share a tile's depth.
    parts: usize,
}

/// The largest tiles that give each multiprocessor a block. A part of the depth is at least as long as a tile's side,
/// since adding up the parts would otherwise cost more than making them.
fn choose(sums: DType, Products { count, rows, columns, depth }: Products, multiprocessors: usize) -> Tiling {
    let whole =
        |variant, side| Tiling { variant, side, tiles: count * rows.div_ceil(side) * columns.div_ceil(side), parts: 1 };
    let split = |variant, side| {
        let whole = whole(variant, side);
        Tiling { parts: multiprocessors.div_ceil(whole.tiles.max(1)).min(depth / side).max(1), ..whole }
    };
    let fills = |tiling: &Tiling| rows.min(columns) > tiling.side / 2 && tiling.tiles * tiling.parts >= multiprocessors;
    match sums {
        DType::F32 => [whole(VARIANTS[0], LARGE_TILE), split(VARIANTS[1], USUAL_TILE)]
            .into_iter()
            .find(fills)
            .unwrap_or_else(|| split(VARIANTS[2], SMALL_TILE)),
        DType::I32 => split(QUANTIZED_VARIANT, USUAL_TILE),
        DType::F64 => whole(VARIANTS[3], USUAL_TILE),
        DType::I64 => whole(VARIANTS[4], USUAL_TILE),
        _ => whole(VARIANTS[5], USUAL_TILE),
    }
}

/// A tiled kernel's launch.
pub(super) struct Tiles {
    tiling: Tiling,
    /// The parts' sums, and the count of those that are done, if tiles are split.
    scratch: Option<(Tensor, Tensor)>,
}

impl Tiles {
    pub fn variant(&self) -> &'static str {
        self.tiling.variant
    }

    pub fn grid(&self) -> Grid {
        tasks(self.tiling.tiles * self.tiling.parts)
    }

    /// The kernel's `Split`, and its count of tasks.
    pub fn argument(&self) -> impl Argument {
        let (sums, arrivals) = self.scratch.as_ref().map(|(sums, arrivals)| (Out(sums), arrivals)).unzip();
        ((self.tiling.parts, (sums, arrivals)), self.tiling.tiles * self.tiling.parts)
    }
}

/// The variant for a kernel that has no tiles.
pub(super) fn any_variant(sums: DType) -> &'static str {
    choose(sums, Products { count: 1, rows: 1, columns: 1, depth: 1 }, 1).variant
}

impl Cuda {
    pub(super) fn tiles(&self, sums: DType, products: Products) -> Result<Tiles> {
        let multiprocessors = self.device.multiprocessors();
        let tiling = choose(sums, products, multiprocessors);
        let scratch = || -> Result<_> {
            // Kernels run one at a time and leave these zero, so all share them.
            let zeros = || Tensor::new(Buffer::filled(&[multiprocessors], 0i32)?, &[multiprocessors]);
            let sums = self.output(sums, &[tiling.tiles, tiling.parts, tiling.side, tiling.side])?;
            Ok((sums, self.table("arrivals", &[], zeros)?))
        };
        Ok(Tiles { scratch: (tiling.parts > 1).then(scratch).transpose()?, tiling })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_gets_the_largest_tiles_that_fill_the_gpu() {
        let choice = |rows, columns, depth| {
            let Tiling { side, tiles, parts, .. } =
                choose(DType::F32, Products { count: 1, rows, columns, depth }, 132);
            [side, tiles, parts]
        };
        assert_eq!(choice(4096, 1024, 64), [128, 256, 1]);
        assert_eq!(choice(12544, 64, 147), [64, 196, 1]);
        assert_eq!(choice(49, 512, 4608), [64, 8, 17]);
        assert_eq!(choice(49, 512, 256), [32, 32, 5]);
        assert_eq!(choice(10, 10, 0), [32, 1, 1]);
    }
}
