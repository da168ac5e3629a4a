use std::f64::consts::TAU;

use num_complex::Complex64;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::spectrogram::stft_with;
use super::*;

fn noise(len: usize, seed: usize) -> Vec<f32> {
    (0..len).map(|i| ((i + seed * 977) as f64).powi(2).mul_add(0.7548776662, 0.3).fract() as f32 - 0.5).collect()
}

/// The definition, on one row.
fn dft(transform: Transform, row: &[f32]) -> Vec<f64> {
    let Transform { len, real, inverse } = transform;
    let pair = |k: usize| Complex64::new(row[2 * k].into(), row[2 * k + 1].into());
    let point = |k: usize| match (real, inverse) {
        (true, false) => f64::from(row[k]).into(),
        (true, true) if k > len / 2 => pair(len - k).conj(),
        _ => pair(k),
    };
    let turn = if inverse { TAU } else { -TAU } / len as f64;
    let roots: Vec<_> = (0..len).map(|k| Complex64::cis(turn * k as f64)).collect();
    let sums = (0..len).map(|k| (0..len).map(|j| point(j) * roots[j * k % len]).sum::<Complex64>());
    let parts = if real && inverse { 1 } else { 2 };
    sums.flat_map(|sum| [sum.re, sum.im].into_iter().take(parts)).take(transform.widths().1).collect()
}

#[track_caller]
fn assert_close<T: Copy + Into<f64>>(got: &[T], want: &[f64], tolerance: f64) {
    assert_eq!(got.len(), want.len());
    let limit = tolerance * want.iter().fold(0.0, |peak: f64, x| peak.max(x.abs()));
    for (index, (&got, want)) in got.iter().zip(want).enumerate() {
        assert!((got.into() - want).abs() <= limit, "element {index} is {}, not {want}", got.into());
    }
}

#[test]
fn every_kind_and_radix_matches_the_definition() {
    for len in (1..=18).chain([30, 32, 49, 98, 101, 128, 400]) {
        for (real, inverse) in [(false, false), (false, true), (true, false), (true, true)] {
            let transform = Transform { len, real, inverse };
            let input = noise(transform.widths().0 * if len > 100 { 6 } else { 23 }, len);
            let rows = input.chunks(transform.widths().0);
            let want: Vec<_> = rows.flat_map(|row| dft(transform, row)).map(|x| x * 0.5).collect();
            for isa in Isa::supported() {
                let mut got = vec![f32::NAN; want.len()];
                transform.run_with(isa, Threads::ONE, &input, 0.5, &mut got);
                assert_close(&got, &want, 2e-6);
            }
            let (input, mut got) = (input.iter().map(|&x| x.into()).collect::<Vec<_>>(), vec![0.0; want.len()]);
            transform.run_f64(Threads::ONE, &input, 0.5, &mut got);
            assert_close(&got, &want, 1e-13);
        }
    }
}

#[test]
fn long_transforms_on_threads_match_double_precision() {
    for (len, inverse) in [(1024, false), (1764, true), (4096, true), (8192, false), (20000, false)] {
        let transform = Transform { len, real: true, inverse };
        let input = noise(transform.widths().0 * 37, len);
        let mut want = vec![0.0; transform.widths().1 * 37];
        transform.run_f64(Threads::new(2), &input.iter().map(|&x| x.into()).collect::<Vec<_>>(), 1.0, &mut want);
        for isa in Isa::supported() {
            let mut got = vec![f32::NAN; want.len()];
            transform.run_with(isa, Threads::new(3), &input, 1.0, &mut got);
            assert_close(&got, &want, 2e-6);
        }
    }
}

fn padded(clip: &[f32], padding: Padding, mut index: isize) -> f32 {
    let last = clip.len() as isize - 1;
    while !(0..=last).contains(&index) {
        index = match padding {
            Padding::Zeros => return 0.0,
            Padding::Reflect if index < 0 => -index,
            Padding::Reflect => 2 * last - index,
            Padding::Replicate => index.clamp(0, last),
            Padding::Circular => index - index.signum() * (last + 1),
        };
    }
    clip[index as usize]
}

