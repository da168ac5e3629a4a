//! A spectrogram, a tile of frames at a time.

use smallvec::SmallVec;
use unjit_kernels::Threads;
use unjit_kernels::fft::{self, Bands, TileMap};

use crate::backend::{Level, Order, Spectrogram, SpectrogramKernel, WindowedClips};
use crate::cpu::map::MapEpilogue;
use crate::cpu::spectral::frames_of;
use crate::expr::Expression;
use crate::{Buffer, Context, Result, Tensor};

/// The elements that are worth a thread in the second pass.
const GRAIN: usize = 1 << 15;

pub(super) struct TiledSpectrogram {
    threads: Threads,
    level: Level,
    map_levels: Option<MapEpilogue>,
    bands: Option<Bands>,
    map_bands: Option<MapEpilogue>,
    after_peaks: Option<MapEpilogue>,
}

impl TiledSpectrogram {
    pub fn new(cx: &Context, region: &Spectrogram) -> Result<Option<Self>> {
        let compile = |map: Option<&Expression>, operands| match map {
            Some(map) => MapEpilogue::new(map, operands).map(Some),
            None => Some(None),
        };
        let (after_peaks, operands) = region.after_peaks.as_ref().map(|(map, operands)| (map, *operands)).unzip();
        let (Some(map_levels), Some(map_bands), Some(after_peaks)) = (
            compile(region.map_levels.as_ref(), 1),
            compile(region.map_bands.as_ref(), 1),
            compile(after_peaks, operands.unwrap_or(1)),
        ) else {
            return Ok(None);
        };
        let bands = match &region.filters {
            Some(filters) => Some(Bands::new(cx.contiguous(filters)?.elements()?, filters.size(1)?)),
            None => None,
        };
        Ok(Some(Self { threads: cx.threads, level: region.level, map_levels, bands, map_bands, after_peaks }))
    }
}

impl SpectrogramKernel for TiledSpectrogram {
    fn levels(&self, _: &Context, input: &WindowedClips, order: Order) -> Result<Tensor> {
        let [map_levels, map_bands] = [&self.map_levels, &self.map_bands]
            .map(|map| map.as_ref().map(|map| |tile: &mut [f32]| map.run(tile, &[])));
        let [map_levels, map_bands] = [&map_levels, &map_bands].map(|map| map.as_ref().map(|map| map as TileMap));
        let stages = fft::Spectrogram { level: self.level, map_levels, bands: self.bands.as_ref(), map_bands, order };

        let height = self.bands.as_ref().map_or(input.framing.len / 2 + 1, Bands::filters);
        let sizes = [input.clips.size(0)?, crate::checked_numel(&[height, input.framing.count])?];
        let mut out = Buffer::new(&sizes)?;
        stages.run(self.threads, &frames_of(input)?, &mut out);
        Tensor::new(out, &sizes)
    }

    fn finish_in_place(&self, levels: &Tensor, peaks: &[Tensor]) -> Result<bool> {
        let Some(map) = &self.after_peaks else { return Ok(false) };
        let peaks = peaks.iter().map(Tensor::elements::<f32>).collect::<Result<SmallVec<[_; 2]>>>()?;
        let clip_len = levels.size(1)?;
        // A thread's share may start and end inside clips.
        let finish = |mut start: usize, mut share: &mut [f32]| {
            while !share.is_empty() {
                let clip = start / clip_len;
                let (run, rest) = share.split_at_mut(share.len().min(clip_len - start % clip_len));
                map.run(run, &peaks.iter().map(|peaks| &peaks[clip..=clip]).collect::<SmallVec<[_; 2]>>());
                (start, share) = (start + run.len(), rest);
            }
        };
        levels.modify(|values: &mut [f32]| {
            self.threads.for_rows(values, 1, GRAIN, finish);
            Ok(())
        })?;
        Ok(true)
    }
}
