//! The real arithmetic after an STFT as one expression, and how that is cut into a kernel's stages.

use unjit_graph::DType;

use crate::Tensor;
use crate::backend::{Level, Spectrogram, filter_spans};
use crate::expr::{Expression, MAX_OPERANDS, MAX_TERMS, Term};

// The first terms of the expression, which are its first operands too. Each use of a peak adds an operand after them.
pub(super) const MAGNITUDE: usize = 0;
pub(super) const POWER: usize = 1;
/// What the filter bank gives.
pub(super) const FILTERED: usize = 2;

/// A matrix with more weights than this for each bin, within its bands, is better served by a plain product.
const MOST_WEIGHTS_PER_BIN: usize = 32;

pub(super) struct Arithmetic {
    expression: Expression,
    peak_uses: usize,
    /// The term whose largest elements are taken.
    peaked: Option<usize>,
    /// The filter bank, with a row for each filter, and the term that it is applied to.
    filters: Option<(Tensor, usize)>,
}

/// A part of the expression that is a function of one of its first terms, and perhaps of peaks.
struct Stage {
    input: usize,
    /// With its number of operands. None is the identity.
    map: Option<(Expression, usize)>,
}

impl Default for Arithmetic {
    fn default() -> Self {
        let mut expression = Expression::default();
        (MAGNITUDE..=FILTERED).for_each(|operand| _ = expression.push(Term::Operand(operand)));
        Arithmetic { expression, peak_uses: 0, peaked: None, filters: None }
    }
}

impl Arithmetic {
    /// Returns the term's position.
    pub fn push(&mut self, term: Term) -> usize {
        self.expression.push(term)
    }

    /// The term for one more use of a peak.
    pub fn use_peak(&mut self) -> usize {
        self.peak_uses += 1;
        self.push(Term::Operand(FILTERED + self.peak_uses))
    }

    /// Notes that the largest elements of a term are taken. None if those of another have been.
    pub fn take_peak(&mut self, term: usize) -> Option<()> {
        (*self.peaked.get_or_insert(term) == term).then_some(())
    }

    /// Notes that a term goes through a constant matrix, which has a row for each filter, or a column if it is
    /// `transposed`. None if that is no filter bank, or is a second one.
    pub fn filter(&mut self, term: usize, matrix: &Tensor, transposed: bool) -> Option<()> {
        let &[.., rows @ (1..), columns @ (1..)] = matrix.sizes() else { return None };
        if self.filters.is_some() || matrix.dtype() != DType::F32 || matrix.numel() != rows * columns {
            return None;
        }
        // None of these can fail on a constant with these sizes.
        let matrix = matrix.view(&[rows, columns]).ok()?;
        let filters = if transposed { matrix.transpose(0, 1).ok()? } else { matrix };
        let weights: usize = filter_spans(&filters).ok()?.iter().map(|span| span.len()).sum();
        (weights <= MOST_WEIGHTS_PER_BIN * filters.sizes()[1]).then(|| self.filters = Some((filters, term)))
    }

    /// The stages that make `result`, from the last to the first.
    pub fn spectrogram(&self, result: usize, follows_peak: bool) -> Option<Spectrogram> {
        let (tiled, after_peaks) = match self.peaked.filter(|_| follows_peak) {
            Some(peaked) => (peaked, self.stage(result, Some(peaked))?.map),
            None => (result, None),
        };
        let last = self.stage(tiled, None)?;
        let (first, filters, map_bands) = match &self.filters {
            Some((filters, input)) if last.input == FILTERED => {
                (self.stage(*input, None)?, Some(filters.clone()), last.map)
            }
            _ => (last, None, None),
        };
        let level = match first.input {
            MAGNITUDE => Level::Magnitude,
            POWER => Level::Power,
            _ => return None,
        };
        let [map_levels, map_bands] = [first.map, map_bands].map(|map| map.map(|(map, _)| map));
        Some(Spectrogram { level, map_levels, filters, map_bands, after_peaks })
    }

    /// The stage that ends in `result`. With `peaked`, it starts from that term and the peaks.
    fn stage(&self, result: usize, peaked: Option<usize>) -> Option<Stage> {
        let is_operand = |term: usize| matches!(self.expression.terms()[term], Term::Operand(_));
        let (map, inputs) = self.expression.extract(result, |term| is_operand(term) || Some(term) == peaked);
        let (&input, others) = inputs.split_first()?;
        let has_one_source = match peaked {
            None => input <= FILTERED && others.is_empty(),
            Some(peaked) => input == peaked && others.iter().all(|&peak| peak > peaked.max(FILTERED)),
        };
        if !has_one_source || inputs.len() > MAX_OPERANDS || map.terms().len() > MAX_TERMS {
            return None;
        }
        if input == result {
            return Some(Stage { input, map: None });
        }
        map.float32_program(inputs.len())?;
        Some(Stage { input, map: Some((map, inputs.len())) })
    }
}
