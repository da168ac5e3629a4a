//! What each value that follows from an STFT holds, whatever the order of its dimensions.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use unjit_cpu::fft::{Bands, Level};
use unjit_graph::ops::{ArrangeOp, DenseOp, ElementwiseOp, LinalgOp, ReduceOp, SpectralOp, TensorOp, ViewOp};
use unjit_graph::{DType, Primitive, ValueId};

use super::axes::Motion;
use super::step::{Levels, Stage, Stages};
use crate::fuse::map::inlined;
use crate::fuse::{At, Editor};
use crate::host::map::MapEpilogue;
use crate::ir::Op;
use crate::map::{Expression, MAX_OPERANDS, MAX_TERMS, Map, Operand, Term};
use crate::{Scalar, Tensor};

/// A matrix with more weights than this for each bin, within its bands, is better served by a packed product.
const MOST_WEIGHTS_PER_BIN: usize = 32;

// The operands of the region's expression. Each use of a peak adds one after them.
const MAGNITUDE: usize = 0;
const POWER: usize = 1;
const FILTERED: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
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
    /// The spectrum times its conjugate, and that as pairs.
    Energy,
    EnergyPairs,
    /// This term of the region's expression.
    Real(usize),
    /// A function of the largest elements of clips, which is small and is computed by the plain ops.
    Peak,
}

use Meaning::*;

pub(super) struct Member {
    pub at: At,
    meaning: Meaning,
    /// The constant that the spectrum has been multiplied by.
    scale: f64,
    /// Whether it needs the kernel to have run.
    pub follows_peak: bool,
}

#[derive(Default)]
pub(super) struct Region {
    /// In the order of the graph.
    pub members: Vec<Member>,
    expression: Expression,
    peak_uses: usize,
    /// The term whose largest elements are taken.
    peaked: Option<usize>,
    /// The filter bank, and the term that it is applied to.
    filter: Option<(Arc<Bands>, usize)>,
    /// The filter bank as the model has it, with a row for each filter.
    matrix: Option<Tensor>,
}

impl Region {
    pub fn member(&self, at: At) -> &Member {
        &self.members[self.members.partition_point(|member| member.at < at)]
    }

    fn of(&self, e: &Editor, value: ValueId) -> Option<&Member> {
        self.members.iter().find(|member| e.output(member.at) == value)
    }

    /// A member and those that it depends on, in order.
    pub fn ancestors(&self, e: &Editor, at: At) -> Vec<At> {
        let mut nodes = vec![at];
        for member in self.members.iter().rev() {
            if nodes.iter().any(|&node| e.node(node).inputs.contains(&e.output(member.at))) {
                nodes.insert(0, member.at);
            }
        }
        nodes
    }

    /// Adds the node if its result has a meaning. The first is a `Pad` or an `Stft`.
    pub fn absorb(&mut self, e: &Editor, at: At) -> bool {
        let inputs: SmallVec<[_; 4]> = e.node(at).inputs.iter().map(|&input| self.of(e, input)).collect();
        let sources = || inputs.iter().flatten();
        let mut scale = sources().next_back().map_or(1.0, |source| source.scale);
        // `spectrum /= c` keeps nothing of the old value.
        let is_replaced =
            |old: &Member| matches!((&e.node(at).op, old.meaning), (Op::Updated, Spectrum | Pairs { .. }));
        if sources().any(|source| source.scale != scale && !is_replaced(source)) {
            return false;
        }
        let follows_peak = sources().any(|source| source.follows_peak);
        let meanings: SmallVec<[_; 4]> = inputs.iter().map(|input| input.map(|source| source.meaning)).collect();
        drop(inputs);
        let Some(meaning) = self.interpret(e, at, &meanings, &mut scale) else { return false };
        self.members.push(Member { at, meaning, scale, follows_peak: follows_peak || meaning == Peak });
        true
    }

