family! {
    /// Images read between their pixels.
    ResampleOp {
        /// `sizes` and `scales` hold an item for each dimension after the second, or one for all; either may be None, as
        /// may a scale. `mode` is "nearest", "nearest-exact", "linear", "cubic" or "lanczos".
        Resize = resize(x, sizes, scales, mode, align_corners, antialias),
        /// `mode` is 0 for linear, 1 for nearest and 2 for cubic; `padding` is 0 for zeros, 1 for the border and 2 for
        /// a reflection.
        GridSample = grid_sample(x, grid, mode, padding, align_corners),
        AffineGrid = affine_grid(theta, sizes, align_corners),
        /// `mask` may be None. The other arguments are a pair each.
        DeformableConvolution = deformable_convolution(x, weight, offsets, mask, bias, stride, padding, dilation),
    }
}
