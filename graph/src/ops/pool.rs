family! {
    /// Pooling over the last `rank` dimensions, 1 to 3, with or without a batch. An empty `stride` means `kernel`.
    /// An index counts the elements of those dimensions in row-major order.
    PoolOp {
        Max = max_pool(x, rank, kernel, stride, padding, dilation, ceil_mode),
        /// Gives the values and their indices.
        MaxWithIndices = max_pool_with_indices(x, rank, kernel, stride, padding, dilation, ceil_mode),
        Average = average_pool(x, rank, kernel, stride, padding, ceil_mode, count_padding, divisor),
        AdaptiveAverage = adaptive_average_pool(x, rank, sizes),
        /// Gives the values and their indices.
        AdaptiveMax = adaptive_max_pool(x, rank, sizes),
        /// Gives the values and their indices. `samples` places the windows of each channel.
        FractionalMax = fractional_max_pool(x, rank, kernel, sizes, samples),
    }
}
