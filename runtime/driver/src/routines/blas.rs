//! Matrix products with cuBLASLt. Its matrices are column-major, so it is asked for the transpose of the result: the
//! product of the transposes, in the other order.
#![allow(unsafe_code)]

use std::ffi::c_void;

use parking_lot::Mutex;

use super::{ALIGNMENT, Addresses, Element, Library, LibraryActivation, Matrices, Product, Routine};
use crate::library::{Handle, Owned, Wanted, is_off};
use crate::{Error, Result, Stream};

/// What NVIDIA advises for its largest GPUs.
const MOST_WORKSPACE: u64 = 32 << 20;

// Attributes of a product, of a layout and of a preference, from `cublasLt.h`.
const TRANSPOSE_FIRST: i32 = 3;
const TRANSPOSE_SECOND: i32 = 4;
const EPILOGUE: i32 = 7;
const BIAS_POINTER: i32 = 8;
const BATCH_COUNT: i32 = 5;
const BATCH_STEP: i32 = 6;
const WORKSPACE_LIMIT: i32 = 1;
const REDUCTION_SCHEMES: i32 = 3;
const ALIGNMENTS: [i32; 4] = [5, 6, 7, 8];

/// Partial sums stay in float32, and are added in a fixed order.
const REDUCE_IN_COMPUTE_TYPE: u32 = 2;

type Algorithm = [u64; 8];

/// `cublasLtMatmulHeuristicResult_t`.
#[derive(Default)]
#[repr(C)]
struct Suggestion {
    algorithm: Algorithm,
    workspace_len: usize,
    status: i32,
    unused: [i32; 5],
}

type Setter = unsafe extern "C" fn(Handle, i32, *const c_void, usize) -> i32;

functions! {
    struct Api {
        fn cublasLtCreate(handle: &mut Handle);
        fn cublasLtMatmul(
            handle: Handle, product: Handle, alpha: &f32, a: u64, a_layout: Handle, b: u64, b_layout: Handle,
            beta: &f32, c: u64, c_layout: Handle, d: u64, d_layout: Handle,
            algorithm: &Algorithm, workspace: u64, workspace_len: usize, stream: Stream,
        );
        fn cublasLtMatmulAlgoGetHeuristic(
            handle: Handle, product: Handle, a: Handle, b: Handle, c: Handle, d: Handle, preference: Handle,
            wanted: i32, suggestions: &mut Suggestion, found: &mut i32,
        );
        fn cublasLtMatmulDescCreate(product: &mut Handle, compute_type: i32, scale_type: i32);
        fn cublasLtMatmulDescDestroy(product: Handle);
        fn cublasLtMatmulDescSetAttribute(product: Handle, attribute: i32, value: *const c_void, len: usize);
        fn cublasLtMatmulPreferenceCreate(preference: &mut Handle);
        fn cublasLtMatmulPreferenceDestroy(preference: Handle);
        fn cublasLtMatmulPreferenceSetAttribute(preference: Handle, attribute: i32, value: *const c_void, len: usize);
        fn cublasLtMatrixLayoutCreate(layout: &mut Handle, data_type: i32, rows: u64, columns: u64, leading: i64);
        fn cublasLtMatrixLayoutDestroy(layout: Handle);
        fn cublasLtMatrixLayoutSetAttribute(layout: Handle, attribute: i32, value: *const c_void, len: usize);
    }
}

impl Api {
    fn failure(&self, function: &'static str, status: i32) -> Error {
        Error::Failed { function, status: format!("status {status}") }
    }

    fn set<T: Copy>(&self, setter: Setter, descriptor: &Owned, attribute: i32, value: T) -> Result<()> {
        // SAFETY: the library checks the length against the attribute's, and copies the value.
        match unsafe { setter(descriptor.handle, attribute, (&raw const value).cast(), size_of::<T>()) } {
            0 => Ok(()),
            status => Err(self.failure("setting an attribute of cuBLASLt", status)),
        }
    }
}

