//! Gathers and scatters. An index that is out of range reads zero and writes nothing, and fails the call later.

use smallvec::smallvec;
use unjit_graph::DType;

use super::Cuda;
use super::copy::{COPY, copy_variant};
use super::launch::{MOST_AXES, Out, fits, items};
use super::source::Source;
use crate::backend::{Combine, CopyKernels, IndexKernels, Indices, ReduceKernels, Scan, Selection, SortKernels};
use crate::tensor::Walk;
use crate::{Dims, Result, Tensor, contiguous_strides, memory_order};

/// Checking more indices would take the host longer than a wait does.
const MOST_CHECKED_ON_HOST: usize = 4096;

const RUNS: &str = include_str!("kernels/runs.cu");

pub(super) static LOCATE: Source =
    Source { name: "locate", files: &[include_str!("kernels/locate.cu")], variants: &[] };

pub(super) static TAKE: Source =
    Source { name: "take", files: &[RUNS, include_str!("kernels/take.cu")], variants: COPY.variants };

pub(super) static COMBINE: Source = Source {
    name: "combine",
    files: &[RUNS, include_str!("kernels/combine.cu")],
    variants: &[
        "T=u8",
        "T=i8",
        "T=i16",
        "T=i32",
        "T=i64",
        "T=Half",
        "T=Brain",
        "T=float",
        "T=double",
        "T=Complex<float>",
        "T=Complex<double>",
    ],
};

impl IndexKernels for Cuda {
    fn locate(&self, sizes: &[usize], indices: &[Indices], wrap: bool) -> Result<Tensor> {
        let walk_of = |each: &Indices| Walk::new(sizes, [each.indices.strides()]);
        // A lone number is most often on the host, which can check it at once.
        let is_at_hand = sizes.is_empty() && indices.iter().all(|each| each.indices.is_on_host());
        if indices.is_empty() || is_at_hand || indices.iter().any(|each| each.size == 0 || !fits(&walk_of(each))) {
            return self.host.locate(sizes, indices, wrap);
        }
        let (offsets, kernel) = (self.output(DType::I64, sizes)?, self.kernel(&LOCATE, "", "locate")?);
        // Indices that the host has found to be right cannot fail, so the call need not wait to hear of it.
        let (count, is_on_host) = (offsets.numel(), indices.iter().all(|each| each.indices.is_on_host()));
        let are_right = is_on_host && count <= MOST_CHECKED_ON_HOST && self.host.locate(sizes, indices, wrap).is_ok();
        let fault = (!are_right).then(|| self.fault_word()).transpose()?;
        for (number, each) in indices.iter().enumerate() {
            let (Indices { indices, size, stride }, is_first) = (each, number == 0);
            self.launch(
                kernel,
                items(count),
                &[
                    &Out(&offsets),
                    indices,
                    &walk_of(each),
                    size,
                    stride,
                    &wrap,
                    &is_first,
                    &fault.as_ref().map(Out),
                    &count,
                ],
            )?;
        }
        Ok(offsets)
    }

    fn take(&self, x: &Tensor, selection: &Selection, strides: Dims) -> Result<Tensor> {
        let Selection { sizes, offsets, .. } = selection;
        let walk =
            Walk::in_order(sizes, [&selection.strides, &selection.offset_strides], memory_order(sizes, &strides));
        if !fits(&walk) {
            return self.host.take(x, selection, strides);
        }
        let (out, kernel) =
            (self.output_with(x.dtype(), sizes, strides)?, self.kernel(&TAKE, copy_variant(x.dtype()), "take")?);
        self.launch(kernel, items(out.numel()), &[&Out(&out), x, offsets, &walk, &out.numel()])?;
        Ok(out)
    }

    fn put(&self, target: &Tensor, selection: &Selection, source: &Tensor, reduction: Combine) -> Result<()> {
        if selection.sizes.contains(&0) {
            Ok(())
        } else if target.is_written_on_host() || selection.sizes.iter().filter(|&&size| size > 1).count() >= MOST_AXES {
            self.host.put(target, selection, source, reduction)
        } else if may_overlap_itself(target) {
            self.put_in_runs(target, &self.list_places(selection)?, source, reduction)
        } else {
            self.put_in_runs(target, selection, source, reduction)
        }
    }

    fn nonzero(&self, mask: &Tensor) -> Result<Tensor> {
        let (count, rank) = (mask.numel(), mask.rank());
        if count == 0 || rank == 0 {
            return self.host.nonzero(mask);
        }
        let totals = self.scan(Scan::Sum, &self.contiguous_as(mask, DType::I64)?.view(&[count])?, 0)?;
        // A copy, so that only this one number crosses to the host.
        let found = self.output(DType::I64, &[1])?;
        self.copy(&found, &totals.narrow(0, count - 1, 1)?)?;
        let coordinates = self.output(DType::I64, &[found.item()?.to::<i64>() as usize, rank])?;
        let (kernel, sizes) = (self.kernel(&LOCATE, "", "list_coordinates")?, self.table_of(mask.sizes())?);
        self.launch(kernel, items(count), &[&Out(&coordinates), &totals, &sizes, &rank, &count])?;
        Ok(coordinates)
    }
}

