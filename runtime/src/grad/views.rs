//! Records the ops that make views, or copies where they cannot.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use unjit_graph::ops::ViewOp;
use unjit_graph::ops::methods::{Elementwise, View};

use super::backward::Pull;
use super::node::{Backward, Base, Edge, Form, History, Kind, Refusal, can_be_tracked};
use super::tape::Tape;
use super::window::{Copied, Take, Window};
use super::writes::{base_of, view_of_base};
use crate::ir::Op;
use crate::{Result, Storage, Tensor, Value, contiguous_strides};

/// The views that change what an element is.
enum Retyped {
    AsReal,
    AsComplex,
    Conjugate,
}

impl Backward for Retyped {
    fn pull(&self, pull: &mut Pull) -> Result<()> {
        let gradient = pull.gradient();
        let gradient = match self {
            // A new tensor has the even offset that complex numbers need.
            Retyped::AsReal => gradient.select(-1, 0).complex(gradient.select(-1, 1)),
            Retyped::AsComplex => gradient.as_real(),
            Retyped::Conjugate => gradient.conj(),
        };
        pull.give(0, gradient)
    }
}

fn pieces(value: &Value) -> Result<SmallVec<[Tensor; 1]>> {
    Ok(match value {
        Value::Tensor(only) => smallvec![only.clone()],
        list => list.get::<Vec<Tensor>>()?.into(),
    })
}

impl Tape<'_> {
    /// The first argument is tracked.
    pub(super) fn view(&self, op: ViewOp, arguments: &[&Value]) -> Result<Value> {
        let (x, result): (&Tensor, _) = (arguments[0].get()?, self.untracked(&op.into(), arguments)?);
        let views = pieces(&result)?;
        let is_view = |view: &Tensor| Arc::ptr_eq(view.storage(), x.storage());
        let Some(first) = views.first().filter(|first| first.identity() != x.identity()) else { return Ok(result) };
        let Some(edge) = self.edge_to_record(x).filter(|_| can_be_tracked(first.dtype())) else {
            views.iter().filter(|view| is_view(view)).try_for_each(|view| view.set_view(&view.detached()?))?;
            return Ok(result);
        };
        if op == ViewOp::Relabel && !is_view(first) {
            let einsum = Op::from(unjit_graph::ops::ProductOp::Einsum);
            return self.evaluate(&einsum, &[arguments[1], &Value::list([x])]);
        }
        let base = base_of(x).filter(|_| is_view(first));
        let last_write = Base::number_of_last_write(first);
        for (view, edge) in views.iter().zip(self.edges_of_views(op, arguments, &views, edge)?) {
            view.history().set(Arc::new(History { edge, base: base.clone(), last_write }));
        }
        Ok(result)
    }

    fn edges_of_views(
        &self,
        op: ViewOp,
        arguments: &[&Value],
        views: &[Tensor],
        input: Edge,
    ) -> Result<SmallVec<[Edge; 1]>> {
        let (x, first): (&Tensor, _) = (arguments[0].get()?, &views[0]);
        let step = |kind, view: &Tensor| Edge::new(kind, [input.clone()], Form::of(view));
        let only = |kind| Ok(smallvec![step(kind, first)]);
        let refused =
            || Ok(views.iter().map(|view| step(Kind::step(Refusal(self.describe(&op.into()))), view)).collect());
        match op {
            _ if x.dtype().is_quantized() => return refused(),
            ViewOp::Reinterpret if first.dtype() != x.dtype() => return refused(),
            ViewOp::Reinterpret | ViewOp::Alias | ViewOp::Contiguous | ViewOp::ToFormat | ViewOp::To => {
                return only(Kind::step(Copied));
            }
            ViewOp::AsReal => return only(Kind::step(Retyped::AsReal)),
            ViewOp::AsComplex => return only(Kind::step(Retyped::AsComplex)),
            ViewOp::Conjugate => return only(Kind::step(Retyped::Conjugate)),
            _ => {}
        }
        let relative = |view: &Tensor, start: usize| {
            let window = Window { offset: view.offset().saturating_sub(start), ..Window::of(view) };
            step(Kind::step(Take(window)), view)
        };
        let is_inside = |view: &Tensor| {
            view.numel() == 0 || view.offset() >= x.offset() && Window::of(view).end() <= x.offset() + x.numel()
        };
        if x.is_contiguous() && views.iter().all(is_inside) {
            return Ok(views.iter().map(|view| relative(view, x.offset())).collect());
        }
        if op == ViewOp::AsStrided {
            return base_of(x).map_or_else(refused, |base| Ok(smallvec![view_of_base(&base, first)]));
        }
        // The same op on a contiguous tensor with no elements tells which ones it picks.
        let strides = contiguous_strides(x.sizes());
        let stand_in = Tensor::over(Storage::without_elements(), x.dtype(), x.sizes().into(), strides, 0)?.into();
        let arguments: SmallVec<[&Value; 6]> = [&stand_in].into_iter().chain(arguments[1..].iter().copied()).collect();
        Ok(pieces(&self.untracked(&op.into(), &arguments)?)?.iter().map(|view| relative(view, 0)).collect())
    }
}
