//! Pooling: which inputs each output covers.

use unjit_graph::DType;
use unjit_graph::ops::PoolOp;
use unjit_kernels::pooling::{Pooling, Reduction, Span};
use unjit_kernels::window::Axis;

use super::{Args, Fact, Family, Input};
use crate::backend::per_axis;
use crate::{Context, Dims, Error, ErrorKind, Ints, Result, Tensor, Value, checked_numel};

impl Family for PoolOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        let (x, rank): (&Tensor, usize) = (args.get(0)?, args.get(1)?);
        // Which of PyTorch's kernels keep channels last. A signal is pooled as an image of one row.
        let lay_out = |result: Tensor| match (rank, self) {
            _ if x.rank() != rank + 2 => cx.contiguous(&result),
            (2, _) | (3, PoolOp::Max | PoolOp::MaxWithIndices) => cx.laid_out_like(result, &[x]),
            (1, _) if self != PoolOp::Max => cx.laid_out_like(result.unsqueeze(2)?, &[&x.unsqueeze(2)?])?.select(2, 0),
            _ => cx.contiguous(&result),
        };
        match pool(cx, self, args)? {
            (values, None) => Ok(lay_out(values)?.into()),
            (values, Some(indices)) => Ok((lay_out(values)?, lay_out(indices)?).into()),
        }
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        match (self, inputs) {
            (PoolOp::Max | PoolOp::Average | PoolOp::AdaptiveAverage, [x, ..]) => x.alike(),
            _ => Fact::Unknown,
        }
    }
}

/// The values and, if the op gives them, their indices, in any layout.
pub(crate) fn pool(cx: &Context, op: PoolOp, args: Args) -> Result<(Tensor, Option<Tensor>)> {
    let (x, rank): (&Tensor, usize) = (args.get(0)?, args.get(1)?);
    let fits = (1..=3).contains(&rank) && (rank + 1..=rank + 2).contains(&x.rank());
    ensure!(fits, "pooling over {rank} dimensions needs one or two more than that, unlike {x:?}");
    let is_adaptive = matches!(op, PoolOp::AdaptiveAverage);
    ensure!(is_adaptive || x.sizes()[x.rank() - rank - 1] > 0, "{x:?} has no channels to pool");
    if x.rank() == rank + 1 {
        let batched = Value::from(x.unsqueeze(0)?);
        let values: Vec<_> = std::iter::once(&batched).chain(args.values[1..].iter().copied()).collect();
        let (values, indices) = pool(cx, op, Args { values: &values, names: args.names })?;
        return Ok((values.select(0, 0)?, indices.map(|indices| indices.select(0, 0)).transpose()?));
    }
    ensure!(x.dtype().is_float() || x.dtype().is_integral() && x.dtype() != DType::Bool, "{x:?} cannot be pooled");
    // PyTorch takes this for a mean, which needs no elements.
    if is_adaptive && x.numel() == 0 && rank > 1 && args.get::<Ints>(2)?.iter().all(|&size| size == 1) {
        return Ok((cx.mean(x, &(2..x.rank()).collect::<Dims>(), true)?, None));
    }
    let (rules, sizes) = rules(op, args, x)?;
    let has_indices = matches!(op, PoolOp::MaxWithIndices | PoolOp::AdaptiveMax | PoolOp::FractionalMax);
    if checked_numel(&sizes)? == 0 {
        return Ok((cx.empty(&sizes, x.dtype())?, has_indices.then(|| cx.empty(&sizes, DType::I64)).transpose()?));
    }
    if has_indices {
        let (values, indices) = match op {
            PoolOp::FractionalMax => fractional(cx, x, &rules, &sizes, args.get(4)?)?,
            _ => cx.backend.max_pool_with_indices(x, &pooling(&rules, |_, rule, at| rule.span(at))?, &sizes)?,
        };
        return Ok((values, Some(indices)));
    }
    let reduction = if op == PoolOp::Max { Reduction::Max } else { Reduction::Average };
    Ok((cx.backend.pool(x, &pooling(&rules, |_, rule, at| rule.span(at))?, reduction, &sizes)?, None))
}

/// The rule of each pooled axis of a batch, and the sizes of the result.
fn rules(op: PoolOp, args: Args, x: &Tensor) -> Result<(smallvec::SmallVec<[Rule; 3]>, Dims)> {
    let rank = x.rank() - 2;
    ensure!(!x.sizes()[2..].contains(&0), "the pooled dimensions of {x:?} cannot be empty");
    let rules = (0..rank).map(|axis| Rule::new(op, args, rank, axis, x.sizes()[axis + 2]));
    let rules = rules.collect::<Result<smallvec::SmallVec<[_; 3]>>>()?;
    let sizes = x.sizes()[..2].iter().copied().chain(rules.iter().map(|rule| rule.axis.output)).collect();
    Ok((rules, sizes))
}

/// The windows of an op over a batch, and the sizes of the result.
pub(super) fn windows(op: PoolOp, args: Args, x: &Tensor) -> Result<(Pooling, Dims)> {
    let (rules, sizes) = rules(op, args, x)?;
    checked_numel(&sizes)?;
    Ok((pooling(&rules, |_, rule, at| rule.span(at))?, sizes))
}

/// How the windows lie along one axis.
struct Rule {
    axis: Axis,
    divisor: Divisor,
    adaptive: bool,
}

enum Divisor {
    Inputs,
    InputsAndPadding,
    Fixed(f64),
}

