//! PyTorch's default dtype: what a float becomes when no tensor says otherwise, as in `zeros(3)` or `ints / 2`.
//!
//! It is a setting of the thread that calls or compiles a model, since promotion is far below any `Context`.

use std::cell::Cell;

use unjit_graph::DType;

thread_local! {
    static DEFAULT: Cell<DType> = const { Cell::new(DType::F32) };
}

#[inline]
pub(crate) fn default_dtype() -> DType {
    DEFAULT.get()
}

pub(crate) fn with_default_dtype<R>(dtype: DType, work: impl FnOnce() -> R) -> R {
    struct Restore(DType);

    impl Drop for Restore {
        fn drop(&mut self) {
            DEFAULT.set(self.0);
        }
    }

    let _restore = Restore(DEFAULT.replace(dtype));
    work()
}
