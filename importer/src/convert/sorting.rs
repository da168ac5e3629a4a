//! Sorts a list of objects by their `__lt__` method, which only the converter can call.

use unjit_graph::Op;
use unjit_graph::ops::methods::{Container, Scalar};

use super::{Emitter, Var};

/// A new list, in stable order. Each item is inserted at the place that a binary search finds.
pub(super) fn sorted<'e>(
    e: &'e Emitter,
    list: Var<'e>,
    reverse: Var<'e>,
    is_less: impl Fn(Var<'e>, Var<'e>) -> Var<'e>,
) -> Var<'e> {
    e.repeat(list.length(), e.list(Vec::new()), |count, sorted| {
        let item = list.item(count);
        let halve = e.block(3, |bounds| {
            let (low, high) = (bounds[1], bounds[2]);
            let middle = low.scalar_add(high).scalar_floor_div(2);
            let other = sorted.item(middle);
            let goes_before = is_less(e.when(reverse, || other, || item), e.when(reverse, || item, || other));
            let low = e.when(goes_before, || low, || middle.scalar_add(1));
            let high = e.when(goes_before, || middle, || high);
            vec![low.less(high), low, high]
        });
        let bounds = e.node(Op::Loop, (i64::MAX, e.constant(0).less(count), 0, count), 2, vec![halve]);
        sorted.insert(bounds[0], item);
        sorted
    })
}
