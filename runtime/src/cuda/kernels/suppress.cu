// Greedy non-maximum suppression, a band of boxes at a time. A warp settles the band, whose survivors then strike the
// later boxes. So the memory is linear in the number of boxes.

constexpr int BAND = WARP * WARP;

struct Box {
    Real left, top, right, bottom;
};

inline Real shared_length(Real low, Real high, Real other_low, Real other_high) {
    Real length = (high < other_high ? high : other_high) - (low > other_low ? low : other_low);
    return length > 0 ? length : 0;
}

// PyTorch compares in double precision, so a limit that was rounded up is passed by its own value.
inline bool suppresses(Box kept, Box box, double threshold) {
    Real common = shared_length(box.left, box.right, kept.left, kept.right) *
                  shared_length(box.top, box.bottom, kept.top, kept.bottom);
    Real areas = (kept.right - kept.left) * (kept.bottom - kept.top) + (box.right - box.left) * (box.bottom - box.top);
    Real overlap = common / (areas - common), limit = threshold;
    return overlap > limit || (overlap == limit && limit > threshold);
}

// Row i of `victims` has a bit for each later box of the band that box i would suppress.
KERNEL compare_band(u32* victims, const Box* boxes, double threshold, i64 first, i64 len) {
    FOR_EACH(item, len * WARP) {
        int row = item / WARP, start = item % WARP * WARP;
        Box box = boxes[first + row];
        u32 word = 0;
        for (int other = max(start, row + 1); other < min(start + WARP, (int)len); other++) {
            word |= (u32)suppresses(box, boxes[first + other], threshold) << other % WARP;
        }
        victims[item] = word;
    }
}

// For one warp. Each lane holds a word of the band's struck boxes.
KERNEL settle_band(u8* alive, const u32* victims, i64 first, i64 len) {
    int lane = threadIdx.x, start = lane * WARP, end = min(start + WARP, (int)len);
    u32 struck = 0;
    for (int box = start; first > 0 && box < end; box++) struck |= (u32)!alive[first + box] << box % WARP;
    for (int box = 0; box < len; box++) {
        u32 word = victims[box * WARP + lane];
        if (!(__shfl_sync(~0u, struck, box / WARP) >> box % WARP & 1)) struck |= word;
    }
    for (int box = start; box < end; box++) alive[first + box] = !(struck >> box % WARP & 1);
}

// The first band is the first to write `alive`.
KERNEL strike_later(u8* alive, const Box* boxes, double threshold, i64 first, i64 count) {
    FOR_EACH(item, count) {
        i64 later = first + BAND + item;
        Box box = boxes[later];
        bool survives = first == 0 || alive[later];
        for (i64 kept = first; survives && kept < first + BAND; kept++) {
            survives = !alive[kept] || !suppresses(boxes[kept], box, threshold);
        }
        alive[later] = survives;
    }
}
