//! Merges each group of elementwise nodes that has one result into a [`Map`].

use std::sync::Arc;

use unjit_graph::ops::{ElementwiseOp, ViewOp};
use unjit_graph::{DType, Float, Literal, Primitive, ValueId};

use super::{At, Editor};
use crate::expr::{Expression, MAX_OPERANDS, MAX_TERMS, Operand, Term};
use crate::ir::Op;
use crate::ops::map::Map;
use crate::steps::MapStep;
use crate::{Result, Scalar};

/// A node that can be part of a map.
struct Member {
    at: At,
    expression: Expression,
    inputs: Vec<ValueId>,
}

impl Member {
    fn of(e: &Editor, at: At) -> Option<Member> {
        let node = e.node(at);
        let (expression, inputs) = match &node.op {
            Op::Primitive(Primitive::Elementwise(op)) => (Expression::single(*op), &node.inputs[..]),
            Op::Primitive(Primitive::View(ViewOp::To)) => {
                let dtype = e.get::<DType>(node.inputs[1]).filter(|dtype| !dtype.is_quantized())?;
                (Expression::on_operands(1, |_| Term::Cast(0, dtype)), &node.inputs[..1])
            }
            Op::Updated => (Expression::on_operands(2, |_| Term::Update([0, 1])), &node.inputs[..]),
            op => (op.as_fused::<MapStep>()?.map.expression().clone(), &node.inputs[..]),
        };
        Some(Member { at, expression, inputs: inputs.to_vec() })
    }
}

/// Nodes are visited in order, so each takes in the maps that were made before it.
pub(super) fn merge(e: &mut Editor, at: At) -> Result<()> {
    let Some(last) = Member::of(e, at) else { return Ok(()) };
    let mut group = vec![last];
    while let Some(member) = next_member(e, &group) {
        group.push(member);
    }
    // Alone, a conversion or an update mostly hands its input on with no copy.
    let handed_on = match e.node(at).op {
        Op::Primitive(Primitive::Elementwise(_)) => None,
        _ => group[0].inputs.last().copied(),
    };
    let is_computed = |value| group.iter().any(|member| e.output(member.at) == value && computes(&member.expression));
    if handed_on.is_some_and(|value| !is_computed(value)) {
        return Ok(());
    }
    let mut merged =
        Merged { e, group: &group, expression: Expression::default(), inputs: Vec::new(), known: Vec::new() };
    merged.term(e.output(at));
    let Merged { expression, inputs, .. } = merged;
    // A map lays its result out as one elementwise op does, but for `masked_fill`, whose result is contiguous.
    let lays_out_alike =
        group.len() == 1 && !matches!(e.node(at).op, Op::Primitive(Primitive::Elementwise(ElementwiseOp::MaskedFill)));
    let step = MapStep { map: Map::new(expression), keeps_strides: !lays_out_alike && e.shows_strides(e.output(at)) };
    e.replace(at, Op::Fused(Arc::new(step)), inputs);
    Ok(())
}

/// Whether the expression makes a new tensor whatever its operands are.
fn computes(expression: &Expression) -> bool {
    expression.terms().iter().any(|term| matches!(term, Term::Apply(..)))
}

/// A node whose result only the group reads, if the group has room for it.
fn next_member(e: &Editor, group: &[Member]) -> Option<Member> {
    let is_in_group = |at: At| group.iter().any(|member| member.at == at);
    group.iter().flat_map(|member| &member.inputs).find_map(|&value| {
        let producer = e.producer(value).filter(|&producer| !is_in_group(producer))?;
        let users = e.users(value);
        if users.len() != e.use_count(value) || !users.iter().all(|&user| is_in_group(user)) {
            return None;
        }
        let candidate = Member::of(e, producer)?;
        let all = || group.iter().chain([&candidate]);
        let mut operands: Vec<ValueId> = all().flat_map(|member| member.inputs.iter().copied()).collect();
        // A constant may take two terms.
        let terms = all().map(|member| member.expression.terms().len()).sum::<usize>()
            + operands.iter().filter(|&&input| inlined(e, input).is_some()).count();
        operands.retain(|&input| inlined(e, input).is_none() && !all().any(|member| e.output(member.at) == input));
        operands.sort_unstable();
        operands.dedup();
        (terms <= MAX_TERMS && operands.len() <= MAX_OPERANDS).then_some(candidate)
    })
}

/// A constant that becomes part of the expression: None, a number, or a tensor of rank 0, which comes with its dtype.
pub(super) fn inlined(e: &Editor, value: ValueId) -> Option<(Literal, Option<DType>)> {
    let (number, dtype) = match e.get::<Operand>(value)? {
        Operand::None => return Some((Literal::None, None)),
        Operand::Number(number) => (number, None),
        Operand::Tensor(x) if x.rank() == 0 => (x.item().ok()?, Some(x.dtype())),
        Operand::Tensor(_) => return None,
    };
    let literal = match number {
        Scalar::Bool(value) => Literal::Bool(value),
        Scalar::Int(value) => Literal::Int(value),
        Scalar::Float(value) => Literal::Float(Float(value)),
        Scalar::Complex(value) => Literal::Complex(Float(value.re), Float(value.im)),
    };
    Some((literal, dtype))
}

struct Merged<'m, 'a> {
    e: &'m Editor<'a>,
    group: &'m [Member],
    expression: Expression,
    inputs: Vec<ValueId>,
    known: Vec<(ValueId, usize)>,
}

impl Merged<'_, '_> {
    /// Operands are numbered as they are met from the left, which is the order in which they decide the strides.
    fn term(&mut self, value: ValueId) -> usize {
        if let Some(&(_, at)) = self.known.iter().find(|(known, _)| *known == value) {
            return at;
        }
        let at = if let Some(member) = self.group.iter().find(|member| self.e.output(member.at) == value) {
            let operands: Vec<usize> = member.inputs.iter().map(|&input| self.term(input)).collect();
            self.expression.append(&member.expression, &operands)
        } else if let Some((literal, dtype)) = inlined(self.e, value) {
            let number = self.expression.push(Term::Constant(literal));
            dtype.map_or(number, |dtype| self.expression.push(Term::Cast(number, dtype)))
        } else {
            self.inputs.push(value);
            self.expression.push(Term::Operand(self.inputs.len() - 1))
        };
        self.known.push((value, at));
        at
    }
}
