// Strided copies of elements that are PARTS numbers of type Word. A complex number is aligned only as its parts are.

struct Element {
    Word parts[PARTS];
};

union Bits {
    u64 words[2];
    Element element;
};

KERNEL move(Element* target, const Element* source, Walk<2> walk, i64 count) {
    FOR_EACH(index, count) {
        Offsets<2> at = walk[index];
        target[at.of[0]] = source[at.of[1]];
    }
}

KERNEL fill(Element* target, Bits value, Walk<2> walk, i64 count) {
    FOR_EACH(index, count) target[walk[index].of[0]] = value.element;
}

// The target is contiguous along its columns and the source along its rows. Squares go through shared memory, so that
// both sides use whole cache lines.
KERNEL transpose(Element* target, const Element* source, Walk<2> planes, i64 rows, i64 columns, i64 target_pitch,
                 i64 source_pitch, i64 squares) {
    __shared__ Element square[WARP][WARP + 1];
    int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    FOR_EACH_TASK(task, squares) {
        i64 rest = task;
        i64 left = split(rest, (columns + WARP - 1) / WARP) * WARP;
        i64 top = split(rest, (rows + WARP - 1) / WARP) * WARP;
        Offsets<2> plane = planes[rest];
        for (int column = warp; column < WARP; column += BLOCK / WARP) {
            if (top + lane < rows && left + column < columns) {
                square[column][lane] = source[plane.of[1] + (left + column) * source_pitch + top + lane];
            }
        }
        __syncthreads();
        for (int row = warp; row < WARP; row += BLOCK / WARP) {
            if (top + row < rows && left + lane < columns) {
                target[plane.of[0] + (top + row) * target_pitch + left + lane] = square[lane][row];
            }
        }
        __syncthreads();
    }
}
