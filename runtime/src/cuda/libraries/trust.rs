//! Before a library runs a kind of task for the first time, it must give our kernels' result on a small one.

use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use unjit_driver::{Element, Epilogue, Library, LibraryActivation, Task};
use unjit_graph::DType;

use crate::backend::{Activation, ConvSettings};
use crate::cuda::Cuda;
use crate::cuda::operands::Operands;
use crate::tensor::with_memory_limit;
use crate::{Dims, Ints, Result, Tensor, channels_last_strides, contiguous_strides, dense_strides};

/// The sums are small whole numbers, which every precision holds. This leaves room for a GELU's rounding.
const TOLERANCE: f32 = 0.01;

/// All that a task has but its sizes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    element: Element,
    precision: Element,
    epilogue: Epilogue,
    form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    Product { is_batch: bool, are_transposed: [bool; 2] },
    Convolution { is_grouped: bool, is_volume: bool },
}

impl Kind {
    fn of(task: &Task) -> Kind {
        let (element, precision, form) = match task {
            Task::Product(p) => {
                let are_transposed = [p.input, p.weight].map(|matrices| matrices.strides[1] != 1);
                (p.element, p.precision, Form::Product { is_batch: p.count > 1, are_transposed })
            }
            Task::Convolution(c) => {
                let is_volume = [c.input[0], c.output[0], c.kernel[0]] != [1; 3];
                (c.element, c.precision, Form::Convolution { is_grouped: c.groups > 1, is_volume })
            }
        };
        Kind { element, precision, epilogue: task.epilogue(), form }
    }

    fn dtype(self) -> DType {
        match self.element {
            Element::F32 => DType::F32,
            Element::F16 => DType::F16,
            Element::BF16 => DType::BF16,
        }
    }
}

/// Whole numbers from -2 to 2 in no pattern. With `has_nan` the first is NaN, which a ReLU must pass on.
fn numbers(sizes: &[usize], has_nan: bool) -> Result<Tensor> {
    let count = sizes.iter().product::<usize>();
    let number = |at: usize| (xxhash_rust::xxh3::xxh3_64_with_seed(&at.to_le_bytes(), count as u64) % 5) as f32 - 2.0;
    Tensor::from_fn(count, |at| if has_nan && at == 0 { f32::NAN } else { number(at) })?.view(sizes)
}

/// The tensors of a small task, in one dtype.
struct Sample {
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    residual: Tensor,
}

impl Sample {
    fn operands(&self, Epilogue { has_bias, has_residual, activation }: Epilogue) -> Operands<'_> {
        Operands {
            input: &self.input,
            weight: &self.weight,
            bias: has_bias.then_some(&self.bias),
            residual: has_residual.then_some(&self.residual),
            activation: activation.map(|activation| match activation {
                LibraryActivation::Relu => Activation::RELU,
                LibraryActivation::GeluTanh => Activation::GeluTanh,
            }),
        }
    }
}

impl Cuda {
    /// A kind with an activation fails in silence, since the same with none is tried next.
    pub(super) fn trusts(&self, task: &Task) -> Result<bool> {
        static VERDICTS: LazyLock<Mutex<FxHashMap<(usize, Kind), bool>>> = LazyLock::new(Mutex::default);

        let kind = Kind::of(task);
        if let Some(&verdict) = VERDICTS.lock().get(&(self.device.ordinal(), kind)) {
            return Ok(verdict);
        }
        let (library, complaint) = with_memory_limit(None, || match kind.form {
            Form::Product { is_batch, are_transposed } => {
                self.try_product(kind, is_batch, are_transposed).map(|complaint| (Library::Blas, complaint))
            }
            Form::Convolution { is_grouped, is_volume } => {
                self.try_convolution(kind, is_grouped, is_volume).map(|complaint| (Library::Dnn, complaint))
            }
        })?;
        if let Some(complaint) = complaint.filter(|_| kind.epilogue.activation.is_none()) {
            library.warn(format_args!("it {complaint} a small {} layer", kind.dtype()));
        }
        VERDICTS.lock().insert((self.device.ordinal(), kind), complaint.is_none());
        Ok(complaint.is_none())
    }

