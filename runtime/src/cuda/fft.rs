//! Fourier transforms of any length: in shared memory where a row fits there, and otherwise a pass at a time.

use std::f64::consts::TAU;

use num_complex::Complex64;
use unjit_driver::Grid;
use unjit_graph::DType;
use unjit_kernels::fft::Transform;

use super::launch::{Out, items, tasks};
use super::source::Source;
use super::{Cuda, real_variant};
use crate::backend::{CopyKernels, SpectralKernels};
use crate::{Buffer, Dims, Result, Tensor, contiguous_strides};

pub(super) const STOCKHAM: &str = include_str!("kernels/fft.cu");
pub(super) const FRAMING: &str = include_str!("kernels/framing.cu");
pub(super) const TILE: &str = include_str!("kernels/fft_tile.cu");

pub(super) static ROWS: Source = Source {
    name: "fft_rows",
    files: &[STOCKHAM, FRAMING, TILE, include_str!("kernels/fft_rows.cu")],
    variants: &["Real=float", "Real=double"],
};

pub(super) static LONG: Source = Source {
    name: "fft_long",
    files: &[STOCKHAM, include_str!("kernels/fft_long.cu")],
    variants: &["Real=float", "Real=double"],
};

/// As in `kernels/fft_tile.cu`.
const TILE_BYTES: usize = 16384;
/// A pass costs its radix for each element, so a length with a larger prime factor goes by Bluestein's method.
const LARGEST_RADIX: usize = 127;

/// What a row holds, numbered as in `kernels/fft_long.cu`.
#[derive(Clone, Copy)]
enum Form {
    Complex,
    Real,
    HalfSpectrum,
}

/// The radix of each pass, if the length has no large prime factor.
fn radices(mut len: usize) -> Option<Vec<usize>> {
    let mut radices = Vec::new();
    for radix in [4].into_iter().chain(2..=LARGEST_RADIX) {
        while len > 1 && len.is_multiple_of(radix) {
            radices.push(radix);
            len /= radix;
        }
    }
    (len == 1).then_some(radices)
}

/// A transform whose rows fit in a tile.
pub(super) struct Tiling {
    /// The kernels' `Plan`.
    pub plan: [usize; 3],
    rows: usize,
}

impl Tiling {
    pub fn new(len: usize, real: bool, dtype: DType) -> Option<Tiling> {
        let core = if real && len.is_multiple_of(2) { len / 2 } else { len };
        let rows = (TILE_BYTES / dtype.complex().size()).checked_div(core).filter(|&rows| rows > 0)?;
        let passes = radices(core)?.iter().rfold(0, |later, radix| later << 8 | radix);
        Some(Tiling { plan: [len, core, passes], rows })
    }

    pub fn grid(&self, rows: usize) -> Grid {
        tasks(rows.div_ceil(self.rows))
    }
}

/// exp(-2πi `part` / `whole`), exact at each quarter turn.
fn root(part: usize, whole: usize) -> Complex64 {
    let (quarters, rest) = (4 * part / whole, 4 * part % whole);
    let (sin, cos) = (TAU / 4.0 * rest as f64 / whole as f64).sin_cos();
    let (re, im) = [(cos, -sin), (-sin, -cos), (-cos, sin), (sin, cos)][quarters % 4];
    Complex64::new(re, im)
}

/// exp(-πi `at`² / `len`).
fn chirp(at: usize, len: usize) -> Complex64 {
    root(((at as u128).pow(2) % (2 * len as u128)) as usize, 2 * len)
}

fn tabulate(len: usize, value: impl Fn(usize) -> Complex64) -> Result<Tensor> {
    let mut values = Buffer::new(&[len])?;
    values.iter_mut().enumerate().for_each(|(at, slot)| *slot = value(at));
    Tensor::new(values, &[len])
}

