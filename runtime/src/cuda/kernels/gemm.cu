// Batches of matrix products, with any strides. The result is contiguous, and `batch` walks both operands.

struct Product {
    i64 count, rows, columns, depth;
    // The strides of each operand: from one row or column of the result to the next, and along the depth.
    i64 a_across, a_along, b_across, b_along;
};

KERNEL tiled_product(T* result, const T* __restrict__ a, const T* __restrict__ b, const T* bias, Walk<2> batch,
                     Product p, i64 tiles) {
    __shared__ Slices shared;
    FOR_EACH_TASK(task, tiles) {
        i64 matrix = task;
        i64 left = split(matrix, (p.columns + TILE - 1) / TILE) * TILE;
        i64 top = split(matrix, (p.rows + TILE - 1) / TILE) * TILE;
        Offsets<2> start = batch[matrix];
        const T *rows = a + start.of[0] + top * p.a_across, *columns = b + start.of[1] + left * p.b_across;
        int height = min(p.rows - top, (i64)TILE), width = min(p.columns - left, (i64)TILE);
        auto from_a = [&](int row, i64 step) { return row < height ? rows[row * p.a_across + step * p.a_along] : T{}; };
        auto from_b = [&](int column, i64 step) {
            return column < width ? columns[column * p.b_across + step * p.b_along] : T{};
        };
        T sums[SIDE][SIDE] = {};
        accumulate(sums, shared, p.depth, factor(p.a_along == 1, from_a), factor(p.b_along == 1, from_b));
        T* corner = result + (matrix * p.rows + top) * p.columns + left;
        FOR_EACH_SUM(i, j) {
            int row = own_row(i), column = own_column(j);
            if (row < height && column < width) {
                corner[row * p.columns + column] = bias ? plus(sums[i][j], bias[left + column]) : sums[i][j];
            }
        }
    }
}

// For a result with so few rows or columns that a tile would be mostly empty: a team computes each element.
KERNEL dots(T* result, const T* __restrict__ a, const T* __restrict__ b, const T* bias, Walk<2> batch, Product p,
            Teams teams) {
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
        if (exists && teams.member() == 0) result[index] = bias ? plus(sum, bias[column]) : sum;
    }
}
