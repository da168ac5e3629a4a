family! {
    /// Reads and writes at places that tensors name.
    ///
    /// `reduction` is None, to replace, or "sum", "prod", "mean", "amax" or "amin"; `include_self` says whether the old
    /// element takes part. `source` may be a number.
    IndexOp {
        /// NumPy's advanced indexing; `indices` holds integer tensors, masks and Nones.
        Index = index(x, indices),
        IndexSelect = index_select(x, dim, index),
        Embedding = embedding(weight, indices),
        Gather = gather(x, dim, index),
        IndexPut = index_put(x, indices, source, accumulate),
        IndexPutInPlace = index_put_in_place(x, indices, source, accumulate) -> Write,
        /// Stores in the slices that `IndexSelect` reads.
        IndexUpdate = index_update(x, dim, index, source, reduction, include_self),
        IndexUpdateInPlace = index_update_in_place(x, dim, index, source, reduction, include_self) -> Write,
        /// Stores in the elements that `Gather` reads.
        Scatter = scatter(x, dim, index, source, reduction, include_self),
        ScatterInPlace = scatter_in_place(x, dim, index, source, reduction, include_self) -> Write,
        /// These two count the elements of `x` in row-major order, whatever its strides.
        Take = take(x, index),
        PutInPlace = put_in_place(x, index, source, accumulate) -> Write,
        /// A row of coordinates for each element that is not zero.
        Nonzero = nonzero(x),
        /// The four results of `torch.embedding_bag`. `mode` is 0 for sums, 1 for means and 2 for maxima.
        EmbeddingBag = embedding_bag(weight, indices, offsets, mode, scales, has_last_offset, padding_index),
    }
}