    fn interpret(&mut self, e: &Editor, at: At, meanings: &[Option<Meaning>], scale: &mut f64) -> Option<Meaning> {
        let inputs = &e.node(at).inputs[..];
        let op = match (&e.node(at).op, meanings) {
            (Op::Primitive(op), _) => *op,
            (Op::Updated, &[Some(Real(old)), Some(Real(new))]) if old.max(new) > FILTERED => {
                return Some(Real(self.push(Term::Update([old, new]))));
            }
            // PyTorch's in-place operators make these only from a value of their own dtype.
            (Op::Updated, &[Some(old), Some(new)]) if is_complex(old) == is_complex(new) => {
                return ((old == Peak) == (new == Peak)).then_some(new);
            }
            _ => return None,
        };
        match (op, meanings) {
            (Primitive::Elementwise(op), _) => return self.elementwise(e, op, inputs, meanings, scale),
            (Primitive::Dense(DenseOp::MatMul), &[None, Some(Real(term))]) => {
                return self.filter(e, term, e.get(inputs[0])?, false);
            }
            _ if meanings[1..].iter().any(Option::is_some) => return None,
            _ => {}
        }
        let is_none = |index: usize| e.get::<Option<&Tensor>>(inputs[index]).is_some_and(|given| given.is_none());
        let is_two = |index: usize| e.get::<Option<f64>>(inputs[index]).is_some_and(|p| p.is_none_or(|p| p == 2.0));
        Some(match (op, meanings[0]) {
            (Primitive::Arrange(ArrangeOp::Pad), None) => Signal,
            (Primitive::Spectral(SpectralOp::Stft), None | Some(Signal)) => {
                let is_padded = meanings[0].is_some();
                let is_second = self.members.iter().any(|member| member.meaning != Signal);
                let is_two_sided = e.get::<Option<bool>>(inputs[8]) == Some(Some(false));
                if is_second || is_two_sided || is_padded && e.get::<bool>(inputs[5])? {
                    return None;
                }
                if e.get::<Option<bool>>(inputs[9])? == Some(true) { Spectrum } else { Pairs { squared: false } }
            }
            (Primitive::View(_), Some(Peak)) => Peak,
            (Primitive::View(ViewOp::AsReal), Some(Spectrum)) => Pairs { squared: false },
            (Primitive::View(ViewOp::AsReal), Some(Energy)) => EnergyPairs,
            (Primitive::View(ViewOp::Select), Some(Pairs { squared })) => {
                Part { imaginary: e.get::<i64>(inputs[2])? % 2 != 0, squared }
            }
            (Primitive::View(ViewOp::Select), Some(EnergyPairs)) => {
                (e.get::<i64>(inputs[2])? == 0).then(|| self.operand(POWER))?
            }
            (Primitive::View(ViewOp::To), Some(Real(term))) => {
                let dtype = e.get::<DType>(inputs[1]).filter(|dtype| !dtype.is_quantized())?;
                let is_same = term <= FILTERED && dtype == DType::F32;
                Real(if is_same { term } else { self.push(Term::Cast(term, dtype)) })
            }
            (Primitive::Tensor(TensorOp::Clone), Some(meaning)) => meaning,
            (Primitive::View(op), Some(meaning)) => Motion::of(op).map(|_| meaning)?,
            (Primitive::Reduce(ReduceOp::Sum), Some(Pairs { squared: true })) if is_none(3) => self.operand(POWER),
            (Primitive::Reduce(ReduceOp::VectorNorm), Some(Pairs { squared: false })) if is_none(3) && is_two(4) => {
                self.operand(MAGNITUDE)
            }
            (Primitive::Linalg(LinalgOp::Norm), Some(Pairs { squared: false })) if is_two(1) => self.operand(MAGNITUDE),
            (Primitive::Reduce(ReduceOp::Amax), Some(Real(term))) => {
                (*self.peaked.get_or_insert(term) == term).then_some(Peak)?
            }
            (Primitive::Dense(DenseOp::MatMul), Some(Real(term))) => self.filter(e, term, e.get(inputs[1])?, true)?,
            (Primitive::Dense(DenseOp::Linear), Some(Real(term))) if is_none(2) => {
                self.filter(e, term, e.get::<&Tensor>(inputs[1]).filter(|weight| weight.rank() == 2)?, false)?
            }
            _ => return None,
        })
    }

