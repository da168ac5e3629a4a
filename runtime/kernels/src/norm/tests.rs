use super::{GroupNorm, LayerNorm};
use crate::Threads;
use crate::simd::Isa;
use crate::testing::{assert_close, noise};

const EPSILON: f32 = 1e-3;

/// Standardizes the elements that share a `set` together.
fn standardized(input: &[f32], centered: bool, set: impl Fn(usize) -> usize) -> Vec<f64> {
    let mut sums = vec![[0.0; 3]; input.len()];
    for (at, &x) in input.iter().enumerate() {
        let [count, sum, squares] = sums[set(at)];
        sums[set(at)] = [count + 1.0, sum + f64::from(x), squares + f64::from(x).powi(2)];
    }
    let element = |(at, &x): (usize, &f32)| {
        let [count, sum, squares] = sums[set(at)];
        let mean = if centered { sum / count } else { 0.0 };
        (f64::from(x) - mean) / (squares / count - mean * mean + f64::from(EPSILON)).sqrt()
    };
    input.iter().enumerate().map(element).collect()
}

/// The offset would ruin a variance taken in one pass.
fn offset_noise(len: usize) -> Vec<f32> {
    noise(len, 1).iter().map(|x| x + 100.0).collect()
}

#[test]
fn layer_norm_matches_the_definition() {
    for (rows, len) in [(3, 1), (4, 7), (90, 384), (2, 9001)] {
        let (input, residual, weight, bias) =
            (offset_noise(rows * len), noise(rows * len, 2), noise(len, 3), noise(len, 4));
        for (centered, has_bias, has_residual) in [(true, true, false), (true, true, true), (false, false, false)] {
            let sums: Vec<f32> = input.iter().zip(&residual).map(|(a, b)| a + b * f32::from(has_residual)).collect();
            let mut want = standardized(&sums, centered, |at| at / len);
            for (at, x) in want.iter_mut().enumerate() {
                *x = *x * f64::from(weight[at % len]) + f64::from(bias[at % len] * f32::from(has_bias));
            }
            let bias = has_bias.then_some(&bias[..]);
            let norm = LayerNorm { len, weight: Some(&weight), bias, epsilon: EPSILON, centered };
            for isa in Isa::supported() {
                let mut output = vec![f32::NAN; input.len()];
                norm.apply_with(isa, Threads::new(2), &input, has_residual.then_some(&residual), &mut output);
                assert_close(&output, &want, 2e-4, (isa, len, centered));
            }
        }
    }
}

#[test]
fn group_norm_matches_the_definition() {
    for (samples, channels, groups, positions) in [(1, 6, 6, 1), (5, 6, 3, 11), (1, 40, 1, 1001), (2, 36, 4, 300)] {
        let (input, weight, bias) =
            (offset_noise(samples * channels * positions), noise(channels, 2), noise(channels, 3));
        for channels_last in [false, true] {
            let channel = |at: usize| if channels_last { at % channels } else { at / positions % channels };
            let set = |at| at / (channels * positions) * groups + channel(at) / (channels / groups);
            let mut want = standardized(&input, true, set);
            for (at, x) in want.iter_mut().enumerate() {
                *x = *x * f64::from(weight[channel(at)]) + f64::from(bias[channel(at)]);
            }
            let (weight, bias) = (Some(&weight[..]), Some(&bias[..]));
            let norm = GroupNorm { channels, groups, positions, channels_last, weight, bias, epsilon: EPSILON };
            for isa in Isa::supported() {
                let mut output = vec![f32::NAN; input.len()];
                norm.apply_with(isa, Threads::new(2), &input, &mut output);
                assert_close(&output, &want, 2e-4, (isa, channels, groups, channels_last));
            }
        }
    }
}
