//! Views, and the ops that copy only where PyTorch's do.

use unjit_graph::DType;
use unjit_graph::ops::ViewOp;

use super::einsum::einsum;
use super::{Args, Fact, Family, Input, Layout};
use crate::{
    Context, Dims, Ints, MemoryFormat, Result, Tensor, Value, check_room, checked_numel, to_sizes, wrap_dim, wrap_dims,
};

/// A split past this many pieces is refused, since their headers alone would take gigabytes.
const MOST_PIECES: usize = 1 << 24;
/// What a header and its place in a list take.
const BYTES_PER_PIECE: usize = 224;

impl Family for ViewOp {
    fn run(self, cx: &Context, args: Args) -> Result<Value> {
        let x: &Tensor = args.get(0)?;
        let view = match self {
            ViewOp::View => x.view(&infer_sizes(&args.get::<Ints>(1)?, x.numel())?),
            ViewOp::Reshape => cx.reshape(x, &infer_sizes(&args.get::<Ints>(1)?, x.numel())?),
            ViewOp::Flatten => flatten(cx, x, args.get(1)?, args.get(2)?),
            ViewOp::Unflatten => unflatten(x, args.get(1)?, &args.get::<Ints>(2)?),
            ViewOp::Permute => x.permute(&wrap_dims(&args.get::<Ints>(1)?, x.rank())?),
            ViewOp::Transpose => x.transpose(args.get(1)?, args.get(2)?),
            ViewOp::MoveDims => x.move_dims(&args.get::<Ints>(1)?, &args.get::<Ints>(2)?),
            ViewOp::Squeeze => x.squeeze(args.get::<Option<Ints>>(1)?.as_deref()),
            ViewOp::Unsqueeze => x.unsqueeze(args.get(1)?),
            ViewOp::Expand => expand(x, args.get(1)?),
            ViewOp::Select => x.select(args.get(1)?, args.get(2)?),
            ViewOp::Slice => x.slice(args.get(1)?, args.get(2)?, args.get(3)?, args.get(4)?),
            ViewOp::Narrow => narrow(x, args.get(1)?, args.get(2)?, args.get(3)?),
            ViewOp::Diagonal => x.diagonal(args.get(1)?, args.get(2)?, args.get(3)?),
            ViewOp::Windows => x.windows(args.get(1)?, args.get(2)?, args.get(3)?),
            ViewOp::AsStrided => {
                let offset = args.get::<Option<usize>>(3)?.unwrap_or(x.offset());
                x.as_strided(args.get(1)?, args.get::<Vec<usize>>(2)?.into(), offset)
            }
            ViewOp::Reinterpret => x.reinterpret(args.get(1)?),
            ViewOp::AsReal => x.as_real(),
            ViewOp::AsComplex => x.as_complex(),
            ViewOp::Alias => x.alias(),
            ViewOp::Relabel => einsum(cx, args.get(1)?, vec![x.clone()]),
            ViewOp::Conjugate if x.dtype().is_complex() => x.conjugate(),
            ViewOp::Conjugate => Ok(x.clone()),
            ViewOp::Contiguous => match args.get(1)? {
                format if is_in_format(x, format) => Ok(x.clone()),
                MemoryFormat::Preserve => bail!("contiguous needs a memory format other than preserve_format"),
                format => cx.copy(x, format),
            },
            ViewOp::ToFormat => match args.get(1)? {
                MemoryFormat::Preserve => Ok(x.clone()),
                format if (format != MemoryFormat::Contiguous) == x.suggests_channels_last() => Ok(x.clone()),
                format => cx.copy(x, format),
            },
            ViewOp::To => cx.cast(x, args.get::<Option<DType>>(1)?.unwrap_or(x.dtype())),
            ViewOp::Split => return args.call(cx, split),
            ViewOp::Chunk => return args.call(cx, chunk),
            ViewOp::TensorSplit => return args.call(cx, tensor_split),
            ViewOp::Unbind => {
                let dim = args.get(1)?;
                return pieces(x.size(dim)?, |index| x.select(dim, index as i64));
            }
        };
        view.map(Value::Tensor)
    }

