//! Float32 matrix products with cuBLAS, for a user who asks for it.
#![allow(unsafe_code)]

use std::ptr::{null_mut, without_provenance_mut};

use cudarc::cublas::sys::{self, cublasHandle_t, cublasOperation_t, cublasStatus_t};
use parking_lot::Mutex;

use crate::library::Wanted;
use crate::{Device, Error, Result};

/// A handle on one device. Its stream is the default one, and its arithmetic is full float32.
pub struct Blas(Mutex<cublasHandle_t>);

fn check(function: &'static str, status: cublasStatus_t) -> Result<()> {
    if status == cublasStatus_t::CUBLAS_STATUS_SUCCESS {
        return Ok(());
    }
    Err(Error::Failed { function, status: format!("{status:?}; unset UNJIT_CUDA_BLAS to do without cuBLAS") })
}

/// A batch of matrices, `step` elements apart.
#[derive(Clone, Copy)]
pub struct Matrices {
    pub sizes: [usize; 2],
    pub strides: [usize; 2],
    pub step: usize,
}

#[derive(Clone, Copy)]
struct Factor {
    operation: cublasOperation_t,
    leading: i32,
    step: i64,
}

impl Matrices {
    /// How cuBLAS, whose matrices are column-major, reads the transposes of these.
    fn transposed(self) -> Option<Factor> {
        let (operation, leading) = match (self.sizes, self.strides) {
            ([_, columns], [leading, 1]) if leading >= columns => (cublasOperation_t::CUBLAS_OP_N, leading),
            ([rows, _], [1, leading]) if leading >= rows => (cublasOperation_t::CUBLAS_OP_T, leading),
            _ => return None,
        };
        Some(Factor { operation, leading: leading.try_into().ok()?, step: self.step.try_into().ok()? })
    }
}

/// A batch of products with a contiguous result.
pub struct Gemm {
    /// The batch, the rows, the columns and the depth.
    sizes: [i32; 4],
    factors: [Factor; 2],
}

impl Gemm {
    /// None if cuBLAS does not take these sizes or strides.
    pub fn new(count: usize, a: Matrices, b: Matrices) -> Option<Gemm> {
        let [count, rows, columns, depth] =
            [count, a.sizes[0], b.sizes[1], a.sizes[1]].map(|size| size.try_into().ok());
        Some(Gemm { sizes: [count?, rows?, columns?, depth?], factors: [a.transposed()?, b.transposed()?] })
    }
}

impl Blas {
    /// None unless `UNJIT_CUDA_BLAS=on`.
    pub(crate) fn open(device: &Device, major: i32) -> Result<Option<Blas>> {
        if std::env::var_os("UNJIT_CUDA_BLAS").is_none_or(|choice| choice != "on") {
            return Ok(None);
        }
        let library = Wanted {
            title: "cuBLAS",
            stem: "cublas",
            variable: "UNJIT_CUBLAS",
            functions: &["cublasCreate_v2", "cublasSgemmStridedBatched"],
            is_present: sys::is_culib_present,
            handle: sys::culib,
            absence: Error::NoBlas,
        };
        library.open(major)?;
        let mut handle = null_mut();
        // SAFETY: the function exists, and writes only to `handle`.
        device.within(|| check("cublasCreate_v2", unsafe { sys::cublasCreate_v2(&mut handle) }))?;
        Ok(Some(Blas(Mutex::new(handle))))
    }

    /// Queues `result = a @ b`, or `result += a @ b` if it `adds`.
    ///
    /// # Safety
    /// This is the handle of `device`, where the addresses hold the matrices that `gemm` describes until it has run.
    pub unsafe fn multiply(&self, device: &Device, gemm: &Gemm, addresses: [u64; 3], adds: bool) -> Result<()> {
        let Gemm { sizes: [count, rows, columns, depth], factors: [of_a, of_b] } = *gemm;
        let [result, a, b] = addresses.map(|address| without_provenance_mut::<f32>(address as usize));
        let (kept, step, handle) = (f32::from(adds), i64::from(rows) * i64::from(columns), self.0.lock());
        // The transpose of the result is the product of the transposes, in the other order.
        #[rustfmt::skip]
        // SAFETY: the caller vouches for the matrices, and the two numbers have been read when it returns.
        let run = || unsafe {
            sys::cublasSgemmStridedBatched(
                *handle, of_b.operation, of_a.operation, columns, rows, depth,
                &1.0, b, of_b.leading, of_b.step, a, of_a.leading, of_a.step,
                &kept, result, columns, step, count,
            )
        };
        device.within(|| check("cublasSgemmStridedBatched", run()))
    }
}
