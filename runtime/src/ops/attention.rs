//! Scaled dot-product attention. The kernel takes float32; everything else is composed from other ops.

use unjit_graph::DType;
use unjit_graph::ops::{AttentionOp, ElementwiseOp};
use unjit_kernels::softmax::Softmax;

use super::dense::joined;
use super::norm::working_dtype;
use super::{Args, Fact, Family, Input};
use crate::backend::AttentionOperands;
use crate::{Context, Dims, Result, Tensor, Value, broadcast_sizes, checked_numel, memory_order};

impl Family for AttentionOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        let first_option = if self == AttentionOp::Attention { 3 } else { 2 };
        let scores = Scores {
            query: args.get(0)?,
            key: args.get(1)?,
            mask: args.get(first_option)?,
            causal: args.get(first_option + 1)?,
            scale: args.get(first_option + 2)?,
            grouped: args.get(first_option + 3)?,
        };
        let result = match self {
            AttentionOp::Attention => scores.attend_as(cx, args.get(2)?, Spelling::OP)?,
            AttentionOp::AttentionWeights => scores.weights(cx)?,
        };
        cx.cast(&result, scores.query.dtype()).map(Value::from)
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        match (self, inputs) {
            (AttentionOp::Attention, [query, key, value, ..]) => {
                let rank = [query, key, value].iter().try_fold(0, |most, input| Some(input.rank()?.max(most)));
                Fact::Tensor { dtype: query.dtype(), rank }
            }
            _ => Fact::Unknown,
        }
    }
}

/// What decides how much each query takes from each key. Its results are in the working dtype.
#[derive(Clone, Copy)]
pub(crate) struct Scores<'a> {
    pub query: &'a Tensor,
    pub key: &'a Tensor,
    pub mask: Option<&'a Tensor>,
    pub causal: bool,
    pub scale: Option<f64>,
    pub grouped: bool,
}

/// The ways in which attention that a model spells out differs from PyTorch's op. Only the kernel knows them.
#[derive(Clone, Copy)]
pub(crate) struct Spelling {
    pub softmax: Softmax,
    /// What replaces the scores where a bool mask is true. It is not zero.
    pub fill: Option<f64>,
    /// Whether the result must have the strides that PyTorch's op gives.
    pub keeps_layout: bool,
}

impl Spelling {
    const OP: Self = Self { softmax: Softmax::Safe, fill: None, keeps_layout: true };
}

