//! Convolutions with cuDNN, with the bias, the residual and a ReLU in the same call.
#![allow(unsafe_code)]

use parking_lot::Mutex;

use super::{Addresses, Convolution, Element, Library, LibraryActivation, Routine};
use crate::library::{Handle, Owned, Wanted, is_off};
use crate::{Error, Result, Stream};

// From `cudnn.h`.
const CHANNELS_LAST: i32 = 1;
const CROSS_CORRELATION: i32 = 1;
const RELU: i32 = 1;
const IDENTITY: i32 = 5;
const PROPAGATE_NAN: i32 = 1;
const TENSOR_CORES: i32 = 1;
const TENSOR_CORES_WITH_CONVERSION: i32 = 2;
/// The implicit product with precomputed indices. It runs channels-last tensors on tensor cores, and no other takes
/// the identity as an activation. cuDNN chooses one of its kernels for each shape.
const ALGORITHM: i32 = 1;

functions! {
    struct Api {
        fn cudnnConvolutionBiasActivationForward(
            handle: Handle, alpha: &f32, x_layout: Handle, x: u64, filter: Handle, weight: u64, settings: Handle,
            algorithm: i32, workspace: u64, workspace_len: usize, beta: &f32, z_layout: Handle, z: u64,
            bias_layout: Handle, bias: u64, activation: Handle, y_layout: Handle, y: u64,
        );
        fn cudnnCreate(handle: &mut Handle);
        fn cudnnCreateActivationDescriptor(activation: &mut Handle);
        fn cudnnCreateConvolutionDescriptor(settings: &mut Handle);
        fn cudnnCreateFilterDescriptor(filter: &mut Handle);
        fn cudnnCreateTensorDescriptor(layout: &mut Handle);
        fn cudnnDestroyActivationDescriptor(activation: Handle);
        fn cudnnDestroyConvolutionDescriptor(settings: Handle);
        fn cudnnDestroyFilterDescriptor(filter: Handle);
        fn cudnnDestroyTensorDescriptor(layout: Handle);
        fn cudnnGetConvolutionForwardWorkspaceSize(
            handle: Handle, x: Handle, filter: Handle, settings: Handle, y: Handle, algorithm: i32, len: &mut usize,
        );
        fn cudnnGetConvolutionNdForwardOutputDim(
            settings: Handle, x: Handle, filter: Handle, rank: i32, sizes: *mut i32,
        );
        fn cudnnSetActivationDescriptor(activation: Handle, mode: i32, nan: i32, bound: f64);
        fn cudnnSetConvolutionGroupCount(settings: Handle, groups: i32);
        fn cudnnSetConvolutionMathType(settings: Handle, math: i32);
        fn cudnnSetConvolutionNdDescriptor(
            settings: Handle, axes: i32, padding: *const i32, stride: *const i32, dilation: *const i32, mode: i32,
            compute_type: i32,
        );
        fn cudnnSetFilterNdDescriptor(filter: Handle, data_type: i32, format: i32, rank: i32, sizes: *const i32);
        fn cudnnSetStream(handle: Handle, stream: Stream);
        fn cudnnSetTensorNdDescriptor(
            layout: Handle, data_type: i32, rank: i32, sizes: *const i32, strides: *const i32,
        );
    }
}

impl Api {
    fn failure(&self, function: &'static str, status: i32) -> Error {
        Error::Failed { function, status: format!("status {status}") }
    }
}

/// `cudnnDataType_t`.
fn data_type(element: Element) -> i32 {
    match element {
        Element::F32 => 0,
        Element::F16 => 2,
        Element::BF16 => 9,
    }
}

/// A convolution's sizes as the library takes them: those of images, unless the first axis is needed.
struct Sizes {
    input: Vec<i32>,
    output: Vec<i32>,
    weight: Vec<i32>,
    bias: Vec<i32>,
    padding: Vec<i32>,
    stride: Vec<i32>,
    dilation: Vec<i32>,
}

