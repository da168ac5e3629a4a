family! {
    /// Random numbers.
    RandomOp {
        /// Draws with the sizes, layout and dtype of `like`. The two parameters are numbers, tensors or None.
        ///
        /// The distributions are "uniform" (from, to), "integers" (from, to), "normal" and "log_normal" (mean,
        /// deviation), "cauchy" (median, scale), "exponential" (rate), "geometric" (probability), "binomial"
        /// (probability, trials), "poisson" (rate) and "gamma" (shape).
        Draw = draw(like, distribution, first, second) -> Random,
        Seed = seed(seed) -> Observable,
    }
}
