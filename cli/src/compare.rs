//! Holds one result against another.

use anyhow::Result;
use unjit::{Complex, DType, Tensor, Value};

use crate::leaves::{as_tensor, is_integral, leaves, show};

/// How one part of a result compares.
pub struct Verdict {
    pub name: String,
    pub matches: bool,
    /// The largest error, as a share of the largest expected magnitude.
    pub error: f64,
    pub remark: String,
}

/// Integers must be equal, and floats within `tolerance`, a share of the largest expected magnitude in their tensor.
pub fn compare(ours: &Value, expected: &Value, tolerance: f64) -> Result<Vec<Verdict>> {
    let (ours, expected) = (leaves(ours), leaves(expected));
    let names = |leaves: &[(String, Value)]| leaves.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>();
    if names(&ours) != names(&expected) {
        let remark = format!("has the parts {:?}, expected {:?}", names(&ours), names(&expected));
        return Ok(vec![Verdict { name: "output".into(), matches: false, error: f64::INFINITY, remark }]);
    }
    let judge = |((name, ours), (_, expected)): (&(String, Value), &(String, Value))| {
        let is_alike = std::mem::discriminant(ours) == std::mem::discriminant(expected);
        let (error, remark) = match (as_tensor(ours)?, as_tensor(expected)?) {
            (Some(a), Some(b)) if is_alike && a.dtype() == b.dtype() && a.shape() == b.shape() => {
                let (error, remark) = error_of(&a, &b)?;
                (error, format!("{}  {remark}", show(ours)))
            }
            (None, None) if show(ours) == show(expected) => (0.0, show(ours)),
            _ => (f64::INFINITY, format!("{}, expected {}", show(ours), show(expected))),
        };
        Ok(Verdict { name: name.clone(), matches: error <= tolerance, error, remark })
    };
    ours.iter().zip(&expected).map(judge).collect()
}

fn error_of(ours: &Tensor, expected: &Tensor) -> Result<(f64, String)> {
    if is_integral(expected.dtype()) {
        let (ours, expected) = (ours.to_dtype(DType::I64)?, expected.to_dtype(DType::I64)?);
        let wrong = ours.as_slice::<i64>()?.iter().zip(expected.as_slice::<i64>()?).filter(|(a, b)| a != b).count();
        return Ok(if wrong == 0 {
            (0.0, "equal".into())
        } else {
            (f64::INFINITY, format!("{wrong} elements differ"))
        });
    }
    let (ours, expected) = (ours.to_dtype(DType::C128)?, expected.to_dtype(DType::C128)?);
    let (mut error, mut scale) = (0f64, 0f64);
    for (a, b) in ours.as_slice::<Complex<f64>>()?.iter().zip(expected.as_slice::<Complex<f64>>()?) {
        if a.is_finite() && b.is_finite() {
            (error, scale) = (error.max((a - b).norm()), scale.max(b.norm()));
        } else if a != b && !(a.is_nan() && b.is_nan()) {
            return Ok((f64::INFINITY, "NaNs or infinities differ".into()));
        }
    }
    let share = if error == 0.0 { 0.0 } else { error / scale };
    Ok((share, format!("off by {error:.2e} where values reach {scale:.2e}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(ours: impl Into<Value<'static>>, expected: impl Into<Value<'static>>) -> bool {
        compare(&ours.into(), &expected.into(), 1e-3).unwrap().iter().all(|verdict| verdict.matches)
    }

    fn floats(elements: &[f32]) -> Tensor<'static> {
        Tensor::from_vec(elements.to_vec(), &[elements.len()]).unwrap()
    }

    #[test]
    fn the_tolerance_is_a_share_of_the_largest_value() {
        assert!(matches(floats(&[100.0, 0.09]), floats(&[100.0, 0.0])));
        assert!(!matches(floats(&[100.0, 0.11]), floats(&[100.0, 0.0])));
        assert!(!matches(floats(&[1e-30]), floats(&[0.0])));
    }

    #[test]
    fn special_values_must_be_in_the_same_places() {
        assert!(matches(floats(&[f32::NAN, f32::INFINITY]), floats(&[f32::NAN, f32::INFINITY])));
        assert!(!matches(floats(&[f32::NAN]), floats(&[1.0])));
        assert!(!matches(floats(&[1.0]), floats(&[f32::NAN])));
        assert!(!matches(floats(&[f32::NEG_INFINITY]), floats(&[f32::INFINITY])));
    }

    #[test]
    fn integers_types_and_structure_must_be_equal() {
        assert!(!matches(i64::MAX, i64::MAX - 1));
        assert!(!matches(1, 1.0));
        assert!(!matches("a", "b"));
        assert!(!matches(vec![1, 2], vec![1]));
        assert!(!matches(floats(&[1.0]), floats(&[1.0, 1.0])));
        assert!(matches(vec![Some(1), None], vec![Some(1), None]));
    }
}
