family! {
    /// New headers over a tensor's storage. Some copy where PyTorch's do.
    ViewOp {
        /// Fails where it would have to copy.
        View = view(x, sizes) -> View,
        Reshape = reshape(x, sizes) -> View,
        Flatten = flatten(x, start, end) -> View,
        Unflatten = unflatten(x, dim, sizes) -> View,
        Permute = permute(x, dims) -> View,
        Transpose = transpose(x, first, second) -> View,
        MoveDims = move_dims(x, source, destination) -> View,
        /// Drops those of `dims`, or of all dimensions if it is None, whose size is 1.
        Squeeze = squeeze(x, dims) -> View,
        Unsqueeze = unsqueeze(x, dim) -> View,
        Expand = expand(x, sizes) -> View,
        Select = select(x, dim, index) -> View,
        Slice = slice(x, dim, start, end, step) -> View,
        Narrow = narrow(x, dim, start, length) -> View,
        Diagonal = diagonal(x, offset, first, second) -> View,
        /// Sliding windows along `dim`, as a new last dimension.
        Windows = windows(x, dim, size, step) -> View,
        AsStrided = as_strided(x, sizes, strides, offset) -> View,
        /// The same bytes as another dtype.
        Reinterpret = reinterpret(x, dtype) -> View,
        AsReal = as_real(x) -> View,
        AsComplex = as_complex(x) -> View,
        /// `sizes` is one size for all the pieces, or a list.
        Split = split(x, sizes, dim) -> View,
        Chunk = chunk(x, chunks, dim) -> View,
        /// `at` is a number of pieces, or a list of indices.
        TensorSplit = tensor_split(x, at, dim) -> View,
        Unbind = unbind(x, dim) -> View,
        /// `einsum` of one operand, which is a view unless it sums.
        Relabel = relabel(x, equation) -> View,
        /// The conjugates of complex numbers. A write through it stores the conjugates of what is written.
        Conjugate = conjugate_view(x) -> View,
        /// A new header that equals the old one.
        Alias = alias(x) -> View,
        /// `x` itself if it is contiguous in this memory format, and otherwise a copy that is.
        Contiguous = contiguous(x, memory_format) -> View,
        /// `x` itself if its strides suggest this memory format, gaps or not, and otherwise a copy in it.
        ToFormat = to_format(x, memory_format) -> View,
        /// `x` itself if it has this dtype, and otherwise a converted copy.
        To = to(x, dtype) -> View,
    }
}
