//! Python's functions of plain numbers, by the names that nodes, guards and SymPy's expressions have for them.

use unjit_graph::Type;

use super::writer::{Value, Writer};
use crate::load::error::Result;

/// The overloads that compute a function, each from the result of the one before.
fn overloads(qualified: &str) -> Option<&'static [&'static str]> {
    Some(match qualified.rsplit('.').next()? {
        "add" | "Add" => &["aten::add"],
        "sub" => &["aten::sub"],
        "mul" | "Mul" => &["aten::mul"],
        "truediv" | "IntTrueDiv" | "FloatTrueDiv" => &["aten::div"],
        "floordiv" | "FloorDiv" | "CleanDiv" => &["aten::floordiv"],
        "mod" | "Mod" | "PythonMod" => &["aten::remainder"],
        "pow" | "Pow" | "PowByNatural" | "FloatPow" => &["aten::pow.Scalar_Scalar"],
        "min" | "sym_min" | "Min" => &["prim::min"],
        "max" | "sym_max" | "Max" => &["prim::max"],
        "eq" => &["aten::eq"],
        "ne" => &["aten::ne"],
        "lt" => &["aten::lt"],
        "le" => &["aten::le"],
        "gt" => &["aten::gt"],
        "ge" => &["aten::ge"],
        "and_" => &["aten::__and__.int"],
        "or_" => &["aten::__or__.int"],
        "xor" => &["aten::__xor__.int"],
        "lshift" => &["aten::__lshift__.int"],
        "rshift" => &["aten::__rshift__.int"],
        "not_" | "sym_not" => &["aten::__not__"],
        "sym_ite" => &["prim::IfThenElse"],
        "sym_sum" => &["aten::sum.int"],
        "pos" => &[],
        "neg" => &["aten::neg.Scalar"],
        "abs" => &["prim::abs.Scalar"],
        "trunc" | "sym_int" | "TruncToInt" | "cast_symbool_to_symint_guardless" => &["aten::Int.Scalar"],
        "sym_float" | "ToFloat" => &["aten::Float.Scalar"],
        "floor" | "FloorToInt" => &["aten::floor.float"],
        "ceil" | "CeilToInt" => &["aten::ceil.float"],
        "round" => &["aten::round.float", "aten::Int.float"],
        "sqrt" | "sym_sqrt" | "_sym_sqrt" => &["aten::sqrt.float"],
        _ => return None,
    })
}

/// Whether a function takes any number of operands, though its overload takes two.
fn is_chained(function: &str) -> bool {
    matches!(function, "Add" | "Mul" | "Min" | "Max" | "min" | "max")
}

/// Calls a function such as `_operator.mul`, `torch.sym_max` or `FloorDiv`. One that is not known is refused.
pub fn call(w: &mut Writer, qualified: &str, operands: &[Value]) -> Result<Value> {
    let Some(overloads) = overloads(qualified) else { return w.refuse_one(qualified) };
    let apply = |w: &mut Writer, operands: &[Value]| {
        let are_ints = operands.iter().all(|&operand| *w.ty(operand) == Type::Int);
        let mut operands = operands.to_vec();
        for &overload in overloads {
            let result = match overload {
                "aten::pow.Scalar_Scalar" if are_ints => w.call("aten::pow.int_to_int", &operands)?,
                _ => w.call(overload, &operands)?,
            };
            // Arithmetic on ints gives an int, though its schema says only that it gives a number.
            let is_int = are_ints && *w.ty(result) == Type::Number;
            operands = vec![if is_int { w.known_as(result, Type::Int) } else { result }];
        }
        operands.first().copied().map_or_else(|| w.refuse_one(qualified), Ok)
    };
    match operands {
        [first, rest @ ..] if is_chained(qualified) => {
            rest.iter().try_fold(*first, |total, &next| apply(w, &[total, next]))
        }
        _ => apply(w, operands),
    }
}

pub fn is_known(qualified: &str) -> bool {
    overloads(qualified).is_some()
}
