//! Tests of the passes: a small graph in, the expected text out.
//!
//! `UPDATE_EXPECT=1 cargo test -p unjit-runtime --test graphs` rewrites the expected texts. Read the difference before you
//! commit it.

mod calls;
mod fuse;
mod lower;
mod parse;
mod simplify;

use expect_test::Expect;
use unjit_runtime::Stage;

fn check(stage: Stage, graph: &str, expected: Expect) {
    let (model, method, arguments) = parse::model(graph);
    expected.assert_eq(&format!("{}\n", model.listing(method, &arguments, stage).unwrap()));
}
