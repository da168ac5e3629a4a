//! Matrix norms and condition numbers.

use unjit_graph::ops::ElementwiseOp;

use super::{matrices, precise, singular_values, solve};
use crate::{Context, Dims, FromValue, Ints, Result, Tensor, Value, wrap_dims};

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Frobenius,
    Nuclear,
    Number(f64),
}

impl FromValue<'_> for Order {
    fn from_value(value: &Value) -> Result<Self> {
        match value {
            Value::Str(name) if &**name == b"fro" => Ok(Order::Frobenius),
            Value::Str(name) if &**name == b"nuc" => Ok(Order::Nuclear),
            Value::Str(_) => bail!("there is no norm named {value:?}"),
            number => number.get().map(Order::Number),
        }
    }
}

pub fn matrix_norm(cx: &Context, x: &Tensor, order: Order, dims: Ints, keep: bool) -> Result<Tensor> {
    matrices(x)?;
    let [rows, columns] = wrap_dims(&dims, x.rank())?[..] else {
        bail!("a matrix norm takes two dimensions, not {dims:?}")
    };
    let moved = x.move_dims(&dims, &[-2, -1])?;
    let last = x.rank() - 2;
    // Each norm but the first is the sum, the largest or the smallest of some magnitudes.
    let (magnitudes, outer) = match order {
        Order::Frobenius => return cx.vector_norm(x, 2.0, &[rows, columns], keep),
        Order::Nuclear => (singular_values(cx, &moved)?, 1.0),
        Order::Number(order) => {
            let magnitudes = match order.abs() {
                1.0 => cx.vector_norm(&moved, 1.0, &[last], false)?,
                2.0 => singular_values(cx, &moved)?,
                f64::INFINITY => cx.vector_norm(&moved, 1.0, &[last + 1], false)?,
                _ => bail!("matrices have no norm of order {order}"),
            };
            (magnitudes, f64::INFINITY.copysign(order))
        }
    };
    let norm = cx.vector_norm(&magnitudes, outer, &[last], false)?;
    let mut kept = Dims::from_slice(x.sizes());
    (kept[rows], kept[columns]) = (1, 1);
    if keep { norm.view(&kept) } else { Ok(norm) }
}

pub fn norm(cx: &Context, x: &Tensor, order: Option<Order>, dims: Option<Ints>, keep: bool) -> Result<Tensor> {
    let is_flattened = dims.is_none() && order.is_none();
    let dims = dims.unwrap_or_else(|| (0..x.rank() as i64).collect());
    ensure!(is_flattened || matches!(dims.len(), 1 | 2), "a norm takes one or two dimensions, not {}", dims.len());
    let wrapped = || wrap_dims(&dims, x.rank()).map(|dims| if x.rank() == 0 { Dims::new() } else { dims });
    match order {
        None => cx.vector_norm(x, 2.0, &wrapped()?, keep),
        Some(Order::Number(order)) if dims.len() == 1 => cx.vector_norm(x, order, &wrapped()?, keep),
        Some(order) => matrix_norm(cx, x, order, dims, keep),
    }
}

pub fn condition(cx: &Context, a: &Tensor, order: Option<Order>) -> Result<Tensor> {
    let (batch, ..) = matrices(a)?;
    if a.numel() == 0 {
        return cx.full(batch, 0.0, a.dtype().real());
    }
    let wide = precise(cx, a)?;
    let number = match order.unwrap_or(Order::Number(2.0)) {
        Order::Number(order @ (2.0 | -2.0)) => {
            let values = singular_values(cx, &wide)?;
            let (largest, smallest) = (values.select(-1, 0)?, values.select(-1, -1)?);
            if order > 0.0 { cx.div(&largest, &smallest)? } else { cx.div(&smallest, &largest)? }
        }
        order => {
            let (inverse, info) = solve::inverse(cx, &wide, false)?;
            let is_regular = cx.binary(ElementwiseOp::Equal, &info, 0i64)?;
            let inverse = cx.select_where(&is_regular.unsqueeze(-1)?.unsqueeze(-1)?, &inverse, 0.0)?;
            let norm = |x| matrix_norm(cx, x, order, Ints::from_slice(&[-2, -1]), false);
            cx.select_where(&is_regular, &cx.mul(&norm(&wide)?, &norm(&inverse)?)?, f64::INFINITY)?
        }
    };
    cx.cast(&number, a.dtype().real())
}