    fn try_product(&self, kind: Kind, is_batch: bool, are_transposed: [bool; 2]) -> Result<Option<&'static str>> {
        let (count, rows, depth, columns) = (1 + usize::from(is_batch), 24, 32, 16);
        let sample = |dtype| -> Result<Sample> {
            let matrices = |sizes: [usize; 3], is_transposed, has_nan| {
                let strides = dense_strides(&sizes, if is_transposed { [1, 2, 0] } else { [2, 1, 0] });
                self.constant_with(&numbers(&sizes, has_nan)?, dtype, strides)
            };
            Ok(Sample {
                input: matrices([count, rows, depth], are_transposed[0], true)?,
                weight: matrices([count, depth, columns], are_transposed[1], false)?,
                bias: self.constant_with(&numbers(&[columns], false)?, dtype, contiguous_strides(&[columns]))?,
                residual: matrices([count, rows, columns], false, false)?,
            })
        };
        let (ours, theirs) = (self.multiply(sample(DType::F32)?.operands(kind.epilogue))?, sample(kind.dtype())?);
        let operands = theirs.operands(kind.epilogue);
        self.complaint(self.product_task(operands), operands, Some(ours))
    }

    fn try_convolution(&self, kind: Kind, is_grouped: bool, is_volume: bool) -> Result<Option<&'static str>> {
        let (groups, axes) = (1 + usize::from(is_grouped), 2 + usize::from(is_volume));
        let sizes = |leading: [usize; 2], lengths: [usize; 3]| -> Dims {
            leading.into_iter().chain(lengths).take(2 + axes).collect()
        };
        let (input, weight) = (sizes([2, 8 * groups], [7, 6, 3]), sizes([16 * groups, 8], [3, 2, 2]));
        let each = |numbers: [i64; 3]| Ints::from_slice(&numbers[..axes]);
        let (stride, padding, dilation) = (each([2, 1, 1]), Some(each([1, 2, 0])), each([1, 2, 1]));
        let shape = ConvSettings { stride, padding, dilation, groups, output_padding: None }.shape(&input, &weight)?;
        let sample = |dtype| -> Result<Sample> {
            let images = |sizes: &[usize], has_nan| {
                self.constant_with(&numbers(sizes, has_nan)?, dtype, channels_last_strides(sizes))
            };
            Ok(Sample {
                input: images(&input, true)?,
                weight: images(&weight, false)?,
                bias: images(&[1, weight[0], 1], false)?,
                residual: images(&shape.sizes, false)?,
            })
        };
        let strides = channels_last_strides(&shape.sizes);
        let ours = self.convolve_plain(sample(DType::F32)?.operands(kind.epilogue), &shape, strides)?;
        let theirs = sample(kind.dtype())?;
        let operands = theirs.operands(kind.epilogue);
        self.complaint(self.convolution_task(operands, &shape), operands, ours)
    }

    /// What the library does wrong, if anything. Its result starts as NaN, which must not show through.
    fn complaint(&self, task: Option<Task>, operands: Operands, ours: Option<Tensor>) -> Result<Option<&'static str>> {
        let Some((task, ours)) = task.zip(ours) else { return Ok(Some("refused")) };
        let nan = Tensor::from_slice(&[f32::NAN], &[])?.expand(ours.sizes())?;
        let theirs = self.copy_with(&nan, operands.input.dtype(), ours.strides().into())?;
        if !self.launch_task(&task, &theirs, operands)? {
            return Ok(Some("refused"));
        }
        let theirs = self.cast(&theirs, DType::F32)?;
        let agree = |(&a, &b): (&f32, &f32)| (a.is_nan() && b.is_nan()) || (a - b).abs() <= TOLERANCE * (1.0 + a.abs());
        let is_right = ours.elements::<f32>()?.iter().zip(theirs.elements()?).all(agree);
        Ok((!is_right).then_some("gave a wrong result for"))
    }
}
