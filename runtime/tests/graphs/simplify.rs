//! The passes that hold for every back end.

use expect_test::expect;
use unjit_runtime::Stage;

use crate::check;

#[test]
fn constants_fold_and_dead_code_goes() {
    let graph = "
        (x: float32[2, 3]) {
          weight = transpose(float32[4, 3], 0, 1)
          unused = exp(x)
          y = matmul(x, weight)
          yield y
        }";
    check(
        Stage::Simplified,
        graph,
        expect![[r#"
        (%0) {
          %1 = matmul(%0, float32[3, 4])
          yield %1
        }
    "#]],
    );
}

#[test]
fn a_known_rank_decides_a_branch() {
    let graph = "
        (x: float32[2, 3]) {
          y = linear(x, float32[3], None)
          dims = rank(y)
          is_matrix = equal(dims, 2)
          z = if(is_matrix) { a = exp(y) yield a } { b = log(y) yield b }
          yield z
        }";
    check(
        Stage::Simplified,
        graph,
        expect![[r#"
        (%0) {
          %1 = linear(%0, float32[3], None)
          %2 = log(%1)
          yield %2
        }
    "#]],
    );
}

#[test]
fn a_loop_keeps_the_facts_that_its_body_keeps() {
    let graph = "
        (x: float32[2], n: 3) {
          same, grown = loop(n, True, x, x) (i, a, b) {
            next_a = exp(a)
            next_b = unsqueeze(b, 0)
            yield True, next_a, next_b
          }
          known = rank(same)
          unknown = rank(grown)
          both = make_tuple(known, unknown)
          yield both
        }";
    check(
        Stage::Simplified,
        graph,
        expect![[r#"
        (%0, %1) {
          %2, %3 = loop(%1, True, %0, %0) (%4, %5, %6) {
            %7 = exp(%5)
            %8 = unsqueeze(%6, 0)
            yield True, %7, %8
          }
          %9 = rank(%3)
          %10 = make_tuple(1, %9)
          yield %10
        }
    "#]],
    );
}

#[test]
fn a_write_to_a_private_tensor_becomes_pure() {
    let graph = "
        (x: float32[2]) {
          y = exp(x)
          positive = relu(y)
          _ = write_back(y, positive)
          yield y
        }";
    check(
        Stage::Simplified,
        graph,
        expect![[r#"
        (%0) {
          %1 = exp(%0)
          %2 = relu(%1)
          %3 = updated(%1, %2)
          yield %3
        }
    "#]],
    );
}

#[test]
fn a_write_that_a_view_can_see_stays() {
    let graph = "
        (x: float32[2]) {
          y = exp(x)
          first = select(y, 0, 0)
          positive = relu(y)
          _ = write_back(y, positive)
          yield first
        }";
    check(
        Stage::Simplified,
        graph,
        expect![[r#"
        (%0) {
          %1 = exp(%0)
          %2 = select(%1, 0, 0)
          %3 = relu(%1)
          %4 = write_back(%1, %3)
          yield %2
        }
    "#]],
    );
}

#[test]
fn a_view_may_copy_only_where_that_cannot_be_seen() {
    let graph = "
        (x: float32[2, 3], y: float32[2, 3]) {
          read = view(x, [6])
          written = view(y, [6])
          _ = write(written, read)
          yield None
        }";
    check(
        Stage::Simplified,
        graph,
        expect![[r#"
        (%0, %1) {
          %2 = reshape(%0, [6])
          %3 = view(%1, [6])
          %4 = write(%3, %2)
          yield None
        }
    "#]],
    );
}

#[test]
fn sizes_are_read_one_at_a_time() {
    let graph = "
        (x: float32[2, 3]) {
          shape = sizes(x)
          rows, columns = unpack(shape)
          wrapped = from_data(columns, None)
          unwrapped = to_int(wrapped)
          yield unwrapped
        }";
    check(
        Stage::Simplified,
        graph,
        expect![[r#"
        (%0) {
          %1 = size(%0, 1)
          yield %1
        }
    "#]],
    );
}

#[test]
fn an_op_that_fails_on_constants_is_left_for_the_call() {
    let graph = "
        (x: float32[2]) {
          y = select(float32[3], 0, 7)
          yield y
        }";
    check(
        Stage::Simplified,
        graph,
        expect![[r#"
        (%0) {
          %1 = select(float32[3], 0, 7)
          yield %1
        }
    "#]],
    );
}