/// Whether two elements may share memory, other than along a dimension of stride 0.
fn may_overlap_itself(x: &Tensor) -> bool {
    let mut axes: Vec<_> =
        x.strides().iter().zip(x.sizes()).filter(|&(&stride, &size)| stride > 0 && size > 1).collect();
    axes.sort_unstable();
    let widen = |last: usize, &(&stride, &size): &(&usize, &usize)| (stride > last).then(|| last + stride * (size - 1));
    axes.iter().try_fold(0, widen).is_none()
}

fn combination(dtype: DType, reduction: Combine) -> Result<(&'static str, Combine)> {
    let variant = match dtype {
        DType::Bool if reduction == Combine::Sum => return Ok(("T=u8", Combine::Max)),
        DType::Bool | DType::U8 => "T=u8",
        DType::I8 => "T=i8",
        DType::I16 => "T=i16",
        DType::I32 => "T=i32",
        DType::I64 => "T=i64",
        DType::F16 => "T=Half",
        DType::BF16 => "T=Brain",
        DType::F32 => "T=float",
        DType::F64 => "T=double",
        DType::C64 => "T=Complex<float>",
        DType::C128 => "T=Complex<double>",
        _ => unsupported!("a scatter that combines {dtype} elements"),
    };
    Ok((variant, reduction))
}

impl Cuda {
    /// The same selection, with all of each place in its offsets.
    fn list_places(&self, Selection { sizes, strides, offsets, offset_strides }: &Selection) -> Result<Selection> {
        let (places, walk) = (self.output(DType::I64, sizes)?, Walk::new(sizes, [strides, offset_strides]));
        let (kernel, count) = (self.kernel(&LOCATE, "", "list_places")?, places.numel());
        self.launch(kernel, items(count), &[&Out(&places), offsets, &walk, &count])?;
        let (strides, offset_strides) = (smallvec![0; sizes.len()], contiguous_strides(sizes));
        Ok(Selection { sizes: sizes.clone(), strides, offsets: places, offset_strides })
    }

    /// Elements can meet only along the dimensions that the selection has no stride for, which together make a line.
    /// Of the others, the outer ones have a line of offsets each, and the inner ones share theirs.
    fn put_in_runs(&self, target: &Tensor, selection: &Selection, source: &Tensor, reduction: Combine) -> Result<()> {
        let Selection { sizes, strides, offsets, offset_strides } = selection;
        let (line, others): (Vec<_>, Vec<_>) = (0..sizes.len()).partition(|&dim| strides[dim] == 0);
        let (inner, outer): (Vec<_>, Vec<_>) = others.iter().partition(|&&dim| offset_strides[dim] == 0);
        let pick = |of: &[usize], dims: &[usize]| -> Dims { dims.iter().map(|&dim| of[dim]).collect() };
        let along_line = Walk::new(&pick(sizes, &line), [&pick(source.strides(), &line)]);

        let (len, dims) = (along_line.len(), [&outer[..], &line].concat());
        let lines = offsets.as_strided(pick(sizes, &dims), pick(offset_strides, &dims), offsets.offset())?;
        let lines = self.contiguous_as(&lines, DType::I64)?.view(&[&pick(sizes, &outer)[..], &[len]].concat())?;
        let order = (len > 1).then(|| self.argsort(&lines, len, false)).transpose()?;

        let around = |of: &[usize], middle| [&pick(of, &outer)[..], &[middle], &pick(of, &inner)].concat();
        let (mut starts, ranks) = (around(&vec![0; sizes.len()], 0), around(&vec![0; sizes.len()], 1));
        starts[..outer.len()].copy_from_slice(&lines.strides()[..outer.len()]);
        let elements =
            Walk::new(&around(sizes, len), [&around(strides, 0), &around(source.strides(), 0), &starts, &ranks]);
        let (count, out) = (elements.len(), Out(target));
        if reduction == Combine::Replace {
            let kernel = self.kernel(&TAKE, copy_variant(target.dtype()), "put")?;
            return self.launch(
                kernel,
                items(count),
                &[&out, source, &elements, &along_line, &len, &lines, &order, &count],
            );
        }
        let (variant, how) = combination(target.dtype(), reduction)?;
        let (kernel, how) = (self.kernel(&COMBINE, variant, "combine_runs")?, how as i32);
        self.launch(kernel, items(count), &[&out, source, &elements, &along_line, &len, &lines, &order, &how, &count])
    }
}