    fn fact(self, inputs: &[Input]) -> Fact {
        use ViewOp::*;
        let (dtype, rank) = (inputs[0].dtype(), inputs[0].rank());
        let rank = match (self, inputs) {
            (To, [_, dtype]) => return Fact::Tensor { dtype: dtype.get(), rank },
            (Reinterpret | AsReal | AsComplex | Relabel, _) => return Fact::Tensor { dtype: None, rank: None },
            (Split | Chunk | TensorSplit | Unbind, _) => return Fact::Something,
            (View | Reshape | Expand | Permute | AsStrided, [_, for_each_dim, ..]) => for_each_dim.length(),
            (Transpose | MoveDims | Slice | Narrow | Alias | Contiguous | ToFormat | Conjugate, _) => rank,
            (Unsqueeze | Windows, _) => rank.map(|rank| rank + 1),
            (Select | Diagonal, _) => rank.and_then(|rank| rank.checked_sub(1)),
            (Unflatten, [_, _, sizes]) => {
                rank.zip(sizes.length()).and_then(|(rank, parts)| (rank + parts).checked_sub(1))
            }
            (Flatten, [_, start, end]) => rank.and_then(|rank| {
                let [start, end] = [start, end].map(|dim| wrap_dim(dim.get()?, rank).ok());
                Some(rank.max(1) - end?.checked_sub(start?)?)
            }),
            _ => None,
        };
        Fact::Tensor { dtype, rank }
    }

    fn layout(self) -> Layout {
        match self {
            ViewOp::AsStrided | ViewOp::AsComplex | ViewOp::Reinterpret => Layout::Reveals,
            ViewOp::View | ViewOp::Reshape | ViewOp::Flatten | ViewOp::ToFormat => {
                Layout::ViewsOrCopies { inherits: true }
            }
            ViewOp::Contiguous => Layout::ViewsOrCopies { inherits: false },
            _ => Layout::Inherits,
        }
    }
}

pub(crate) fn is_in_format(x: &Tensor, format: MemoryFormat) -> bool {
    match format {
        MemoryFormat::Contiguous | MemoryFormat::Preserve => x.is_contiguous(),
        MemoryFormat::ChannelsLast => x.rank() == 4 && x.is_channels_last(),
        MemoryFormat::ChannelsLast3d => x.rank() == 5 && x.is_channels_last(),
    }
}

/// Sizes that hold `numel` elements, with a -1 among them worked out.
pub(crate) fn infer_sizes(ints: &[i64], numel: usize) -> Result<Dims> {
    let refuse = || invalid!("the sizes {ints:?} do not fit {numel} elements");
    let open = ints.iter().position(|&size| size == -1);
    let size = |(dim, &size)| if Some(dim) == open { Ok(1) } else { usize::try_from(size).map_err(|_| refuse()) };
    let mut sizes = ints.iter().enumerate().map(size).collect::<Result<Dims>>()?;
    match (open, checked_numel(&sizes)?) {
        (Some(dim), known @ 1..) if numel.is_multiple_of(known) => sizes[dim] = numel / known,
        (None, known) if known == numel => {}
        _ => return Err(refuse()),
    }
    Ok(sizes)
}

pub(crate) fn flatten(cx: &Context, x: &Tensor, start: i64, end: i64) -> Result<Tensor> {
    let (first, last) = (wrap_dim(start, x.rank())?, wrap_dim(end, x.rank())?);
    ensure!(first <= last, "start_dim {start} comes after end_dim {end}");
    match x.sizes() {
        [] => x.view(&[1]),
        _ if first == last => Ok(x.clone()),
        sizes => {
            let mut flat = Dims::from_slice(sizes);
            flat[first] = sizes[first..=last].iter().product();
            flat.drain(first + 1..=last);
            cx.reshape(x, &flat)
        }
    }
}

fn unflatten(x: &Tensor, dim: i64, parts: &[i64]) -> Result<Tensor> {
    ensure!(!parts.is_empty(), "unflatten needs at least one size");
    let (dim, mut sizes) = (x.dim(dim)?, Dims::from_slice(x.sizes()));
    let parts = infer_sizes(parts, sizes.remove(dim))?;
    sizes.insert_from_slice(dim, &parts);
    x.view(&sizes)
}

