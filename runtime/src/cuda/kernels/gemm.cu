// Batches of matrix products, with any strides. The result is contiguous, and `batch` walks both operands.

struct Product {
    i64 count, rows, columns, depth;
    // The strides of each operand: from one row or column of the result to the next, and along the depth.
    i64 a_across, a_along, b_across, b_along;
};

WIDE_KERNEL tiled_product(Layer layer, const T* __restrict__ a, const T* __restrict__ b, Walk<2> batch, Product p,
                          Split depths, i64 tasks) {
    __shared__ Slices shared;
    FOR_EACH_TASK(task, tasks) {
        i64 tile = task, part = split(tile, depths.parts), matrix = tile;
        i64 left = split(matrix, (p.columns + TILE - 1) / TILE) * TILE;
        i64 top = split(matrix, (p.rows + TILE - 1) / TILE) * TILE;
        i64 first = depths.start(part, p.depth), depth = depths.start(part + 1, p.depth) - first;
        Offsets<2> start = batch[matrix];
        int height = min(p.rows - top, (i64)TILE), width = min(p.columns - left, (i64)TILE);
        auto operand = [&](const T* corner, int count, i64 across, i64 along) {
            auto locate = [=](int place, i64 step) {
                return place < count ? corner + place * across + (first + step) * along : nullptr;
            };
            bool is_wide = along == 1 && are_wide(corner, across, depth);
            return located_factor(along == 1, is_wide, locate, [](T x) { return x; });
        };
        T sums[SIDE][SIDE] = {};
        accumulate(sums, shared, depth, operand(a + start.of[0] + top * p.a_across, height, p.a_across, p.a_along),
                   operand(b + start.of[1] + left * p.b_across, width, p.b_across, p.b_along));
        if (!depths.gather(sums, tile, part)) continue;
        i64 corner = (matrix * p.rows + top) * p.columns + left;
        FOR_EACH_SUM(i, j) {
            int row = own_row(i), column = own_column(j);
            if (row >= height || column >= width) continue;
            layer.store(corner + row * p.columns + column, left + column, sums[i][j]);
        }
    }
}

// For a result with so few rows or columns that a tile would be mostly empty: a team computes each element.
KERNEL dots(Layer layer, const T* __restrict__ a, const T* __restrict__ b, Walk<2> batch, Product p, Teams teams) {
    FOR_EACH_LINE(index, p.count * p.rows * p.columns, teams) {
        i64 matrix = index;
        i64 column = split(matrix, p.columns), row = split(matrix, p.rows);
        bool exists = matrix < p.count;
        Offsets<2> start = batch[matrix];
        const T *left = a + start.of[0] + row * p.a_across, *right = b + start.of[1] + column * p.b_across;
        T sum = {};
        for (i64 step = teams.member(); exists && step < p.depth; step += teams.size) {
            sum = multiply_add(left[step * p.a_along], right[step * p.b_along], sum);
        }
        sum = teams.combine(sum, [](T x, T y) { return plus(x, y); });
        if (exists && teams.member() == 0) layer.store(index, column, sum);
    }
}
