family! {
    /// Normalization by the input's own statistics. `weight` and `bias` may be None.
    NormOp {
        Softmax = softmax(x, dim),
        LogSoftmax = log_softmax(x, dim),
        /// Gives zeros, not NaN, where every element is minus infinity.
        SafeSoftmax = safe_softmax(x, dim),
        /// Over the last dimensions, which have these `sizes`.
        LayerNorm = layer_norm(x, sizes, weight, bias, eps),
        /// With no `eps`, it takes that of the dtype that it computes in.
        RmsNorm = rms_norm(x, sizes, weight, eps),
        /// Over each of `groups` runs of dimension 1, with all later dimensions.
        GroupNorm = group_norm(x, groups, weight, bias, eps),
        /// With a group for each channel. Unlike a group norm's, its result is always contiguous.
        InstanceNorm = instance_norm(x, weight, bias, eps),
    }
}
