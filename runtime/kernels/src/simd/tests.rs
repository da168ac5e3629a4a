use super::*;

const A: [f32; 16] = [0.5, -1.5, 2.5, 3.25, -4.75, 300.0, 6.0, -7.0, 8.5, 9.0, -0.0, 11.0, 12.0, -13.5, 14.0, 15.0];
const B: [f32; 16] = [2.0, -1.5, 1.0, 4.0, -8.0, 0.25, 7.0, 3.0, -2.0, 9.0, 1.0, 5.0, 16.0, 2.0, -4.0, 8.0];

/// Every operation that works lane by lane, on the lanes from `at` on.
#[inline(always)]
fn lanewise<S: Simd>(s: S, at: usize) -> Vec<Vec<u32>> {
    let (a, b, nan) = (s.load(&A[at..]), s.load(&B[at..]), s.splat(f32::NAN));
    let (i, j) = (a.round_to_i32(), b.round_to_i32());
    let mut bytes = [0; MAX_LANES];
    i.store_u8(&mut bytes);
    let masks = [a.eq(b), a.lt(b), a.le(b), !a.gt(b) ^ i.lt(j), i.eq(j) | a.ge(nan), nan.is_nan() & a.is_nan()];
    let mut ints = vec![i + j, i - j, i * j, i & j, i | j, i ^ j, i.shl(3), i.shr(1), i.shr_logical(1), i.max(j)];
    ints.extend([i.min(j), s.load_u8(&bytes), s.load_i8(bytemuck::cast_slice(&bytes))]);
    ints.extend(masks.map(|mask| Ints::select(mask, i, j)));
    let mut floats = vec![a + b, a - b, a * b, a / b, -a, a.mul_add(b, a), a.mul_sub(b, b), a.neg_mul_add(b, b)];
    floats.extend([a.max(b), a.min(b), nan.max(a), a.min(nan), nan.maximum(a), nan.clamp(a, b), a.abs().sqrt()]);
    floats.extend([a.round(), a.floor(), a.ceil(), a.trunc(), i.to_f32(), s.gather(&B, i)]);
    floats.extend(masks.map(|mask| Floats::select(mask, a, b)));
    floats.extend(ints.into_iter().map(Ints::bits_to_f32));
    floats.into_iter().map(|vector| lanes_of::<S>(vector).into_iter().map(f32::to_bits).collect()).collect()
}

fn lanes_of<S: Simd>(vector: S::F32) -> Vec<f32> {
    let mut lanes = vec![0.0; S::LANES];
    vector.store(&mut lanes);
    lanes
}

#[test]
fn every_set_agrees_with_scalar() {
    for isa in Isa::supported() {
        for (operation, lanes) in dispatch!(isa, s => lanewise(s, 0)).iter().enumerate() {
            let expected: Vec<u32> = (0..isa.lanes()).map(|at| lanewise(Scalar, at)[operation][0]).collect();
            assert_eq!(*lanes, expected, "{isa:?}, operation {operation}");
        }
    }
}

fn check_across_lanes<S: Simd>(s: S) {
    let n = S::LANES;
    let (a, b) = (s.load(&A), s.load(&B));
    assert_eq!(a.reduce_sum(), A[..n].iter().sum::<f32>());
    assert_eq!(a.reduce_max(), A[..n].iter().copied().fold(f32::MIN, f32::max));
    assert_eq!(a.reduce_min(), A[..n].iter().copied().fold(f32::MAX, f32::min));
    assert!(lanes_of::<S>(a.reverse()).iter().eq(A[..n].iter().rev()));

    let (low, high) = a.interleave(b);
    let zipped: Vec<f32> = (0..n).flat_map(|i| [A[i], B[i]]).collect();
    assert_eq!([lanes_of::<S>(low), lanes_of::<S>(high)].concat(), zipped);
    let (even, odd) = low.deinterleave(high);
    assert!(even.eq(a).all() && odd.eq(b).all());

    let mut rows: Vec<_> = (0..n).map(|row| s.iota().to_f32() + s.splat(100.0 * row as f32)).collect();
    s.transpose(&mut rows);
    for (column, vector) in rows.into_iter().enumerate() {
        assert!(vector.eq(s.iota().to_f32().mul_add(s.splat(100.0), s.splat(column as f32))).all());
    }

    for count in 0..=n {
        assert_eq!(s.first_lanes(count).bits(), (1 << count) - 1);
        assert_eq!(lanes_of::<S>(s.load_partial(&B[..count])), [&B[..count], &vec![0.0; n - count]].concat());
        let mut stored = A;
        b.store_partial(&mut stored[..count]);
        assert_eq!(stored[..], [&B[..count], &A[count..]].concat());
    }
}

#[test]
fn lanes_move_and_reduce() {
    for isa in Isa::supported() {
        dispatch!(isa, s => check_across_lanes(s));
    }
}