impl Rule {
    fn new(op: PoolOp, args: Args, rank: usize, index: usize, input: usize) -> Result<Rule> {
        let setting = |at: usize, least| per_axis(args.names[at], &args.get::<Ints>(at)?, rank, index, least);
        let (mut axis, mut divisor) = (Axis { input, ..Axis::UNIT }, Divisor::Inputs);
        let adaptive = matches!(op, PoolOp::AdaptiveAverage | PoolOp::AdaptiveMax);
        if adaptive {
            axis.output = setting(2, 0)?;
        } else if op == PoolOp::FractionalMax {
            (axis.kernel, axis.output) = (setting(2, 1)?, setting(3, 0)?);
            ensure!(
                axis.output + axis.kernel <= input + 1,
                "{} windows of {} do not fit in {input}",
                axis.output,
                axis.kernel
            );
        } else {
            (axis.kernel, axis.padding) = (setting(2, 1)?, setting(4, 0)?);
            axis.stride = if args.get::<Ints>(3)?.is_empty() { axis.kernel } else { setting(3, 1)? };
            if op == PoolOp::Average {
                divisor = match args.get::<Option<i64>>(7)? {
                    Some(0) => bail!("an average's divisor cannot be zero"),
                    Some(fixed) => Divisor::Fixed(if index == 0 { fixed as f64 } else { 1.0 }),
                    None if args.get(6)? => Divisor::InputsAndPadding,
                    None => Divisor::Inputs,
                };
            } else {
                axis.dilation = setting(5, 1)?;
            }
            axis.output = sliding_outputs(&axis, args.get(if op == PoolOp::Average { 5 } else { 6 })?)?;
        }
        Ok(Rule { axis, divisor, adaptive })
    }

    fn span(&self, output: usize) -> Span {
        let axis = &self.axis;
        let (start, count) = if self.adaptive {
            let (scaled, outputs) = (output as u128 * axis.input as u128, axis.output as u128);
            let start = (scaled / outputs) as usize;
            (start, (scaled + axis.input as u128).div_ceil(outputs) as usize - start)
        } else {
            let taps = axis.taps(output);
            (if taps.is_empty() { 0 } else { axis.source(output, taps.start) }, taps.len())
        };
        let divisor = match self.divisor {
            Divisor::Inputs => count as f64,
            Divisor::InputsAndPadding => axis.kernel.min(axis.input + 2 * axis.padding - output * axis.stride) as f64,
            Divisor::Fixed(divisor) => divisor,
        };
        Span { start, count, step: axis.dilation, divisor }
    }
}

/// Rounding up adds a last window that overhangs the padding, if it starts before the input ends.
fn sliding_outputs(axis: &Axis, round_up: bool) -> Result<usize> {
    let Axis { input, kernel, stride, dilation, padding, .. } = *axis;
    ensure!(padding <= kernel / 2, "the padding {padding} is more than half of the kernel's size {kernel}");
    let (reach, room) = ((kernel - 1) * dilation + 1, input + 2 * padding + if round_up { stride - 1 } else { 0 });
    ensure!(room >= reach, "a window that spans {reach} does not fit in a padded input of {}", input + 2 * padding);
    let last = (room - reach) / stride;
    Ok(if round_up && last * stride >= input + padding { last } else { last + 1 })
}

/// `span(axis, rule, output)` gives each window.
fn pooling(rules: &[Rule], span: impl Fn(usize, &Rule, usize) -> Span) -> Result<Pooling> {
    let mut pooling = Pooling { input: [1; 3], spans: Default::default() };
    let missing = 3 - rules.len();
    pooling.spans[..missing].fill(vec![Span::UNIT]);
    for (axis, rule) in rules.iter().enumerate() {
        let spans = &mut pooling.spans[missing + axis];
        spans
            .try_reserve_exact(rule.axis.output)
            .map_err(|_| Error::new(ErrorKind::OutOfMemory, "the pooled size is too large"))?;
        spans.extend((0..rule.axis.output).map(|output| span(axis, rule, output)));
        pooling.input[missing + axis] = rule.axis.input;
    }
    Ok(pooling)
}

/// Each channel has windows of its own.
fn fractional(cx: &Context, x: &Tensor, rules: &[Rule], sizes: &[usize], samples: &Tensor) -> Result<(Tensor, Tensor)> {
    let (rank, channels) = (rules.len(), sizes[1]);
    let suits = samples.rank() == 3 && samples.sizes()[0] >= sizes[0] && samples.sizes()[1..] == [channels, rank];
    ensure!(suits, "the random samples {samples:?} do not suit {x:?}");
    let samples = cx.to_vec::<f64>(samples)?;
    ensure!(samples.iter().all(|sample| (0.0..1.0).contains(sample)), "the random samples must lie in [0, 1)");
    let round = |value: f64| if x.dtype() == DType::F64 { value } else { f64::from(value as f32) };
    let (values, indices) = (cx.empty(sizes, x.dtype())?, cx.empty(sizes, DType::I64)?);
    for (plane, samples) in samples.chunks_exact(rank).take(sizes[0] * channels).enumerate() {
        let span = |index: usize, rule: &Rule, output: usize| {
            // In two dimensions, PyTorch reads the width's sample first.
            let (axis, sample) = (&rule.axis, samples[if rank == 2 { 1 - index } else { index }]);
            let last = axis.input - axis.kernel;
            let at = |position: f64| round(round(position) * round(last as f64 / (axis.output - 1) as f64)) as usize;
            let start =
                if output + 1 == axis.output { last } else { (at(output as f64 + sample) - at(sample)).min(last) };
            Span { start, count: axis.kernel, ..Span::UNIT }
        };
        let part = |whole: &Tensor| whole.narrow(0, plane / channels, 1)?.narrow(1, plane % channels, 1);
        let pooled = cx.backend.max_pool_with_indices(&part(x)?, &pooling(rules, span)?, part(&values)?.sizes())?;
        cx.write(&part(&values)?, &pooled.0)?;
        cx.write(&part(&indices)?, &pooled.1)?;
    }
    Ok((values, indices))
}
