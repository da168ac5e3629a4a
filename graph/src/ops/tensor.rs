family! {
    /// What a tensor's header says, its conversion to and from plain values, and the ops that change it in place.
    TensorOp {
        Rank = rank(x) -> Plain,
        Size = size(x, dim) -> Plain,
        Sizes = sizes(x),
        Numel = numel(x) -> Plain,
        DType = dtype(x) -> Plain,
        Strides = strides(x),
        StorageOffset = storage_offset(x) -> Plain,
        IsContiguous = is_contiguous(x, memory_format) -> Plain,
        /// The dtype that arithmetic on two tensors or numbers gives.
        ResultType = result_type(a, b) -> Plain,
        /// The sizes that two lists of sizes broadcast to.
        BroadcastSizes = broadcast_sizes(a, b),
        /// The one element, as a number.
        Item = item(x) -> Plain,
        /// Nested lists of numbers; `rank` is what the program expects.
        ToList = to_list(x, rank),
        /// A tensor of a number or of nested lists. With no dtype, floats give float32.
        FromData = from_data(data, dtype),
        Clone = clone(x, memory_format),
        /// Stores `value`, broadcast and converted, in the elements of `target`.
        Write = write(target, value) -> Write,
        /// As `Write`, for the result of an in-place operator: it must have the target's sizes and a dtype that fits.
        WriteBack = write_back(target, value) -> Write,
        /// As `WriteBack`, but first resizes `target` if it must, as `out=` does.
        WriteOut = write_out(target, value) -> Write,
        /// Gives `target` the header of `view`, under all its names.
        SetView = set_view(target, view) -> Write,
    }
}