impl Sizes {
    /// None if a tensor has too many elements for an int.
    fn of(c: &Convolution) -> Option<Sizes> {
        let skipped = usize::from([c.input[0], c.output[0], c.kernel[0]] == [1; 3]);
        let ints = |leading: &[usize], axes: [usize; 3]| {
            let all = leading.iter().chain(&axes[skipped..]).map(|&number| i32::try_from(number).ok());
            let all: Vec<_> = all.collect::<Option<_>>()?;
            all.iter().try_fold(1i32, |product, &number| product.checked_mul(number)).and(Some(all))
        };
        Some(Sizes {
            input: ints(&[c.images, c.inputs], c.input)?,
            output: ints(&[c.images, c.outputs], c.output)?,
            weight: ints(&[c.outputs, c.inputs / c.groups], c.kernel)?,
            bias: ints(&[1, c.outputs], [1; 3])?,
            padding: ints(&[], c.padding)?,
            stride: ints(&[], c.stride)?,
            dilation: ints(&[], c.dilation)?,
        })
    }
}

pub(super) struct Dnn {
    api: Api,
    /// One thread at a time may use it.
    handle: Mutex<Handle>,
}

impl Dnn {
    pub fn open() -> Result<Option<Dnn>> {
        if is_off(Library::Dnn.switch()) {
            return Ok(None);
        }
        let wanted = Wanted { title: Library::Dnn.title(), stem: "cudnn", versions: &[9], variable: "UNJIT_CUDNN" };
        let Some(library) = wanted.open()? else { return Ok(None) };
        let (api, mut handle) = (Api::of(&library)?, 0);
        // SAFETY: it writes only to `handle`.
        unsafe { call!(api, cudnnCreate(&mut handle)) }?;
        Ok(Some(Dnn { api, handle: Mutex::new(handle) }))
    }

    /// None if the library cannot express it.
    pub fn routine(&'static self, convolution: &Convolution) -> Result<Option<Routine>> {
        let (api, element) = (&self.api, convolution.element);
        let (Some(sizes), Some(activation)) = (Sizes::of(convolution), self.activation(convolution)?) else {
            return Ok(None);
        };
        let [input, output, bias] = [&sizes.input, &sizes.output, &sizes.bias].map(|sizes| self.layout(element, sizes));
        let all = [input?, self.filter(element, &sizes.weight)?, self.settings(convolution, &sizes)?, output?, bias?];
        let ([input, filter, settings, output, _], mut workspace_len) = (all.each_ref().map(|each| each.handle), 0);
        let mut found = vec![0; sizes.output.len()];
        // SAFETY: the descriptors are alive, and the library writes only to `found` and `workspace_len`.
        unsafe {
            let (rank, first) = (found.len() as i32, found.as_mut_ptr());
            call!(api, cudnnGetConvolutionNdForwardOutputDim(settings, input, filter, rank, first))?;
            // As when the padding "same" is larger on one side.
            if found != sizes.output {
                return Ok(None);
            }
            let (handle, len) = (self.handle.lock(), &mut workspace_len);
            call!(
                api,
                cudnnGetConvolutionForwardWorkspaceSize(*handle, input, filter, settings, output, ALGORITHM, len)
            )?;
        }

        let launcher = move |stream, addresses: &Addresses, workspace| {
            let (handle, (addend, beta)) = (self.handle.lock(), addresses.addend());
            let ([input, filter, settings, output, bias], activation) =
                (all.each_ref().map(|each| each.handle), &activation);
            // SAFETY: the launcher's caller vouches for the addresses, and the two factors are read before it returns.
            unsafe {
                call!(api, cudnnSetStream(*handle, stream))?;
                let launched = call!(
                    api,
                    cudnnConvolutionBiasActivationForward(
                        *handle,
                        &1.0,
                        input,
                        addresses.input,
                        filter,
                        addresses.weight,
                        settings,
                        ALGORITHM,
                        workspace,
                        workspace_len,
                        &beta,
                        output,
                        addend,
                        bias,
                        addresses.bias,
                        activation.handle,
                        output,
                        addresses.result,
                    )
                );
                // The handle must not keep a caller's stream, which may be destroyed.
                launched.and(call!(api, cudnnSetStream(*handle, Stream::DEFAULT)))
            }
        };
        Ok(Some(Routine { workspace_len, launcher: Box::new(launcher) }))
    }

