//! The features inside regions. A bin is a list of weighted rows times a list of weighted columns.

use unjit_graph::DType;
use unjit_kernels::Threads;
use unjit_kernels::resample::Taps;

use crate::backend::{BinMethod, Binning};
use crate::cpu::resample::Real;
use crate::{Buffer, Result, Tensor, channels_last_strides};

/// Values of the result that are worth a thread of their own.
const GRAIN: usize = 4096;
/// The most samples along a side of a bin. More come only from a region far larger than any image.
const MOST_SAMPLES: usize = 1 << 20;

/// Rising pixels along one axis, with their weights.
type Line<T> = Vec<(usize, T)>;

/// The side of a region along one axis of `size` pixels.
struct Side<T> {
    size: usize,
    start: T,
    /// The length of a bin.
    step: T,
    samples: usize,
}

impl<T: Real> Side<T> {
    fn new(binning: Binning, axis: usize, size: usize, region: &[T; 5]) -> Self {
        let [low, high] = [region[2 - axis], region[4 - axis]].map(|at| at * T::of(binning.scale));
        let (one, half) = (T::one(), T::of(0.5));
        let (start, length) = match binning.method {
            BinMethod::Align { aligned: true, .. } => (low - half, (high - half) - (low - half)),
            BinMethod::Align { .. } => (low, (high - low).max(one)),
            BinMethod::Pool if binning.position_sensitive => (low.round(), (high.round() - low.round()).max(one)),
            BinMethod::Pool => (low.round(), (high.round() - low.round() + one).max(one)),
        };
        let step = length / T::of(binning.bins[axis] as f64);
        let samples = match binning.method {
            BinMethod::Align { samples: 0, .. } => step.ceil().wide() as usize,
            BinMethod::Align { samples, .. } => samples,
            BinMethod::Pool => 0,
        };
        Side { size, start, step, samples }
    }

    fn line(&self, binning: Binning, bin: usize) -> Line<T> {
        let bin = T::of(bin as f64);
        if binning.method != BinMethod::Pool {
            return self.sampled(self.start + bin * self.step);
        }
        // torchvision's position-sensitive bins never reach the last pixel.
        let limit = self.size - usize::from(binning.position_sensitive);
        let bound = |at: T| ((at + self.start).wide() as usize).min(limit);
        let pixels = bound((bin * self.step).floor())..bound(((bin + T::one()) * self.step).ceil());
        let weight = T::of(1.0 / pixels.len() as f64);
        pixels.map(|pixel| (pixel, weight)).collect()
    }

    fn sampled(&self, start: T) -> Line<T> {
        let (count, last, mut line) = (T::of(self.samples as f64), self.size - 1, Line::<T>::new());
        let places = (0..self.samples).map(|at| start + T::of(at as f64 + 0.5) * self.step / count);
        for place in places.filter(|&place| place >= -T::one() && place.wide() <= self.size as f64) {
            let place = place.max(T::zero()).min(T::of(last as f64));
            let (low, share) = ((place.wide() as usize).min(last), place.fract());
            for (pixel, weight) in [(low, T::one() - share), (last.min(low + 1), share)] {
                match line.iter_mut().rev().take(2).find(|(seen, _)| *seen == pixel) {
                    Some((_, total)) => *total = *total + weight / count,
                    None => line.push((pixel, weight / count)),
                }
            }
        }
        line
    }
}

pub(super) fn bin<T: Real>(
    threads: Threads,
    x: &Tensor,
    regions: &Tensor,
    binning: Binning,
) -> Result<(Tensor, Option<Tensor>)> {
    let (&[batch, channels, height, width], [rows, columns]) = (x.sizes(), binning.bins) else {
        bail!("expected images of 4 dimensions, not {x:?}");
    };
    let (regions, images) = (regions.elements::<T>()?.as_chunks::<5>().0, x.elements::<T>()?);
    let sides = |region| [Side::new(binning, 0, height, region), Side::new(binning, 1, width, region)];
    for region in regions {
        let image = region[0].wide();
        ensure!(image > -1.0 && image < batch as f64, "a region names image {image} in a batch of {batch}");
        ensure!(sides(region).iter().all(|side| side.samples <= MOST_SAMPLES), "the region {region:?} is too large");
    }
    let depth = if binning.position_sensitive { channels / (rows * columns) } else { channels };
    let (sizes, each) = ([regions.len(), depth, rows, columns], (rows * columns).saturating_mul(depth).max(1));
    let takes_maxima = binning.method == BinMethod::Pool && !binning.position_sensitive;
    let (mut values, mut pixels) = (Buffer::<T>::new(&sizes)?, Buffer::new(if takes_maxima { &sizes } else { &[0] })?);

    let (threads, mut pixel_chunks) = (threads.limit(values.len(), GRAIN), pixels.chunks_mut(each));
    let tasks = regions.iter().zip(values.chunks_mut(each)).map(|task| (task, pixel_chunks.next().unwrap_or_default()));
    threads.for_items(tasks, |((region, values), pixels)| {
        let plane = height * width;
        let (image, [down, across]) = (&images[region[0].wide() as usize * plane * channels..], sides(region));
        let across: Vec<_> = (0..columns).map(|column| across.line(binning, column)).collect();
        let (mut sources, mut weights, mut bins) = (Vec::new(), Vec::new(), values.chunks_mut(depth).enumerate());
        for down in (0..rows).map(|row| down.line(binning, row)) {
            for (across, (bin, values)) in across.iter().zip(&mut bins) {
                sources.clear();
                weights.clear();
                for &(y, y_weight) in &down {
                    sources.extend(across.iter().map(|&(x, _)| (y * width + x) as i32));
                    weights.extend(across.iter().map(|&(_, x_weight)| x_weight * y_weight));
                }
                let taps = Taps { outputs: 1, sources: &sources, weights: &weights };
                if takes_maxima {
                    maxima(image, &sources, values, &mut pixels[bin * depth..][..depth]);
                } else if binning.position_sensitive {
                    for (channel, value) in (bin..).step_by(rows * columns).zip(values) {
                        let term = |(&pixel, &weight): (&i32, &T)| image[pixel as usize * channels + channel] * weight;
                        *value = sources.iter().zip(&weights).map(term).fold(T::zero(), T::add);
                    }
                } else {
                    T::weigh(taps, Threads::ONE, &image[..plane * channels], plane, channels, values);
                }
            }
        }
    });
    let strides = || channels_last_strides(&sizes);
    let pixels = takes_maxima.then(|| Tensor::from_buffer(pixels, DType::I32, &sizes, strides())).transpose()?;
    Ok((Tensor::from_buffer(values, T::DTYPE, &sizes, strides())?, pixels))
}

/// Each channel's maximum over some pixels, and where it is. An empty bin gives 0, at -1.
fn maxima<T: Real>(image: &[T], pixels: &[i32], values: &mut [T], places: &mut [i32]) {
    values.fill(if pixels.is_empty() { T::zero() } else { T::of(f32::MIN.into()) });
    places.fill(-1);
    for &pixel in pixels {
        let channels = &image[pixel as usize * values.len()..];
        for ((best, place), &value) in values.iter_mut().zip(&mut *places).zip(channels) {
            (*best, *place) = if value > *best { (value, pixel) } else { (*best, *place) };
        }
    }
}
