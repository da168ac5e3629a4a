//! A region of a half-precision model. CPUs have little arithmetic on 16 bits, so it runs in float32 and rounds once.

use smallvec::SmallVec;
use unjit_graph::DType;

use crate::backend::Kernel;
use crate::{Context, Result, Value};

pub(super) struct Widened {
    /// That of the arguments and the result.
    pub dtype: DType,
    pub kernel: Box<dyn Kernel>,
}

/// A value with its floats converted, or None unless they are all of the dtype `from`.
fn converted(cx: &Context, value: &Value, from: DType, to: DType) -> Result<Option<Value>> {
    let each =
        |items: &[Value]| items.iter().map(|item| converted(cx, item, from, to)).collect::<Result<Option<Vec<_>>>>();
    Ok(match value {
        Value::Tensor(x) if x.dtype() == from => Some(cx.cast(x, to)?.into()),
        Value::Tensor(x) if x.dtype().is_float() => None,
        Value::Tuple(items) => each(items)?.map(Value::tuple),
        Value::List(items) => each(&items.read())?.map(Value::list),
        other => Some(other.clone()),
    })
}

impl Kernel for Widened {
    fn run(&self, cx: &Context, arguments: &[&Value]) -> Result<Option<Value>> {
        let wide = arguments.iter().map(|argument| converted(cx, argument, self.dtype, DType::F32));
        let Some(wide) = wide.collect::<Result<Option<SmallVec<[Value; 4]>>>>()? else { return Ok(None) };
        match self.kernel.run(cx, &wide.iter().collect::<SmallVec<[_; 4]>>())? {
            Some(result) => converted(cx, &result, DType::F32, self.dtype),
            None => Ok(None),
        }
    }
}