    fn layout(&self, element: Element, sizes: &[i32]) -> Result<Owned> {
        let (api, rank) = (&self.api, sizes.len());
        let (mut strides, mut step) = (vec![0; rank], 1);
        for dim in [1].into_iter().chain((2..rank).rev()).chain([0]) {
            (strides[dim], step) = (step, step * sizes[dim]);
        }
        // SAFETY: both lists have `rank` numbers.
        unsafe {
            let create = |handle: &mut Handle| call!(api, cudnnCreateTensorDescriptor(handle));
            let layout = Owned::new(api.cudnnDestroyTensorDescriptor, create)?;
            let (sizes, strides) = (sizes.as_ptr(), strides.as_ptr());
            call!(api, cudnnSetTensorNdDescriptor(layout.handle, data_type(element), rank as i32, sizes, strides))?;
            Ok(layout)
        }
    }

    fn filter(&self, element: Element, sizes: &[i32]) -> Result<Owned> {
        let (api, rank) = (&self.api, sizes.len() as i32);
        // SAFETY: the list has `rank` numbers.
        unsafe {
            let create = |handle: &mut Handle| call!(api, cudnnCreateFilterDescriptor(handle));
            let filter = Owned::new(api.cudnnDestroyFilterDescriptor, create)?;
            call!(
                api,
                cudnnSetFilterNdDescriptor(filter.handle, data_type(element), CHANNELS_LAST, rank, sizes.as_ptr())
            )?;
            Ok(filter)
        }
    }

    fn settings(&self, convolution: &Convolution, sizes: &Sizes) -> Result<Owned> {
        let (api, axes, sums) = (&self.api, sizes.stride.len() as i32, data_type(Element::F32));
        let [padding, stride, dilation] = [&sizes.padding, &sizes.stride, &sizes.dilation].map(|list| list.as_ptr());
        // The default lets float32 run as TF32, and the conversion is to float16.
        let math = match (convolution.element, convolution.precision) {
            (Element::F32, Element::F16) => TENSOR_CORES_WITH_CONVERSION,
            (Element::F32, _) => 0,
            _ => TENSOR_CORES,
        };
        // SAFETY: each list has a number for each axis.
        unsafe {
            let create = |handle: &mut Handle| call!(api, cudnnCreateConvolutionDescriptor(handle));
            let settings = Owned::new(api.cudnnDestroyConvolutionDescriptor, create)?;
            let handle = settings.handle;
            call!(
                api,
                cudnnSetConvolutionNdDescriptor(handle, axes, padding, stride, dilation, CROSS_CORRELATION, sums)
            )?;
            call!(api, cudnnSetConvolutionGroupCount(handle, convolution.groups as i32))?;
            call!(api, cudnnSetConvolutionMathType(handle, math))?;
            Ok(settings)
        }
    }

    fn activation(&self, convolution: &Convolution) -> Result<Option<Owned>> {
        let mode = match convolution.epilogue.activation {
            None => IDENTITY,
            Some(LibraryActivation::Relu) => RELU,
            Some(LibraryActivation::GeluTanh) => return Ok(None),
        };
        let api = &self.api;
        // SAFETY: these take only numbers, and the place for the handle.
        unsafe {
            let create = |handle: &mut Handle| call!(api, cudnnCreateActivationDescriptor(handle));
            let activation = Owned::new(api.cudnnDestroyActivationDescriptor, create)?;
            call!(api, cudnnSetActivationDescriptor(activation.handle, mode, PROPAGATE_NAN, 0.0))?;
            Ok(Some(activation))
        }
    }
}
