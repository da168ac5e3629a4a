//! Strings.

use unjit_graph::Type;
use unjit_graph::ops::TextOp;

use super::Table;
use crate::schema::Schema;

const METHODS: &str = "capitalize center count endswith find index isalnum isalpha isdecimal isdigit islower isnumeric \
    isprintable isspace istitle isupper join ljust lower lstrip partition replace rfind rindex rjust rpartition rsplit rstrip \
    split splitlines startswith strip swapcase title upper zfill";

fn on_string(schema: &Schema) -> bool {
    schema.arguments.first().is_some_and(|first| first.ty == Type::Str)
}

pub(super) fn register(t: &mut Table) {
    for name in METHODS.split_whitespace() {
        t.rows_where(name, on_string, move |b| b.op(TextOp::Method, (name, b.at(0), b.tuple(b.rest(1)))));
    }
    t.row("format", |b| b.at(0).op(TextOp::Format, b.tuple(b.rest(1))));
    t.row("percentFormat", |b| b.at(0).op(TextOp::PercentFormat, b.tuple(b.rest(1))));
    for (name, op) in [("str", TextOp::ToStr), ("ord", TextOp::Ord), ("chr", TextOp::Chr)] {
        t.row(name, move |b| b.at(0).apply(op));
    }
    for (name, base) in [("bin", 2), ("oct", 8), ("hex", 16)] {
        t.row(name, move |b| b.at(0).op(TextOp::InBase, base));
    }
    t.row("prim::StringIndex", |b| b.at(0).item(b.at(1)));
}
