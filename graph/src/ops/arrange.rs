family! {
    /// Copies that join, pad, repeat or reorder elements by a fixed pattern.
    ArrangeOp {
        Concat = concat(tensors, dim),
        Stack = stack(tensors, dim),
        BlockDiagonal = block_diagonal(tensors),
        /// `pads` holds a pair for each dimension from the last; a negative one crops. `mode` is "constant", "reflect",
        /// "replicate" or "circular".
        Pad = pad(x, pads, mode, value),
        /// `repeats` lines up with the last dimensions.
        Tile = tile(x, repeats),
        /// `repeats` is an int or a tensor. With no `dim`, `x` is flattened.
        RepeatEach = repeat_each(x, repeats, dim),
        Flip = flip(x, dims),
        /// With no `dims`, the elements roll in row-major order.
        Roll = roll(x, shifts, dims),
        /// Zeros, with the last dimension of `x` on a diagonal.
        EmbedDiagonal = embed_diagonal(x, offset, first, second),
        /// The memory of `x` at other sizes, as `resize_` sees it; a copy, followed by zeros, if it is too short.
        Reallocate = reallocate(x, sizes, memory_format) -> View,
        PixelShuffle = pixel_shuffle(x, factor),
        PixelUnshuffle = pixel_unshuffle(x, factor),
        /// The sliding blocks of an image, as columns.
        ImageToColumns = image_to_columns(x, kernel, dilation, padding, stride),
        /// The sum of such blocks in an image of these `sizes`.
        ColumnsToImage = columns_to_image(x, sizes, kernel, dilation, padding, stride),
    }
}
