//! What a tensor's header says, its conversion to and from plain values, and the ops that change it in place.

use unjit_graph::ops::TensorOp;
use unjit_graph::{Category, DType, MAX_RANK};

use super::view::is_in_format;
use super::{Args, Fact, Family, Input, Layout};
use crate::expr::{self, Operand};
use crate::{
    Buffer, Context, Dims, Element, MemoryFormat, Result, Scalar, Tensor, Value, broadcast_sizes, default_dtype,
};

impl Family for TensorOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        let x = || args.get::<&Tensor>(0);
        Ok(match self {
            TensorOp::Rank => padded_or_plain(args.get(0)?)?.rank().into(),
            TensorOp::Size => x()?.size(args.get(1)?)?.into(),
            TensorOp::Sizes => x()?.sizes().into(),
            TensorOp::Numel => x()?.numel().into(),
            TensorOp::DType => padded_or_plain(args.get(0)?)?.dtype().into(),
            TensorOp::Strides => x()?.strides().into(),
            TensorOp::StorageOffset => x()?.offset().into(),
            TensorOp::IsContiguous => is_in_format(x()?, args.get(1)?).into(),
            TensorOp::ResultType => result_type(args.values)?.into(),
            TensorOp::BroadcastSizes => broadcast_sizes(&args.get::<Dims>(0)?, &args.get::<Dims>(1)?)?.into(),
            TensorOp::Item => x()?.item()?.into(),
            TensorOp::ToList => args.call(cx, to_list)?,
            TensorOp::FromData => args.call(cx, from_data)?,
            TensorOp::Clone => cx.copy(x()?, args.get::<Option<_>>(1)?.unwrap_or(MemoryFormat::Preserve))?.into(),
            TensorOp::Write => match args.get::<&Value>(1)? {
                Value::Tensor(value) if value.rank() > 0 => cx.write(x()?, value)?.into(),
                // Filling is the one write that a tensor which repeats its elements takes.
                Value::Tensor(value) => cx.write(&x()?.without_repeats()?, value)?.into(),
                number => cx.write(&x()?.without_repeats()?, &fill_value(number.get()?, x()?.dtype())?)?.into(),
            },
            TensorOp::WriteBack => args.call(cx, write_back)?,
            TensorOp::WriteOut => args.call(cx, write_out)?,
            TensorOp::SetView => x()?.set_view(args.get(1)?)?.into(),
        })
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        match (self, inputs) {
            (TensorOp::Rank | TensorOp::Size | TensorOp::Numel | TensorOp::DType, _) => Fact::Int,
            (TensorOp::StorageOffset | TensorOp::ResultType, _) => Fact::Int,
            (TensorOp::IsContiguous | TensorOp::Item, _) => Fact::Something,
            (TensorOp::Sizes, [x]) => x.rank().map_or(Fact::Something, |length| Fact::Sequence { length }),
            (TensorOp::Clone, [x, _]) => x.alike(),
            _ => Fact::Unknown,
        }
    }

    fn layout(self) -> Layout {
        match self {
            TensorOp::Strides | TensorOp::StorageOffset | TensorOp::IsContiguous => Layout::Reveals,
            // A target of other sizes is resized over its own memory.
            TensorOp::WriteOut => Layout::Reveals,
            TensorOp::Sizes => Layout::Own,
            _ => Layout::Inherits,
        }
    }
}

/// A nested tensor is a tuple that starts with its padded form, which has its rank and its dtype.
fn padded_or_plain(x: &Value) -> Result<&Tensor> {
    if let Value::Tuple(parts) = x { parts.first().unwrap_or(x).get() } else { x.get() }
}

/// `torch.result_type`: a 0-d tensor, and after it a number, counts only if it is of a higher kind than the others.
pub(crate) fn result_type(operands: &[&Value]) -> Result<DType> {
    let operands = operands.iter().map(|operand| operand.get()).collect::<Result<Vec<Operand>>>()?;
    expr::result_type(operands.iter().filter_map(Operand::ty)).ok_or_else(|| invalid!("there is no operand"))
}

/// A number as a tensor of this dtype. Like PyTorch, this refuses one that the dtype cannot hold.
pub(crate) fn fill_value(value: Scalar, dtype: DType) -> Result<Tensor> {
    let tensor = Tensor::scalar(value, dtype)?;
    let (wanted, stored) = (value.to::<f64>(), tensor.item()?.to::<f64>());
    let fits = match dtype.category() {
        Category::Integer if dtype == DType::U8 && matches!(value, Scalar::Int(_)) => wanted.abs() <= 255.0,
        Category::Integer => stored == wanted.trunc(),
        _ => stored.is_finite() || !wanted.is_finite(),
    };
    ensure!(fits, "{} cannot be converted to {dtype} without overflow", Value::from(value));
    Ok(tensor)
}