impl Cuda {
    pub(super) fn transform_rows(&self, x: &Tensor, transform: Transform, scale: f64) -> Result<Tensor> {
        let (Transform { len, real, inverse }, rows) = (transform, x.numel() / x.size(-1)?);
        let (from, to, dtype, kept) = match (real, inverse) {
            (false, _) => (Form::Complex, Form::Complex, x.dtype(), len),
            (true, false) => (Form::Real, Form::HalfSpectrum, x.dtype().complex(), len / 2 + 1),
            (true, true) => (Form::HalfSpectrum, Form::Real, x.dtype().real(), len),
        };
        let sizes: Dims = x.sizes()[..x.rank() - 1].iter().copied().chain([kept]).collect();
        let (out, variant) = (self.output(dtype, &sizes)?, real_variant(dtype));
        if let Some(tiling) = Tiling::new(len, real, dtype) {
            let (kernel, grid) = (|name| self.kernel(&ROWS, variant, name), tiling.grid(rows));
            let (out, roots, plan) = (&Out(&out), &self.roots(len, dtype)?, &tiling.plan);
            match from {
                Form::Complex => {
                    self.launch(kernel("complex_fft")?, grid, &[out, x, roots, plan, &scale, &inverse, &rows])
                }
                Form::Real => {
                    let (window, whole_rows) = (None::<Tensor>, [len, len, len, 1, 0, 0]);
                    self.launch(kernel("stft")?, grid, &[out, x, &window, roots, plan, &whole_rows, &scale, &rows])
                }
                Form::HalfSpectrum => {
                    self.launch(kernel("inverse_real_fft")?, grid, &[out, x, roots, plan, &scale, &rows])
                }
            }?;
            return Ok(out.0.clone());
        }

        let is_smooth = radices(len).is_some();
        let width = if is_smooth { len } else { (2 * len - 1).next_power_of_two() };
        let make_chirp = || tabulate(len, |at| chirp(at, len));
        let chirp = (!is_smooth).then(|| self.complex_table("chirp", len, dtype, make_chirp)).transpose()?;
        let (mut wide, kernel) =
            (self.output(dtype.complex(), &[rows, width])?, |name| self.kernel(&LONG, variant, name));
        let (count, [from, to]) = (wide.numel(), [from as i32, to as i32]);
        self.launch(
            kernel("widen_rows")?,
            items(count),
            &[&Out(&wide), x, &chirp, &from, &inverse, &scale, &len, &width, &count],
        )?;
        wide = self.forward(wide)?;
        if !is_smooth {
            let response = self.chirp_response(len, width, dtype)?;
            self.launch(kernel("filter_rows")?, items(count), &[&Out(&wide), &response, &width, &count])?;
            wide = self.forward(wide)?;
        }
        let count = out.numel();
        self.launch(
            kernel("narrow_rows")?,
            items(count),
            &[&Out(&out), &wide, &chirp, &to, &inverse, &len, &width, &kept, &count],
        )?;
        Ok(out)
    }

    /// Transforms the rows of a complex matrix, which it may overwrite. Their length has no large prime factor.
    fn forward(&self, mut rows: Tensor) -> Result<Tensor> {
        let (len, dtype, count) = (rows.size(1)?, rows.dtype(), rows.numel());
        if Tiling::new(len, false, dtype).is_some() {
            return self.transform_rows(&rows, Transform { len, real: false, inverse: false }, 1.0);
        }
        let (kernel, roots) = (self.kernel(&LONG, real_variant(dtype), "fft_pass")?, self.roots(len, dtype)?);
        let (mut spare, mut done) = (self.output(dtype, rows.sizes())?, 1usize);
        for radix in radices(len).ok_or_else(|| invalid!("{len} has a large prime factor"))? {
            self.launch(
                kernel,
                items(count / radix.min(4)),
                &[&Out(&spare), &rows, &roots, &len, &done, &radix, &count],
            )?;
            (rows, spare, done) = (spare, rows, done * radix);
        }
        Ok(rows)
    }

    pub(super) fn roots(&self, len: usize, dtype: DType) -> Result<Tensor> {
        self.complex_table("roots", len, dtype, || tabulate(len, |at| root(at, len)))
    }

    /// The spectrum that turns a convolution with the chirp into a product.
    fn chirp_response(&self, len: usize, width: usize, dtype: DType) -> Result<Tensor> {
        let tap = |at: usize| Some(at.min(width - at)).filter(|&lag| lag < len).map(|lag| chirp(lag, len).conj());
        self.complex_table("chirp response", len, dtype, || {
            let taps = tabulate(width, |at| tap(at).unwrap_or_default())?;
            self.host.fft(&taps, Transform { len: width, real: false, inverse: false }, (width as f64).recip())
        })
    }

    /// A table that is computed in double precision, and kept in that of `dtype`.
    fn complex_table(
        &self,
        name: &'static str,
        len: usize,
        dtype: DType,
        make: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Tensor> {
        self.table(name, &[len, dtype.complex().size()], || {
            let exact = make()?;
            let table = self.host.empty(dtype.complex(), exact.sizes(), contiguous_strides(exact.sizes()))?;
            self.host.copy(&table, &exact).map(|()| table)
        })
    }
}
