//! Holds convolution, on every instruction set, against plain sums.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};

use super::*;
use crate::Threads;
use crate::simd::Isa;

const OUTPUT: Affine = Affine { scale: 0.37, zero_point: 120 };

fn output_size(axis: Axis, size: usize, transposed: bool) -> usize {
    let reach = (axis.kernel - 1) * axis.dilation + 1;
    if transposed {
        // With the most output padding.
        (size * axis.stride - 1 + reach).saturating_sub(2 * axis.padding)
    } else {
        (size + 2 * axis.padding).checked_sub(reach).map_or(0, |rest| rest / axis.stride + 1)
    }
}

fn digits(index: usize, sizes: [usize; 3]) -> [usize; 3] {
    [index / sizes[2] / sizes[1] % sizes[0], index / sizes[2] % sizes[1], index % sizes[2]]
}

fn exact_sums(geometry: Geometry, filters: Filters, x: Images, sizes: [usize; 3]) -> Vec<i32> {
    let ((inputs, outputs), kernel) = (geometry.group_channels(), geometry.axes.map(|axis| axis.kernel));
    let (taps, pixels): (usize, usize) = (kernel.iter().product(), sizes.iter().product());
    let source = |pixel: usize, tap: usize| {
        (0..3).try_fold(pixel / pixels, |index, i| {
            let (axis, out, tap) = (geometry.axes[i], digits(pixel, sizes)[i], digits(tap, kernel)[i]);
            let at = if geometry.transposed {
                (out + axis.padding).checked_sub(tap * axis.dilation).filter(|at| at % axis.stride == 0)? / axis.stride
            } else {
                (out * axis.stride + tap * axis.dilation).checked_sub(axis.padding)?
            };
            (at < x.sizes[i]).then_some(index * x.sizes[i] + at)
        })
    };
    let mut sums = vec![0; x.batch * pixels * geometry.outputs];
    for (pixel, sums) in sums.chunks_mut(geometry.outputs).enumerate() {
        for (tap, source) in (0..taps).filter_map(|tap| Some((tap, source(pixel, tap)?))) {
            for (output, input) in
                (0..geometry.outputs).flat_map(|output| (0..inputs).map(move |input| (output, input)))
            {
                let channel = output / outputs * inputs + input;
                let filter =
                    if geometry.transposed { channel * outputs + output % outputs } else { output * inputs + input };
                let weight = i32::from(filters.weights[filter * taps + tap]) - i32::from(filters.zero_points[output]);
                sums[output] += weight * (i32::from(x.data[source * x.channels + channel]) - x.affine.zero_point);
            }
        }
    }
    sums
}

fn check(geometry: Geometry, x: Images, weights: &[i8], zero_points: &[i8]) {
    let scales: Vec<f32> = (0..geometry.outputs).map(|output| 0.002 + 0.0003 * (output % 7) as f32).collect();
    let bias: Vec<f32> = (0..geometry.outputs).map(|output| (output % 11) as f32 - 4.3).collect();
    let filters = Filters { weights, scales: &scales, zero_points, bias: &bias };
    let sizes = [0, 1, 2].map(|axis| output_size(geometry.axes[axis], x.sizes[axis], geometry.transposed));
    let relu = x.affine.zero_point % 2 == 1;
    let finish = |(index, &sum): (usize, &i32)| {
        let (scale, bias) = (x.affine.scale * scales[index % scales.len()], bias[index % bias.len()]);
        let steps = ((sum as f32 + bias / scale) * (scale / OUTPUT.scale)).round_ties_even();
        ((steps.max(if relu { 0.0 } else { f32::MIN }) + OUTPUT.zero_point as f32) as u8, sum as f32 * scale + bias)
    };
    let (bytes, reals): (Vec<u8>, Vec<f32>) =
        exact_sums(geometry, filters, x, sizes).iter().enumerate().map(finish).unzip();
    for (isa, threads) in Isa::supported().zip([1, 3, 2]) {
        let (convolution, threads) = (Convolution::for_isa(isa, geometry, filters), Threads::new(threads));
        let mut got = vec![0; bytes.len()];
        convolution.run(threads, x, sizes, Output::Quantized { data: &mut got, affine: OUTPUT, relu });
        assert!(got == bytes, "{isa:?}");
        if geometry.groups == 1 {
            let mut got = vec![0.0; reals.len()];
            convolution.run(threads, x, sizes, Output::Real(&mut got));
            assert!(got == reals, "{isa:?}");
        }
    }
}

