use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Attention, Heads};
use crate::Threads;
use crate::simd::Isa;
use crate::softmax::Softmax;
use crate::testing::{assert_close, noise};

/// The output, in the order batch, queries, heads.
fn reference(a: &Attention) -> Vec<f64> {
    let (mut output, least_total) = (Vec::new(), if a.softmax == Softmax::Safe { 1e-9 } else { 0.0 });
    for index in 0..a.batch * a.queries * a.heads {
        let (sample, query, head) = (index / a.heads / a.queries, index / a.heads % a.queries, index % a.heads);
        let score = |key| {
            let q = a.query.head(sample, head).row(query, a.key_width);
            let k = a.key.head(sample, head / a.group).row(key, a.key_width);
            let product: f64 = q.iter().zip(k).map(|(&q, &k)| f64::from(q * k * a.scale)).sum();
            let mask = a.mask.map_or(0.0, |mask| mask.head(sample, head).row(query, a.keys)[key].into());
            if a.mask_replaces && mask != 0.0 { mask } else { product + mask }
        };
        let scores: Vec<f64> = (0..if a.causal { a.keys.min(query + 1) } else { a.keys }).map(score).collect();
        let peak = scores.iter().copied().fold(f64::MIN, f64::max);
        let weights: Vec<f64> = scores.iter().map(|score| (score - peak).exp()).collect();
        let (total, values) = (weights.iter().sum::<f64>().max(least_total), a.value.head(sample, head / a.group));
        output.extend((0..a.value_width).map(|column| {
            let terms =
                weights.iter().enumerate().map(|(key, w)| w * f64::from(values.row(key, a.value_width)[column]));
            terms.sum::<f64>() / total
        }));
    }
    output
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn matches_the_definition(
        (batch, key_heads, group) in (1..3usize, 1..3usize, 1..3usize),
        queries in prop_oneof![1..5usize, 1..220usize],
        keys in 1..300usize,
        (key_width, value_width) in (1..40usize, 1..72usize),
        mask_rows in proptest::option::of(0..2usize),
        (causal, mask_replaces, is_safe) in any::<(bool, bool, bool)>(),
    ) {
        let heads = key_heads * group;
        let query = noise(batch * queries * heads * key_width, 1);
        let (key, value) = (noise(keys * key_heads * key_width, 2), noise(batch * keys * key_heads * value_width, 3));
        let mut mask: Vec<f32> = noise(queries * keys + 1, 4);
        mask.iter_mut().filter(|bias| **bias < -0.5).for_each(|bias| *bias = f32::NEG_INFINITY);
        mask.iter_mut().filter(|bias| **bias > 0.5).for_each(|bias| *bias = 0.0);
        for (row, bias) in mask.chunks_exact_mut(keys).skip(1).zip([f32::NEG_INFINITY, f32::MIN]) {
            row.fill(bias);
        }
        let attention = Attention {
            batch, heads, group, queries, keys, key_width, value_width, causal, mask_replaces,
            softmax: if is_safe { Softmax::Safe } else { Softmax::Plain },
            query: Heads { data: &query, strides: [queries * heads * key_width, queries * key_width, key_width] },
            key: Heads { data: &key, strides: [0, key_width, key_heads * key_width] },
            value: Heads { data: &value, strides: [value_width, batch * value_width, batch * key_heads * value_width] },
            mask: mask_rows.map(|rows| Heads { data: &mask, strides: [1, 0, rows * keys] }),
            scale: 2.5,
            output_order: [0, 2, 1],
        };
        let want = reference(&attention);
        for isa in Isa::supported() {
            let mut output = vec![f32::NAN; want.len()];
            attention.apply_with(isa, Threads::new(3), &mut output);
            assert_close(&output, &want, 2e-5, isa);
        }
    }
}
