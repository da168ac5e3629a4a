//! The special functions of physics that are made of others. The rest are in `elementwise.rs`.

use unjit_graph::Type;
use unjit_graph::ops::ElementwiseOp::{ChebyshevT, ChebyshevU, ChebyshevV, ChebyshevW};
use unjit_graph::ops::methods::{Elementwise, Scalar, Tensor, View};

use super::Table;
use super::elementwise::gives_a_tensor;

pub(super) fn register(t: &mut Table) {
    t.row("special_spherical_bessel_j0", |b| {
        let x = b.arg("x");
        (x.sin() / x).masked_fill(x.eq(0), 1).masked_fill(x.is_inf(), 0)
    });
    for (kind, op) in [("t", ChebyshevT), ("u", ChebyshevU), ("v", ChebyshevV), ("w", ChebyshevW)] {
        t.rows_where(&format!("special_shifted_chebyshev_polynomial_{kind}"), gives_a_tensor, move |b| {
            let [x, degree] = b.args("x n");
            let shifted = match b.schema.arguments[0].ty {
                Type::Tensor => x.to(x.result_type(degree)) * 2.0 - 1.0,
                _ => x.scalar_mul(2.0).scalar_sub(1.0),
            };
            shifted.op(op, degree)
        });
    }
}
