use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Small multiples of 1/8, whose sums of products are exact in any order.
pub fn values(len: usize, seed: usize) -> Vec<f32> {
    (0..len).map(|i| ((i + seed).wrapping_mul(2_654_435_761) >> 7 & 15) as f32 / 8.0 - 1.0).collect()
}

pub fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

fn size(large: usize) -> impl Strategy<Value = usize> {
    prop_oneof![0..8usize, 8..70usize, 70..large]
}

fn strided(data: &[f32], sizes: [usize; 2], layout: usize) -> Matrix<'_> {
    let [rows, columns] = sizes;
    Matrix::strided(data, sizes, [[columns, 1], [1, rows + 1], [2 * columns, 2], [0, 1]][layout])
}

fn element(matrix: Matrix, row: usize, column: usize) -> f32 {
    matrix.data()[row * matrix.strides()[0] + column * matrix.strides()[1]]
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn products_equal_the_definition(
        (rows, depth, columns) in (size(260), size(1700), size(200)),
        layouts in [0..4usize, 0..4usize],
        [packed, accumulate, has_bias, has_residual, has_finish] in any::<[bool; 5]>(),
        activation in 0..3usize,
        (threads, gap) in (1..4usize, 0..2usize),
    ) {
        let (a, b) = (values(2 * (rows + 1) * (depth + 1), 1), values(2 * (depth + 1) * (columns + 1), 77));
        let (a, b) = (strided(&a, [rows, depth], layouts[0]), strided(&b, [depth, columns], layouts[1]));
        let (bias, residual, stride) = (values(columns, 5), values(rows * columns, 9), columns + gap);
        let add_index = |start: usize, run: &mut [f32]| run.iter_mut().zip(start..).for_each(|(x, i)| *x += i as f32);
        let epilogue = Epilogue {
            accumulate,
            bias: has_bias.then_some(&bias),
            residual: has_residual.then(|| Matrix::new(&residual, rows, columns, columns)),
            activation: [Activation::Identity, Activation::RELU, Activation::LeakyRelu(0.5)][activation],
            finish: has_finish.then_some(&add_index),
        };
        let mut expected = values(rows * stride, 3);
        for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
            let index = row * columns + column;
            let addends = [(accumulate, expected[row * stride + column]), (has_bias, bias[column]), (has_residual, residual[index])];
            let sum = (0..depth).map(|k| element(a, row, k) * element(b, k, column)).sum::<f32>()
                + addends.iter().filter(|addend| addend.0).map(|addend| addend.1).sum::<f32>();
            let slope = if sum < 0.0 { [1.0, 0.0, 0.5][activation] } else { 1.0 };
            expected[row * stride + column] = sum * slope + if has_finish { index as f32 } else { 0.0 };
        }
        for isa in Isa::supported() {
            let (weights, mut out) = (PackedMatrix::with(isa, Threads::new(threads), b, 1, None), values(rows * stride, 3));
            let b = if packed { (&weights).into() } else { b.into() };
            gemm_with(isa, Threads::new(threads), a, b, &mut out, stride, &epilogue);
            prop_assert!(out == expected, "{isa:?}");
        }
    }
}

#[test]
fn a_batch_holds_each_pair_s_product() {
    let (a, b, mut out) = ([1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0], [0.0; 2]);
    let operands = |i: usize| (Matrix::new(&a[2 * i..], 1, 2, 2), Matrix::new(&b[2 * i..], 2, 1, 1));
    batched_gemm(Threads::new(2), 2, &operands, &mut out);
    assert_eq!(out, [17.0, 53.0]);
}
