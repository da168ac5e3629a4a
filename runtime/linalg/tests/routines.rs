//! The routines, held against what defines them.

use faer::{Mat, MatRef, Scale};
use num_complex::Complex64;
use unjit_linalg::{Failure, Matrix, Routine};

fn run(routine: Routine, inputs: &[(&[f64], usize)]) -> Result<Vec<Vec<f64>>, Failure> {
    let matrix =
        |&(elements, columns): &(_, usize)| Matrix { elements, rows: <[f64]>::len(elements) / columns, columns };
    let inputs: Vec<_> = inputs.iter().map(matrix).collect();
    let sizes = routine.output_sizes(inputs[0].rows, inputs[0].columns, inputs[inputs.len() - 1].columns);
    let mut outputs: Vec<Vec<f64>> = sizes.iter().map(|sizes| vec![f64::NAN; sizes.iter().product()]).collect();
    routine.run_real(&inputs, &mut outputs.iter_mut().map(Vec::as_mut_slice).collect::<Vec<_>>())?;
    Ok(outputs)
}

#[test]
fn a_singular_matrix_still_has_its_factors() {
    let singular = [1.0, 2.0, 2.0, 4.0];
    let factors = run(Routine::Lu, &[(&singular, 2)]).unwrap();
    assert_eq!(factors, [vec![2.0, 4.0, 0.5, 0.0], vec![2.0, 2.0], vec![2.0]]);
    assert_eq!(run(Routine::Determinant, &[(&singular, 2)]).unwrap(), [[0.0], [0.0], [f64::NEG_INFINITY]]);
}

#[test]
fn reflectors_have_the_signs_of_lapack() {
    let factored = run(Routine::Reflectors, &[(&[3.0, 4.0], 1)]).unwrap();
    assert_eq!(factored, [vec![-5.0, 0.5], vec![1.6]]);
    let q = run(Routine::Reflect { columns: 2 }, &[(&factored[0], 1), (&factored[1], 1)]).unwrap();
    assert!(q[0].iter().zip([-0.6, -0.8, -0.8, 0.6]).all(|(got, want)| (got - want).abs() < 1e-15), "{q:?}");
}

#[test]
fn bad_inputs_are_failures() {
    assert_eq!(run(Routine::SingularValues, &[(&[1.0, f64::NAN], 2)]), Err(Failure::NotFinite));
    assert_eq!(run(Routine::Permutation, &[(&[1.0; 4], 2), (&[1.0, 3.0], 1)]), Err(Failure::BadPivot));
    assert_eq!(run(Routine::Cholesky, &[(&[1.0, 2.0, 2.0, 1.0], 2)]).unwrap()[1], [2.0]);
}

/// Products of two thin matrices of small whole numbers, so that many have low rank, zeros and repeated values.
fn awkward_matrices(rows: usize, columns: usize) -> impl Iterator<Item = Mat<Complex64>> {
    let mut state = (rows * 31 + columns) as u64;
    let mut draw = move |spread: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((state >> 33) % (2 * spread + 1)) as f64 - spread as f64
    };
    let cycle = Mat::from_fn(rows, columns, |row, column| f64::from((row + 1) % columns == column).into());
    let random = (0..96).map(move |index| {
        let (inner, spread, imaginary) = (index % 8, [1, 1000][index / 8 % 2], (index / 16 % 2) as f64);
        let mut factor = |m, n| Mat::from_fn(m, n, |_, _| Complex64::new(draw(spread), draw(spread) * imaginary));
        factor(rows, inner) * factor(inner, columns) * Scale(Complex64::from([1.0, 1e-20, 1e20][index / 32]))
    });
    random.chain([cycle])
}