    fn elementwise(
        &mut self,
        e: &Editor,
        op: ElementwiseOp,
        inputs: &[ValueId],
        meanings: &[Option<Meaning>],
        scale: &mut f64,
    ) -> Option<Meaning> {
        use ElementwiseOp::{Abs, Add, Conj, Div, Hypot, Mul, Pow, Sqrt};
        if meanings.iter().flatten().all(|&meaning| meaning == Peak) {
            return Some(Peak);
        }
        let number = inputs.iter().find_map(|&input| real_number(e, input));
        let is_square =
            op == Pow && meanings[1].is_none() && number == Some(2.0) || op == Mul && meanings[0] == meanings[1];
        let is_root = op == Sqrt || op == Pow && meanings[1].is_none() && number == Some(0.5);
        Some(match (op, meanings) {
            (Abs, [Some(Spectrum | Conjugate)]) => self.operand(MAGNITUDE),
            (Conj, [Some(Spectrum)]) => Conjugate,
            (Mul, [Some(Spectrum), Some(Conjugate)] | [Some(Conjugate), Some(Spectrum)]) => Energy,
            (Abs, [Some(Energy)]) => self.operand(POWER),
            (_, [Some(Pairs { squared: false }), _]) if is_square => Pairs { squared: true },
            (_, &[Some(Part { imaginary, squared: false }), _]) if is_square => Part { imaginary, squared: true },
            (Add | Hypot, &[Some(Part { imaginary, squared }), Some(other)])
                if other == (Part { imaginary: !imaginary, squared }) && squared == (op == Add) =>
            {
                self.operand(if squared { POWER } else { MAGNITUDE })
            }
            (Mul | Div, &[Some(linear @ (Spectrum | Pairs { squared: false })), None])
            | (Mul, &[None, Some(linear @ (Spectrum | Pairs { squared: false }))]) => {
                *scale *= if op == Mul { number? } else { number?.recip() };
                (*scale as f32).is_normal().then_some(linear)?
            }
            (_, [Some(Real(MAGNITUDE)), _]) if is_square => self.operand(POWER),
            (_, [Some(Real(POWER)), ..]) if is_root => self.operand(MAGNITUDE),
            (Pow, &[Some(Real(term @ ..=FILTERED)), None]) if number == Some(1.0) => Real(term),
            _ => {
                let argument = |(&input, meaning): (&ValueId, &Option<Meaning>)| match *meaning {
                    Some(Real(term)) => Some(term),
                    Some(Peak) => {
                        self.peak_uses += 1;
                        Some(self.push(Term::Operand(FILTERED + self.peak_uses)))
                    }
                    Some(_) => None,
                    None => {
                        let (literal, dtype) = inlined(e, input)?;
                        let constant = self.push(Term::Constant(literal));
                        Some(dtype.map_or(constant, |dtype| self.push(Term::Cast(constant, dtype))))
                    }
                };
                let arguments = inputs.iter().zip(meanings).map(argument).collect::<Option<_>>()?;
                Real(self.push(Term::Apply(op, arguments)))
            }
        })
    }

    /// The first operands always come first, so that each is its own term.
    fn push(&mut self, term: Term) -> usize {
        (MAGNITUDE..=FILTERED).for_each(|index| _ = self.expression.push(Term::Operand(index)));
        self.expression.push(term)
    }

    fn operand(&mut self, index: usize) -> Meaning {
        Real(self.push(Term::Operand(index)))
    }

