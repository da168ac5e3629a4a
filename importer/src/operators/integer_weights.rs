//! Products of floats with weights of 8 or 4 bits, as language models are saved.
//!
//! Constant weights are turned into floats once, when the model is compiled.

use unjit_graph::DType;
use unjit_graph::ops::methods::{Arrange, Dense, Elementwise, Scalar, Tensor, View};

use super::Table;
use crate::convert::{Builder, Var};

/// How PyTorch packs 4-bit weights, which depends on the CPU that it runs on. A file does not say which that was.
///
/// The rows go in blocks. A block holds one column after another, with the weights of two rows in each byte.
#[derive(Clone, Copy)]
struct Packing {
    block_rows: i64,
    /// Whether a whole block pairs its first half with its second. Otherwise, and in a last, shorter block,
    /// neighbouring rows share a byte.
    pairs_halves: bool,
}

impl Packing {
    /// What PyTorch would use here. Its own environment variable names another CPU's.
    fn of_this_machine() -> Packing {
        match std::env::var("ATEN_CPU_CAPABILITY").as_deref().unwrap_or(instruction_set()) {
            "avx512" => Packing { block_rows: 64, pairs_halves: true },
            "avx2" => Packing { block_rows: 32, pairs_halves: true },
            _ => Packing { block_rows: if cfg!(target_arch = "aarch64") { 16 } else { 32 }, pairs_halves: false },
        }
    }

    /// Changes the whole blocks of a matrix, and then the shorter one, as `[blocks, rows, columns]` each.
    fn by_blocks<'b>(self, b: &'b Builder, matrix: Var<'b>, change: impl Fn(Var<'b>, bool) -> Var<'b>) -> Var<'b> {
        let count = matrix.size(0).scalar_floor_div(self.block_rows);
        let end = count.scalar_mul(self.block_rows);
        let whole = matrix.slice(0, (), end, 1).unflatten(0, b.list((count, self.block_rows)));
        let rest = matrix.slice(0, end, (), 1).unsqueeze(0);
        b.list((change(whole, self.pairs_halves).flatten(0, 1), change(rest, false).flatten(0, 1))).concat(0)
    }

    /// From `[rows, columns]` numbers below 16 to `[rows, columns / 2]` bytes.
    fn pack<'b>(self, b: &'b Builder, weight: Var<'b>) -> Var<'b> {
        self.by_blocks(b, weight.to(DType::U8), |blocks, pairs_halves| {
            let ([count, rows, columns], by_column) = (blocks.sizes().unpack(), blocks.transpose(1, 2));
            let half = rows.scalar_floor_div(2);
            let [low, high] = match pairs_halves {
                true => by_column.unflatten(2, b.list((2, half))).unbind(2).unpack(),
                false => by_column.unflatten(2, b.list((half, 2))).unbind(3).unpack(),
            };
            low.bit_or(high.shift_left(4)).reshape([count, rows, columns.scalar_floor_div(2)])
        })
    }

    fn unpack<'b>(self, b: &'b Builder, packed: Var<'b>) -> Var<'b> {
        self.by_blocks(b, packed, |blocks, pairs_halves| {
            let [count, rows, bytes] = blocks.sizes().unpack();
            let by_column = blocks.reshape([count, bytes.scalar_mul(2), rows.scalar_floor_div(2)]);
            let halves = b.list((by_column.bit_and(15), by_column.shift_right(4)));
            halves.stack(if pairs_halves { 2 } else { 3 }).flatten(2, 3).transpose(1, 2)
        })
    }
}

/// PyTorch's name for the widest instructions that it would use here.
fn instruction_set() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("avx512bw") {
        return "avx512";
    } else if is_x86_feature_detected!("avx2") {
        return "avx2";
    }
    "default"
}

/// The argument `self` times the transpose of a float32 weight.
fn product<'b>(b: &'b Builder, weight: Var<'b>) -> Var<'b> {
    b.of_dtype("self", &[DType::F32, DType::F16, DType::BF16]);
    let x = b.of_rank("self", 2..=2);
    x.to(DType::F32).linear(weight, ()).to(x.dtype())
}

pub(super) fn register(t: &mut Table) {
    t.row("_weight_int8pack_mm", |b| {
        b.of_dtype("mat2", &[DType::I8]);
        let weight = b.of_rank("mat2", 2..=2);
        product(b, weight * b.of_sizes("scales", [weight.size(0)]).to(DType::F32).unsqueeze(1))
    });
    t.row("_convert_weight_to_int4pack_for_cpu", |b| {
        b.ignore("innerKTiles");
        b.of_dtype("self", &[DType::I32]);
        Packing::of_this_machine().pack(b, b.of_rank("self", 2..=2))
    });
    t.row("_weight_int4pack_mm_for_cpu", |b| {
        b.of_dtype("mat2", &[DType::U8]);
        let (weight, group_size) =
            (Packing::of_this_machine().unpack(b, b.of_rank("mat2", 2..=2)), b.arg("qGroupSize"));
        let groups = weight.size(1).scalar_floor_div(group_size);
        let parameters = b.of_sizes("qScaleAndZeros", b.list((groups, weight.size(0), 2))).to(DType::F32);
        let [scales, zeros] = parameters.transpose(0, 1).split(1, 2).unpack();
        let centred = weight.unflatten(1, [groups, group_size]).to(DType::F32) - 8;
        product(b, (centred * scales + zeros).flatten(1, 2).contiguous(0))
    });
}
