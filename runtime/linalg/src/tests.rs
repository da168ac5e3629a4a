use super::*;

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