    /// `matrix` has a row for each filter, or a column if it is `transposed`.
    fn filter(&mut self, e: &Editor, term: usize, matrix: &Tensor, transposed: bool) -> Option<Meaning> {
        let &[.., rows, columns] = matrix.sizes() else { return None };
        if self.filter.is_some()
            || matrix.dtype() != DType::F32
            || matrix.numel() != rows * columns
            || rows * columns == 0
        {
            return None;
        }
        let matrix = if transposed { matrix.transpose(-1, -2).ok()? } else { matrix.clone() };
        let bands = Bands::new(e.cx.contiguous(&matrix).ok()?.elements().ok()?, matrix.size(-1).ok()?);
        let matrix = matrix.view(&[bands.filters(), bands.bins()]).ok()?;
        (bands.weight_count() <= MOST_WEIGHTS_PER_BIN * bands.bins()).then(|| {
            (self.filter, self.matrix) = (Some((Arc::new(bands), term)), Some(matrix));
            self.operand(FILTERED)
        })
    }

    /// What the kernel must do to make this member, if it can.
    pub fn stages(&self, last: &Member) -> Option<Stages> {
        let root = match last.meaning {
            Real(term) => term,
            Spectrum | Pairs { squared: false } if self.members.first()?.meaning == Signal => {
                let is_stft = self.members.iter().take_while(|m| m.at < last.at).all(|m| m.meaning == Signal);
                return is_stft.then_some(Stages::Spectrum);
            }
            _ => return None,
        };
        let (tiled, after_peaks) = match self.peaked.filter(|_| last.follows_peak) {
            Some(peaked) => (peaked, self.map(root, Some(peaked))?.1),
            None => (root, None),
        };
        let (source, last_map) = self.map(tiled, None)?;
        let (bands, (source, map_levels), map_bands) = match &self.filter {
            Some((bands, term)) if source == FILTERED => (Some(bands.clone()), self.map(*term, None)?, last_map),
            _ => (None, (source, last_map), None),
        };
        let level = match source {
            MAGNITUDE => Level::Magnitude,
            POWER => Level::Power,
            _ => return None,
        };
        let (scale, matrix, on_gpu) = (last.scale, self.matrix.clone().filter(|_| bands.is_some()), OnceLock::new());
        Some(Stages::Levels(Box::new(Levels {
            scale,
            level,
            map_levels,
            bands,
            map_bands,
            after_peaks,
            matrix,
            on_gpu,
        })))
    }

    /// The one operand that `root` is a function of, and that function unless it is the identity. With `peaked`, it is
    /// a function of that term and of the peaks.
    fn map(&self, root: usize, peaked: Option<usize>) -> Option<(usize, Option<Stage>)> {
        let is_operand = |at: usize| matches!(self.expression.terms()[at], Term::Operand(_));
        let (expression, inputs) = self.expression.extract(root, |at| is_operand(at) || Some(at) == peaked);
        let is_whole = match (peaked, &inputs[..]) {
            (None, &[only]) => only <= FILTERED,
            (Some(peaked), [first, peaks @ ..]) => {
                *first == peaked && peaks.iter().all(|&at| at > peaked.max(FILTERED))
            }
            _ => false,
        };
        if !is_whole || inputs.len() > MAX_OPERANDS || expression.terms().len() > MAX_TERMS {
            return None;
        }
        if inputs == [root] {
            return Some((root, None));
        }
        let map = Map::new(expression);
        Some((inputs[0], Some(Stage { on_host: MapEpilogue::new(&map, inputs.len())?, map })))
    }
}

fn is_complex(meaning: Meaning) -> bool {
    matches!(meaning, Spectrum | Conjugate | Energy)
}

/// A constant that promotes no dtype.
fn real_number(e: &Editor, value: ValueId) -> Option<f64> {
    let number = match e.get(value)? {
        Operand::Number(number) => number,
        Operand::Tensor(x) if x.rank() == 0 => x.item().ok()?,
        _ => return None,
    };
    (!matches!(number, Scalar::Complex(_))).then(|| number.to())
}
