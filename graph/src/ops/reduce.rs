family! {
    /// Reductions and scans.
    ///
    /// `dims` is an int or a list; None and the empty list mean all dimensions. `keep` leaves them with size 1. `dtype`
    /// is what `x` is first converted to; if it is None, sums and products of integers are int64.
    ReduceOp {
        Sum = sum(x, dims, keep, dtype),
        Prod = prod(x, dims, keep, dtype),
        Mean = mean(x, dims, keep, dtype),
        Amax = amax(x, dims, keep),
        Amin = amin(x, dims, keep),
        /// The first index of the extreme along `dim`, or in the flattened tensor if that is None.
        ArgMax = arg_max(x, dim, keep),
        ArgMin = arg_min(x, dim, keep),
        /// A tuple of the extremes and their indices.
        MaxWithIndex = max_with_index(x, dim, keep),
        MinWithIndex = min_with_index(x, dim, keep),
        /// For these two an empty list means no dimension.
        Any = any(x, dims, keep),
        All = all(x, dims, keep),
        /// The divisor is the count less `correction`, which is 1 if it is None.
        Variance = variance(x, dims, keep, correction),
        StandardDeviation = standard_deviation(x, dims, keep, correction),
        VectorNorm = vector_norm(x, dims, keep, dtype, order),
        LogSumExp = log_sum_exp(x, dims, keep),
        /// Sums over the dimensions that `sizes` would be broadcast along.
        SumToSize = sum_to_size(x, sizes),

        CumulativeSum = cumulative_sum(x, dim, dtype),
        CumulativeProd = cumulative_prod(x, dim, dtype),
        CumulativeLogSumExp = cumulative_log_sum_exp(x, dim),
        /// A tuple of the running extremes and the last index of each.
        CumulativeMax = cumulative_max(x, dim),
        CumulativeMin = cumulative_min(x, dim),
    }
}
