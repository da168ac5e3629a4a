use unjit_kernels::fft::{Bands, Frames, Level, Order, Overlap, Padding, Spectrogram, istft, stft};

use crate::harness::{Bench, values};

const SAMPLES: usize = 480_000;
const FILTERS: usize = 80;

pub fn run(bench: &Bench) {
    let signal = values(SAMPLES);
    for (len, hop) in [(400, 160), (512, 128), (551, 220), (1024, 256), (2048, 512), (4096, 1024)] {
        let (window, per_clip, bins) = (vec![0.5; len], 1 + SAMPLES / hop, len / 2 + 1);
        let (lead, padding, window) = (len / 2, Padding::Reflect, &window[..]);
        let frames = Frames { signal: &signal, clips: 1, per_clip, hop, lead, padding, window, scale: 1.0 };
        let operations = (2.5 * (len * per_clip) as f64 * (len as f64).log2()) as usize;
        bench.time(&format!("stft {len}"), operations, || {
            let mut output = values(per_clip * bins * 2);
            move || stft(bench.threads, &frames, &mut output)
        });
        bench.time(&format!("istft {len}"), operations, || {
            let (spectrum, mut output) = (values(per_clip * bins * 2), values(SAMPLES));
            let overlap = Overlap { per_clip, hop, window, scale: 1.0, lead, samples: SAMPLES };
            move || assert!(istft(bench.threads, &spectrum, &overlap, &mut output))
        });
        bench.time(&format!("mel spectrogram {len}"), operations, || {
            let in_band = |i: usize| (i % bins * FILTERS / bins).abs_diff(i / bins) <= 1;
            let bands = Bands::new(&(0..FILTERS * bins).map(|i| in_band(i).into()).collect::<Vec<_>>(), bins);
            let (level, order, mut output) = (Level::Power, Order::BinsByFrames, values(per_clip * FILTERS));
            move || {
                let stages = Spectrogram { level, map_levels: None, bands: Some(&bands), map_bands: None, order };
                stages.run(bench.threads, &frames, &mut output);
            }
        });
    }
}
