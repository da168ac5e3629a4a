use unjit_kernels::conv::Filter;
use unjit_kernels::gemm::{Activation, Epilogue, Matrix};
use unjit_kernels::window::{Axis, Window};

use crate::harness::{Bench, values};

pub fn run(bench: &Bench) {
    // Image size, input channels, output channels, kernel size and stride.
    let stems = [[224, 3, 64, 7, 2], [224, 3, 32, 3, 2]];
    let strided = [[56, 64, 128, 3, 2], [14, 512, 512, 3, 2], [56, 256, 512, 1, 2]];
    let winograd =
        [[56, 64, 64, 3, 1], [28, 128, 128, 3, 1], [14, 256, 256, 3, 1], [7, 512, 512, 3, 1], [56, 256, 256, 3, 1]];
    for sizes in [&stems[..], &strided, &winograd].concat() {
        time(bench, "conv", sizes, 1);
    }
    for [size, channels, kernel, stride] in
        [[112, 32, 3, 1], [112, 96, 3, 2], [14, 384, 3, 1], [14, 672, 5, 1], [28, 192, 7, 1]]
    {
        time(bench, "depthwise", [size, channels, channels, kernel, stride], channels);
    }
}

fn time(bench: &Bench, kind: &str, [size, inputs, outputs, kernel, stride]: [usize; 5], groups: usize) {
    let axis = Axis { input: size, output: size.div_ceil(stride), kernel, stride, dilation: 1, padding: kernel / 2 };
    let (window, sizes) = (Window::new(1, &[axis; 2]), [outputs, inputs / groups, kernel * kernel]);
    let (name, weights) =
        (format!("{kind} {kernel}x{kernel}/{stride} {size}x{size} {inputs}->{outputs}"), sizes.iter().product());
    bench.time(&name, 2 * window.output_pixels() * weights, || {
        let (filter, bias) = (Filter::new(bench.threads, &values(weights), sizes, groups, None), values(outputs));
        let (input, mut out) = (values(size * size * inputs), values(window.output_pixels() * outputs));
        move || {
            let epilogue = Epilogue { bias: Some(&bias), activation: Activation::RELU, ..Epilogue::default() };
            let input = Matrix::new(&input, size * size, inputs, inputs);
            filter.convolve(bench.threads, &window, input, &mut out, outputs, &epilogue);
        }
    });
}
