// From indices and masks to places.

// Adds one dimension's indices to `offsets`. Where one is out of range the offset is negative from then on.
// The fault is null if none can be.
KERNEL locate(i64* offsets, const i64* indices, Walk<1> walk, i64 size, i64 stride, int wrap, int is_first, int* fault,
              i64 count) {
    FOR_EACH(at, count) {
        i64 index = indices[walk[at].of[0]], offset = is_first ? 0 : offsets[at];
        if (wrap && index < 0) index += size;
        bool is_inside = index >= 0 && index < size;
        if (!is_inside) *fault = INDEX_OUT_OF_RANGE;
        offsets[at] = is_inside && offset >= 0 ? offset + index * stride : -1;
    }
}

// The whole offset of each element of a selection.
KERNEL list_places(i64* places, const i64* offsets, Walk<2> walk, i64 count) {
    FOR_EACH(index, count) {
        Offsets<2> at = walk[index];
        i64 offset = offsets[at.of[1]];
        places[index] = offset < 0 ? -1 : at.of[0] + offset;
    }
}

// `totals` counts the set elements up to and including each one.
KERNEL list_coordinates(i64* coordinates, const i64* totals, const i64* sizes, i64 rank, i64 count) {
    FOR_EACH(index, count) {
        i64 row = index ? totals[index - 1] : 0, rest = index;
        if (totals[index] == row) continue;
        for (i64 dim = rank - 1; dim >= 0; dim--) coordinates[row * rank + dim] = split(rest, sizes[dim]);
    }
}
