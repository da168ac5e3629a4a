//! Which pixels each new one reads along one dimension, and with what weights.

use std::f64::consts::PI;

use crate::backend::cubic;
use crate::{Buffer, Result, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Filter {
    Linear,
    Cubic,
    Lanczos,
}

impl Filter {
    fn radius(self) -> usize {
        match self {
            Filter::Linear => 1,
            Filter::Cubic => 2,
            Filter::Lanczos => 3,
        }
    }

    fn weight(self, distance: f64, antialias: bool) -> f64 {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        match self {
            _ if distance.abs() >= self.radius() as f64 => 0.0,
            Filter::Linear => 1.0 - distance.abs(),
            Filter::Cubic => cubic(distance, if antialias { -0.5 } else { -0.75 }),
            Filter::Lanczos => sinc(distance) * sinc(distance / 3.0),
        }
    }
}

/// One dimension, going from `size` pixels to `new_size`.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    pub size: usize,
    pub new_size: usize,
    pub scale: Option<f64>,
    pub align_corners: bool,
    /// Whether PyTorch finds the places in float32, whose rounding decides some of the pixels.
    pub single: bool,
}

/// A row for each tap and a column for each new pixel.
pub(crate) struct Table {
    sizes: [usize; 2],
    sources: Buffer<i32>,
    weights: Buffer<f64>,
}

impl Stretch {
    fn round(self, value: f64) -> f64 {
        if self.single { f64::from(value as f32) } else { value }
    }

    /// The distance between new pixels, in old ones.
    fn step(self) -> f64 {
        self.round(match self.scale {
            _ if self.align_corners && self.new_size == 1 => 0.0,
            _ if self.align_corners => (self.size - 1) as f64 / (self.new_size - 1) as f64,
            Some(scale) if scale > 0.0 => 1.0 / scale,
            _ => self.size as f64 / self.new_size as f64,
        })
    }

    /// The nearest pixels, to the centre of each new one if `exact` and otherwise to its start.
    pub fn nearest(self, exact: bool) -> Result<Tensor> {
        let (step, shift) = (self.step(), if exact { 0.5 } else { 0.0 });
        Tensor::from_fn(self.new_size, |at| (self.round((at as f64 + shift) * step) as i64).min(self.size as i64 - 1))
    }

    /// A fixed number of taps around each place. Those past an edge give their weight to the pixel on it.
    pub fn interpolating(self, filter: Filter) -> Result<Table> {
        let (radius, step, last) = (filter.radius(), self.step(), self.size as i64 - 1);
        let mut table = Table::new(2 * radius, self.new_size)?;
        for at in 0..self.new_size {
            let place = if self.align_corners { step * at as f64 } else { step * (at as f64 + 0.5) - 0.5 };
            let place = self.round(if filter == Filter::Linear { place.max(0.0) } else { place });
            let base = (place.floor() as i64).min(last);
            let (share, first) = ((place - base as f64).clamp(0.0, 1.0), base + 1 - radius as i64);
            for pixel in first..first + 2 * radius as i64 {
                let source = pixel.clamp(0, last);
                let tap = (source - first.max(0)) as usize;
                table.add(tap, at, source as usize, filter.weight((pixel - base) as f64 - share, false));
            }
        }
        Ok(table)
    }

    /// The filter widens as the image shrinks, and is cut off at the edges.
    pub fn antialiasing(self, filter: Filter) -> Result<Table> {
        let step = self.step();
        let (width, reach) = (step.max(1.0), self.round(step.max(1.0) * filter.radius() as f64));
        let most = (reach.ceil() as usize).saturating_mul(2).saturating_add(1).min(self.size);
        let mut table = Table::new(most, self.new_size)?;
        for at in 0..self.new_size {
            let centre = self.round(step * (at as f64 + 0.5));
            let bound = |edge: f64| ((self.round(edge) + 0.5) as usize).min(self.size);
            let window = (bound(centre - reach)..bound(centre + reach)).take(most);
            let weight = |pixel: usize| filter.weight((pixel as f64 - centre + 0.5) / width, true);
            let total = Some(window.clone().map(weight).sum()).filter(|total| *total != 0.0).unwrap_or(1.0);
            window.enumerate().for_each(|(tap, pixel)| table.add(tap, at, pixel, weight(pixel) / total));
        }
        Ok(table)
    }
}

impl Table {
    fn new(taps: usize, outputs: usize) -> Result<Table> {
        let sizes = [taps, outputs];
        Ok(Table { sizes, sources: Buffer::filled(&sizes, -1)?, weights: Buffer::zeros(&sizes)? })
    }

    fn add(&mut self, tap: usize, output: usize, source: usize, weight: f64) {
        self.sources[tap * self.sizes[1] + output] = source as i32;
        self.weights[tap * self.sizes[1] + output] += weight;
    }

    /// Rounds the weights to the int16 fixed point of PyTorch's uint8 kernels, and returns the bits after the point.
    pub fn round_to_fixed_point(&mut self) -> u32 {
        let largest = self.weights.iter().copied().fold(0.0, f64::max);
        let bits = (0..22).find(|bits| (largest * f64::from(2 << bits)).round() > i16::MAX.into()).unwrap_or(22);
        let unit = f64::from(1 << bits);
        self.weights.iter_mut().for_each(|weight| *weight = (*weight * unit).round() / unit);
        bits
    }

    pub fn into_tensors(self) -> Result<(Tensor, Tensor)> {
        Ok((Tensor::new(self.sources, &self.sizes)?, Tensor::new(self.weights, &self.sizes)?))
    }
}
