//! What each value that follows from an STFT holds, whatever the order of its dimensions.

use Meaning::*;
use unjit_graph::ops::arguments::spectral;
use unjit_graph::ops::{ArrangeOp, DenseOp, ElementwiseOp, LinalgOp, ReduceOp, SpectralOp, TensorOp, ViewOp};
use unjit_graph::{DType, Primitive, ValueId};

use super::arithmetic::{Arithmetic, FILTERED, MAGNITUDE, POWER};
use crate::Tensor;
use crate::expr::Term;
use crate::fuse::map::inlined;
use crate::fuse::{At, Editor};
use crate::ir::Op;
use crate::steps::spectrogram::Motion;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    /// The padded samples.
    Signal,
    Spectrum,
    Conjugate,
    /// The spectrum as pairs of reals, or their squares.
    Pairs {
        squared: bool,
    },
    /// One side of those pairs.
    Part {
        imaginary: bool,
        squared: bool,
    },
    /// The spectrum times its conjugate.
    Energy,
    /// That as pairs of reals, of which the second is zero.
    EnergyPairs,
    /// This term of the chain's [`Arithmetic`].
    Real(usize),
    /// A function of the largest elements of clips, which is small and is computed by the plain ops.
    Peak,
}

impl Meaning {
    fn is_complex(self) -> bool {
        matches!(self, Spectrum | Conjugate | Energy)
    }
}

/// Works out the meaning of one node's result. In all its methods, None says that it has none.
pub(super) struct Interpreter<'i, 'e> {
    pub e: &'i Editor<'e>,
    pub arithmetic: &'i mut Arithmetic,
    /// Whether the chain has its STFT already.
    pub has_stft: bool,
    /// The constant that the spectrum has been multiplied by, before the node and then after it.
    pub scale: f64,
}

impl Interpreter<'_, '_> {
    /// `meanings` has that of each input, or None for one that comes from outside the chain.
    pub fn node(&mut self, at: At, meanings: &[Option<Meaning>]) -> Option<Meaning> {
        let (e, inputs) = (self.e, &self.e.node(at).inputs[..]);
        let op = match (&e.node(at).op, meanings) {
            (Op::Primitive(op), _) => *op,
            (Op::Updated, &[Some(old), Some(new)]) => return self.update(old, new),
            _ => return None,
        };
        match (op, meanings, inputs) {
            (Primitive::Elementwise(op), ..) => self.elementwise(op, inputs, meanings),
            (Primitive::Dense(DenseOp::MatMul), &[None, Some(Real(term))], &[matrix, _]) => {
                self.filter(term, matrix, false)
            }
            // The rest read the chain through their first input alone.
            (_, [_, others @ ..], _) if others.iter().any(Option::is_some) => None,
            (Primitive::Arrange(ArrangeOp::Pad), [None, ..], _) => Some(Signal),
            (Primitive::Spectral(SpectralOp::Stft), [signal @ (None | Some(Signal)), ..], _) => {
                self.stft(at, signal.is_some())
            }
            (Primitive::Tensor(TensorOp::Clone), &[x, _], _) => x,
            (Primitive::View(op), &[Some(x), ..], _) => self.view(op, x, inputs),
            (_, &[Some(x), ..], _) => self.reduction(op, x, inputs),
            _ => None,
        }
    }

    fn stft(&self, at: At, is_padded: bool) -> Option<Meaning> {
        let e = self.e;
        let spectral::Stft { center, onesided, return_complex, .. } = e.named_inputs(at)?;
        let is_two_sided = e.get::<Option<bool>>(onesided) == Some(Some(false));
        if self.has_stft || is_two_sided || is_padded && e.get::<bool>(center)? {
            return None;
        }
        Some(if e.get::<Option<bool>>(return_complex)? == Some(true) { Spectrum } else { Pairs { squared: false } })
    }

    /// What an in-place operator leaves in `old`.
    fn update(&mut self, old: Meaning, new: Meaning) -> Option<Meaning> {
        match (old, new) {
            (Real(old), Real(new)) if old.max(new) > FILTERED => {
                Some(Real(self.arithmetic.push(Term::Update([old, new]))))
            }
            // PyTorch's in-place operators make the others only from a value of their own dtype.
            _ => (old.is_complex() == new.is_complex() && (old == Peak) == (new == Peak)).then_some(new),
        }
    }

    fn view(&mut self, op: ViewOp, x: Meaning, inputs: &[ValueId]) -> Option<Meaning> {
        let e = self.e;
        Some(match (op, x, inputs) {
            (_, Peak, _) => Peak,
            (ViewOp::AsReal, Spectrum, _) => Pairs { squared: false },
            (ViewOp::AsReal, Energy, _) => EnergyPairs,
            (ViewOp::Select, Pairs { squared }, &[_, _, index]) => {
                Part { imaginary: e.get::<i64>(index)? % 2 != 0, squared }
            }
            (ViewOp::Select, EnergyPairs, &[_, _, index]) => (e.get::<i64>(index)? == 0).then_some(Real(POWER))?,
            (ViewOp::To, Real(term), &[_, dtype]) => match e.get::<DType>(dtype)? {
                DType::F32 if term <= FILTERED => x,
                dtype if dtype.is_quantized() => return None,
                dtype => Real(self.arithmetic.push(Term::Cast(term, dtype))),
            },
            _ => Motion::of(op).map(|_| x)?,
        })
    }

