//! Attention for one query at a time, as in a step of decoding, where tiles would leave most lanes idle.

use super::{Attention, Task};
use crate::scratch::Scratch;
use crate::simd::{Floats, Simd};

/// How many vectors of the output are summed at once.
const VECTORS: usize = 4;

#[inline(always)]
pub(super) fn attend<S: Simd>(s: S, mut task: Task) {
    let Attention { keys, key_width, value_width, scale, .. } = *task.attention;
    let mut scratch = Scratch::<f32>::new(2 * keys);
    let (scores, weights) = scratch.split_at_mut(keys);
    for index in task.queries.clone() {
        let visible = task.visible_keys(index + 1);
        let (scores, weights) = (&mut scores[..visible], &mut weights[..visible]);
        let query = task.query.row(index, key_width);
        for (key, score) in scores.iter_mut().enumerate() {
            let mut sum = s.zero();
            for (query, key) in query.chunks(S::LANES).zip(task.key.row(key, key_width).chunks(S::LANES)) {
                sum = s.load_partial(query).mul_add(s.load_partial(key), sum);
            }
            *score = scale * sum.reduce_sum();
        }
        if let Some(mask) = task.mask {
            for (scores, mask) in scores.chunks_mut(S::LANES).zip(mask.row(index, visible).chunks(S::LANES)) {
                task.attention.masked(s, s.load_partial(scores), s.load_partial(mask)).store_partial(scores);
            }
        }
        task.attention.softmax.row(s, scores, weights);

        let values = task.value;
        for (chunk, output) in task.output_row(index).chunks_mut(VECTORS * S::LANES).enumerate() {
            let mut sums = [s.zero(); VECTORS];
            for (key, &weight) in weights.iter().enumerate() {
                let value = &values.row(key, value_width)[chunk * VECTORS * S::LANES..];
                for (i, sum) in sums.iter_mut().enumerate() {
                    if i * S::LANES < value.len() {
                        *sum = s.load_partial(&value[i * S::LANES..]).mul_add(s.splat(weight), *sum);
                    }
                }
            }
            for (i, sum) in sums.iter().enumerate() {
                sum.store_partial(output.get_mut(i * S::LANES..).unwrap_or_default());
            }
        }
    }
}
