//! A program survives its file, and a damaged or unsound one is refused.

use indexmap::IndexMap;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unjit_graph::file::{ReadError, read, write, write_atomically};
use unjit_graph::ops::ScalarOp;
use unjit_graph::*;

fn node(op: Op, inputs: &[u32], outputs: &[u32], blocks: Vec<Block>) -> Node {
    let ids = |values: &[u32]| values.iter().copied().map(ValueId).collect();
    Node { op, inputs: ids(inputs), outputs: ids(outputs), blocks, source: SourceId(0) }
}

/// `forward(self, flag)` gives a tensor if the flag is set, and otherwise the negated float.
fn program(float: f64) -> Program {
    let mut heap = Heap::default();
    let storage = heap.add_storage(vec![7; 24]);
    let tensor = StoredTensor {
        storage,
        dtype: DType::F32,
        sizes: vec![2],
        strides: vec![4],
        offset: 1,
        quantization: None,
        is_meta: false,
        requires_grad: false,
    };
    let weight = Literal::Cell(heap.add(Cell::Tensor(tensor)));
    let root = heap.add(Cell::Object { class: ClassId(0), fields: vec![] });
    let block = |nodes, result| Block { parameters: vec![], nodes, results: vec![ValueId(result)] };
    let yes = block(vec![node(Op::Constant(weight), &[], &[3], vec![])], 3);
    let no = block(vec![node(Op::Primitive(ScalarOp::Neg.into()), &[2], &[4], vec![])], 4);
    let nodes = vec![
        node(Op::Constant(Literal::Float(Float(float))), &[], &[2], vec![]),
        node(Op::If, &[1], &[5], vec![yes, no]),
    ];
    let graph = Graph { body: Block { parameters: vec![ValueId(0), ValueId(1)], ..block(nodes, 5) }, value_count: 6 };
    let parameters =
        ["self", "flag"].map(|name| Parameter { name: name.into(), ty: Type::Any, default: None }).to_vec();
    let methods = IndexMap::from([("forward".to_owned(), FunctionId(0))]);
    Program {
        marks_enums: true,
        keeps_gradients: true,
        saved_in_training: Vec::new(),
        cell_numbering: 0,
        functions: vec![Function { name: "forward".into(), parameters, result: Type::Any, graph }],
        classes: vec![Class { name: "Net".into(), is_module: true, fields: vec![], methods }],
        heap,
        root,
        sources: vec![Source::default()],
        inputs: None,
        extra_files: IndexMap::from([("notes".to_owned(), vec![1, 2, 3].into())]),
    }
}

fn bytes_of(program: &Program) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(program, &mut bytes).unwrap();
    bytes
}

fn open(bytes: &[u8]) -> Result<Program, ReadError> {
    read(&mut &*bytes, bytes.len() as u64)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_float_keeps_its_bits(bits: u64) {
        let program = program(f64::from_bits(bits));
        prop_assert_eq!(open(&bytes_of(&program)).unwrap(), program);
    }
}

#[test]
fn any_flipped_bit_or_missing_end_is_an_error() {
    let bytes = bytes_of(&program(f64::NAN));
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(open(&flipped).is_err() && open(&bytes[..at]).is_err(), "at byte {at}");
    }
}

#[test]
fn an_unsound_program_is_refused_though_its_checksum_holds() {
    type Fault = fn(&mut Program);
    let faults: [(Fault, &str); 5] = [
        (|p| p.functions[0].graph.body.results[0] = ValueId(4), "not defined"),
        (|p| p.functions[0].graph.body.nodes[1].blocks[1].nodes[0].inputs.clear(), "wrong number"),
        (|p| p.functions[0].graph.body.nodes[0].op = Op::Call { function: FunctionId(0) }, "missing"),
        (|p| p.heap.storages[0].truncate(23), "outside its storage"),
        (|p| p.heap.cells[0] = Cell::List(vec![Literal::Cell(CellId(0))]), "cell0 is missing"),
    ];
    for (spoil, expected) in faults {
        let mut program = program(1.0);
        spoil(&mut program);
        let message = open(&bytes_of(&program)).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn the_text_form_shows_nested_blocks() {
    let expected = "\
function0 forward (%0, %1) {
  %2 = constant[-0.0]()
  %5 = if(%1) {
    %3 = constant[cell0]()
    yield %3
  } {
    %4 = scalar_neg(%2)
    yield %4
  }
  yield %5
}
";
    assert_eq!(program(-0.0).to_string(), expected);
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.unjit");
    write_atomically(&path, |out| out.write_all(b"old")).unwrap();
    let full = write_atomically(&path, |out| out.write_all(b"new").and(Err(std::io::ErrorKind::StorageFull.into())));
    assert!(full.is_err());
    assert_eq!((std::fs::read(&path).unwrap(), folder.path().read_dir().unwrap().count()), (b"old".to_vec(), 1));
}
