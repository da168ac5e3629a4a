//! Fusion, for the CPU.

use expect_test::expect;
use unjit_runtime::Stage;

use crate::check;

#[test]
fn a_convolution_takes_its_norm_residual_and_activation() {
    let graph = "
        (x: float32[1, 4, 6, 6]) {
          y = convolution(x, float32[4, 4, 3, 3], None, [1], [1], [1], 1)
          normal = batch_norm(y, None, None, float32[4], float32[4], 0.001)
          sum = add(normal, x)
          z = relu(sum)
          yield z
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0) {
          %1 = packed_convolution[4, 4, 3, 3]+residual+relu(%0, %0)
          yield %1
        }
    "#]],
    );
}

#[test]
fn a_region_that_the_back_end_declines_stays_plain() {
    let graph = "
        (x: float32[2, 4]) {
          y = linear(x, float32[1, 4], None)
          z = relu(y)
          yield z
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0) {
          %1 = linear(%0, float32[1, 4], None)
          %2 = map[relu($0)](%1)
          yield %2
        }
    "#]],
    );
}

#[test]
fn visible_strides_keep_a_residual_out() {
    let graph = "
        (x: float32[1, 4, 6, 6]) {
          y = convolution(x, float32[4, 4, 1, 1], None, [1], [0], [1], 1)
          sum = add(x, y)
          seen = strides(sum)
          yield seen
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0) {
          %1 = packed_convolution[4, 4, 1, 1](%0)
          %2 = map[add($0, $1)](%0, %1)
          %3 = strides(%2)
          yield %3
        }
    "#]],
    );
}

#[test]
fn a_mobile_block() {
    let graph = "
        (x: float32[1, 4, 6, 6]) {
          wide = convolution(x, float32[16, 4, 1, 1], None, [1], [0], [1], 1)
          held = hardtanh(wide, 0, 6)
          filtered = convolution(held, float32[16, 1, 3, 3], None, [1], [1], [1], 16)
          narrow = convolution(filtered, float32[4, 16, 1, 1], None, [1], [0], [1], 1)
          y = add(x, narrow)
          yield y
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0) {
          %1 = bottleneck(packed_convolution[16, 4, 1, 1]+clamp, packed_convolution[16, 1, 3, 3], packed_convolution[4, 16, 1, 1]+residual)(%0, %0)
          yield %1
        }
    "#]],
    );
}

#[test]
fn a_block_that_is_declined_whole_is_taken_in_part() {
    let graph = "
        (x: float32[1, 32, 6, 6]) {
          wide = convolution(x, float32[16, 32, 3, 3], None, [1], [0], [1], 1)
          filtered = convolution(wide, float32[16, 1, 3, 3], None, [1], [1], [1], 16)
          y = convolution(filtered, float32[4, 16, 1, 1], None, [1], [0], [1], 1)
          yield y
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0) {
          %1 = packed_convolution[16, 32, 3, 3](%0)
          %2 = bottleneck(packed_convolution[16, 1, 3, 3], packed_convolution[4, 16, 1, 1])(%1)
          yield %2
        }
    "#]],
    );
}

#[test]
fn a_squeeze_and_its_gate() {
    let graph = "
        (x: float32[1, 8, 6, 6]) {
          filtered = convolution(x, float32[8, 1, 3, 3], None, [1], [1], [1], 8)
          average = mean(filtered, [2, 3], True, None)
          gates = sigmoid(average)
          gated = mul(filtered, gates)
          y = convolution(gated, float32[4, 8, 1, 1], None, [1], [0], [1], 1)
          yield y
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0) {
          %1 = bottleneck(packed_convolution[8, 1, 3, 3], mean)(%0)
          %2 = get_item(%1, 0)
          %3 = get_item(%1, 1)
          %4 = map[sigmoid($0)](%3)
          %5 = gated(packed_convolution[4, 8, 1, 1])(%2, %4)
          yield %5
        }
    "#]],
    );
}

#[test]
fn a_concatenation_of_channels() {
    let graph = "
        (x: float32[1, 4, 6, 6]) {
          y = convolution(x, float32[5, 4, 1, 1], None, [1], [0], [1], 1)
          parts = make_list(x, y)
          joined = concat(parts, 1)
          yield joined
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0) {
          %1 = concat_channels(_, packed_convolution[5, 4, 1, 1])(%0, %0)
          yield %1
        }
    "#]],
    );
}

