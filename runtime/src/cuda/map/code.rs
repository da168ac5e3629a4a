//! From a [`Program`] to CUDA C. The text holds only ops, dtypes and numbers; sizes and strides are arguments.

use unjit_graph::DType;
use unjit_graph::ops::ElementwiseOp as Op;

use crate::Fault;
use crate::cuda::source::complete;
use crate::expr::{Action, Instruction, Part, Program, Strength};

pub const FUNCTIONS: &str = include_str!("../kernels/map.cu");

/// Whether `kernels/map.cu` has all its functions.
pub fn has_kernel(program: &Program) -> bool {
    use Op::*;
    const MISSING: &[Op] = &[
        Polygamma, GammaLower, GammaUpper, Zeta, I0, I0e, I1, I1e, K0, K0e, K1, K1e, J0, J1, Y0, Y1, AiryAi,
        ChebyshevT, ChebyshevU, ChebyshevV, ChebyshevW, HermiteH, HermiteHe, Laguerre, Legendre,
    ];
    let is_missing = |step: &Instruction| matches!(&step.action, Action::Apply(op, _) if MISSING.contains(op));
    !program.instructions.iter().any(is_missing)
}

/// The operands that have dimensions, in the order of their strides in the kernel's walk.
pub fn walked(program: &Program) -> impl Iterator<Item = usize> {
    (0..program.operands.len()).filter(|&at| program.operands[at].is_some_and(|ty| ty.strength == Strength::Tensor))
}

/// The source of the kernel `map`, which fills a dense result in the order of its memory.
pub fn source(program: &Program) -> String {
    let (operands, strided) = (program.operands.len(), walked(program).count().max(1));
    let (real, parts) = (program.dtype.real(), program.results.len());
    let steps = program.instructions.iter().enumerate().map(|(at, step)| statement(program, at, step));
    let store = |(part, at)| format!("result[index * {parts} + {part}] = {};", to_memory(real, &format!("v{at}")));
    let body = steps.chain(program.results.iter().enumerate().map(store)).collect::<Vec<_>>().join("\n        ");
    complete(&format!(
        "{FUNCTIONS}
struct Operands {{
    Operand of[{operands}];
}};

KERNEL map({element}* __restrict__ result, int* fault, Operands operands,
           const __grid_constant__ Walk<{strided}> walk, i64 count) {{
    FOR_EACH(index, count) {{
        Offsets<{strided}> at = walk.locate<1>(index);
        {body}
    }}
}}
",
        element = memory_type(real),
    ))
}

/// A program of one float32 operand as a function for another kernel, which must have [`FUNCTIONS`].
pub fn float_function(name: &str, program: &Program) -> Option<String> {
    let line = |(at, step): (usize, &Instruction)| match step.action {
        Action::Load { .. } => format!("const float v{at} = x;"),
        _ => statement(program, at, step),
    };
    let body = program.instructions.iter().enumerate().map(line).collect::<Vec<_>>().join("\n    ");
    let fits = program.dtype == DType::F32 && has_kernel(program) && !program.may_fail();
    fits.then(|| format!("float {name}(float x) {{\n    {body}\n    return v{};\n}}\n", program.results[0]))
}

fn statement(program: &Program, at: usize, Instruction { dtype, action }: &Instruction) -> String {
    let value = match *action {
        Action::Load { operand, part } => from_memory(*dtype, &load(program, operand, part, memory_type(*dtype))),
        Action::Int(value) => converted(&format!("(i64){value:#x}ull"), DType::I64, *dtype),
        Action::Float(value) => {
            converted(&format!("__longlong_as_double({:#x}ull)", value.0.to_bits()), DType::F64, *dtype)
        }
        Action::Convert(from) => converted(&format!("v{from}"), program.instructions[from].dtype, *dtype),
        Action::Apply(op, ref arguments) => {
            let function = match (op, dtype) {
                (Op::NextAfter, DType::F16) => "next_narrow<from_f16, to_f16>".to_owned(),
                (Op::NextAfter, DType::BF16) => "next_narrow<from_bf16, to_bf16>".to_owned(),
                _ => format!("{op:?}"),
            };
            format!("{function}({})", arguments.iter().map(|at| format!("v{at}")).collect::<Vec<_>>().join(", "))
        }
        Action::Fail(condition, Fault::DivisionByZero) => {
            return format!("if (v{condition}) *fault = DIVISION_BY_ZERO;");
        }
        Action::Fail(condition, Fault::NegativePower) => return format!("if (v{condition}) *fault = NEGATIVE_POWER;"),
    };
    format!("const {} v{at} = {value};", value_type(*dtype))
}

fn load(program: &Program, operand: usize, part: Part, ty: &str) -> String {
    let (part, parts) = (usize::from(part == Part::Imaginary), 1 + usize::from(program.is_complex(operand)));
    let is_number = program.operands[operand].is_some_and(|ty| ty.strength == Strength::Number);
    match walked(program).position(|walked| walked == operand) {
        Some(place) => format!("operands.of[{operand}].element<{ty}>(at.of[{place}] * {parts} + {part})"),
        None if is_number => format!("operands.of[{operand}].number<{ty}>({part})"),
        None => format!("operands.of[{operand}].only_element<{ty}>({part})"),
    }
}

/// What holds a value of a real dtype.
fn value_type(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "bool",
        DType::F16 | DType::BF16 => "float",
        _ => memory_type(dtype),
    }
}

fn memory_type(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool | DType::U8 | DType::QUInt8 => "u8",
        DType::I8 | DType::QInt8 => "i8",
        DType::I16 => "i16",
        DType::I32 | DType::QInt32 => "i32",
        DType::I64 => "i64",
        DType::F16 | DType::BF16 => "u16",
        DType::F32 | DType::C64 => "float",
        DType::F64 | DType::C128 => "double",
    }
}

fn from_memory(dtype: DType, element: &str) -> String {
    match dtype {
        DType::F16 => format!("from_f16({element})"),
        DType::BF16 => format!("from_bf16({element})"),
        _ => element.to_owned(),
    }
}

fn to_memory(dtype: DType, value: &str) -> String {
    match dtype {
        DType::F16 => format!("to_f16({value})"),
        DType::BF16 => format!("to_bf16({value})"),
        _ => value.to_owned(),
    }
}

fn converted(value: &str, from: DType, to: DType) -> String {
    match to {
        DType::Bool => format!("{value} != 0"),
        _ if to.is_integral() && from.is_float() => format!("({})truncate({value})", value_type(to)),
        _ => from_memory(to, &to_memory(to, &format!("({}){value}", value_type(to)))),
    }
}
