// Gathers and scatters of elements that are PARTS numbers of type Word.

struct Element {
    Word parts[PARTS];
};

KERNEL take(Element* out, const Element* x, const i64* offsets, Walk<2> walk, i64 count) {
    FOR_EACH(index, count) {
        Offsets<2> at = walk[index];
        i64 offset = offsets[at.of[1]];
        out[index] = offset < 0 ? Element{} : x[at.of[0] + offset];
    }
}

// The last of each run is stored.
KERNEL put(Element* target, const Element* source, Runs runs, i64 count) {
    FOR_EACH(index, count) {
        auto [to, from, start, rank] = runs.elements[index].of;
        i64 offset = runs.offset(start, rank);
        if (offset >= 0 && offset != runs.offset(start, rank + 1)) {
            target[to + offset] = source[from + runs.line[runs.position(start, rank)].of[0]];
        }
    }
}
