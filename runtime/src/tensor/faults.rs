//! Errors that only a kernel can see. Waiting for each would stall the host, so a call has one word on the device that
//! kernels report them in. It is read when the host waits anyway, and when the call ends.

use std::cell::RefCell;

use crate::{Error, Result, Tensor};

/// Why an element has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    DivisionByZero,
    NegativePower,
}

impl Fault {
    pub const fn message(self) -> &'static str {
        match self {
            Fault::DivisionByZero => "ZeroDivisionError: an integer tensor was divided by zero",
            Fault::NegativePower => "integers cannot be raised to a negative integer power",
        }
    }
}

/// What each number from 1 on stands for. The kernels' are in `cuda/kernels/prelude.cu`.
const MESSAGES: [&str; 5] = [
    Fault::DivisionByZero.message(),
    Fault::NegativePower.message(),
    "an index in a tensor is out of range for its dimension",
    "in `istft`, the overlap sum of the squared `window` is zero at some sample",
    "a parameter of a distribution, or a region of an image, is out of range",
];

#[derive(Default)]
struct Faults {
    /// Kernels that may write to it have been queued since it was last read.
    unread: Option<Tensor>,
    /// It fails the call even if what first saw it went on.
    seen: Option<&'static str>,
}

thread_local! {
    static OF_THIS_CALL: RefCell<Faults> = RefCell::default();
}

/// For a kernel that is about to be queued. `zero` makes a new one.
pub(crate) fn word(zero: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
    let word = take_unread().map_or_else(zero, Ok)?;
    Ok(OF_THIS_CALL.with_borrow_mut(|faults| faults.unread.insert(word).clone()))
}

/// The word, if a kernel may have written to it. The caller takes over the duty to look at it.
pub(crate) fn take_unread() -> Option<Tensor> {
    OF_THIS_CALL.with_borrow_mut(|faults| faults.unread.take())
}

/// Waits for the kernels that may report a fault, if any are queued. The host must not trust their results before.
pub(crate) fn check() -> Result<()> {
    if let Some(word) = take_unread() {
        let message = (word.item()?.to::<i64>() as usize).checked_sub(1).and_then(|index| MESSAGES.get(index));
        OF_THIS_CALL.with_borrow_mut(|faults| faults.seen = faults.seen.or(message.copied()));
    }
    OF_THIS_CALL.with_borrow(|faults| faults.seen).map_or(Ok(()), |message| Err(late(message)))
}

fn late(message: &str) -> Error {
    invalid!("{message}; a GPU reports this late, so run on the device `cpu` to see where")
}

/// Runs one call. A kernel's fault comes before any error that followed from it.
pub(crate) fn checked<R>(call: impl FnOnce() -> Result<R>) -> Result<R> {
    let outer = OF_THIS_CALL.take();
    let result = call();
    let outcome = check();
    OF_THIS_CALL.set(outer);
    outcome.and(result)
}
