//! Operators that are called by name.

use unjit::{Call, DType, ErrorKind, Operators, Tensor, Value};

fn floats(result: unjit::Result<Value>) -> Vec<f32> {
    result.unwrap().tensor().unwrap().to_vec().unwrap()
}

fn matrix() -> Tensor<'static> {
    Tensor::from_vec(vec![1f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3]).unwrap()
}

#[test]
fn the_arguments_choose_the_overload() {
    let (operators, x) = (Operators::new(), matrix());
    assert_eq!(floats(operators.call("add", [x.view().into(), 1.into()])), [2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    assert_eq!(floats(operators.run(Call::new("aten::sub").arg(&x).arg(&x).named("alpha", 2)))[5], -6.0);
    assert_eq!(floats(operators.call("sum", [x.view().into()])), [21.0]);
    assert_eq!(floats(operators.call("sum", [x.view().into(), 1.into()])), [6.0, 15.0]);
    assert_eq!(floats(operators.call("cat", [vec![&x, &x].into()])).len(), 12);
    assert!(matches!(operators.call("add", [1.into(), 2.into()]), Ok(Value::Int(3))));

    let zeros = operators.run(Call::new("zeros").arg(vec![2, 0]).named("dtype", DType::I16.code()));
    assert_eq!(format!("{:?}", zeros.unwrap().tensor().unwrap()), "int16[2, 0]");
    let [_, places] = operators.call("topk", [x.into(), 1.into()]).unwrap().items().unwrap().try_into().unwrap();
    assert_eq!(places.tensor().unwrap().to_vec::<i64>().unwrap(), [2, 2]);
}

#[test]
fn a_view_shares_its_arguments_memory_and_keeps_it_alive() {
    let (operators, x) = (Operators::new(), matrix());
    let start = x.as_ptr();
    let column = operators.call("select", [x.into(), 1.into(), 2.into()]).unwrap().tensor().unwrap();
    assert_eq!((column.as_ptr(), column.strides()), (start.wrapping_add(8), &[3][..]));
    assert_eq!(column.to_vec::<f32>().unwrap(), [3.0, 6.0]);

    let transposed = operators.call("t", [matrix().into()]).unwrap().tensor().unwrap();
    assert!(operators.call("view", [transposed.view().into(), vec![6].into()]).is_err());
    assert_eq!(floats(operators.call("reshape", [transposed.into(), vec![6].into()])), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
}

#[test]
fn a_write_reaches_only_memory_that_was_lent_for_it() {
    let (operators, mut elements) = (Operators::new(), [1f32, 2.0]);
    assert_eq!(floats(operators.call("neg_", [Tensor::from_slice(&elements, &[2]).unwrap().into()])), [-1.0, -2.0]);
    assert_eq!(elements, [1.0, 2.0]);
    operators.call("neg_", [Tensor::from_mut_slice(&mut elements, &[2]).unwrap().into()]).unwrap();
    assert_eq!(elements, [-1.0, -2.0]);
}

#[test]
fn all_operators_draw_from_one_seeded_stream() {
    let operators = Operators::new();
    let draw = || ["rand", "rand", "randn"].map(|name| floats(operators.call(name, [vec![4].into()])));
    operators.seed(7);
    let first = draw();
    operators.seed(7);
    assert_eq!(draw(), first);
    assert_ne!(first[0], first[1]);
}

#[test]
fn gradients_come_in_the_order_of_the_call() {
    let (operators, x, y) = (Operators::new(), matrix().tracked(), matrix().tracked());
    let (_, pullback) = operators.vjp(Call::new("sub").named("other", &x).named("self", &y)).unwrap();
    let gradients = pullback.pull(&[Some(matrix())]).unwrap();
    let firsts: Vec<_> = gradients.iter().flatten().map(|gradient| gradient.to_vec::<f32>().unwrap()[0]).collect();
    assert_eq!(firsts, [-1.0, 1.0]);

    assert_eq!(operators.vjp(Call::new("t").arg(&x)).unwrap().0.tensor().unwrap().as_ptr(), x.as_ptr());
    assert_eq!(operators.vjp(Call::new("neg_").arg(&x)).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_wrong_call_is_refused_by_name() {
    let operators = Operators::new();
    let message = |call| operators.run(call).unwrap_err().to_string();
    assert!(message(Call::new("nothing")).contains("no operator named \"nothing\""));
    assert!(message(Call::new("relu").arg("text")).contains("aten::relu(Tensor self)"));
    assert!(message(Call::new("relu").arg(matrix()).named("self", matrix())).contains("no overload"));
    let capped = operators.run(Call::new("zeros").arg(vec![1 << 20]).max_memory(1000));
    assert_eq!(capped.unwrap_err().kind(), ErrorKind::OutOfMemory);
}