/// The outputs as matrices, a vector being a column. A matrix with no imaginary part takes the real path.
fn outputs_for(routine: Routine, a: &Mat<Complex64>) -> Vec<Mat<Complex64>> {
    let (elements, (rows, columns)) = (a.row_iter().flat_map(|row| row.iter().copied()).collect::<Vec<_>>(), a.shape());
    let sizes = routine.output_sizes(rows, columns, 0);
    let mut outputs: Vec<Vec<_>> = sizes.iter().map(|sizes| vec![Complex64::ZERO; sizes.iter().product()]).collect();
    if elements.iter().all(|x| x.im == 0.0) {
        let real = run(routine, &[(&elements.iter().map(|x| x.re).collect::<Vec<_>>(), columns)]);
        let real = real.unwrap_or_else(|failure| panic!("{failure}: {a:?}"));
        outputs = real.iter().map(|output| output.iter().map(Complex64::from).collect()).collect();
    } else {
        let mut targets: Vec<_> = outputs.iter_mut().map(Vec::as_mut_slice).collect();
        let outcome = routine.run_complex(&[Matrix { elements: &elements, rows, columns }], &mut targets);
        outcome.unwrap_or_else(|failure| panic!("{failure}: {a:?}"));
    }
    let matrix = |(output, sizes): (&Vec<_>, &Vec<usize>)| {
        MatRef::from_row_major_slice(output, sizes[0], output.len() / sizes[0]).to_owned()
    };
    outputs.iter().zip(&sizes).map(matrix).collect()
}

#[track_caller]
fn assert_near(got: Mat<Complex64>, want: &Mat<Complex64>, scale: f64) {
    let error = (&got - want).norm_l2();
    assert!(error <= 1e-12 * scale, "off by {:e}: {got:?} for {want:?}", error / scale);
}

#[track_caller]
fn assert_unitary(q: &Mat<Complex64>) {
    assert_near(q.adjoint() * q, &Mat::identity(q.ncols(), q.ncols()), 1.0);
}

fn diagonal(values: &Mat<Complex64>, (rows, columns): (usize, usize)) -> Mat<Complex64> {
    Mat::from_fn(rows, columns, |row, column| if row == column { values[(row, 0)] } else { Complex64::ZERO })
}

#[test]
fn singular_vectors_give_the_matrix_back() {
    for a in
        [(1, 3), (2, 2), (3, 3), (6, 4), (4, 7), (8, 8), (40, 35)].into_iter().flat_map(|(m, n)| awkward_matrices(m, n))
    {
        let [u, values, vh] = &outputs_for(Routine::Svd { full: true }, &a)[..] else { panic!() };
        assert!(values.col(0).iter().rev().map(|x| x.re).is_sorted());
        assert_near(u * diagonal(values, a.shape()) * vh, &a, a.norm_l2());
        assert_near(outputs_for(Routine::SingularValues, &a).remove(0), values, a.norm_l2());
        assert_unitary(u);
        assert_unitary(vh);
    }
}

#[test]
fn hermitian_eigenvectors_give_the_matrix_back() {
    for a in [1, 2, 3, 5, 8, 40].into_iter().flat_map(|n| awkward_matrices(n, n)).map(|a| a.adjoint() + &a) {
        let [values, q] = &outputs_for(Routine::HermitianEigen, &a)[..] else { panic!() };
        assert!(values.col(0).iter().map(|x| x.re).is_sorted());
        assert_near(q * diagonal(values, a.shape()) * q.adjoint(), &a, a.norm_l2());
        assert_unitary(q);
    }
}

#[test]
fn eigenvectors_are_only_scaled() {
    for a in [1, 2, 3, 4, 7].into_iter().flat_map(|n| awkward_matrices(n, n)) {
        let [re, im, vectors_re, vectors_im] = &outputs_for(Routine::Eigen, &a)[..] else { panic!() };
        let (values, vectors) = (re + im * Scale(Complex64::I), vectors_re + vectors_im * Scale(Complex64::I));
        assert_near(&a * &vectors, &(&vectors * diagonal(&values, a.shape())), a.norm_l2());
        assert!(vectors.col_iter().all(|vector| (vector.norm_l2() - 1.0).abs() < 1e-12));
    }
}
