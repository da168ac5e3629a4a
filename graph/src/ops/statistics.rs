family! {
    /// What is built on reductions, and depends on its arguments' ranks or sizes.
    StatisticsOp {
        /// Each row of `x` is a variable. Either kind of weights may be None.
        Covariance = covariance(x, correction, frequencies, weights),
        Correlation = correlation(x),
        /// The area of each trapezoid under `y`. `x` holds the points, or is their spacing.
        Trapezoids = trapezoids(y, x, dim),
        /// From each row of `a` to each row of `b`. `mode` is the `compute_mode` of `aten::cdist`.
        Distances = distances(a, b, order, mode),
        /// Between each pair of rows, in the order of the upper triangle.
        PairDistances = pair_distances(x, order),
        /// The norm of each slice along `dim`. The other dimensions are kept, with size 1.
        SliceNorms = slice_norms(x, order, dim),
    }
}
