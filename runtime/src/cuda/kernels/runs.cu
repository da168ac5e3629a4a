// A scatter takes the elements that go to one place as a run, in their order. So it needs no atomics, and its result is
// the same each time, and the same as the CPU's.

struct Runs {
    // For each element: the target's offset, the source's, the start of its line of `offsets`, and its rank there.
    Walk<4> elements;
    // The source's offsets along a line.
    Walk<1> line;
    i64 len;
    const i64* offsets;
    // Sorts each line of `offsets`. It is null if they have one element.
    const i64* order;

    i64 position(i64 start, i64 rank) const { return order ? order[start + rank] : 0; }

    // -1 beyond the ends of the line, as for an index that is out of range.
    i64 offset(i64 start, i64 rank) const {
        return rank < 0 || rank >= len ? -1 : offsets[start + position(start, rank)];
    }
};