fn expand(x: &Tensor, mut sizes: Ints) -> Result<Tensor> {
    for (size, &old) in sizes.iter_mut().rev().zip(x.sizes().iter().rev()) {
        *size = if *size == -1 { old as i64 } else { *size };
    }
    x.expand(&to_sizes(&sizes)?)
}

fn narrow(x: &Tensor, dim: i64, start: i64, length: usize) -> Result<Tensor> {
    let size = x.size(dim)? as i64;
    ensure!((-size..=size).contains(&start), "start {start} is out of range for size {size}");
    x.narrow(x.dim(dim)?, if start < 0 { start + size } else { start } as usize, length)
}

fn pieces(count: usize, mut piece: impl FnMut(usize) -> Result<Tensor>) -> Result<Value> {
    ensure!(count <= MOST_PIECES, "a tensor splits into at most {MOST_PIECES} pieces, not {count}");
    check_room::<[u8; BYTES_PER_PIECE]>("a list of views", count)?;
    let mut list = Vec::with_capacity(count);
    for index in 0..count {
        list.push(Value::Tensor(piece(index)?));
    }
    Ok(Value::List(crate::List::new(list)))
}

/// Consecutive pieces; `length` gives each one's from its index and what is left.
fn consecutive(x: &Tensor, dim: i64, count: usize, length: impl Fn(usize, usize) -> usize) -> Result<Value> {
    let (size, dim, mut start) = (x.size(dim)?, x.dim(dim)?, 0);
    let list = pieces(count, |index| {
        let piece = x.narrow(dim, start, length(index, size - start))?;
        start += piece.sizes()[dim];
        Ok(piece)
    })?;
    ensure!(start == size, "the pieces add up to {start}, and the dimension has size {size}");
    Ok(list)
}

fn split(_: &Context, x: &Tensor, sizes: &Value, dim: i64) -> Result<Value> {
    if let Value::Int(_) = sizes {
        let each: usize = sizes.get()?;
        let count = if each == 0 { 1 } else { x.size(dim)?.div_ceil(each).max(1) };
        return consecutive(x, dim, count, |_, left| each.min(left));
    }
    let sizes: Vec<usize> = sizes.get()?;
    consecutive(x, dim, sizes.len(), |index, _| sizes[index])
}

fn chunk(_: &Context, x: &Tensor, chunks: usize, dim: i64) -> Result<Value> {
    ensure!(chunks > 0, "the number of chunks must be above zero");
    let (size, each) = (x.size(dim)?, x.size(dim)?.div_ceil(chunks));
    consecutive(x, dim, if size == 0 { chunks } else { size.div_ceil(each) }, |_, left| each.min(left))
}

fn tensor_split(cx: &Context, x: &Tensor, at: &Value, dim: i64) -> Result<Value> {
    let indices: Vec<i64> = match at {
        Value::Tensor(at) if at.rank() == 0 => return tensor_split(cx, x, &at.item()?.into(), dim),
        Value::Tensor(at) => {
            ensure!(at.rank() == 1, "the places to split at must be a vector, not {at:?}");
            cx.to_vec(at)?
        }
        Value::Int(_) => {
            let (count, size): (usize, _) = (at.get()?, x.size(dim)?);
            ensure!(count > 0, "the number of sections must be above zero");
            return consecutive(x, dim, count, |index, _| size / count + usize::from(index < size % count));
        }
        list => list.get()?,
    };
    let bound = |index: usize| indices.get(index).copied();
    pieces(indices.len() + 1, |index| x.slice(dim, index.checked_sub(1).and_then(bound), bound(index), 1))
}

/// Whether the view covers its whole input, and is dense if that is.
pub(crate) fn covers_input(op: ViewOp) -> bool {
    use ViewOp::*;
    let regroups = matches!(op, View | Reshape | Flatten | Unflatten | Squeeze | Unsqueeze);
    regroups || matches!(op, Permute | Transpose | MoveDims | Alias | Contiguous | ToFormat | To)
}
