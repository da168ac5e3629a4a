use std::time::Duration;

use unjit::{Call, DType, ErrorKind, Model, Options, Result, Tensor, Value};

use crate::models::{counter, saved};

fn floats(result: Result<Value>) -> Vec<f32> {
    result.unwrap().tensor().unwrap().to_vec().unwrap()
}

#[test]
fn a_saved_model_runs_on_borrowed_slices() {
    let model = Model::from_bytes(&saved(&counter(Options::new()))).unwrap().instance().unwrap();
    let x = Tensor::from_slice(&[0f32, 1., 2., 3., 4., 5.], &[2, 3]).unwrap();
    assert_eq!(floats(model.forward([&x])), [1., 4., 2., 5., 3., 6.]);
    assert_eq!(floats(model.run(Call::new("forward").named("rounds", 2).named("x", &x))), [4., 5., 6., 7., 8., 9.]);
    assert!(matches!(model.attribute("calls"), Ok(Value::Int(2))));
}

#[test]
fn a_result_outlives_the_argument_that_it_is() {
    let model = counter(Options::new()).instance().unwrap();
    let elements = vec![1f32, 2.];
    let result = model.forward([Value::from(Tensor::from_slice(&elements, &[2]).unwrap()), 0.into()]);
    drop(elements);
    assert_eq!(floats(result), [1., 2.]);
}

#[test]
fn writes_reach_a_mutable_slice_alone() {
    let model = counter(Options::new()).instance().unwrap();
    let double = |tensor: Tensor| floats(Ok(model.call("double", [tensor.into()]).unwrap().items().unwrap().remove(0)));
    let mut elements = [1f32, 2.];
    assert_eq!(double(Tensor::from_slice(&elements, &[2]).unwrap()), [2., 4.]);
    assert_eq!(double(Tensor::from_mut_slice(&mut elements, &[2]).unwrap().view()), [2., 4.]);
    assert_eq!(elements, [1., 2.]);
    assert_eq!(double(Tensor::from_mut_slice(&mut elements, &[2]).unwrap()), [2., 4.]);
    assert_eq!(elements, [2., 4.]);
}

#[test]
fn instances_copy_save_and_reset_their_state() {
    let model = counter(Options::new());
    let next = |instance: &unjit::Instance| floats(instance.forward([Tensor::from_vec(vec![0f32], &[]).unwrap()]))[0];
    let (mut first, mut second) = (model.instance().unwrap(), model.instance().unwrap());
    assert_eq!([next(&first), next(&first), next(&second)], [1., 2., 1.]);
    second.load_state(&first.save_state().unwrap()).unwrap();
    let third = first.try_clone().unwrap();
    first.reset().unwrap();
    assert_eq!([next(&first), next(&second), next(&third)], [1., 3., 3.]);
}

#[test]
fn each_failure_has_its_kind() {
    let model = counter(Options::new().input("rows", "n,2".parse().unwrap())).instance().unwrap();
    let x = Tensor::from_vec(vec![0f32; 2000], &[1000, 2]).unwrap();
    let endless = || Call::new("forward").arg(&x).arg(i64::MAX);
    let kind = |call| model.run(call).unwrap_err().kind();
    assert_eq!(kind(endless().timeout(Duration::from_millis(1))), ErrorKind::Interrupted);
    assert_eq!(kind(endless().stop_if(&|| true)), ErrorKind::Interrupted);
    assert_eq!(kind(endless().max_memory(100)), ErrorKind::OutOfMemory);
    assert_eq!(kind(Call::new("forward").named("rows", x.to_dtype(DType::F64).unwrap())), ErrorKind::Invalid);
    assert_eq!(Model::from_bytes(b"").unwrap_err().kind(), ErrorKind::File);
}

#[test]
fn a_converter_replaces_an_operator() {
    let options = Options::new().converter("aten::t", |b, arguments| b.call("mul", [arguments[0].clone(), 10.into()]));
    let x = Tensor::from_vec(vec![1f32, 2.], &[1, 2]).unwrap();
    assert_eq!(floats(counter(options).instance().unwrap().forward([x])), [11., 21.]);
}

#[test]
fn a_tensor_checks_its_shape_and_its_type() {
    assert!(Tensor::from_slice(&[1u8, 2], &[3]).is_err());
    assert!(Tensor::from_slice::<u8>(&[], &[usize::MAX, 2, 0]).is_err());
    assert!(Tensor::from_bytes(&[0; 7], DType::F32, &[2]).is_err());
    assert!(Tensor::from_bytes(&[2], DType::Bool, &[]).unwrap().as_slice::<bool>().is_err());
    let tensor = Tensor::from_slice(&[1i64, 2], &[2]).unwrap().into_owned().unwrap();
    assert!(tensor.as_slice::<f32>().is_err());
    assert_eq!(tensor.as_slice::<i64>().unwrap(), [1, 2]);
}

#[test]
fn a_change_belongs_to_one_instance_and_a_snapshot_keeps_it() {
    let model = counter(Options::new());
    let (mut changed, other) = (model.instance().unwrap(), model.instance().unwrap());
    changed.set_attribute("calls", 10).unwrap();
    changed.train(true).unwrap();
    let again = Model::from_bytes(&saved(&changed.snapshot().unwrap())).unwrap().instance().unwrap();
    let x = Tensor::from_slice(&[0f32], &[1]).unwrap();
    assert_eq!([&changed, &again, &other].map(|instance| floats(instance.forward([&x]))), [[11.], [11.], [1.]]);
    assert!(matches!(again.attribute("training"), Ok(Value::Bool(true))));
    assert!(matches!(other.attribute("training"), Ok(Value::Bool(false))));
    assert!(changed.load_weights([("calls", x)]).unwrap_err().to_string().contains("neither a parameter nor"));
}
