family! {
    /// Tensors made from numbers.
    FactoryOp {
        /// With no dtype, the kind of `value` decides it.
        Full = full(sizes, value, dtype, memory_format),
        /// With no dtype or memory format, those of `x`.
        FullLike = full_like(x, value, dtype, memory_format),
        /// `end` is left out, unless `inclusive`.
        Range = range(start, end, step, dtype, inclusive),
        /// `steps` evenly spaced numbers, or the powers of `base` by them unless that is None.
        Spaced = spaced(start, end, steps, base, dtype),
    }
}
