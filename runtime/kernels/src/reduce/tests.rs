use super::floats::position_on;
use super::*;

/// Small whole numbers, so that every sum is exact.
fn values(len: usize) -> Vec<f32> {
    (0..len).map(|at| ((at * 7919 + at / 13) % 23) as f32 - 11.0).collect()
}

fn one_by_one(fold: Fold, line: impl Iterator<Item = f32>) -> f32 {
    line.fold(f32::identity(fold), |total, x| match fold {
        _ if x.is_nan() || total.is_nan() => f32::NAN,
        Fold::Sum => total + x,
        Fold::SumOfSquares => total + x * x,
        Fold::Max => total.max(x),
        Fold::Min => total.min(x),
    })
}

#[test]
fn every_fold_matches_a_plain_loop() {
    let shapes = [
        [3, 0, 2],
        [37, 2, 1],
        [5, 7, 1],
        [40, 3, 1],
        [3, 21, 1],
        [2, 100, 3],
        [2, 9001, 1],
        [2, 5, 3],
        [2, 300, 83],
        [2, 3, 1100],
        [1, 130, 600],
    ];
    for [outer, len, inner] in shapes {
        let mut x = values(outer * len * inner);
        x.iter_mut().skip(len * inner / 2).take(1).for_each(|x| *x = f32::NAN);
        for fold in [Fold::Sum, Fold::SumOfSquares, Fold::Max, Fold::Min] {
            let x = &x;
            let line = |at: usize| (0..len).map(move |step| x[(at / inner * len + step) * inner + at % inner]);
            let want: Vec<f32> = (0..outer * inner).map(|at| one_by_one(fold, line(at))).collect();
            let (wide, mut got): (Vec<_>, _) = (x.iter().map(|&x| f64::from(x)).collect(), vec![0.5; want.len()]);
            reduce(Threads::new(2), fold, &wide, Extents { outer, len, inner }, &mut got);
            assert_eq!(format!("{got:?}"), format!("{want:?}"), "{fold:?} {outer} {len} {inner}");
            for isa in Isa::supported() {
                let mut got = vec![0.5; want.len()];
                reduce_on(isa, Threads::new(2), fold, x, Extents { outer, len, inner }, &mut got);
                assert_eq!(format!("{got:?}"), format!("{want:?}"), "{fold:?} {isa:?} {outer} {len} {inner}");
            }
        }
    }
}

#[test]
fn a_long_sum_keeps_its_digits() {
    for inner in [1, 2] {
        let (x, mut out) = (vec![0.1f32; 4_000_000 * inner], vec![0.0; inner]);
        reduce(Threads::ONE, Fold::Sum, &x, Extents { outer: 1, len: 4_000_000, inner }, &mut out);
        assert!((out[0] / 400_000.0 - 1.0).abs() < 1e-5, "{out:?}");
    }
}

#[test]
fn the_first_extreme_or_nan_is_found() {
    for isa in Isa::supported() {
        let mut x = vec![-2.0; 70];
        (x[41], x[66], x[69]) = (-1.0, -1.0, -3.0);
        assert_eq!((position_on(isa, Fold::Max, &x), position_on(isa, Fold::Min, &x)), (41, 69));
        (x[50], x[60]) = (f32::NAN, f32::NAN);
        assert_eq!((position_on(isa, Fold::Max, &x), position_on(isa, Fold::Min, &x)), (50, 50));
    }
}
