use proptest::prelude::*;

use super::*;
use crate::gemm::tests::{config, values};
use crate::gemm::{Activation, PackedMatrix};
use crate::window::Axis;

fn axis(input: usize, kernel: usize, stride: usize, dilation: usize, padding: usize) -> Axis {
    let output = (input + 2 * padding + stride).saturating_sub((kernel - 1) * dilation + 1) / stride;
    Axis { input, output, kernel, stride, dilation, padding }
}

fn any_axis(size: usize) -> impl Strategy<Value = Axis> {
    (1..size, 1..8usize, 1..4usize, prop_oneof![3 => Just(1), 1 => 2..4usize], 0..5usize)
        .prop_map(|(input, kernel, stride, dilation, padding)| axis(input, kernel, stride, dilation, padding))
}

fn any_window() -> impl Strategy<Value = Window> {
    let axes = prop_oneof![
        any_axis(1200).prop_map(|axis| vec![axis]),
        prop::collection::vec(any_axis(18), 2),
        prop::collection::vec(any_axis(5), 3),
    ];
    (1..3usize, axes).prop_map(|(batch, axes)| Window::new(batch, &axes))
}

/// Every `(output pixel, tap, input pixel)` of a window.
fn connections(window: &Window) -> Vec<[usize; 3]> {
    window.axes.iter().fold((0..window.batch).map(|image| [image, 0, image]).collect(), |outer, axis| {
        let pairs = (0..axis.output).flat_map(|output| (0..axis.kernel).map(move |tap| (output, tap)));
        let inner = pairs.map(|(o, tap)| [o, tap, (o * axis.stride + tap * axis.dilation).wrapping_sub(axis.padding)]);
        let inner: Vec<_> = inner.filter(|link| link[2] < axis.input).collect();
        let join = |a: [usize; 3], b: &[usize; 3]| {
            [a[0] * axis.output + b[0], a[1] * axis.kernel + b[1], a[2] * axis.input + b[2]]
        };
        outer.into_iter().flat_map(|a| inner.iter().map(move |b| join(a, b))).collect()
    })
}

/// A convolution with scaled weights and a full epilogue, between images whose pixels have gaps.
struct Case {
    window: Window,
    /// Groups, and the inputs and outputs of each.
    channels: [usize; 3],
    gap: usize,
    transposed: bool,
}

