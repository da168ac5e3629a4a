use unjit_graph::{Graph, Op, SourceId, verify_graph};

use super::Emitter;
use super::builder::convert_operator;
use crate::operators::sparse::WITH_SPARSE;
use crate::operators::{BUILT_IN, Table, supported};
use crate::schema::Schema;

/// What a row makes of arguments that are all unknown, so that every path of it is emitted.
pub(crate) fn with_unknown_arguments(table: &Table, schema: &Schema) -> Graph {
    let emitter = Emitter::new(SourceId(0));
    let body = emitter.block(schema.arguments.len(), |arguments| {
        let typed = arguments.iter().zip(&schema.arguments).map(|(var, argument)| var.typed(&argument.ty));
        vec![convert_operator(&emitter, table, schema, &typed.collect::<Vec<_>>())]
    });
    emitter.finish(body)
}

fn check_rows(table: &Table) {
    let mut faults = table.misnamed_rows();
    for schema in supported() {
        let graph = with_unknown_arguments(table, schema);
        faults.extend(verify_graph(&graph).err().map(|fault| format!("{}: {fault}", schema.full_name())));
        let refusals = graph.body.nodes.iter().filter_map(|node| match &node.op {
            Op::Unsupported { what } => Some(format!("{} always refuses {what}", schema.full_name())),
            _ => None,
        });
        faults.extend(refusals);
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_row_fits_its_schemas() {
    check_rows(&BUILT_IN);
    check_rows(&WITH_SPARSE);
}
