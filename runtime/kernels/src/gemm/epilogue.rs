//! What happens to a sum of products while it is still in cache.

use super::Matrix;
use crate::math;
use crate::simd::{Floats, Isa, Simd, dispatch};

/// Changes a run of results in place. It is given the index of the run's first element in the dense, row-major output.
pub type Finish<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);

/// The steps apply in the order of the fields.
#[derive(Clone, Copy, Default)]
pub struct Epilogue<'a> {
    /// Adds what the output held.
    pub accumulate: bool,
    /// One addend for each column.
    pub bias: Option<&'a [f32]>,
    /// One addend for each element. Its column stride must be 1.
    pub residual: Option<Matrix<'a>>,
    pub activation: Activation,
    pub finish: Option<Finish<'a>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation {
    #[default]
    Identity,
    /// To a lower and an upper bound, neither of them NaN.
    Clamp(f32, f32),
    /// With this slope below zero.
    LeakyRelu(f32),
    Sigmoid,
    Tanh,
    Silu,
    Gelu,
    GeluTanh,
    Hardsigmoid,
    Hardswish,
}

/// Evaluates `$body` with `$f` bound to an activation's function of one vector, so that no loop in it has to branch.
macro_rules! with_activation {
    ($activation:expr, $s:ident, $f:ident => $body:expr) => {
        with_activation!(@arms $activation, $f, $body, x;
            Activation::Identity => x,
            Activation::Clamp(low, high) => x.clamp($s.splat(low), $s.splat(high)),
            Activation::LeakyRelu(slope) => Floats::select(x.gt($s.zero()), x, x * $s.splat(slope)),
            Activation::Sigmoid => math::sigmoid($s, x),
            Activation::Tanh => math::tanh($s, x),
            Activation::Silu => math::silu($s, x),
            Activation::Gelu => math::gelu($s, x),
            Activation::GeluTanh => math::gelu_tanh($s, x),
            Activation::Hardsigmoid => hardsigmoid($s, x),
            Activation::Hardswish => x * hardsigmoid($s, x))
    };
    (@arms $activation:expr, $f:ident, $body:expr, $x:ident; $($pattern:pat => $value:expr),*) => {
        match $activation {$(
            $pattern => {
                let $f = inlined(#[inline(always)] |$x: S::F32| $value);
                $body
            }
        )*}
    };
}

/// Only an argument may carry an attribute.
#[inline(always)]
fn inlined<F>(closure: F) -> F {
    closure
}

#[inline(always)]
fn hardsigmoid<S: Simd>(s: S, x: S::F32) -> S::F32 {
    (x + s.splat(3.0)).clamp(s.zero(), s.splat(6.0)) * s.splat(1.0 / 6.0)
}

impl Activation {
    pub const RELU: Self = Self::Clamp(0.0, f32::INFINITY);

    pub fn apply(self, values: &mut [f32]) {
        self.apply_to_rows(Isa::best(), &mut std::iter::once(values));
    }

    pub(crate) fn apply_to_rows(self, isa: Isa, rows: &mut dyn Iterator<Item = &mut [f32]>) {
        if self != Self::Identity {
            dispatch!(isa, s => self.map_rows(s, rows));
        }
    }

    #[inline(always)]
    fn map_rows<S: Simd>(self, s: S, rows: &mut dyn Iterator<Item = &mut [f32]>) {
        with_activation!(self, s, f => for row in rows {
            let mut vectors = row.chunks_exact_mut(S::LANES);
            for vector in &mut vectors {
                f(s.load(vector)).store(vector);
            }
            let rest = vectors.into_remainder();
            if !rest.is_empty() {
                f(s.load_partial(rest)).store_partial(rest);
            }
        });
    }

    /// The bounds that a kernel applies in registers, and the activation that is left for afterwards.
    #[inline]
    pub(crate) fn split(self) -> (Option<[f32; 2]>, Self) {
        match self {
            Self::Clamp(low, high) => (Some([low, high]), Self::Identity),
            other => (None, other),
        }
    }
}

impl Epilogue<'_> {
    /// Panics unless its addends cover an output of this size.
    #[inline]
    pub(crate) fn check(&self, rows: usize, columns: usize) {
        assert!(self.bias.is_none_or(|bias| bias.len() == columns), "the bias has the wrong size");
        let fits =
            |residual: Matrix| (residual.rows(), residual.columns(), residual.strides()[1]) == (rows, columns, 1);
        assert!(self.residual.is_none_or(fits), "the residual has the wrong size or layout");
    }

    /// The same for an output of just these rows. It must have no `finish`.
    pub(crate) fn for_rows(&self, rows: std::ops::Range<usize>) -> Self {
        Self { residual: self.residual.map(|residual| residual.row_range(rows)), ..*self }
    }

    /// Whether it leaves sums as they are.
    pub(crate) fn is_empty(&self) -> bool {
        self.bias.is_none()
            && self.residual.is_none()
            && self.activation == Activation::Identity
            && self.finish.is_none()
    }

    /// For a kernel that adds the bias itself: the bounds that it may apply next, and what is then left to do.
    pub(crate) fn after_bias(&self) -> (Option<[f32; 2]>, Self) {
        let (clamp, activation) =
            if self.residual.is_none() { self.activation.split() } else { (None, self.activation) };
        (clamp, Self { bias: None, activation, ..*self })
    }

    /// Applies it to whole rows of sums, from `first_row` on, that start `stride` apart in `sums`.
    pub(crate) fn apply(
        &self,
        isa: Isa,
        first_row: usize,
        [rows, columns]: [usize; 2],
        sums: &mut [f32],
        stride: usize,
    ) {
        if self.bias.is_some() || self.residual.is_some() {
            for (row, sums) in (first_row..).zip(sums.chunks_mut(stride).take(rows)) {
                self.add(isa, [row, 0], &mut sums[..columns]);
            }
        }
        if self.activation == Activation::Identity && self.finish.is_none() {
            return;
        }
        let merged = if stride == columns { rows.max(1) } else { 1 };
        for (row, run) in (first_row..first_row + rows).step_by(merged).zip(sums.chunks_mut(merged * stride)) {
            let run = &mut run[..merged * columns];
            self.activation.apply_to_rows(isa, &mut std::iter::once(&mut *run));
            if let Some(finish) = self.finish {
                finish(row * columns, run);
            }
        }
    }

    /// Adds the bias and the residual to sums that lie in `row` from `column` on.
    #[inline]
    pub(crate) fn add(&self, isa: Isa, [row, column]: [usize; 2], sums: &mut [f32]) {
        for addends in [self.bias, self.residual.map(|residual| residual.row(row))].into_iter().flatten() {
            add_to(isa, sums, &addends[column..]);
        }
    }
}

pub(crate) fn add_to(isa: Isa, sums: &mut [f32], addends: &[f32]) {
    dispatch!(isa, s => for (sums, addends) in sums.chunks_mut(isa.lanes()).zip(addends.chunks(isa.lanes())) {
        (s.load_partial(sums) + s.load_partial(addends)).store_partial(sums);
    });
}