/// The complex bins of each frame.
fn short_time_dft(frames: &Frames) -> Vec<f64> {
    let clips = frames.signal.chunks(frames.signal.len() / frames.clips);
    let frame = |clip, frame: usize| {
        let indices = (frame * frames.hop) as isize - frames.lead as isize..;
        let samples = indices.zip(frames.window).map(|(i, w)| padded(clip, frames.padding, i) * w * frames.scale);
        dft(frames.transform(), &samples.collect::<Vec<_>>())
    };
    clips.flat_map(|clip| (0..frames.per_clip).flat_map(move |index| frame(clip, index))).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn spectrograms_match_the_definition(
        (len, hop, clips, samples) in (1..50usize, 1..20usize, 1..4usize, 2..200usize),
        padding in prop::sample::select(vec![Padding::Zeros, Padding::Reflect, Padding::Replicate, Padding::Circular]),
        filters in 1..20usize,
        power: bool,
    ) {
        let (signal, window, bins) = (noise(clips * samples, 1), noise(len, 2), len / 2 + 1);
        let per_clip = 1 + samples / hop;
        let frames = Frames { signal: &signal, clips, per_clip, hop, lead: len / 2, padding, window: &window, scale: 2.0 };
        let spectrum = short_time_dft(&frames);
        let levels: Vec<_> = spectrum.chunks(2).map(|z| z[0].hypot(z[1]).powi(1 + i32::from(power)) + 1.0).collect();
        let mut matrix = noise(filters * bins, 3);
        (0..matrix.len()).filter(|i| (i / bins).abs_diff(i % bins) > 2).for_each(|i| matrix[i] = 0.0);
        let filtered: Vec<_> = (0..clips * filters * per_clip)
            .map(|i| (i / (filters * per_clip) * per_clip + i % per_clip, i / per_clip % filters))
            .map(|(frame, row)| (0..bins).map(|bin| levels[frame * bins + bin] * f64::from(matrix[row * bins + bin])).sum())
            .map(|sum: f64| sum - 3.0)
            .collect();

        let plain = Spectrogram {
            level: if power { Level::Power } else { Level::Magnitude },
            map_levels: Some(&|tile| tile.iter_mut().for_each(|x| *x += 1.0)),
            bands: None,
            map_bands: None,
            order: Order::FramesByBins,
        };
        let bands = Bands::new(&matrix, bins);
        let subtract: TileMap = &|tile| tile.iter_mut().for_each(|x| *x -= 3.0);
        let banded = Spectrogram { bands: Some(&bands), map_bands: Some(subtract), order: Order::BinsByFrames, ..plain };
        for isa in Isa::supported() {
            let mut got = vec![f32::NAN; spectrum.len()];
            stft_with(isa, Threads::ONE, &frames, &mut got);
            assert_close(&got, &spectrum, 2e-6);
            for (spectrogram, want) in [(plain, &levels), (banded, &filtered)] {
                let mut got = vec![f32::NAN; want.len()];
                spectrogram.run_with(isa, Threads::ONE, &frames, &mut got);
                assert_close(&got, want, 5e-6);
            }
        }
    }

    #[test]
    fn the_inverse_recovers_the_signal((len, hop, clips, samples) in (8..50usize, 1..4usize, 1..3usize, 30..900usize)) {
        let signal = noise(clips * samples, 4);
        let window: Vec<_> = noise(len, 5).iter().map(|x| x + 1.0).collect();
        let (per_clip, lead, padding) = (1 + samples / hop, len / 2, Padding::Zeros);
        let frames = Frames { signal: &signal, clips, per_clip, hop, lead, padding, window: &window, scale: 1.0 };
        let mut spectrum = vec![0.0; clips * per_clip * (len / 2 + 1) * 2];
        stft(Threads::new(2), &frames, &mut spectrum);
        let overlap = Overlap { per_clip, hop, window: &window, scale: 1.0 / len as f32, lead, samples: samples + len };
        let longer = |clip: &[f32]| clip.iter().map(|&x| x.into()).chain(vec![0.0; len]).collect::<Vec<_>>();
        let want: Vec<_> = signal.chunks(samples).flat_map(longer).collect();
        for isa in Isa::supported() {
            let mut got = vec![f32::NAN; want.len()];
            prop_assert!(overlap.run(isa, Threads::new(2), &spectrum, &mut got));
            assert_close(&got, &want, 5e-6);
        }
    }
}

#[test]
fn a_gap_between_windows_is_reported() {
    let overlap = Overlap { per_clip: 3, hop: 4, window: &[0.0, 1.0, 1.0, 1.0], scale: 1.0, lead: 1, samples: 3 };
    assert!(istft(Threads::ONE, &[0.0; 18], &overlap, &mut [0.0; 3]));
    assert!(!istft(Threads::ONE, &[0.0; 18], &Overlap { samples: 4, ..overlap }, &mut [0.0; 4]));
}

#[test]
fn magnitudes_survive_where_their_squares_do_not() {
    let (signal, padding) = ([1e-30, 1e30, 0.0, 3.0], Padding::Zeros);
    let frames =
        Frames { signal: &signal, clips: 1, per_clip: 4, hop: 1, lead: 0, padding, window: &[1.0], scale: 1.0 };
    let (level, order) = (Level::Magnitude, Order::FramesByBins);
    let mut got = [f32::NAN; 4];
    Spectrogram { level, map_levels: None, bands: None, map_bands: None, order }.run(Threads::ONE, &frames, &mut got);
    for (got, want) in got.into_iter().zip(signal) {
        assert_close(&[got], &[want.into()], 2e-7);
    }
}
