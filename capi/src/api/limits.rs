//! When a call must give up.

use std::ffi::c_void;
use std::time::Duration;

use unjit::Call;

use super::status::{Status, attempt, produce};
use crate::handle::{Handle, handle_mut};

/// Returns true if the call must stop. It may not call unjit, throw or jump out.
pub type Stop = Option<unsafe extern "C" fn(context: *mut c_void) -> bool>;

/// When a call must give up. They may serve many calls.
#[derive(Default)]
pub struct Limits {
    timeout: Option<Duration>,
    max_memory: Option<usize>,
    stop: Option<Box<dyn Fn() -> bool + Sync>>,
}

impl Handle for Limits {
    const NAME: &'static str = "unjit_limits";
    const TAG: [u8; 8] = *b"unjitLIM";
}

impl Limits {
    pub fn apply<'a>(&'a self, call: Call<'a>) -> Call<'a> {
        let call = self.timeout.into_iter().fold(call, Call::timeout);
        let call = self.max_memory.into_iter().fold(call, Call::max_memory);
        self.stop.as_deref().into_iter().fold(call, Call::stop_if)
    }
}

/// Makes limits that let a call do anything.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_limits_new(result: *mut *mut Limits) -> Status {
    produce(result, || Ok(Limits::default()))
}

/// Makes a call fail with UNJIT_ERROR_INTERRUPTED once it has run for this long.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_limits_set_timeout(limits: *mut Limits, seconds: f64) -> Status {
    attempt(|| {
        let timeout = Duration::try_from_secs_f64(seconds).map_err(|_| invalid!("{seconds} s is not a timeout"))?;
        handle_mut(limits, "limits").map(|limits| limits.timeout = Some(timeout))
    })
}

/// Makes a call fail with UNJIT_ERROR_OUT_OF_MEMORY if it would hold more than this, besides its arguments and the
/// model.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_limits_set_max_memory(limits: *mut Limits, bytes: usize) -> Status {
    attempt(|| handle_mut(limits, "limits").map(|limits| limits.max_memory = Some(bytes)))
}

/// Makes a call fail with UNJIT_ERROR_INTERRUPTED once `stop(context)` is true. That is asked often, on the thread that
/// makes the call. NULL takes it away.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unjit_limits_set_stop(limits: *mut Limits, stop: Stop, context: *mut c_void) -> Status {
    attempt(|| {
        let context = context.expose_provenance();
        let ask = stop.map(|stop| Box::new(move || stop(std::ptr::with_exposed_provenance_mut(context))) as _);
        handle_mut(limits, "limits").map(|limits| limits.stop = ask)
    })
}
