//! Holds `docs/operators.md` to the table.

use std::collections::BTreeMap;

use unjit_graph::Op;

use super::{BUILT_IN, supported};
use crate::convert::tests::with_unknown_arguments;
use crate::schema::{Schema, catalog};

const INTRODUCTION: &str = "\
# Operators

These are the operators that unjit converts, by the names that TorchScript graphs use. `unjit inspect model.pt` reports
any that a model needs and unjit lacks, with their source lines.

- A name covers all its overloads, `out=` forms included, except those under [Missing overloads](#missing-overloads).
- `add(_)` stands for `add` and the in-place `add_`.
- A [gradient](gradients.md) passes through every operator that gives floats, except those marked †. They lack a rule
  for some or all of their inputs, and a gradient that needs it is refused.
- An argument value that unjit cannot handle, such as a `torch.Generator`, is refused by name.
- [Sparse tensors](sparse.md) work with only some of them.
- [One table](migrating.md#differences-from-pytorch) lists where results differ from PyTorch's on purpose.

This page is made from the operator table. To update it, run
`UPDATE_EXPECT=1 cargo test -p unjit-importer the_page_lists_the_table`.
";
const WIDTH: usize = 120;

fn paragraph(names: &[String]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in
        names.iter().map(|name| name.strip_suffix('†').map_or_else(|| format!("`{name}`"), |name| format!("`{name}`†")))
    {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            _ => lines.push(word),
        }
    }
    format!("\n{}\n", lines.join("\n"))
}

/// Whether the overload takes tensors, and may run a primitive that has no derivative.
fn lacks_gradient(schema: &Schema) -> bool {
    let mut lacks = false;
    with_unknown_arguments(&BUILT_IN, schema)
        .body
        .walk(&mut |node| lacks |= matches!(node.op, Op::Primitive(op) if !unjit_runtime::has_gradient_rule(op)));
    lacks && schema.arguments.iter().any(|argument| argument.ty.to_string().contains("Tensor"))
}

fn page() -> String {
    let supported = supported();
    let mut names: Vec<&str> = supported.iter().map(|schema| schema.name.as_str()).collect();
    names.dedup();
    let has = |name: &str| names.binary_search(&name).is_ok();

    // The largest namespace gets a paragraph for each initial.
    let mut sections: BTreeMap<&str, BTreeMap<Option<char>, Vec<String>>> = BTreeMap::new();
    for &name in names.iter().filter(|name| !name.strip_suffix('_').is_some_and(has)) {
        let (namespace, short) = name.split_once("::").unwrap();
        let initial = short.chars().next().filter(|_| namespace == "aten");
        let entry = if has(&format!("{name}_")) { format!("{short}(_)") } else { short.to_owned() };
        let mut overloads = supported.iter().filter(|schema| schema.name == name);
        let entry = if overloads.all(|schema| lacks_gradient(schema)) { entry + "†" } else { entry };
        sections.entry(namespace).or_default().entry(initial).or_default().push(entry);
    }
    let mut page = INTRODUCTION.to_owned();
    for (namespace, paragraphs) in sections {
        page += &format!("\n## {namespace}\n");
        page.extend(paragraphs.values().map(|names| paragraph(names)));
    }
    let overloads = names.iter().flat_map(|name| catalog::overloads(name));
    let missing: Vec<_> =
        overloads.filter(|schema| !supported.contains(schema)).map(|schema| schema.full_name()).collect();
    page + "\n## Missing overloads\n" + &paragraph(&missing)
}

#[test]
fn the_page_lists_the_table() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/operators.md");
    if std::env::var_os("UPDATE_EXPECT").is_some() {
        std::fs::write(path, page()).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == page();
    assert!(is_current, "docs/operators.md is out of date: run this test with UPDATE_EXPECT=1");
}
