use unjit_kernels::quantized::{Affine, Axis, Convolution, Filters, Geometry, Images, Output};

use crate::harness::{Bench, values};

pub fn run(bench: &Bench) {
    let dense = [[3, 64, 224, 7, 2, 1], [64, 64, 56, 3, 1, 1], [512, 512, 7, 3, 1, 1]];
    let pointwise = [[16, 96, 112, 1, 1, 1], [384, 64, 14, 1, 1, 1], [1280, 1000, 1, 1, 1, 1]];
    let depthwise = [[32, 32, 112, 3, 1, 32], [96, 96, 112, 3, 2, 96], [576, 576, 14, 3, 1, 576]];
    for [inputs, outputs, size, kernel, stride, groups] in [dense, pointwise, depthwise].concat() {
        let name = format!("int8 {inputs}>{outputs} {size}x{size} k{kernel} s{stride} g{groups}");
        let (side, weights) = (size / stride, outputs * inputs / groups * kernel * kernel);
        bench.time(&name, 2 * side * side * weights, || {
            let axis = Axis { kernel, stride, dilation: 1, padding: kernel / 2 };
            let geometry = Geometry { inputs, outputs, groups, axes: [Axis::UNIT, axis, axis], transposed: false };
            let weights: Vec<i8> = values(weights).iter().map(|value| (value * 60.0) as i8).collect();
            let (scales, zero_points) = (vec![0.001; outputs], vec![0; outputs]);
            let filters = Filters { weights: &weights, scales: &scales, zero_points: &zero_points, bias: &scales };
            let convolution = Convolution::new(geometry, filters);
            let data: Vec<u8> = values(size * size * inputs).iter().map(|value| (value.abs() * 127.0) as u8).collect();
            let (mut out, affine) = (vec![0; side * side * outputs], Affine { scale: 0.1, zero_point: 3 });
            move || {
                let x = Images { data: &data, batch: 1, sizes: [1, size, size], channels: inputs, affine };
                let output = Output::Quantized { data: &mut out, affine, relu: true };
                convolution.run(bench.threads, x, [1, side, side], output);
            }
        });
    }
}
