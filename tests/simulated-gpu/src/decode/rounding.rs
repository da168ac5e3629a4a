//! What the host's arithmetic lacks: directed rounding, and floats of 16 bits.

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    pub fn named(name: &str) -> Option<Rounding> {
        Some(match name {
            "rn" => Rounding::Nearest,
            "rz" => Rounding::Zero,
            "rm" => Rounding::Down,
            "rp" => Rounding::Up,
            _ => return None,
        })
    }

    pub fn to_integer(self, x: f64) -> f64 {
        match self {
            Rounding::Nearest => x.round_ties_even(),
            Rounding::Zero => x.trunc(),
            Rounding::Down => x.floor(),
            Rounding::Up => x.ceil(),
        }
    }

    /// Rounds `near + error`, where `near` is one of the two floats around it.
    pub fn to_double(self, (near, error): (f64, f64)) -> f64 {
        match self.moves(near, error) {
            true if error < 0.0 => near.next_down(),
            true => near.next_up(),
            false => near,
        }
    }

    pub fn to_single(self, (wide, error): (f64, f64)) -> f32 {
        let near = wide as f32;
        let error = (wide - f64::from(near)) + error;
        match self.moves(near.into(), error) {
            true if error < 0.0 => near.next_down(),
            true => near.next_up(),
            false => near,
        }
    }

    fn moves(self, near: f64, error: f64) -> bool {
        match self {
            Rounding::Nearest => false,
            Rounding::Zero => (near > 0.0 && error < 0.0) || (near < 0.0 && error > 0.0),
            Rounding::Down => error < 0.0,
            Rounding::Up => error > 0.0,
        }
    }
}

/// The nearest double, and what it leaves out.
pub fn exact_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let part = sum - a;
    (sum, (a - (sum - part)) + (b - part))
}

pub fn exact_product(a: f64, b: f64) -> (f64, f64) {
    (a * b, a.mul_add(b, -(a * b)))
}

/// A float of 16 bits, which has so many bits of fraction.
#[derive(Clone, Copy)]
pub struct Short(pub i32);

impl Short {
    fn infinity(self) -> u64 {
        0x7fff >> self.0 << self.0
    }

    /// The exponent of the smallest normal number.
    fn least_exponent(self) -> i32 {
        2 - (1 << (14 - self.0))
    }

    pub fn widen(self, bits: u64) -> f64 {
        let magnitude = bits & 0x7fff;
        let value = if magnitude > self.infinity() {
            f64::NAN
        } else if magnitude == self.infinity() {
            f64::INFINITY
        } else {
            let binade = (magnitude >> self.0).saturating_sub(1);
            (magnitude - (binade << self.0)) as f64 * power_of_two(binade as i32 + self.least_exponent() - self.0)
        };
        if bits & 0x8000 == 0 { value } else { -value }
    }

    pub fn narrow(self, x: f64) -> u64 {
        if x.is_nan() {
            return 0x7fff;
        }
        let exponent = ((x.abs().to_bits() >> 52) as i32 - 1023).clamp(self.least_exponent(), 200);
        let steps = (x.abs() / power_of_two(exponent - self.0)).round_ties_even() as u64;
        let magnitude = steps.saturating_add(((exponent - self.least_exponent()) as u64) << self.0);
        magnitude.min(self.infinity()) | (u64::from(x.is_sign_negative()) << 15)
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