/// `cudaDataType`.
fn data_type(element: Element) -> i32 {
    match element {
        Element::F32 => 0,
        Element::F16 => 2,
        Element::BF16 => 14,
    }
}

/// `cublasComputeType_t`.
fn compute_type(product: &Product) -> i32 {
    match (product.element, product.precision) {
        (Element::F32, Element::F16) => 74,
        (Element::F32, Element::BF16) => 75,
        _ => 68,
    }
}

/// `cublasLtEpilogue_t`.
fn epilogue(product: &Product) -> u32 {
    let activation = match product.epilogue.activation {
        None => 0,
        Some(LibraryActivation::Relu) => 2,
        Some(LibraryActivation::GeluTanh) => 32,
    };
    (activation | if product.epilogue.has_bias { 4 } else { 0 }).max(1)
}

/// The transposes of some [`Matrices`], as the library reads them.
struct ColumnMajor {
    /// Whether what is in memory must be transposed to give them.
    is_transposed: bool,
    /// Those of what is in memory.
    sizes: [usize; 2],
    leading: usize,
    step: usize,
}

impl ColumnMajor {
    /// None if neither the rows nor the columns are contiguous.
    fn of(Matrices { sizes: [rows, columns], strides, step }: Matrices) -> Option<ColumnMajor> {
        let (is_transposed, sizes, leading) = match strides {
            [_, 1] if rows == 1 => (false, [columns, rows], columns),
            [leading, 1] if leading >= columns => (false, [columns, rows], leading),
            [1, leading] if leading >= rows => (true, [rows, columns], leading),
            _ => return None,
        };
        Some(ColumnMajor { is_transposed, sizes, leading, step })
    }
}

pub(super) struct Blas {
    api: Api,
    handle: Handle,
}

impl Blas {
    /// `cuda` is the driver's major version. `UNJIT_CUBLAS` may also name libcublas, which links this library.
    pub fn open(cuda: i32) -> Result<Option<Blas>> {
        let (title, switch) = (Library::Blas.title(), Library::Blas.switch());
        if is_off(switch) {
            return Ok(None);
        }
        let Some(library) =
            Wanted { title, stem: "cublasLt", versions: &[cuda, 12], variable: "UNJIT_CUBLAS" }.open()?
        else {
            let is_demanded = std::env::var_os(switch).is_some_and(|setting| setting == "on");
            return if is_demanded { Err(Error::NoBlas) } else { Ok(None) };
        };
        let (api, mut handle) = (Api::of(&library)?, 0);
        // SAFETY: it writes only to `handle`.
        unsafe { call!(api, cublasLtCreate(&mut handle)) }?;
        Ok(Some(Blas { api, handle }))
    }

    /// None if the library has no algorithm for it.
    pub fn routine(&'static self, product: &Product) -> Result<Option<Routine>> {
        let (api, [rows, _], [_, columns]) = (&self.api, product.input.sizes, product.weight.sizes);
        let result = Matrices { sizes: [rows, columns], strides: [columns, 1], step: rows * columns };
        let ([Some(first), Some(second), Some(result)], Ok(count)) =
            ([product.weight, product.input, result].map(ColumnMajor::of), i32::try_from(product.count))
        else {
            return Ok(None);
        };
        let description = self.describe(product, [first.is_transposed, second.is_transposed])?;
        let [first, second, result] = [first, second, result].map(|each| self.layout(product.element, count, each));
        let layouts = [first?, second?, result?];
        let Some(Suggestion { algorithm, workspace_len, .. }) = self.suggestion(&description, &layouts)? else {
            return Ok(None);
        };

        // The bias is part of the description, so two threads cannot share that.
        let description = Mutex::new(description);
        let launcher = move |stream, addresses: &Addresses, workspace| {
            let (description, [first, second, result]) =
                (description.lock(), layouts.each_ref().map(|each| each.handle));
            let (&Addresses { input, weight, bias, .. }, (addend, beta)) = (addresses, addresses.addend());
            api.set(api.cublasLtMatmulDescSetAttribute, &description, BIAS_POINTER, bias)?;
            // SAFETY: the launcher's caller vouches for the addresses, and the two factors are read before it returns.
            unsafe {
                call!(
                    api,
                    cublasLtMatmul(
                        self.handle,
                        description.handle,
                        &1.0,
                        weight,
                        first,
                        input,
                        second,
                        &beta,
                        addend,
                        result,
                        addresses.result,
                        result,
                        &algorithm,
                        workspace,
                        workspace_len,
                        stream,
                    )
                )
            }
        };
        Ok(Some(Routine { workspace_len, launcher: Box::new(launcher) }))
    }

