family! {
    /// Boxes, as torchvision has them.
    DetectOp {
        /// The indices of the boxes that overlap no better one by more than `threshold`, the best first.
        SuppressOverlaps = suppress_overlaps(boxes, scores, threshold),
        /// The intersection over the union of each pair of boxes, given as centre, size and angle in degrees.
        RotatedOverlap = rotated_overlap(first, second),
        /// Means of samples in each bin of each region. If `position_sensitive`, each bin reads channels of its own.
        /// Like `RegionPool`, it gives a tuple: the values, and the pixel of each maximum or else the channel read.
        RegionAlign = region_align(x, regions, scale, bins, position_sensitive, samples, aligned),
        /// The maximum of the pixels in each bin, or their mean if `position_sensitive`.
        RegionPool = region_pool(x, regions, scale, bins, position_sensitive),
    }
}