impl Case {
    fn check(&self, threads: usize, spoil: bool) {
        let (Self { window, gap, transposed, .. }, [groups, ins, outs]) = (self, self.channels);
        let (inputs, outputs, taps) = (groups * ins, groups * outs, window.taps());
        let mut pixels = [window.input_pixels(), window.output_pixels()];
        pixels.rotate_left(usize::from(*transposed));
        let mut input = values(pixels[0] * (inputs + gap), 1);
        input[0] = if spoil { f32::INFINITY } else { 1.0 };
        let (weight, scales): (Vec<f32>, _) =
            (values(inputs * outs * taps, 2).iter().map(|w| w + 0.0625).collect(), vec![0.5; outputs]);
        let (bias, residual, stride) = (values(outputs, 3), values(pixels[1] * outputs, 4), outputs + gap);

        let mut sums: Vec<f32> = residual.iter().enumerate().map(|(i, value)| value + bias[i % outputs]).collect();
        for [output, tap, source] in connections(window) {
            let (to, from) = if *transposed { (source, output) } else { (output, source) };
            for (o, i) in (0..outputs).flat_map(|o| (0..ins).map(move |i| (o, i))) {
                let channel = o / outs * ins + i;
                let filter = if *transposed { channel * outs + o % outs } else { o * ins + i };
                sums[to * outputs + o] += 0.5 * weight[filter * taps + tap] * input[from * (inputs + gap) + channel];
            }
        }

        let add_index =
            |start: usize, run: &mut [f32]| run.iter_mut().zip(start..).for_each(|(x, i)| *x += (i % 7) as f32);
        let epilogue = Epilogue {
            bias: Some(&bias),
            residual: Some(Matrix::new(&residual, pixels[1], outputs, outputs)),
            activation: Activation::RELU,
            finish: Some(&add_index),
            accumulate: false,
        };
        let (input, threads) = (Matrix::new(&input, pixels[0], inputs, inputs + gap), Threads::new(threads));
        for isa in Isa::supported() {
            let mut out = vec![-1.0; pixels[1] * stride];
            if *transposed {
                TransposedFilter::new(threads, &weight, [inputs, outs, taps], groups, Some(&scales)).convolve(
                    threads,
                    window,
                    input,
                    &mut vec![0.0; pixels[0] * taps * outputs],
                    &mut out,
                    stride,
                    &epilogue,
                );
            } else {
                Filter::with(isa, threads, &weight, [outputs, ins, taps], groups, Some(&scales))
                    .convolve(threads, window, input, &mut out, stride, &epilogue);
            }
            for (at, got) in out.into_iter().enumerate() {
                let index = at / stride * outputs + at % stride;
                let expected = if at % stride < outputs { sums[index].max(0.0) + (index % 7) as f32 } else { -1.0 };
                assert!(got == expected || (got - expected).abs() < 1e-3, "{isa:?} at {at}: {got}, not {expected}");
            }
        }
    }
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn convolutions_equal_the_definition(
        window in any_window(),
        channels in prop_oneof![[1..2usize, 1..20, 1..36], [2..4usize, 1..6, 1..6], [2..40usize, 1..2, 1..2]],
        (gap, threads, transposed) in (0..2usize, 1..4usize, prop::bool::weighted(0.25)),
    ) {
        prop_assume!(window.output_pixels() > 0);
        Case { window, channels, gap, transposed }.check(threads, false);
    }

    #[test]
    fn a_bottleneck_equals_its_three_convolutions(
        (batch, axes) in (1..4usize, [any_axis(30), any_axis(30)]),
        [expands, projects] in any::<[bool; 2]>(),
        (channels, threads) in (2..170usize, 1..5usize),
    ) {
        let (window, threads) = (Window::new(batch, &axes), Threads::new(threads));
        prop_assume!(window.output_pixels() > 0);
        let filter = |sizes: [usize; 3], groups| Filter::new(threads, &values(sizes.iter().product(), 1), sizes, groups, None);
        let filters = [filter([channels, 3, 1], 1), filter([channels, 1, window.taps()], channels), filter([5, channels, 1], 1)];
        let (bias, residual) = (values(channels, 2), values(window.output_pixels() * 5, 3));
        let stage = |i: usize| Stage { filter: &filters[i], bias: Some(&bias[..channels]).filter(|_| i < 2), activation: [Activation::RELU, Activation::LeakyRelu(0.5), Activation::Identity][i] };
        let residual = projects.then(|| Matrix::new(&residual, window.output_pixels(), 5, 5));

        let inputs = if expands { 3 } else { channels };
        let input = values(window.input_pixels() * inputs, 4);
        let mut expected = input.clone();
        for i in (0..3).filter(|&i| [expands, true, projects][i]) {
            let Stage { filter, bias, activation } = stage(i);
            let pixels = expected.len() / filter.inputs();
            let window = if i == 1 { window } else { Window::new(pixels, &[]) };
            let epilogue = Epilogue { bias, activation, residual: residual.filter(|_| i == 2), ..Epilogue::default() };
            let mut out = vec![0.0; window.output_pixels() * filter.outputs()];
            let input = Matrix::new(&expected, pixels, filter.inputs(), filter.inputs());
            filter.convolve(threads, &window, input, &mut out, filter.outputs(), &epilogue);
            expected = out;
        }

        let input = Matrix::new(&input, window.input_pixels(), inputs, inputs);
        let pointwise = Window::new(input.rows(), &[]);
        let bottleneck = Bottleneck { input, expand: expands.then(|| (stage(0), &pointwise)), depthwise: stage(1), window: &window };
        let mut out = vec![0.0; expected.len()];
        if projects {
            bottleneck.project(threads, &filters[2], &mut out, &Epilogue { residual, ..Epilogue::default() });
        } else {
            let (mut means, area) = (vec![0.0; batch * channels], window.output_pixels() / batch);
            bottleneck.convolve(threads, &mut out, &mut means);
            for (index, mean) in means.into_iter().enumerate() {
                let values = expected[index / channels * area * channels + index % channels..].iter().step_by(channels);
                prop_assert!((mean - values.take(area).sum::<f32>() / area as f32).abs() < 1e-4);
            }
        }
        prop_assert!(out.iter().zip(&expected).all(|(got, expected)| (got - expected).abs() < 1e-3));
    }

