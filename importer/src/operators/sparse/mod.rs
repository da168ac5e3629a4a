//! Sparse tensors. Each is a tuple of dense ones (see [`Sparse`]), so their operators are made of ordinary ops.
//!
//! The operators that exist only for sparse tensors have ordinary rows. Those that take either kind, as `mm` does, have
//! a second row in [`WITH_SPARSE`], which asks which kind it was given. Only a model that has sparse tensors uses that
//! table. Any other operator meets a tuple where it needs a tensor, and the runtime refuses it by name.

mod arithmetic;
mod conversions;
mod form;
mod header;
mod products;
mod reductions;

use std::sync::LazyLock;

use form::{Sparse, is_sparse};
use unjit_graph::ops::methods::Scalar;
use unjit_graph::{Cell, Literal, Type};

use super::{BUILT_IN, Table};
use crate::convert::{Builder, Var};
use crate::module::{Kind, TorchModule};
use crate::schema::catalog;

pub(crate) static WITH_SPARSE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = SparseRows(Table::over(&BUILT_IN));
    arithmetic::register_sparse(&mut table);
    header::register_sparse(&mut table);
    products::register_sparse(&mut table);
    reductions::register_sparse(&mut table);
    table.0
});

pub(super) fn register(t: &mut Table) {
    arithmetic::register(t);
    conversions::register(t);
    products::register(t);
    reductions::register(t);
}

/// The table that converts this module.
pub(crate) fn table_for(module: &TorchModule) -> &'static Table {
    if has_sparse_tensors(module) { &WITH_SPARSE } else { &BUILT_IN }
}

fn has_sparse_tensors(module: &TorchModule) -> bool {
    fn holds_one(literal: &Literal) -> bool {
        literal.is_sparse_tensor() || matches!(literal, Literal::Tuple(items) if items.iter().any(holds_one))
    }
    let makes_one = |schema: &str| {
        let name = schema.split(['.', '(']).next().unwrap_or_default();
        name.starts_with("aten::") && name.contains("sparse")
    };
    let mut found = module.restores.iter().any(|restore| holds_one(&restore.state));
    found |= module.heap.cells.iter().any(|cell| match cell {
        Cell::Tensor(_) => false,
        Cell::List(items) | Cell::Object { fields: items, .. } => items.iter().any(holds_one),
        Cell::Dict(entries) => entries.iter().any(|(_, item)| holds_one(item)),
    });
    for function in module.functions.values() {
        function.body.walk(&mut |node| match &node.kind {
            Kind::Operator(schema) => found |= makes_one(schema),
            Kind::Constant(literal) => found |= holds_one(literal),
            _ => {}
        });
    }
    found
}

/// Collects the rows of [`WITH_SPARSE`].
struct SparseRows(Table);

impl SparseRows {
    /// Says what these overloads do if any of their tensors is sparse. The converter must heed every argument.
    fn row(&mut self, overloads: &str, converter: impl for<'b> Fn(&'b Builder<'b>) -> Var<'b> + Send + Sync + 'static) {
        self.0.row(overloads, move |b| {
            let arguments = b.rest(0);
            let tensors = b.schema.arguments.iter().zip(&arguments).filter(|(argument, _)| argument.ty == Type::Tensor);
            let tests = tensors.map(|(_, &x)| is_sparse(b, x));
            let is_any_sparse = tests.reduce(Scalar::scalar_or).unwrap_or_else(|| b.constant(false));
            b.when(is_any_sparse, || converter(b), || on_dense(b, arguments))
        });
    }
}

/// The ordinary row of the operator being converted, on other arguments.
fn on_dense<'b>(b: &'b Builder, arguments: Vec<Var<'b>>) -> Var<'b> {
    match catalog::find(&b.schema.full_name()) {
        Some(schema) => b.call_built_in(schema, arguments),
        None => b.refuse(b.schema.full_name()),
    }
}

/// Raises at run time unless the condition holds. A refusal would stop a model that never takes this path.
fn support_only<'b>(b: &'b Builder, condition: Var<'b>, otherwise: &str) {
    b.require(condition, &format!("unjit does not support {} {otherwise}", b.schema.name));
}

/// The argument with this name, which must be sparse.
fn sparse_argument<'b>(b: &'b Builder<'b>, name: &str) -> Sparse<'b> {
    b.need(is_sparse(b, b.arg(name)), &format!("`{name}` to be sparse"), &[]);
    Sparse::of(b, b.arg(name))
}
