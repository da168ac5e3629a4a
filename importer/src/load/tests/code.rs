//! What the native loader makes of saved code.

use unjit_graph::{MAX_NESTING, Type};

use super::{Records, sample};
use crate::convert::convert;
use crate::module::{Block, Kind, Node};

fn forward(records: &Records) -> Block {
    records.load().unwrap().functions.swap_remove("__torch__.M.forward").unwrap().body
}

/// The overloads, functions and unknown operators that a block calls, in order.
fn calls(block: &Block) -> Vec<&str> {
    fn name(node: &Node) -> Option<&str> {
        match &node.kind {
            Kind::Operator(schema) => schema.split('(').next(),
            Kind::CallFunction(name) => Some(name),
            Kind::Builtin(name) if !name.starts_with("prim::") => Some(name),
            _ => None,
        }
    }
    block.nodes.iter().filter_map(name).collect()
}

#[test]
fn overloads_follow_the_types() {
    for (call, expected) in [
        ("torch.add(x, x)", &["aten::add.Tensor"][..]),
        ("torch.add(x, 1.5, 2)", &["aten::add.Scalar"]),
        ("torch.add(x, x, out=x)", &["aten::add.out"]),
        ("torch.add(1, 2.)", &["aten::add.int_float"]),
        ("torch.add([x], [x])", &["aten::add.t"]),
        ("torch.index(x, annotate(List[Optional[Tensor]], [x]))", &["aten::index.Tensor"]),
        ("torch.sum(x, (0, 1))", &["aten::sum.dim_IntList"]),
        ("torch.max_pool2d(x, 2)", &["aten::max_pool2d"]),
        ("torch.unsqueeze(x, x)", &["aten::IntImplicit", "aten::unsqueeze"]),
        ("int(3)", &[]),
    ] {
        assert_eq!(calls(&forward(&Records::forward("Any", &format!("return {call}")))), expected, "{call}");
    }
}

#[test]
fn code_after_an_unknown_operator_still_compiles() {
    let records = Records::forward("Tensor", "a, b = ops.mine.split(x)\nreturn torch.gone(torch.relu(a), b)");
    assert_eq!(calls(&forward(&records)), ["mine::split", "aten::relu", "aten::gone"]);
}

#[test]
fn the_version_decides_what_an_operator_means() {
    for (call, since, old, new) in [
        ("div(x, x)", 4, "div_tensor", "div.Tensor"),
        ("div(x, 2)", 4, "div_scalar", "div.Scalar"),
        ("div(x, x, out=x)", 4, "div_out", "div.out"),
        ("div_(x, x)", 4, "div_in_place_tensor", "div_.Tensor"),
        ("div_(x, 2)", 4, "div_in_place_scalar", "div_.Scalar"),
        ("full([2], 7, dtype=None)", 5, "full", "full"),
        ("linspace(0, 1, 5)", 8, "linspace", "linspace"),
        ("linspace(0, 1, 5, out=x)", 8, "linspace_out", "linspace.out"),
        ("logspace(0, 1, 5)", 9, "logspace", "logspace"),
        ("logspace(0, 1, 5, out=x)", 9, "logspace_out", "logspace.out"),
    ] {
        let at = |version: u32| {
            Records::forward("Tensor", &format!("return torch.{call}")).with("version", version.to_string())
        };
        assert_eq!(calls(&forward(&at(since - 1))), [format!("__unjit__.{old}")]);
        convert(at(since - 1).load().unwrap(), &[]).map(drop).unwrap();
        assert_eq!(calls(&forward(&at(since))), [format!("aten::{new}")]);
    }
    let ints = Records::forward("float", "return torch.div(1, 2)").with("version", "3");
    assert_eq!(calls(&forward(&ints)), ["aten::div.int"]);
}

#[test]
fn branches_and_loops_merge_their_values() {
    let body = forward(&sample());
    let outputs = |kind: Kind| -> Vec<Vec<_>> {
        let nodes = body.nodes.iter().filter(|node| node.kind == kind);
        nodes.map(|node| node.outputs.iter().map(|output| output.ty.clone()).collect()).collect()
    };
    assert_eq!(outputs(Kind::If), [[Type::Float], [Type::Tensor]]);
    assert_eq!(outputs(Kind::Loop), [vec![Type::Tensor, Type::Optional(Type::Tensor.into())], vec![Type::Int]]);
    convert(sample().load().unwrap(), &[]).map(drop).unwrap();
}

#[test]
fn a_node_has_its_python_line_or_else_its_saved_one() {
    let place = |records: &Records| {
        let location = forward(records).nodes.pop().unwrap().location;
        format!("{}:{}: {}", location.file, location.line, location.code)
    };
    assert_eq!(place(&sample()), "model.py:11: return x");
    assert_eq!(place(&Records::forward("Tensor", "return torch.neg(x)")), "code/__torch__.py:3: return torch.neg(x)");
}

#[test]
fn ill_typed_code_is_refused_with_its_line() {
    for (body, expected) in [
        ("return y", ":3: \"y\" is not defined"),
        ("return 1", ":3: expected Tensor, and found int"),
        ("a = 1\nfor i in range(2):\n  a = \"b\"\nreturn x", "expected int, and found str"),
        ("return self.weight", "no attribute \"weight\""),
        ("def f():\n  return fork(f)\nreturn torch.wait(fork(f))", "cannot be called"),
    ] {
        let message = Records::forward("Tensor", body).refusal();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn nesting_has_a_limit() {
    let loops = |depth: usize| {
        let lines: String = (0..depth).map(|level| format!("{:level$}for i in range(1):\n", "")).collect();
        Records::forward("Tensor", &format!("{lines}{:depth$}pass\nreturn x", ""))
    };
    loops(MAX_NESTING).load().unwrap();
    let long = 100_000;
    for records in [
        loops(MAX_NESTING + 1),
        Records::forward("Any", &format!("return {}", "[".repeat(long))),
        Records::forward("Any", &format!("return x{}", ".a".repeat(long))),
        Records::forward("Any", &format!("{}return x", "x = [x]\n".repeat(2 * MAX_NESTING))),
        Records::new("class M(Module):\n  a : __torch__.T\nclass T(NamedTuple):\n  a : __torch__.T\n", &[]),
    ] {
        assert!(records.refusal().contains("nest more than"));
    }
}

#[test]
fn types_that_double_and_nodes_past_counting_use_up_the_budget() {
    let doubling = Records::forward("Any", &format!("{}return x", "x = (x, x)\n".repeat(60)));
    assert!(doubling.refusal_within(1 << 20, 1000).contains("bytes"));
    let long = Records::forward("Tensor", &format!("{}return x", "x = torch.neg(x)\n".repeat(101)));
    assert!(long.refusal_within(1 << 20, 100).contains("nodes"));
}
