//! Where back ends keep what they have made of a program or of weights.

use std::any::Any;
use std::sync::OnceLock;

use crate::Result;

/// One slot for each type that is asked for. A back end uses a type of its own, so no other layer needs to know it.
#[derive(Default)]
pub(crate) struct Prepared(OnceLock<Box<(Box<dyn Any + Send + Sync>, Prepared)>>);

impl Prepared {
    /// The `T` that it holds. Threads that ask at once may each make one, and all get the same.
    #[inline]
    pub fn get_or_make<T: Any + Send + Sync>(&self, make: impl Fn() -> Result<T>) -> Result<&T> {
        let mut slot = self;
        loop {
            let (held, next) = match slot.0.get() {
                Some(filled) => &**filled,
                None => {
                    let made = Box::new(make()?);
                    &**slot.0.get_or_init(|| Box::new((made, Prepared::default())))
                }
            };
            if let Some(found) = held.downcast_ref() {
                return Ok(found);
            }
            slot = next;
        }
    }
}