    #[test]
    fn gates_multiply_each_image_s_channels((batch, area, channels, threads) in (1..4usize, 1..400usize, 1..150usize, 1..5usize)) {
        let (threads, pixels) = (Threads::new(threads), batch * area);
        let (input, gates, residual) = (values(pixels * channels, 1), values(batch * channels, 2), values(pixels * 7, 3));
        let gated: Vec<_> = (0..input.len()).map(|i| input[i] * gates[i / channels / area * channels + i % channels]).collect();
        let [input, gates, gated] = [&input, &gates, &gated].map(|data| Matrix::new(data, data.len() / channels, channels, channels));
        let epilogue = Epilogue { residual: Some(Matrix::new(&residual, pixels, 7, 7)), activation: Activation::RELU, ..Epilogue::default() };
        for isa in Isa::supported() {
            let filter = Filter::with(isa, threads, &values(7 * channels, 4), [7, channels, 1], 1, None);
            let (mut out, mut expected) = (vec![0.0; pixels * 7], vec![0.0; pixels * 7]);
            filter.convolve_gated(threads, input, gates, &mut out, &epilogue);
            filter.convolve(threads, &Window::new(pixels, &[]), gated, &mut expected, 7, &epilogue);
            prop_assert!(out == expected);
        }
    }
}

#[test]
fn winograd_equals_the_definition_and_keeps_an_infinity_in_its_place() {
    let flat = Window::new(1, &[axis(35, 3, 1, 1, 1), axis(30, 3, 1, 1, 2)]);
    let small = Window::new(2, &[axis(9, 3, 1, 1, 0), axis(8, 3, 1, 1, 1)]);
    let few = Window::new(1, &[axis(8, 3, 1, 1, 1), axis(11, 3, 1, 1, 1)]);
    let deep = Window::new(1, &[axis(4, 3, 2, 1, 1), axis(7, 3, 1, 1, 1), axis(11, 3, 1, 1, 1)]);
    for (window, [inputs, outputs], threads) in
        [(flat, [16, 32], 3), (small, [80, 144], 2), (few, [80, 96], 1), (deep, [48, 16], 1)]
    {
        let depth = inputs * window.taps();
        let weights = PackedMatrix::new(Matrix::new(&vec![0.0; depth * outputs], depth, outputs, outputs));
        assert!(winograd::Plan::new(Threads::new(threads), &window, weights.panels()).is_some());
        for spoil in [false, true] {
            Case { window, channels: [1, inputs, outputs], gap: 1, transposed: false }.check(threads, spoil);
        }
    }
}

#[test]
fn deep_filters_are_summed_in_several_passes() {
    for (kernel, inputs) in [(2, 1100), (5, 300), (1, 1100)] {
        let window = Window::new(1, &[axis(20, kernel, 1, 1, kernel / 2)]);
        Case { window, channels: [2, inputs, 19], gap: 0, transposed: false }.check(2, false);
    }
}

#[test]
fn narrow_groups_keep_an_infinity_to_themselves() {
    let window = Window::new(1, &[axis(9, 3, 1, 1, 1)]);
    Case { window, channels: [8, 3, 2], gap: 0, transposed: false }.check(1, true);
}