impl Scores<'_> {
    /// Checks the arguments, and returns the scale.
    fn checked_scale(&self) -> Result<f64> {
        let Self { query, key, mask, .. } = *self;
        let agree = query.rank() >= 2 && key.rank() >= 2 && query.size(-1)? == key.size(-1)?;
        ensure!(agree && query.dtype() == key.dtype(), "the query {query:?} does not fit the key {key:?}");
        if let Some(mask) = mask {
            ensure!(!self.causal, "causal attention takes no mask");
            let dtypes = [DType::Bool, DType::F32, query.dtype()];
            ensure!(dtypes.contains(&mask.dtype()), "the mask {mask:?} must be bool, float32 or like the query");
        }
        Ok(self.scale.unwrap_or(1.0 / (query.size(-1)?.max(1) as f64).sqrt()))
    }

    /// The mask as what to add to the scores, or else as `fill` where that replaces them and zero elsewhere.
    fn float_mask(&self, cx: &Context, dtype: DType, fill: Option<f64>) -> Result<Option<Tensor>> {
        let convert = |mask: &Tensor| {
            // Dimensions of size 1 before the query's first count for nothing.
            let extra = mask.sizes()[..mask.rank().saturating_sub(self.query.rank())]
                .iter()
                .take_while(|&&size| size == 1)
                .count();
            let mask = &mask.view(&mask.sizes()[extra..])?;
            let mut distinct = compact(mask)?;
            if mask.dtype() == DType::Bool {
                let (if_true, if_false) = fill.map_or((0.0, f64::NEG_INFINITY), |fill| (fill, 0.0));
                distinct = cx.select_where(&distinct, if_true, if_false)?;
            }
            cx.cast(&distinct, dtype)?.expand(mask.sizes())
        };
        self.mask.map(convert).transpose()
    }

    /// Keys or values in the working dtype, with a head for each of the query's.
    fn for_each_head(&self, cx: &Context, x: &Tensor) -> Result<Tensor> {
        let x = cx.cast(x, working_dtype(x)?)?;
        if !self.grouped || x.size(-3)? == self.query.size(-3)? {
            return Ok(x);
        }
        let (heads, shared, at) = (self.query.size(-3)?, x.size(-3)?, x.rank() - 3);
        ensure!(shared > 0 && heads % shared == 0, "{heads} heads of queries cannot share {shared} heads equally");
        let (mut repeated, mut merged) = (Dims::from_slice(x.sizes()), Dims::from_slice(x.sizes()));
        repeated.insert(at + 1, heads / shared);
        merged[at] = heads;
        cx.reshape(&x.unsqueeze(-3)?.expand(&repeated)?, &merged)
    }

    fn weights(&self, cx: &Context) -> Result<Tensor> {
        let (scale, dtype) = (self.checked_scale()?, working_dtype(self.query)?);
        let query = cx.mul(&cx.cast(self.query, dtype)?, scale)?;
        let mut scores = cx.matmul(&query, &self.for_each_head(cx, self.key)?.transpose(-1, -2)?)?;
        if let Some(mask) = self.float_mask(cx, dtype, None)? {
            scores = cx.add(&scores, &mask.expand(scores.sizes())?)?;
        }
        if self.causal && scores.numel() > 0 {
            let places = |count: usize| Tensor::from_slice(&(0..count as i64).collect::<Vec<_>>(), &[count]);
            let (queries, keys) = (places(scores.size(-2)?)?.unsqueeze(1)?, places(scores.size(-1)?)?);
            let is_later = cx.binary(ElementwiseOp::Less, &queries, &keys)?;
            scores = cx.select_where(&is_later, f64::NEG_INFINITY, &scores)?;
        }
        cx.softmax(Softmax::Safe, &scores, -1)
    }

    pub fn attend_as(&self, cx: &Context, value: &Tensor, spelling: Spelling) -> Result<Tensor> {
        let (Self { query, key, .. }, scale) = (*self, self.checked_scale()?);
        let agree = value.rank() >= 2 && value.size(-2)? == key.size(-2)? && value.dtype() == key.dtype();
        ensure!(agree, "the value {value:?} does not fit the key {key:?}");
        if working_dtype(query)? != DType::F32 || [query, key, value].iter().any(|x| x.numel() == 0) {
            return cx.matmul(&self.weights(cx)?, &self.for_each_head(cx, value)?);
        }

        // The kernel shares heads by itself where keys and values share alike.
        let heads = |x: &Tensor| x.size(-3).unwrap_or(1);
        let is_shared = self.grouped && heads(key) == heads(value) && heads(query) % heads(key) == 0;
        let prepare = |x| if is_shared { cx.cast(x, DType::F32) } else { self.for_each_head(cx, x) };
        let (key, value) = (prepare(key)?, prepare(value)?);
        let group = if is_shared { heads(query) / heads(&key) } else { 1 };
        let batch_of = |x: &Tensor, group: usize| {
            let mut batch = Dims::from_slice(&x.sizes()[..x.rank() - 2]);
            batch.last_mut().into_iter().for_each(|heads| *heads *= group);
            batch
        };
        let scored = broadcast_sizes(&batch_of(query, 1), &batch_of(&key, group))?;
        let batch = broadcast_sizes(&scored, &batch_of(&value, group))?;
        let (queries, keys, width) = (query.size(-2)?, key.size(-2)?, value.size(-1)?);
        let mask =
            self.float_mask(cx, DType::F32, spelling.fill)?.map(|mask| mask.expand(&joined(&scored, &[queries, keys])));

        let sizes = joined(&batch, &[queries, width]);
        cx.count_flops((checked_numel(&sizes)? / width).saturating_mul(2 * keys).saturating_mul(key.size(-1)? + width));

        // As in PyTorch, whose fused kernel follows the layout of the query and whose general form is contiguous.
        let is_fused = query.rank() <= 4 && query.sizes() == &sizes[..] && batch_of(&key, group) == batch;
        let is_fused = is_fused && self.mask.is_none_or(|mask| mask.rank() != 3 || query.rank() == 3);
        let query = in_heads(cx, &cx.cast(query, DType::F32)?, &batch, 1)?;
        let inner_first = memory_order(&query.sizes()[..3], &query.strides()[..3]);
        let order = match [2, 1, 0].map(|place| inner_first[place]) {
            _ if spelling.keeps_layout && !is_fused => [0, 1, 2],
            // The heads are joined next, almost always.
            [0, 1, 2] if !spelling.keeps_layout && sizes.len() == 4 => [0, 2, 1],
            of_query => of_query,
        };
        let operands = AttentionOperands {
            query,
            key: in_heads(cx, &key, &batch, group)?,
            value: in_heads(cx, &value, &batch, group)?,
            mask: mask.map(|mask| in_heads(cx, &mask?, &batch, 1)).transpose()?,
            mask_replaces: spelling.fill.is_some(),
            causal: self.causal,
            scale,
            softmax: spelling.softmax,
            order,
        };
        cx.reshape(&cx.backend.attention(&operands)?, &sizes)
    }
}

/// Undoes the broadcasting of all dimensions but the last.
fn compact(x: &Tensor) -> Result<Tensor> {
    let size =
        |dim: usize| if x.strides()[dim] == 0 && dim + 1 < x.rank() { x.sizes()[dim].min(1) } else { x.sizes()[dim] };
    x.as_strided((0..x.rank()).map(size).collect(), x.strides().into(), x.offset())
}

/// Broadcasts to `batch`, but for `group` times fewer heads, and gives the rank and the last stride that the kernel wants.
fn in_heads(cx: &Context, x: &Tensor, batch: &[usize], group: usize) -> Result<Tensor> {
    let (rows, columns) = (x.size(-2)?, x.size(-1)?);
    let x = if columns == 1 || x.strides().last() == Some(&1) { x.clone() } else { cx.contiguous(&compact(x)?)? };
    let (heads, outer) = batch.split_last().map_or((1, batch), |(heads, outer)| (heads / group, outer));
    let sizes: Dims = outer.iter().copied().chain([heads, rows, columns]).collect();
    cx.reshape(&x.expand(&sizes)?, &[outer.iter().product(), heads, rows, columns])
}
