//! The ways to put one row in order. They are written for ranks: whole numbers that rise with the elements.

use bytemuck::Pod;
use unjit_kernels::simd::with_vectors;

/// The fewest candidates that gather before the losers among them are dropped.
const SLACK: usize = 64;
/// How many elements are compared with the bar at once.
const SCREENED: usize = 32;
/// Rows up to this length are ordered by comparing every pair, for `ROWS_AT_ONCE` rows side by side.
const LONGEST_SHORT_ROW: usize = 32;
const ROWS_AT_ONCE: usize = 16;
/// From this length on, sorting by digits is quicker than by comparisons.
const SHORTEST_FOR_DIGITS: usize = 256;
const DIGIT_BITS: u32 = 8;

/// A rank in its upper half, and an index in its lower.
pub(super) trait Key: Ord + Pod + Send {
    type Rank: Ord + Pod + Into<u64>;

    fn new(rank: Self::Rank, index: usize) -> Self;
    fn rank(self) -> Self::Rank;
    fn index(self) -> i64;
}

macro_rules! keys {
    ($($key:ty: $half:ty),*) => {$(
        impl Key for $key {
            type Rank = $half;

            #[inline(always)]
            fn new(rank: $half, index: usize) -> Self {
                Self::from(rank) << <$half>::BITS | index as Self
            }

            #[inline(always)]
            fn rank(self) -> $half {
                (self >> <$half>::BITS) as $half
            }

            #[inline(always)]
            fn index(self) -> i64 {
                self as $half as i64
            }
        }
    )*};
}

keys!(u64: u32, u128: u64);

/// How many keys [`sort_first`] needs to work in.
pub(super) fn room(length: usize, count: usize) -> usize {
    (2 * count + SLACK).min(2 * length)
}

/// Writes the first indices of each row's order, if the rows are short and many. It takes no branch on an element.
pub(super) fn order_short_rows<T: Copy, Rank: Ord + Pod>(
    elements: &[T],
    length: usize,
    rank: impl Fn(T) -> Rank,
    out: &mut [i64],
) -> bool {
    let rows = elements.len() / length;
    if length > LONGEST_SHORT_ROW || rows < ROWS_AT_ONCE {
        return false;
    }
    let (count, mut ranks) = (out.len() / rows, [[Rank::zeroed(); ROWS_AT_ONCE]; LONGEST_SHORT_ROW]);
    let ranks = &mut ranks[..length];
    with_vectors(
        #[inline(always)]
        || {
            for (rows, out) in elements.chunks(ROWS_AT_ONCE * length).zip(out.chunks_mut(ROWS_AT_ONCE * count)) {
                for (lane, row) in (0..ROWS_AT_ONCE).zip(rows.chunks_exact(length)) {
                    ranks.iter_mut().zip(row).for_each(|(ranks, &element)| ranks[lane] = rank(element));
                }
                for (index, own) in ranks.iter().enumerate() {
                    let mut places = [0u32; ROWS_AT_ONCE];
                    for earlier in &ranks[..index] {
                        (0..ROWS_AT_ONCE).for_each(|lane| places[lane] += u32::from(earlier[lane] <= own[lane]));
                    }
                    for later in &ranks[index + 1..] {
                        (0..ROWS_AT_ONCE).for_each(|lane| places[lane] += u32::from(later[lane] < own[lane]));
                    }
                    for (place, order) in places.into_iter().zip(out.chunks_exact_mut(count)) {
                        *order.get_mut(place as usize).unwrap_or(&mut 0) = index as i64;
                    }
                }
            }
        },
    );
    true
}

/// The `count` least keys of a row, in order.
pub(super) fn sort_first<'k, T: Copy, K: Key>(
    row: &[T],
    rank: impl Fn(T) -> K::Rank,
    count: usize,
    room: &'k mut [K],
) -> &'k [K] {
    let (first, rest) = row.split_at(row.len().min(room.len()));
    room.iter_mut().zip(first).enumerate().for_each(|(index, (key, &element))| *key = K::new(rank(element), index));
    if count == row.len() && count >= SHORTEST_FOR_DIGITS {
        let (keys, spare) = room.split_at_mut(count);
        return sort_by_digits(keys, spare);
    }
    let mut held = first.len();
    if !rest.is_empty() {
        // A later element has to beat the worst of the best so far, which few do.
        let mut bar = room.select_nth_unstable(count - 1).1.rank();
        held = count;
        with_vectors(
            #[inline(always)]
            || {
                for (start, some) in (first.len()..).step_by(SCREENED).zip(rest.chunks(SCREENED)) {
                    if !some.iter().fold(false, |any, &element| any | (rank(element) < bar)) {
                        continue;
                    }
                    for (index, &element) in (start..).zip(some) {
                        room[held] = K::new(rank(element), index);
                        held += usize::from(rank(element) < bar);
                        if held == room.len() {
                            (bar, held) = (room.select_nth_unstable(count - 1).1.rank(), count);
                        }
                    }
                }
            },
        );
    }
    if count < held {
        room[..held].select_nth_unstable(count - 1);
    }
    room[..count].sort_unstable();
    &room[..count]
}

/// A radix sort by the ranks, from the last digit to the first. It is stable, so equal ranks keep their indices' order.
fn sort_by_digits<'k, K: Key>(mut keys: &'k mut [K], mut spare: &'k mut [K]) -> &'k [K] {
    let first: u64 = keys[0].rank().into();
    let varying = keys.iter().fold(0, |bits, key| bits | (key.rank().into() ^ first));
    let shifts = (0..u64::BITS).step_by(DIGIT_BITS as usize).filter(|shift| (varying >> shift) as u8 != 0);
    if shifts.clone().count() > size_of::<u32>() {
        keys.sort_unstable();
        return keys;
    }
    for shift in shifts {
        let digit = |key: &K| usize::from((key.rank().into() >> shift) as u8);
        let mut starts = [0usize; 1 << DIGIT_BITS];
        keys.iter().for_each(|key| starts[digit(key)] += 1);
        starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for key in keys.iter() {
            let next = &mut starts[digit(key)];
            spare[*next] = *key;
            *next += 1;
        }
        (keys, spare) = (spare, keys);
    }
    keys
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn stable_order(row: &[u32], count: usize) -> Vec<i64> {
        let mut order: Vec<i64> = (0..row.len() as i64).collect();
        order.sort_by_key(|&index| row[index as usize]);
        order[..count].to_vec()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_first_keys_are_those_of_a_stable_sort(
            row in prop::collection::vec(0..99u32, 1..600),
            spread in prop::sample::select(vec![1, 300, 40_000_001]),
            count in prop_oneof![1..40usize, Just(600)],
        ) {
            let (row, count): (Vec<u32>, _) = (row.iter().map(|x| x * spread).collect(), count.min(row.len()));
            let mut keys = vec![0u64; room(row.len(), count)];
            let order: Vec<i64> = sort_first(&row, |x| x, count, &mut keys).iter().map(|key| key.index()).collect();
            prop_assert_eq!(order, stable_order(&row, count));
        }

        #[test]
        fn short_rows_are_ordered_as_long_ones(all in prop::collection::vec(0..9u32, 600), length in 1..33usize, count in 1..33usize) {
            let (all, count) = (&all[..all.len() / length * length], count.min(length));
            let mut order = vec![-1; all.len() / length * count];
            prop_assert!(order_short_rows(all, length, |x| x, &mut order));
            prop_assert_eq!(order, all.chunks(length).flat_map(|row| stable_order(row, count)).collect::<Vec<_>>());
        }
    }
}
