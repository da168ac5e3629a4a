//! Damaged and made-up `.unjit` files give an error or a result, and never a panic. `UNJIT_FUZZ_SCALE=N` runs N times
//! as many.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use unjit::{Call, DType, Model, Options, Tensor, Value};
use unjit_graph::{Block, Graph, Node, Op, Parameter, Primitive, SourceId, Type, ValueId};
use xxhash_rust::xxh3::xxh3_64;

use crate::models::{counter, saved};

fn scaled(count: usize) -> usize {
    count * std::env::var("UNJIT_FUZZ_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

fn limited(call: Call) -> Call {
    call.timeout(Duration::from_millis(20)).max_memory(1 << 20)
}

#[test]
fn every_truncation_and_flipped_bit_is_an_error() {
    let (file, mut random) = (saved(&counter(Options::new())), Rng::with_seed(0));
    assert!((0..file.len()).all(|length| Model::from_bytes(&file[..length]).is_err()));
    for _ in 0..scaled(2000) {
        let mut mutated = file.clone();
        mutated[random.usize(..file.len())] ^= 1 << random.u8(..8);
        assert!(Model::from_bytes(&mutated).is_err());
    }
}

/// With the checksum made right again, the verifier and the runtime are all that stand in the way.
#[test]
fn a_graph_with_changed_numbers_is_refused_or_runs() {
    let (file, mut random) = (saved(&counter(Options::new())), Rng::with_seed(0));
    let digits: Vec<_> = (20..file.len() - 8).filter(|&index| file[index].is_ascii_digit()).collect();
    let x = Tensor::from_vec(vec![1f32; 6], &[2, 3]).unwrap();
    let (mut refused, mut ran) = (0, 0);
    for _ in 0..scaled(2000) {
        let mut mutated = file[..file.len() - 8].to_vec();
        for _ in 0..random.usize(1..3) {
            mutated[digits[random.usize(..digits.len())]] = random.u8(b'0'..=b'9');
        }
        mutated.extend(xxh3_64(&mutated).to_le_bytes());
        match Model::from_bytes(&mutated).and_then(|model| model.instance()) {
            Ok(model) => {
                for method in ["forward", "double"] {
                    ran += usize::from(model.run(limited(Call::new(method).arg(&x))).is_ok());
                }
            }
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 200 && ran > 200, "{refused} were refused and {ran} ran");
}

/// A model whose `forward` applies one primitive to its arguments.
fn model_of(op: Primitive, template: &[u8]) -> Model {
    let mut program = unjit_graph::file::read(&mut &template[..], template.len() as u64).unwrap();
    let forward = program.object(program.root).unwrap().0.methods["forward"];
    let (function, count) = (&mut program.functions[forward.index()], op.signature().parameters.len());
    function.parameters.truncate(1);
    function.parameters.extend((0..count).map(|n| Parameter { name: format!("a{n}"), ty: Type::Any, default: None }));
    function.result = Type::Any;
    let (parameters, results): (Vec<_>, _) = ((0..=count).map(ValueId::new).collect(), vec![ValueId::new(count + 1)]);
    let (inputs, outputs) = (parameters[1..].to_vec(), results.clone());
    let node = Node { op: Op::Primitive(op), inputs, outputs, blocks: Vec::new(), source: SourceId::new(0) };
    function.graph = Graph { body: Block { parameters, nodes: vec![node], results }, value_count: count + 2 };
    let mut file = Vec::new();
    unjit_graph::file::write(&program, &mut file).unwrap();
    Options::new().threads(1).load_bytes(&file).unwrap()
}

fn any_int(random: &mut Rng) -> i64 {
    if random.u8(..12) == 0 { [i64::MIN, i64::MAX, 1 << 40, -7][random.usize(..4)] } else { random.i64(-1..4) }
}

fn any_tensor(random: &mut Rng) -> Value<'static> {
    let shape: Vec<_> = (0..random.usize(..5)).map(|_| [0, 1, 2, 2, 2, 2, 3][random.usize(..7)]).collect();
    let elements = (0..shape.iter().product()).map(|_| any_int(random)).collect();
    let dtype = [DType::F32, DType::F32, DType::F32, DType::I64, DType::Bool, DType::C64][random.usize(..6)];
    Tensor::from_vec(elements, &shape).unwrap().to_dtype(dtype).unwrap().into()
}

fn any_value(kind: u8, random: &mut Rng) -> Value<'static> {
    match kind {
        0..3 => any_tensor(random),
        3 | 4 => any_int(random).into(),
        5 => (0..random.usize(..4)).map(|_| any_int(random)).collect::<Vec<_>>().into(),
        6 => (0..random.usize(..3)).map(|_| any_tensor(random)).collect::<Vec<_>>().into(),
        7 => random.bool().into(),
        8 => [0.0, 0.5, -2.0, 1e300, f64::NAN][random.usize(..5)].into(),
        9 => ["", "é{}%d", "sum", "reflect", "nearest"][random.usize(..5)].into(),
        _ => Value::None,
    }
}

#[test]
fn no_primitive_panics_on_made_up_arguments() {
    let (template, mut panicked, mut ran) = (saved(&counter(Options::new())), Vec::new(), 0);
    // It would fill the test's output.
    for op in Primitive::all().filter(|op| !op.signature().name.ends_with("print")) {
        let (signature, model) = (op.signature(), model_of(op, &template).instance().unwrap());
        let mut random = Rng::with_seed(xxh3_64(signature.name.as_bytes()));
        let mut kinds = vec![0; signature.parameters.len()];
        for _ in 0..scaled(100) {
            let arguments: Vec<_> = kinds.iter().map(|&kind| any_value(kind, &mut random)).collect();
            let call = limited(Call::new("forward").args(arguments.iter().map(Value::view)));
            let Ok(outcome) = catch_unwind(AssertUnwindSafe(|| model.run(call))) else {
                panicked.push(format!("{}{arguments:?}", signature.name));
                break;
            };
            ran += usize::from(outcome.is_ok());
            // Changing the argument that an error names leads past the checks of types, into the op itself.
            let message = outcome.err().map(|error| error.to_string()).unwrap_or_default();
            let named = signature.parameters.iter().position(|name| message.contains(&format!("`{name}`")));
            let changed = named.or_else(|| (random.u8(..4) == 0).then(|| random.usize(..=kinds.len())));
            if let Some(kind) = changed.and_then(|index| kinds.get_mut(index)) {
                *kind = random.u8(..11);
            }
        }
    }
    assert!(panicked.is_empty(), "{panicked:#?}");
    assert!(ran > 5000, "only {ran} calls got a result");
}