#[test]
fn a_map_after_a_convolution() {
    let graph = "
        (x: float32[1, 4, 6, 6]) {
          y = convolution(x, float32[4, 4, 1, 1], None, [1], [0], [1], 1)
          wave = sin(y)
          z = mul(x, wave)
          yield z
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0) {
          %1 = packed_convolution[4, 4, 1, 1]+map[mul($1, sin($0))](%0, %0)
          yield %1
        }
    "#]],
    );
}

#[test]
fn no_map_reads_across_a_write() {
    let graph = "
        (x: float32[4]) {
          a = exp(x)
          _ = write(x, 0)
          b = add(a, x)
          c = mul(b, 2.5)
          yield c
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0) {
          %1 = map[exp($0)](%0)
          %2 = write(%0, 0)
          %3 = map[mul(add($0, $1), 2.5)](%1, %0)
          yield %3
        }
    "#]],
    );
}

#[test]
fn the_norm_of_a_sum() {
    let graph = "
        (x: float32[2, 4], residual: float32[2, 4]) {
          sum = add(x, residual)
          y = layer_norm(sum, [4], float32[4], float32[4], 0.001)
          yield y
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0, %1) {
          %2 = constant_layer_norm(%0, %1)
          yield %2
        }
    "#]],
    );
}

#[test]
fn attention_that_is_spelled_out() {
    let graph = "
        (q: float32[2, 5, 4], k: float32[2, 4, 5], v: float32[2, 5, 4], mask: bool[5, 5]) {
          scores = matmul(q, k)
          scaled = div(scores, 2.0)
          masked = masked_fill(scaled, mask, -10000.0)
          weights = softmax(masked, -1)
          y = matmul(weights, v)
          yield y
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0, %1, %2, %3) {
          %4 = spelled_attention(%0, %1, %2, 2.0, %3, -10000.0)
          yield %4
        }
    "#]],
    );
}

#[test]
fn a_recurrent_cell() {
    let graph = "
        (x: float32[1, 4], state: float32[1, 2]) {
          y = rnn_cell('gru', x, state, float32[6, 4], float32[6, 2], None, None)
          yield y
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0, %1) {
          %2 = packed_rnn_cell(%0, %1)
          yield %2
        }
    "#]],
    );
}

#[test]
fn a_log_mel_spectrogram() {
    let graph = "
        (x: float32[1, 100]) {
          spectrum = stft(x, 16, 4, None, float32[16], True, 'reflect', False, None, True, None)
          magnitude = abs(spectrum)
          power = pow(magnitude, 2)
          bands = matmul(float32[3, 9], power)
          y = log(bands)
          yield y
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0) {
          %1 = spectrogram[power, bands, map](%0)
          yield %1
        }
    "#]],
    );
}

#[test]
fn a_reduction_takes_its_map() {
    let graph = "
        (x: float32[2, 4], y: float32[2, 4]) {
          product = mul(x, y)
          total = sum(product, [1], False, None)
          yield total
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0, %1) {
          %2 = map[mul($0, $1)]+sum[1](%0, %1)
          yield %2
        }
    "#]],
    );
}

#[test]
fn only_the_rows_that_a_slice_keeps_are_computed() {
    let graph = "
        (x: float32[2, 5, 4]) {
          normal = layer_norm(x, [4], None, None, 0.001)
          logits = linear(normal, float32[9, 4], None)
          last = select(logits, 1, -1)
          yield last
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0) {
          %1 = select(%0, 1, -1)
          %2 = constant_layer_norm(%1)
          %3 = packed_linear[9, 4](%2)
          yield %3
        }
    "#]],
    );
}

#[test]
fn a_repeated_value_is_computed_once() {
    let graph = "
        (x: float32[2, 4]) {
          a = softmax(x, 1)
          b = softmax(x, 1)
          c = softmax(x, 0)
          product = mul(a, b)
          total = add(product, c)
          yield total
        }";
    check(
        Stage::Fused,
        graph,
        expect![[r#"
        (%0) {
          %1 = softmax(%0, 1)
          %2 = softmax(%0, 0)
          %3 = map[add(mul($0, $1), $2)](%1, %1, %2)
          yield %3
        }
    "#]],
    );
}