fn axis() -> impl Strategy<Value = Axis> {
    (1..4usize, 1..4usize, 1..4usize, 0..3usize).prop_map(|(kernel, stride, dilation, padding)| Axis {
        kernel,
        stride,
        dilation,
        padding,
    })
}

fn geometry() -> impl Strategy<Value = (Geometry, [usize; 3])> {
    let channels = prop_oneof![
        (1..2usize, 1..41usize, 1..150usize),
        (2..9usize, 1..10usize, 1..20usize),
        (2..150usize, 1..2usize, 1..2usize)
    ];
    let axes = [axis(), axis(), axis()];
    (channels, axes, [1..4usize, 1..8, 1..12], 0..4usize, prop::bool::weighted(0.3)).prop_map(
        |(channels, mut axes, mut sizes, rank, transposed)| {
            let (groups, inputs, outputs) = channels;
            axes[..3 - rank].fill(Axis::UNIT);
            sizes[..3 - rank.max(1)].fill(1);
            (Geometry { inputs: groups * inputs, outputs: groups * outputs, groups, axes, transposed }, sizes)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn convolution_is_exact((geometry, sizes) in geometry(), batch in 0..3usize, seed: [u8; 32], [full_inputs, full_weights, affine]: [bool; 3]) {
        let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed);
        let mut bytes = |len: usize, full: bool| -> Vec<u8> {
            (0..len).map(|_| rng.next_u32()).map(|bits| bits as u8 >> u8::from(!full && bits >> 24 > 0)).collect()
        };
        let data = bytes(batch * sizes.iter().product::<usize>() * geometry.inputs, full_inputs);
        let taps: usize = geometry.axes.iter().map(|axis| axis.kernel).product();
        let weights = bytes(geometry.outputs * geometry.inputs / geometry.groups * taps, full_weights);
        let weights: Vec<i8> = weights.iter().map(|byte| byte.wrapping_sub(64).cast_signed()).collect();
        let zero_points: Vec<i8> = bytes(geometry.outputs, true).iter().map(|byte| byte.cast_signed() * i8::from(affine)).collect();
        let affine = Affine { scale: 0.11, zero_point: seed[0].into() };
        check(geometry, Images { data: &data, batch, sizes, channels: geometry.inputs, affine }, &weights, &zero_points);
    }
}

#[test]
fn extreme_products_do_not_saturate() {
    let geometry = Geometry { inputs: 16, outputs: 16, groups: 1, axes: [Axis::UNIT; 3], transposed: false };
    for (input, weight) in
        [127, 128, 255].into_iter().flat_map(|input| [-128, -65, -64, 64, 65, 127].map(|weight| (input, weight)))
    {
        let affine = Affine { scale: 0.01, zero_point: 0 };
        let x = Images { data: &[input; 80], batch: 5, sizes: [1; 3], channels: 16, affine };
        check(geometry, x, &[weight; 256], &[0; 16]);
    }
}

#[test]
fn huge_gaps_between_taps_take_no_memory() {
    let axis = Axis { kernel: 3, stride: 1, dilation: 1 << 30, padding: 1 << 30 };
    let geometry = Geometry { inputs: 1, outputs: 1, groups: 1, axes: [Axis::UNIT, axis, axis], transposed: false };
    let affine = Affine { scale: 1.0, zero_point: 2 };
    let x = Images { data: &[10, 50, 90, 200], batch: 1, sizes: [1, 2, 2], channels: 1, affine };
    check(geometry, x, &[1, 2, 3, 4, 50, 6, 7, 8, 9], &[0]);
}
