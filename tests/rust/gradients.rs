use unjit::{Call, Options, Tensor};

use crate::models::counter;

#[test]
fn a_pullback_outlives_its_call_and_its_instance() {
    let elements = [1f32, 2., 3., 4., 5., 6.];
    let x = Tensor::from_slice(&elements, &[2, 3]).unwrap().tracked();
    let instance = counter(Options::new()).instance().unwrap();
    let (result, pullback) = instance.vjp(Call::new("forward").arg(&x)).unwrap();
    drop((instance, x));
    assert_eq!(pullback.differentiable(), [true]);

    let gradients = pullback.pull(&[Some(result.tensor().unwrap())]).unwrap();
    assert_eq!(gradients[0].as_ref().unwrap().to_vec::<f32>().unwrap(), [2., 3., 4., 5., 6., 7.]);
    assert!(matches!(&pullback.pull(&[None]).unwrap()[..], [None]));
    assert!(pullback.pull(&[]).unwrap_err().to_string().contains("has 1 tensors, and 0 gradients"));
}

#[test]
fn an_argument_has_the_gradient_of_its_first_value_though_the_model_writes_to_it() {
    let instance = counter(Options::new()).instance().unwrap();
    let x = Tensor::from_vec(vec![1f64, 2.], &[2]).unwrap();
    let (_, untracked) = instance.vjp(Call::new("double").arg(&x)).unwrap();
    assert_eq!(untracked.differentiable(), [false]);

    let (_, pullback) = instance.vjp(Call::new("double").arg(x.view().tracked())).unwrap();
    assert_eq!(pullback.pull(&[Some(x)]).unwrap()[0].as_ref().unwrap().to_vec::<f64>().unwrap(), [2., 4.]);
}
