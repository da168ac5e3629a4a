family! {
    /// Orders. NaN is the largest number, and equal elements keep their order.
    SortOp {
        /// A tuple of the first `count` elements in order, or of all if that is None, and of their indices.
        Sort = sort(x, dim, descending, count),
        /// Where each value would go in the rising last dimension of `sorted`: before its equals, or after if `right`.
        Search = search(sorted, values, right),
        /// A tuple of the distinct slices along `dim`, or elements if that is None; which of them each one is; and
        /// how often each occurs. If `consecutive`, only neighbours merge, and nothing is sorted.
        Unique = unique(x, dim, consecutive),
    }
}
