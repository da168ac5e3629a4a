use super::*;

type Reference = fn(f64, f64) -> f64;

/// More than a whole number of vectors, with every kind of float among them.
fn values() -> Vec<f32> {
    let special =
        [0.0, -0.0, 1.0, -1.0, 2.5, 1e-40, 1e-30, -1e30, f32::MAX, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    special.into_iter().chain((0..89).map(|at| (at as f32 - 30.3) * 2.71)).collect()
}

#[track_caller]
fn assert_near(got: f32, want: f64, context: impl std::fmt::Debug) {
    let want = want as f32;
    let is_near = want.is_finite() && (got - want).abs() <= 1e-6 * want.abs() + 1e-44;
    assert!(is_near || got == want || (got.is_nan() && want.is_nan()), "{got} is not {want}: {context:?}");
}

#[test]
fn unary_functions_match_double_precision() {
    let cases: [(_, fn(f64) -> _); 5] = [
        (Unary::Exp2, f64::exp2),
        (Unary::Round, f64::round_ties_even),
        (Unary::Rsqrt, |x| 1.0 / x.sqrt()),
        (Unary::Relu, |x| if x < 0.0 { 0.0 } else { x }),
        (Unary::Hardsigmoid, |x| (x + 3.0).clamp(0.0, 6.0) / 6.0),
    ];
    let (x, mut out) = (values(), values());
    for isa in Isa::supported() {
        for (op, reference) in cases {
            op.run_on(isa, &x, &mut out);
            x.iter().zip(&out).for_each(|(&x, &got)| assert_near(got, reference(x.into()), (isa, op, x)));
        }
        Unary::Exp2.run_on(isa, &[-3.0, 0.0, 20.0], &mut out[..3]);
        assert_eq!(out[..3], [0.125, 1.0, 1048576.0]);
    }
}

#[test]
fn binary_functions_take_one_value_for_all_on_either_side() {
    let cases: [(_, Reference); 6] = [
        (Binary::Sub, |x, y| x - y),
        (Binary::Pow, f64::powf),
        (Binary::Hypot, f64::hypot),
        (Binary::Maximum, |x, y| if x >= y || x.is_nan() { x } else { y }),
        (Binary::NotEqual, |x, y| (x != y).into()),
        (Binary::LessEqual, |x, y| (x <= y).into()),
    ];
    let (many, mut out) = (values(), values());
    for isa in Isa::supported() {
        for (op, reference) in cases {
            for one in values().into_iter().chain([0.3, -3.9]) {
                op.run_on(isa, &many, &[one], &mut out);
                many.iter()
                    .zip(&out)
                    .for_each(|(&x, &got)| assert_near(got, reference(x.into(), one.into()), (op, x, one)));
                op.run_on(isa, &[one], &many, &mut out);
                many.iter()
                    .zip(&out)
                    .for_each(|(&y, &got)| assert_near(got, reference(one.into(), y.into()), (op, one, y)));
            }
        }
    }
}

#[test]
fn a_nan_anywhere_passes_through_a_clamp() {
    for isa in Isa::supported() {
        let (nan, mut out) = (f32::NAN, [0.0; 5]);
        Ternary::Clamp.run_on(
            isa,
            [&[nan, 0.0, 0.0, 5.0, -5.0], &[1.0, nan, 1.0, 1.0, 3.0], &[2.0, 2.0, nan, 2.0, 2.0]],
            &mut out,
        );
        assert_eq!(format!("{out:?}"), "[NaN, NaN, NaN, 2.0, 2.0]");
    }
}
