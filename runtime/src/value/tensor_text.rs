//! A tensor as TorchScript's `str` and `print` show it.

use std::fmt::Write;

use unjit_graph::{DType, Quantization};

use super::format::general;
use crate::{Element, Result, Tensor, Walk, check_room};

const LINE_WIDTH: usize = 80;

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Whole,
    Fixed,
    Scientific,
}

/// How all the numbers of one vector or matrix are written.
struct Style {
    notation: Notation,
    width: usize,
    /// A factor that they have in common, which is written once.
    scale: f64,
}

impl Style {
    fn of(numbers: &[f64]) -> Style {
        let finite = || numbers.iter().filter(|number| number.is_finite()).map(|number| number.abs());
        let digits =
            |size: Option<f64>| size.filter(|&size| size > 0.0).map_or(1, |size| size.log10().floor() as i32 + 1);
        let (fewest, most) = (digits(finite().reduce(f64::min)), digits(finite().reduce(f64::max)));
        let (notation, width, scale) = match finite().all(|size| size.fract() == 0.0) {
            true if most > 9 => (Notation::Scientific, 11, 1.0),
            true => (Notation::Whole, most + 1, 1.0),
            false if most - fewest > 4 => {
                (Notation::Scientific, 11 + i32::from(most.abs().max(fewest.abs()) > 99), 1.0)
            }
            false if !(0..=5).contains(&most) => (Notation::Fixed, 7, 10f64.powf((most - 1).into())),
            false => (Notation::Fixed, most.max(1) + 6, 1.0),
        };
        Style { notation, width: width as usize, scale }
    }

    fn number(&self, number: f64) -> String {
        let number = number / self.scale;
        let text = match self.notation {
            _ if !number.is_finite() => general(number, 6),
            Notation::Whole => general(number, 6),
            Notation::Fixed => format!("{number:.4}"),
            Notation::Scientific => scientific(number, 4),
        };
        format!("{text:>0$}", self.width)
    }

    fn heading(&self) -> Option<String> {
        (self.scale != 1.0).then(|| format!("{} *\n", shortest(self.scale)))
    }
}

/// C's `%e`.
pub(crate) fn scientific(number: f64, decimals: usize) -> String {
    let plain = format!("{number:.decimals$e}");
    match plain.split_once('e') {
        Some((mantissa, power)) => format!("{mantissa}e{:+03}", power.parse::<i32>().unwrap_or(0)),
        None => plain.to_lowercase(),
    }
}

/// The fewest digits that give the number back.
fn shortest(number: f64) -> String {
    if number == 0.0 || (1e-4..1e16).contains(&number.abs()) {
        return number.to_string();
    }
    let digits = format!("{:e}", number.abs()).split('e').next().map_or(1, str::len);
    scientific(number, digits.saturating_sub(2))
}

/// Columns that do not fit in a line go to further blocks of rows.
fn write_matrix(text: &mut String, numbers: &[f64], columns: usize, indent: &str) {
    let style = Style::of(numbers);
    let per_line = (LINE_WIDTH - indent.len()) / (style.width + 1);
    for first in (0..columns).step_by(per_line) {
        let end = columns.min(first + per_line);
        if columns > per_line {
            _ = write!(text, "{}Columns {} to {end}{indent}", if first > 0 { "\n" } else { "" }, first + 1);
        }
        let heading = style.heading().map(|heading| heading + indent);
        *text += heading.as_deref().unwrap_or_default();
        for (index, row) in numbers.chunks(columns).enumerate() {
            let cells: Vec<_> = row[first..end].iter().map(|&number| style.number(number)).collect();
            let lead = if index == 0 {
                String::new()
            } else {
                format!("{indent}{}", if heading.is_some() { " " } else { "" })
            };
            _ = writeln!(text, "{lead}{}", cells.join(" "));
        }
    }
}

fn class_name(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "CPUBool",
        DType::U8 => "CPUByte",
        DType::I8 => "CPUChar",
        DType::I16 => "CPUShort",
        DType::I32 => "CPUInt",
        DType::I64 => "CPULong",
        DType::F16 => "CPUHalf",
        DType::BF16 => "CPUBFloat16",
        DType::F32 => "CPUFloat",
        DType::F64 => "CPUDouble",
        DType::C64 => "CPUComplexFloat",
        DType::C128 => "CPUComplexDouble",
        DType::QUInt8 => "QuantizedCPUQUInt8",
        DType::QInt8 => "QuantizedCPUQInt8",
        DType::QInt32 => "QuantizedCPUQInt32",
    }
}

pub(super) fn tensor_text(x: &Tensor) -> Result<String> {
    check_room::<[u8; 32]>("a tensor's text", x.numel())?;
    let (scale, zero_point, scheme) = match x.quantization().map(|quantization| &**quantization) {
        None => (1.0, 0, String::new()),
        Some(&Quantization::PerTensor { scale, zero_point }) => (
            scale.0,
            zero_point,
            format!(", qscheme: per_tensor_affine, scale: {}, zero_point: {zero_point}", shortest(scale.0)),
        ),
        Some(_) => unsupported!("printing a tensor that is quantized per channel"),
    };
    let mut numbers = Vec::with_capacity(x.numel());
    with_element!(x.dtype(), T => {
        let elements = x.elements::<T>()?;
        Walk::new(x.sizes(), [x.strides()]).for_each(|[at]| numbers.push((elements[at].to_f64() - zero_point as f64) * scale));
    });
    let mut text = String::new();
    match *x.sizes() {
        _ if numbers.is_empty() => {}
        [] => text = shortest(numbers[0]) + "\n",
        [_] => {
            let style = Style::of(&numbers);
            text.extend(style.heading().into_iter().chain(numbers.iter().map(|&number| style.number(number) + "\n")));
        }
        [_, columns] => write_matrix(&mut text, &numbers, columns, ""),
        [ref batch @ .., rows, columns] => {
            // The first dimension counts fastest.
            for count in 0..numbers.len() / (rows * columns) {
                text += if count > 0 { "\n(" } else { "(" };
                let (mut rest, mut matrix) = (count, 0);
                for size in batch {
                    _ = write!(text, "{},", rest % size + 1);
                    (rest, matrix) = (rest / size, matrix * size + rest % size);
                }
                text += ".,.) = \n";
                write_matrix(&mut text, &numbers[matrix * rows * columns..][..rows * columns], columns, " ");
            }
        }
    }
    let sizes: Vec<_> = x.sizes().iter().map(usize::to_string).collect();
    Ok(format!("{text}[ {}Type{{{}}}{scheme} ]", class_name(x.dtype()), sizes.join(",")))
}