    fn describe(&self, product: &Product, [transposes_first, transposes_second]: [bool; 2]) -> Result<Owned> {
        let (api, setter) = (&self.api, self.api.cublasLtMatmulDescSetAttribute);
        // SAFETY: it writes only to `handle`.
        let description = Owned::new(api.cublasLtMatmulDescDestroy, |handle| unsafe {
            call!(api, cublasLtMatmulDescCreate(handle, compute_type(product), data_type(Element::F32)))
        })?;
        api.set(setter, &description, TRANSPOSE_FIRST, i32::from(transposes_first))?;
        api.set(setter, &description, TRANSPOSE_SECOND, i32::from(transposes_second))?;
        api.set(setter, &description, EPILOGUE, epilogue(product))?;
        // The choice of an algorithm looks only at this address's alignment.
        api.set(setter, &description, BIAS_POINTER, if product.epilogue.has_bias { ALIGNMENT } else { 0 })?;
        Ok(description)
    }

    fn layout(&self, element: Element, count: i32, matrices: ColumnMajor) -> Result<Owned> {
        let (api, [rows, columns]) = (&self.api, matrices.sizes.map(|size| size as u64));
        // SAFETY: it writes only to `handle`.
        let layout = Owned::new(api.cublasLtMatrixLayoutDestroy, |handle| unsafe {
            call!(api, cublasLtMatrixLayoutCreate(handle, data_type(element), rows, columns, matrices.leading as i64))
        })?;
        if count > 1 {
            api.set(api.cublasLtMatrixLayoutSetAttribute, &layout, BATCH_COUNT, count)?;
            api.set(api.cublasLtMatrixLayoutSetAttribute, &layout, BATCH_STEP, matrices.step as i64)?;
        }
        Ok(layout)
    }

    fn suggestion(&self, description: &Owned, layouts: &[Owned; 3]) -> Result<Option<Suggestion>> {
        let (api, setter) = (&self.api, self.api.cublasLtMatmulPreferenceSetAttribute);
        // SAFETY: it writes only to `handle`.
        let preference = Owned::new(api.cublasLtMatmulPreferenceDestroy, |handle| unsafe {
            call!(api, cublasLtMatmulPreferenceCreate(handle))
        })?;
        api.set(setter, &preference, WORKSPACE_LIMIT, MOST_WORKSPACE)?;
        api.set(setter, &preference, REDUCTION_SCHEMES, REDUCE_IN_COMPUTE_TYPE)?;
        ALIGNMENTS.into_iter().try_for_each(|operand| api.set(setter, &preference, operand, ALIGNMENT as u32))?;
        let ([first, second, result], mut best, mut found) =
            (layouts.each_ref().map(|each| each.handle), Suggestion::default(), 0);
        // SAFETY: the descriptors are alive, and it writes only to `best` and `found`.
        unsafe {
            call!(
                api,
                cublasLtMatmulAlgoGetHeuristic(
                    self.handle,
                    description.handle,
                    first,
                    second,
                    result,
                    result,
                    preference.handle,
                    1,
                    &mut best,
                    &mut found,
                )
            )
        }?;
        Ok((found > 0 && best.status == 0).then_some(best))
    }
}