    /// A sum over the pairs or the bins, or the largest elements.
    fn reduction(&mut self, op: Primitive, x: Meaning, inputs: &[ValueId]) -> Option<Meaning> {
        let e = self.e;
        let is_euclidean = |order| e.is_none(order) || e.number(order) == Some(2.0);
        let is_matrix = |weight| e.get::<&Tensor>(weight).is_some_and(|weight| weight.rank() == 2);
        match (op, x, inputs) {
            (Primitive::Reduce(ReduceOp::Sum), Pairs { squared: true }, &[.., dtype]) => {
                e.is_none(dtype).then_some(Real(POWER))
            }
            (Primitive::Reduce(ReduceOp::VectorNorm), Pairs { squared: false }, &[.., dtype, order]) => {
                (e.is_none(dtype) && is_euclidean(order)).then_some(Real(MAGNITUDE))
            }
            (Primitive::Linalg(LinalgOp::Norm), Pairs { squared: false }, &[_, order, ..]) => {
                is_euclidean(order).then_some(Real(MAGNITUDE))
            }
            (Primitive::Reduce(ReduceOp::Amax), Real(term), _) => self.arithmetic.take_peak(term).map(|()| Peak),
            (Primitive::Dense(DenseOp::MatMul), Real(term), &[_, matrix]) => self.filter(term, matrix, true),
            (Primitive::Dense(DenseOp::Linear), Real(term), &[_, weight, bias])
                if e.is_none(bias) && is_matrix(weight) =>
            {
                self.filter(term, weight, false)
            }
            _ => None,
        }
    }

    fn filter(&mut self, term: usize, matrix: ValueId, transposed: bool) -> Option<Meaning> {
        self.arithmetic.filter(term, self.e.get(matrix)?, transposed).map(|()| Real(FILTERED))
    }

    /// Knows the many spellings of a magnitude and of a power.
    fn elementwise(&mut self, op: ElementwiseOp, inputs: &[ValueId], meanings: &[Option<Meaning>]) -> Option<Meaning> {
        use ElementwiseOp::{Abs, Add, Conj, Div, Hypot, Mul, Pow, Sqrt};
        if meanings.iter().flatten().all(|&meaning| meaning == Peak) {
            return Some(Peak);
        }
        let constant = inputs.iter().find_map(|&input| self.e.number(input));
        let exponent = match (op, meanings) {
            (Pow, [_, None]) => constant,
            (Mul, [first, second]) if first == second => Some(2.0),
            (Sqrt, _) => Some(0.5),
            _ => None,
        };
        Some(match (op, meanings, exponent) {
            (Abs, [Some(Spectrum | Conjugate)], _) => Real(MAGNITUDE),
            (Conj, [Some(Spectrum)], _) => Conjugate,
            (Mul, [Some(Spectrum), Some(Conjugate)] | [Some(Conjugate), Some(Spectrum)], _) => Energy,
            (Abs, [Some(Energy)], _) => Real(POWER),
            (_, [Some(Pairs { squared: false }), _], Some(2.0)) => Pairs { squared: true },
            (_, &[Some(Part { imaginary, squared: false }), _], Some(2.0)) => Part { imaginary, squared: true },
            (Add | Hypot, &[Some(Part { imaginary, squared }), Some(other)], _)
                if other == (Part { imaginary: !imaginary, squared }) && squared == (op == Add) =>
            {
                Real(if squared { POWER } else { MAGNITUDE })
            }
            (Mul | Div, &[Some(linear @ (Spectrum | Pairs { squared: false })), None], _)
            | (Mul, &[None, Some(linear @ (Spectrum | Pairs { squared: false }))], _) => {
                self.scale *= if op == Mul { constant? } else { constant?.recip() };
                (self.scale as f32).is_normal().then_some(linear)?
            }
            (_, [Some(Real(MAGNITUDE)), _], Some(2.0)) => Real(POWER),
            (_, [Some(Real(POWER)), ..], Some(0.5)) => Real(MAGNITUDE),
            (_, &[Some(level @ Real(..=FILTERED)), _], Some(1.0)) => level,
            _ => {
                let terms = inputs.iter().zip(meanings).map(|(&input, &meaning)| self.term(input, meaning));
                let terms = terms.collect::<Option<_>>()?;
                Real(self.arithmetic.push(Term::Apply(op, terms)))
            }
        })
    }

    /// An input of an elementwise op on real values, as a term.
    fn term(&mut self, input: ValueId, meaning: Option<Meaning>) -> Option<usize> {
        match meaning {
            Some(Real(term)) => Some(term),
            Some(Peak) => Some(self.arithmetic.use_peak()),
            Some(_) => None,
            None => {
                let (literal, dtype) = inlined(self.e, input)?;
                let constant = self.arithmetic.push(Term::Constant(literal));
                Some(dtype.map_or(constant, |dtype| self.arithmetic.push(Term::Cast(constant, dtype))))
            }
        }
    }
}
