use crate::Result;

pub(crate) trait Queue {
    /// Returns once all kernels so far have finished, so that they can be timed.
    fn wait(&self) -> Result<()>;
}
