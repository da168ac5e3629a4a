use crate::cuda::Cuda;

pub(crate) trait Placement {
    /// The back end as itself if it is CUDA's, for the fused steps that have a kernel of their own there.
    fn cuda(&self) -> Option<&Cuda> {
        None
    }
}
