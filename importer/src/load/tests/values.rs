//! What the native loader makes of pickles.

use unjit_graph::{Cell, Float, Literal};

use super::*;

fn holding(value: Vec<u8>) -> Records {
    Records::new("class M(Module):\n  value : Any\n", &[("value", value)]).with("data/0", [0; 16])
}

fn fields(module: &TorchModule) -> &[Literal] {
    let Cell::Object { fields, .. } = &module.heap.cells[module.root.index()] else { panic!("the root is no object") };
    fields
}

#[test]
fn attributes_constants_and_states_are_kept_apart() {
    let module = sample().load().unwrap();
    let [_, mode, Literal::Cell(sizes), Literal::Cell(tally), rate] = fields(&module) else { panic!() };
    assert_eq!(*mode, Literal::enum_member("__torch__.Mode", "MAX", Literal::Int(1)));
    assert_eq!(module.heap.cells[sizes.index()], Cell::List(vec![Literal::Int(2), Literal::Int(3)]));
    assert_eq!(*rate, Literal::Float(Float(0.5)));
    assert_eq!(
        module.restores,
        [crate::module::Restore { object: *tally, state: Literal::Tuple(vec![Literal::Int(7)]) }]
    );
}

#[test]
fn every_version_of_packed_convolution_reads_the_same() {
    let numbers = [2, 1, 2, 3, 4, 5, 6, 0, 0, 7, 0];
    let (weight, none) = (tensor("Char", "0", 16, 0, 4), b"N".to_vec());
    let settings = |offset, size| tensor("Short", "1", 11, offset, size);
    let pair = |offset| list(&[settings(offset, 1), settings(offset + 1, 1)]);
    for state in [
        tuple(&[weight.clone(), none.clone(), pair(1), pair(3), pair(5), settings(9, 1)]),
        tuple(&[string("2"), list(&[settings(0, 11), weight.clone()]), list(std::slice::from_ref(&none))]),
        tuple(&[int(3), list(&numbers.map(int)), list(&[none.clone(), weight.clone(), none.clone()])]),
    ] {
        let records = holding(object("torch.classes.quantized.Conv2dPackedParamsBase", state));
        let module =
            records.with("data/1", numbers.map(|number| (number as i16).to_le_bytes()).concat()).load().unwrap();
        let pair = |a, b| Literal::Tuple(vec![Literal::Int(a), Literal::Int(b)]);
        let [Literal::Tuple(packed)] = fields(&module) else { panic!() };
        let rest =
            [Literal::None, pair(1, 2), pair(3, 4), pair(0, 0), pair(5, 6), Literal::Int(7), Literal::Bool(false)];
        assert_eq!(packed[1..], rest);
    }
}

#[test]
fn bad_values_are_refused() {
    for (value, expected) in [
        (call("builtins.print", &[string("hello")]), "a call of \"builtins.print\""),
        (object("torch.classes.mine.Queue", ints(&[])), "the C++ class"),
        (object("Absent", dict(&[])), "is missing"),
        (tensor("Float", "0", 5, 0, 4), "shorter than its tensors"),
        (tensor("Float", "0", 4, 1, 4), "reaches outside"),
        (tensor("Float", "0", 4, -1, 2), "in place of a size"),
        (tensor("Float", "9", 4, 0, 4), "is missing"),
        (tensor("Float8_e5m2", "0", 4, 0, 4), "Float8_e5m2Storage"),
        // A list that holds itself, and tuples nested far too deep.
        (b"]q\x00h\x00a".into(), "nest more than"),
        ([&b"N"[..], &[0x85; 100_000]].concat(), "nest more than"),
    ] {
        let message = holding(value).refusal();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn tuples_that_double_use_up_the_budget() {
    let doubling = [b"N".to_vec(), b"q\x00h\x00\x86".repeat(60)].concat();
    assert!(holding(doubling).refusal_within(1 << 20, 1000).contains("bytes"));
}

#[test]
fn shared_lists_cannot_pass_the_limit_on_nesting() {
    // Each list holds the one before it, and all lie side by side in one tuple.
    let chain = [b"(]q\x00".to_vec(), b"]h\x00aq\x00".repeat(1000), b"t".into()].concat();
    assert!(holding(chain).refusal().contains("nest more than"));
}