/// Checks that an in-place operator may store its result in `target`.
pub(crate) fn check_write_back(target: &Tensor, value: &Tensor) -> Result<()> {
    ensure!(
        value.dtype().can_cast(target.dtype()),
        "a {} result cannot be stored as {}",
        value.dtype(),
        target.dtype()
    );
    ensure!(value.sizes() == target.sizes(), "a result of sizes {:?} cannot replace {target:?}", value.sizes());
    Ok(())
}

fn write_back(cx: &Context, target: &Tensor, value: &Tensor) -> Result<()> {
    check_write_back(target, value)?;
    if value.quantization() == target.quantization() {
        return cx.write(target, value);
    }
    // A quantized in-place operator may change the scale along with the integers.
    let requantized = target.retyped(value.dtype(), value.quantization().cloned())?;
    cx.write(&requantized, value)?;
    target.set_view(&requantized)
}

fn write_out(cx: &Context, target: &Tensor, value: &Tensor) -> Result<()> {
    if target.sizes() != value.sizes() {
        let (sizes, strides) = (Dims::from_slice(value.sizes()), crate::contiguous_strides(value.sizes()));
        let in_place = target.as_strided(sizes, strides, target.offset());
        target.set_view(&in_place.or_else(|_| cx.empty(value.sizes(), target.dtype()))?)?;
    }
    write_back(cx, target, value)
}

fn to_list(cx: &Context, x: &Tensor, rank: usize) -> Result<Value> {
    fn nest(sizes: &[usize], next: &mut dyn FnMut() -> Value) -> Value {
        match sizes.split_first() {
            Some((&size, inner)) => Value::list((0..size).map(|_| nest(inner, next))),
            None => next(),
        }
    }
    ensure!(x.rank() == rank, "the list is annotated with {rank} dimensions, and the tensor has {}", x.rank());
    ensure!(!x.dtype().is_quantized(), "a quantized tensor has no list of numbers; dequantize it first");
    let items: usize = x.sizes().iter().take_while(|&&size| size > 0).product();
    super::container::check_list_length(items)?;
    let x = cx.contiguous(x)?;
    with_element!(x.dtype(), T => {
        let mut elements = x.elements::<T>()?.iter();
        Ok(nest(x.sizes(), &mut || elements.next().map(|element| element.to_scalar()).into()))
    })
}

fn from_data(_: &Context, data: &Value, dtype: Option<DType>) -> Result<Tensor> {
    fn gather(data: &Value, sizes: &[usize], numbers: &mut Vec<Scalar>) -> Result<()> {
        let Some((&size, inner)) = sizes.split_first() else {
            numbers.push(data.get()?);
            return Ok(());
        };
        let rows = data.with_items(|items| {
            ensure!(items.len() == size, "expected a list of length {size}, not {}", items.len());
            items.iter().try_for_each(|item| gather(item, inner, numbers))
        });
        rows.unwrap_or_else(|| Err(data.is_not("a list")))
    }
    let (mut sizes, mut first) = (Dims::new(), Some(data.clone()));
    while let Some((size, inner)) =
        first.and_then(|list| list.with_items(|items| (items.len(), items.first().cloned())))
    {
        sizes.push(size);
        first = inner.filter(|_| sizes.len() <= MAX_RANK);
    }
    super::container::check_list_length(crate::checked_numel(&sizes)?)?;
    let mut numbers = Vec::new();
    gather(data, &sizes, &mut numbers)?;
    let dtype = dtype.or_else(|| numbers.iter().map(|number| number.default_dtype()).reduce(DType::promote));
    let dtype = dtype.unwrap_or_else(default_dtype);
    ensure!(!dtype.is_quantized(), "a {dtype} tensor needs a scale and a zero point");
    with_element!(dtype, T => {
        let mut buffer = Buffer::<T>::new(&sizes)?;
        buffer.iter_mut().zip(&numbers).for_each(|(element, number)| *element = number.to());
        Tensor::new(buffer, &sizes)
    })
}

/// What `old` would hold after a write-back of `new`, as a new tensor with its dtype and strides.
/// The pass that makes this op has seen that nothing else uses `new`.
pub(crate) fn updated(cx: &Context, old: &Tensor, new: &Tensor) -> Result<Tensor> {
    check_write_back(old, new)?;
    let same_strides = (0..old.rank()).all(|dim| old.sizes()[dim] == 1 || old.strides()[dim] == new.strides()[dim]);
    if same_strides && new.dtype() == old.dtype() && !new.is_frozen() {
        return Ok(new.clone());
    }
    cx.copy_as(new, old.dtype(), MemoryFormat::Preserve.strides_like(old.sizes(), old.strides())?)
}
