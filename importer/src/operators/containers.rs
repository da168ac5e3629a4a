//! Lists and dicts, and strings as sequences.

use unjit_graph::ops::{ContainerOp, ScalarOp};
use unjit_graph::{Op, Type};

use super::Table;
use crate::convert::{Builder, Var};
use crate::schema::Schema;

fn on_list(schema: &Schema) -> bool {
    matches!(schema.arguments.first(), Some(first) if matches!(first.ty, Type::List(_)))
}

fn on_dict(schema: &Schema) -> bool {
    matches!(schema.arguments.first(), Some(first) if matches!(first.ty, Type::Dict(..)))
}

fn on_container(schema: &Schema) -> bool {
    schema.arguments.first().is_some_and(|first| first.ty != Type::Tensor)
}

/// Gives the list that is the first argument these items.
fn refill<'b>(b: &'b Builder, items: Var<'b>) -> Var<'b> {
    b.at(0).apply(ContainerOp::Clear);
    b.at(0).op(ContainerOp::Extend, items);
    b.at(0)
}

pub(super) fn register(t: &mut Table) {
    use ContainerOp::*;
    let any = [
        ("len", Length),
        ("__getitem__", GetItem),
        ("__contains__", Contains),
        ("copy list", Copy),
        ("keys", Keys),
        ("values", Values),
        ("items", Items),
        ("insert", Insert),
        ("extend update", Extend),
        ("clear", Clear),
        ("Delete", Pop),
    ];
    for (names, op) in any {
        t.rows_where(names, on_container, move |b| b.op(op, b.rest(0)));
    }
    for (name, op) in [("count", Count), ("index", IndexOf), ("pop", Pop), ("select", GetItem)] {
        t.rows_where(name, on_list, move |b| b.op(op, b.rest(0)));
    }
    for (name, op) in [("append", Append), ("_set_item", SetItem)] {
        t.rows_where(name, on_container, move |b| {
            b.op(op, b.rest(0));
            b.at(0)
        });
    }
    t.row("slice.{t,str}", |b| b.op(Slice, b.rest(0)));
    t.row("add.{t,str}", |b| b.op(Join, b.rest(0)));
    t.row("add_.t", |b| {
        b.op(Extend, b.rest(0));
        b.at(0)
    });
    t.direct("mul.{left_t,right_}", Repeat, "l n");
    t.row("mul_.t", |b| refill(b, b.op(Repeat, b.rest(0))));
    t.row("reverse.t", |b| refill(b, b.op(Slice, (b.at(0), (), (), -1))));
    t.rows_where("sort", on_list, |b| refill(b, b.op(Sorted, b.rest(0))));
    t.rows_where("sorted", on_list, |b| b.at(0).op(Sorted, false));
    t.rows_where("remove", on_list, |b| b.at(0).op(Pop, b.op(IndexOf, b.rest(0))));
    t.row("Size", |b| b.at(0));
    t.row("prim::rangelist", |b| {
        b.repeat(b.at(0), b.list(Vec::new()), |index, list| {
            list.op(Append, index);
            list
        })
    });

    t.rows_where("dict", on_list, |b| b.at(0).apply(ToDict));
    t.rows_where("dict", on_dict, |b| b.at(0).apply(Copy));
    t.rows_where("dict", |schema| schema.arguments.is_empty(), |b| b.single(Op::MakeDict, Vec::new()));
    t.rows_where("get", on_dict, |b| {
        b.when(b.at(0).op(Contains, b.at(1)), || b.at(0).item(b.at(1)), || b.at_or(2, ()))
    });
    t.rows_where("pop", on_dict, |b| match b.rest(0)[..] {
        [dict, key, default] => b.when(dict.op(Contains, key), || dict.op(Pop, key), || default),
        _ => b.op(Pop, b.rest(0)),
    });
    t.rows_where("setdefault", on_dict, |b| {
        let (dict, key) = (b.at(0), b.at(1));
        b.when(dict.op(Contains, key).apply(ScalarOp::Not), || b.op(SetItem, b.rest(0)), || b.constant(()));
        dict.item(key)
    });
    // TorchScript pops the first entry, where Python pops the last.
    t.rows_where("popitem", on_dict, |b| {
        let key = b.at(0).apply(Keys).item(0);
        b.tuple((key, b.at(0).op(Pop, key)))
    });
}
