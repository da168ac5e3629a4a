//! The map between integers and the real numbers that they stand for.

/// `real = (integer - zero_point) * scale`. The kernels take zero points from 0 to 255.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affine {
    pub scale: f32,
    pub zero_point: i32,
}

impl Affine {
    #[inline(always)]
    pub(super) fn dequantize(self, byte: u8) -> f32 {
        (i32::from(byte) - self.zero_point) as f32 * self.scale
    }
}

/// Rounds a count of steps to even, adds the zero point and clamps to `low..=255`. NaN gives 255, as in FBGEMM.
#[derive(Clone, Copy)]
pub(super) struct Rounding {
    low: f32,
    high: f32,
    zero_point: u32,
}

impl Rounding {
    pub fn new(zero_point: i32, relu: bool) -> Self {
        let zero = zero_point as f32;
        Self { low: if relu { 0.0 } else { -zero }, high: 255.0 - zero, zero_point: zero_point.cast_unsigned() }
    }

    /// Written so that the compiler vectorizes a loop of it.
    #[inline(always)]
    pub fn apply(self, steps: f32) -> u8 {
        // Adding 1.5 * 2^23 leaves the rounded value in the low bits.
        const SHIFT: f32 = 12_582_912.0;
        let steps = if steps < self.high { steps } else { self.high };
        let steps = if steps > self.low { steps } else { self.low };
        (steps + SHIFT).to_bits().wrapping_add(self.zero_point) as u8
    }
}
