use super::*;

fn check_each_row_is_written_once(threads: Threads, rows: usize, grain: usize) {
    let mut data = vec![0; rows * 3];
    threads.for_rows(&mut data, 3, grain, |first, chunk| {
        chunk.iter_mut().zip(first * 3..).for_each(|(value, index)| *value += index + 1);
    });
    assert!(data.into_iter().eq(1..=rows * 3));
}

#[test]
fn callers_at_the_same_time_each_get_their_work_done() {
    std::thread::scope(|scope| {
        for count in 0..5 {
            scope.spawn(move || {
                (0..200).for_each(|rows| check_each_row_is_written_once(Threads::new(count), rows, rows % 7));
            });
        }
    });
}

#[test]
fn loops_nest() {
    let (threads, total) = (Threads::new(3), AtomicUsize::new(0));
    threads.for_items([10, 20, 30], |len| {
        threads.for_ranges(len, 2, |range| _ = total.fetch_add(range.len(), Relaxed));
    });
    assert_eq!(total.into_inner(), 60);
}

#[test]
fn a_panic_reaches_the_caller_and_leaves_the_pool_working() {
    for failing in [0, 63] {
        assert!(std::panic::catch_unwind(|| Threads::new(2).for_each(64, |index| assert_ne!(index, failing))).is_err());
        check_each_row_is_written_once(Threads::new(2), 100, 1);
    }
}
