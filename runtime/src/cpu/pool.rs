//! Pooling: with SIMD across the channels of float32 images, and otherwise one channel at a time.

use unjit_graph::DType;
use unjit_kernels::pooling::{Pooling, Reduction};

use super::Cpu;
use super::dense::{image, pixels};
use crate::backend::PoolKernels;
use crate::{Buffer, Element, Result, Tensor, channels_last_order};

/// With fewer channels, vectors across them would be mostly empty.
const FEWEST_CHANNELS: usize = 4;
const READS_PER_THREAD: usize = 1 << 13;

/// The indices, in a channel, of the elements that one of its outputs covers, and what their sum is divided by.
fn window(pooling: &Pooling, output: usize) -> (impl Iterator<Item = usize>, f64) {
    let ([depth, height, width], [_, rows, columns]) = (&pooling.spans, pooling.input);
    let (line, x) = (output / width.len(), width[output % width.len()]);
    let (z, y) = (depth[line / height.len()], height[line % height.len()]);
    let lines = z.inputs().flat_map(move |z| y.inputs().map(move |y| (z * rows + y) * columns));
    (lines.flat_map(move |line| x.inputs().map(move |x| line + x)), z.divisor * y.divisor * x.divisor)
}

impl Cpu {
    /// What `pool(channel, output)` gives for each output of each channel.
    fn pool_channels<T: Element, R: bytemuck::Pod + Send>(
        &self,
        x: &Tensor,
        pooling: &Pooling,
        sizes: &[usize],
        pool: impl Fn(&[T], usize) -> R + Sync,
    ) -> Result<Buffer<R>> {
        let (x, mut out) = (self.row_major(x, T::DTYPE)?, Buffer::new(sizes)?);
        let (elements, inputs, outputs) =
            (x.elements::<T>()?, pooling.input.iter().product::<usize>(), pooling.outputs());
        self.threads.for_rows(&mut out, outputs, READS_PER_THREAD / inputs, |first, out| {
            for (channel, out) in elements[first * inputs..].chunks_exact(inputs).zip(out.chunks_exact_mut(outputs)) {
                out.iter_mut().enumerate().for_each(|(output, result)| *result = pool(channel, output));
            }
        });
        Ok(out)
    }

    fn max_pool<T: Element + PartialOrd>(
        &self,
        x: &Tensor,
        pooling: &Pooling,
        sizes: &[usize],
        lowest: T,
    ) -> Result<(Tensor, Tensor)> {
        let wide = self.row_major(x, T::DTYPE)?;
        let mut indices = self.pool_channels(&wide, pooling, sizes, |channel: &[T], output| {
            let wins = |best: usize, at: usize| channel[at] > channel[best] || channel[at].to_f64().is_nan();
            window(pooling, output)
                .0
                .reduce(|best, at| if wins(best, at) { at } else { best })
                .map_or(-1, |at| at as i64)
        })?;
        let (mut values, outputs) = (Buffer::<T>::new(sizes)?, pooling.outputs());
        let channels = wide.elements::<T>()?.chunks_exact(pooling.input.iter().product());
        for ((channel, values), indices) in
            channels.zip(values.chunks_exact_mut(outputs)).zip(indices.chunks_exact_mut(outputs))
        {
            // A dilated window can miss the input altogether.
            for (value, index) in values.iter_mut().zip(indices) {
                (*value, *index) = usize::try_from(*index).map_or((lowest, 0), |at| (channel[at], *index));
            }
        }
        Ok((self.row_major(&Tensor::new(values, sizes)?, x.dtype())?, Tensor::new(indices, sizes)?))
    }
}

impl PoolKernels for Cpu {
    fn pool(&self, x: &Tensor, pooling: &Pooling, reduction: Reduction, sizes: &[usize]) -> Result<Tensor> {
        if x.dtype().is_float() && x.dtype() != DType::F64 && sizes[1] >= FEWEST_CHANNELS {
            let (input, mut out) = (self.as_pixels(x)?, Buffer::new(sizes)?);
            let input = pixels(&input).ok_or_else(|| invalid!("{x:?} is not a channels-last image"))?;
            pooling.pool(self.threads, reduction, input, &mut out);
            return self.arranged(&image(out, sizes)?, x.dtype(), channels_last_order(x.rank()));
        }
        let result = match reduction {
            Reduction::Max => return Ok(self.max_pool_with_indices(x, pooling, sizes)?.0),
            Reduction::Average if x.dtype().is_float() => {
                let average = |channel: &[f64], output| {
                    let (covered, divisor) = window(pooling, output);
                    covered.map(|at| channel[at]).sum::<f64>() / divisor
                };
                Tensor::new(self.pool_channels(x, pooling, sizes, average)?, sizes)?
            }
            Reduction::Average => {
                let average = |channel: &[i64], output| {
                    let (covered, divisor) = window(pooling, output);
                    covered.fold(0, |sum, at| channel[at].wrapping_add(sum)).checked_div(divisor as i64).unwrap_or(0)
                };
                Tensor::new(self.pool_channels(x, pooling, sizes, average)?, sizes)?
            }
        };
        self.row_major(&result, x.dtype())
    }

    fn max_pool_with_indices(&self, x: &Tensor, pooling: &Pooling, sizes: &[usize]) -> Result<(Tensor, Tensor)> {
        match x.dtype() {
            DType::F64 => self.max_pool(x, pooling, sizes, f64::NEG_INFINITY),
            dtype if dtype.is_float() => self.max_pool(x, pooling, sizes, f32::NEG_INFINITY),
            DType::U8 => self.max_pool(x, pooling, sizes, 0u8),
            dtype => self.max_pool(x, pooling, sizes, i64::MIN >> (64 - 8 * dtype.size())),
        }
    }
}
