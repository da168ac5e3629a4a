//! How much boxes overlap.

use smallvec::SmallVec;

use crate::cpu::resample::Real;

/// Kept boxes are compared this many at a time, with no branch, so that the compiler can use vectors.
const BLOCK: usize = 16;

/// Greedy non-maximum suppression of boxes given by their corners, the best first.
pub(super) fn suppress<T: Real>(boxes: &[[T; 4]], threshold: f64) -> Vec<i64> {
    // Each block holds the four sides and the area. A free place has area NaN, and so suppresses nothing.
    let (mut blocks, mut kept) = (Vec::<[[T; BLOCK]; 5]>::new(), Vec::new());
    let shared = |low: T, high: T, other_low: T, other_high: T| {
        let length =
            (if high < other_high { high } else { other_high }) - if low > other_low { low } else { other_low };
        if length > T::zero() { length } else { T::zero() }
    };
    // PyTorch compares in double precision, so a threshold that rounds up is passed by its own rounding.
    let (limit, rounds_up) = (T::of(threshold), T::of(threshold).wide() > threshold);
    for (index, &[left, top, right, bottom]) in (0..).zip(boxes) {
        let area = (right - left) * (bottom - top);
        let suppresses = |[lefts, tops, rights, bottoms, areas]: &[[T; BLOCK]; 5]| {
            (0..BLOCK).fold(false, |found, at| {
                let common = shared(left, right, lefts[at], rights[at]) * shared(top, bottom, tops[at], bottoms[at]);
                let overlap = common / (areas[at] + area - common);
                found | (overlap > limit) | (rounds_up & (overlap == limit))
            })
        };
        if blocks.iter().any(suppresses) {
            continue;
        }
        blocks.resize(kept.len() / BLOCK + 1, [[T::nan(); BLOCK]; 5]);
        for (row, value) in blocks[kept.len() / BLOCK].iter_mut().zip([left, top, right, bottom, area]) {
            row[kept.len() % BLOCK] = value;
        }
        kept.push(index);
    }
    kept
}

type Polygon = SmallVec<[[f64; 2]; 8]>;

fn edges(polygon: &Polygon) -> impl Iterator<Item = ([f64; 2], [f64; 2])> {
    polygon.iter().copied().zip(polygon.iter().copied().cycle().skip(1))
}

/// The part of a convex polygon where `depth` is not negative.
fn clip(polygon: &Polygon, depth: impl Fn([f64; 2]) -> f64) -> Polygon {
    let mut inside = Polygon::new();
    for (from, to) in edges(polygon) {
        let (a, b) = (depth(from), depth(to));
        inside.extend((a >= 0.0).then_some(from));
        inside.extend((a * b < 0.0).then(|| [0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * a / (a - b))));
    }
    inside
}

/// The intersection over the union of two boxes, each a centre, a width, a height and an angle in degrees.
pub(super) fn rotated(first: [f64; 5], second: [f64; 5]) -> f64 {
    const LEAST_AREA: f64 = 1e-14;
    let areas = [first, second].map(|[_, _, width, height, _]| width * height);
    if areas.iter().any(|&area| area < LEAST_AREA) {
        return 0.0;
    }
    let turn = |[x, y]: [f64; 2], degrees: f64| {
        let (sin, cos) = degrees.to_radians().sin_cos();
        [x * cos + y * sin, y * cos - x * sin]
    };
    // In the frame of the first box, that one is four limits on the coordinates.
    let centre = turn([second[0] - first[0], second[1] - first[1]], -first[4]);
    let corner = |[x, y]: [f64; 2]| {
        let arm = turn([x * second[2], y * second[3]], second[4] - first[4]);
        [centre[0] + arm[0], centre[1] + arm[1]]
    };
    let mut polygon: Polygon = [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].into_iter().map(corner).collect();
    for (axis, sign) in [(0, 1.0), (0, -1.0), (1, 1.0), (1, -1.0)] {
        polygon = clip(&polygon, |point| first[2 + axis].abs() / 2.0 - sign * point[axis]);
    }
    let common = edges(&polygon).map(|(a, b)| a[0] * b[1] - a[1] * b[0]).sum::<f64>().abs() / 2.0;
    common / (areas[0] + areas[1] - common)
}
