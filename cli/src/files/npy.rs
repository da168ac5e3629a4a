//! NumPy's `.npy` format, in versions 1 to 3.

use anyhow::{Context, Result, bail, ensure};
use unjit::{DType, Tensor, Value, tools};

use crate::leaves::{as_tensor, is_complex, show};

const MAGIC: &[u8] = b"\x93NUMPY";
const DAMAGED: &str = "its header is damaged";
const CODES: [(&str, DType); 11] = [
    ("b1", DType::Bool),
    ("u1", DType::U8),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::C64),
    ("c16", DType::C128),
];

struct Header {
    dtype: DType,
    is_swapped: bool,
    is_fortran: bool,
    shape: Vec<usize>,
}

pub fn read(file: &[u8]) -> Result<Tensor<'static>> {
    let (length, rest) = match file.strip_prefix(MAGIC).context("it is not a .npy file")? {
        [1, 0, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        [2 | 3, 0, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => bail!("it is cut short, or of an unknown .npy version"),
    };
    let (text, data) = rest.split_at_checked(length as usize).context(DAMAGED)?;
    let Header { dtype, is_swapped, is_fortran, mut shape } = parse(str::from_utf8(text).ok().context(DAMAGED)?)?;
    let mut data = std::borrow::Cow::Borrowed(data);
    if is_swapped {
        let width = if is_complex(dtype) { dtype.size() / 2 } else { dtype.size() };
        data.to_mut().chunks_exact_mut(width).for_each(<[u8]>::reverse);
    }
    ensure!(dtype != DType::Bool || data.iter().all(|&byte| byte <= 1), "it holds a bool that is neither 0 nor 1");
    if is_fortran {
        shape.reverse();
    }
    let tensor = Tensor::from_bytes(&data, dtype, &shape).context("it is cut short or damaged")?;
    // A model may call `view` on its input, which needs row-major order.
    Ok(if is_fortran { tools::reversed_dims(&tensor)?.contiguous()? } else { tensor })
}

/// The header is a Python dict with three keys, in any order.
fn parse(text: &str) -> Result<Header> {
    let text: String =
        text.chars().filter(|c| !matches!(c, ' ' | '\n')).map(|c| if c == '"' { '\'' } else { c }).collect();
    let mut rest = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).context(DAMAGED)?;
    let (mut descr, mut is_fortran, mut shape) = (None, None, None);
    while !rest.is_empty() {
        let (key, value) = rest.split_once(':').context(DAMAGED)?;
        rest = match (key, value.split_at_checked(1).context(DAMAGED)?) {
            ("'descr'", ("[", _)) => bail!("it holds records, and a tensor holds plain numbers"),
            ("'descr'", ("'", value)) => take_until('\'', value, &mut descr),
            ("'shape'", ("(", value)) => take_until(')', value, &mut shape),
            ("'fortran_order'", (first, _)) => {
                is_fortran = Some(first == "T");
                value.strip_prefix("True").or(value.strip_prefix("False"))
            }
            _ => None,
        }
        .and_then(|rest| rest.strip_prefix(',').or(rest.is_empty().then_some("")))
        .context(DAMAGED)?;
    }
    let ((descr, is_fortran), shape) = descr.zip(is_fortran).zip(shape).context(DAMAGED)?;
    // Python 2 wrote its ints as `3L`.
    let sizes = shape.split_terminator(',').map(|size| size.trim_end_matches('L').parse().ok());
    let (order, code) = descr.split_at_checked(1).context(DAMAGED)?;
    let Some(&(_, dtype)) = CODES.iter().find(|(known, _)| *known == code) else {
        bail!("its dtype {descr:?} cannot be a tensor's; convert the array with `astype`");
    };
    ensure!(matches!(order, "<" | ">" | "=") || (order == "|" && dtype.size() == 1), DAMAGED);
    let is_swapped = order == if cfg!(target_endian = "little") { ">" } else { "<" };
    Ok(Header { dtype, is_swapped, is_fortran, shape: sizes.collect::<Option<_>>().context(DAMAGED)? })
}

/// Puts what comes before `end` in `slot`, and returns what follows it.
fn take_until<'t>(end: char, text: &'t str, slot: &mut Option<&'t str>) -> Option<&'t str> {
    let (taken, rest) = text.split_once(end)?;
    slot.replace(taken).is_none().then_some(rest)
}

/// A leaf of a result as a file. There is none for None or an empty container.
pub fn write(leaf: &Value) -> Result<Option<Vec<u8>>> {
    if let Value::Str(_) | Value::Enum(..) | Value::Device = leaf {
        let text = if let Value::Str(text) = leaf { text.clone() } else { show(leaf) };
        let mut data: Vec<_> = text.chars().flat_map(|character| u32::from(character).to_ne_bytes()).collect();
        data.resize(data.len().max(4), 0);
        return Ok(Some(file(&format!("U{}", data.len() / 4), &[], &data)));
    }
    let Some(tensor) = as_tensor(leaf)? else { return Ok(None) };
    // NumPy has no bfloat16, and float32 holds it exactly.
    let (code, dtype) = CODES.into_iter().find(|(_, dtype)| *dtype == tensor.dtype()).unwrap_or(("f4", DType::F32));
    let tensor = if dtype == tensor.dtype() { tensor.contiguous()? } else { tensor.to_dtype(dtype)? };
    Ok(Some(file(code, tensor.shape(), tensor.as_bytes()?)))
}

fn file(code: &str, shape: &[usize], data: &[u8]) -> Vec<u8> {
    let order = if cfg!(target_endian = "little") { '<' } else { '>' };
    let sizes: String = shape.iter().map(|size| format!("{size},")).collect();
    let header = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    [MAGIC, &[1, 0], &(width as u16 + 1).to_le_bytes(), format!("{header:width$}\n").as_bytes(), data].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn counting(shape: &[usize], dtype: DType) -> Tensor<'static> {
        let elements = (0..shape.iter().product::<usize>() as i64).collect();
        Tensor::from_vec(elements, shape).unwrap().to_dtype(dtype).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

        #[test]
        fn what_is_written_reads_back(shape in prop::collection::vec(0..4usize, 0..5), code in 0..CODES.len()) {
            let tensor = counting(&shape, CODES[code].1);
            let back = read(&write(&Value::from(&tensor)).unwrap().unwrap()).unwrap();
            prop_assert_eq!((back.dtype(), back.shape()), (tensor.dtype(), tensor.shape()));
            prop_assert_eq!(back.as_bytes().unwrap(), tensor.as_bytes().unwrap());
        }
    }

    #[test]
    fn every_truncation_is_an_error() {
        let file = write(&counting(&[2, 3], DType::F32).into()).unwrap().unwrap();
        assert!((0..file.len()).all(|length| read(&file[..length]).is_err()));
    }

    /// The format has no checksum, so a change may go unseen. It must never change how much is read.
    #[test]
    fn a_mutated_header_gives_an_error_or_the_same_bytes() {
        let file = write(&counting(&[2, 3], DType::F32).into()).unwrap().unwrap();
        let (mut random, mut refused) = (fastrand::Rng::with_seed(0), 0);
        for _ in 0..10_000 {
            let mut mutated = file.clone();
            for _ in 0..random.usize(1..4) {
                mutated[random.usize(..80)] = if random.bool() { random.u8(..) } else { file[random.usize(..80)] };
            }
            match read(&mutated) {
                Ok(tensor) => assert_eq!(tensor.as_bytes().unwrap().len(), 24),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 8_000, "only {refused} were refused");
    }
}
