//! From a graph to instructions over registers.

use expect_test::expect;
use unjit_runtime::Stage;

use crate::check;

#[test]
fn a_register_is_freed_after_its_last_use() {
    let graph = "
        (x: float32[2, 2]) {
          square = matmul(x, x)
          cube = matmul(square, x)
          y = softmax(cube, 0)
          yield y
        }";
    check(
        Stage::Lowered,
        graph,
        expect![[r#"
        0: r2 = matmul(r0, r0)
        1: r3 = matmul(r2, r0); free r2, r0
        2: r1 = softmax(r3, 0); free r3
        return r1
    "#]],
    );
}

#[test]
fn branches_make_their_result_in_one_register() {
    let graph = "
        (x: float32[2], n: 3) {
          is_small = less(n, 5)
          y = if(is_small) { a = softmax(x, 0) yield a } { yield x }
          yield y
        }";
    check(
        Stage::Lowered,
        graph,
        expect![[r#"
        0: quick r3 = less(r1, 5); free r1
        1: go to 4 unless r3
        2: r2 = softmax(r0, 0)
        3: go to 5
        4: r2 = r0
        5: free r0
        return r2
    "#]],
    );
}

#[test]
fn a_carried_value_keeps_its_register_unless_it_is_swapped() {
    let graph = "
        (n: 3) {
          total, a, b = loop(n, True, 0, 1, 2) (i, sum, first, second) {
            next = scalar_add(sum, i)
            yield True, next, second, first
          }
          all = make_tuple(total, a, b)
          yield all
        }";
    check(
        Stage::Lowered,
        graph,
        expect![[r#"
        0: r2 = True
        1: r3 = 0
        2: r4 = 1
        3: r5 = 2
        4: r6 = -1
        5: go to 10
        6: quick r3 = scalar_add(r3, r6)
        7: r2 = True
        8: r4 = move r8
        9: r5 = move r7
        10: go to 6 if r2 and ++r6 < r0; r7 = move r4; r8 = move r5
        11: free r0
        12: r1 = make_tuple(r3, r4, r5); free r3, r4, r5
        return r1
    "#]],
    );
}
