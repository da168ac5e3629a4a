// Scaled dot-product attention with an online softmax, so that no more than a tile of the scores exists at once.

// The strides of a tensor `[batch, heads, rows, _]` whose last stride is 1.
struct Strides {
    i64 sample, head, row;

    i64 start(i64 sample_index, i64 head_index) const { return sample_index * sample + head_index * head; }
};

struct Attention {
    i64 heads, group, queries, keys, key_width, value_width, mask_replaces, causal, is_safe;
    Strides query, key, value, mask, result;
};

// One head of one sample.
struct Head {
    const Attention& a;
    float* result;
    const float *query, *key, *value, *mask;
    float scale;

    void seek(i64 index) {
        i64 head = split(index, a.heads), shared_head = head;
        split(shared_head, a.group);
        result += a.result.start(index, head), query += a.query.start(index, head);
        key += a.key.start(index, shared_head), value += a.value.start(index, shared_head);
        if (mask) mask += a.mask.start(index, head);
    }

    // How many keys the queries before `end` see.
    i64 keys_seen(i64 end) const { return a.causal ? min(a.keys, end) : a.keys; }

    float score(float product, i64 row, i64 column) const {
        if (row >= a.queries || column >= keys_seen(row + 1)) return -INF;
        if (!mask) return product * scale;
        float term = mask[row * a.mask.row + column];
        return a.mask_replaces && term != 0 ? term : product * scale + term;
    }

    void store(i64 row, i64 column, float sum, float total) const {
        if (row >= a.queries || column >= a.value_width) return;
        result[row * a.result.row + column] = a.is_safe && total == 0 ? 0 : sum / total;
    }
};

// A row's softmax so far.
struct Running {
    float peak = -INF, total = 0;

    float shift() const { return peak == -INF ? 0 : peak; }

    // Takes the largest of some more scores, and returns what the earlier sums must be multiplied by.
    float raise(float largest) {
        float earlier = peak;
        peak = fmaxf(peak, largest);
        float factor = expf(earlier - shift());
        total *= factor;
        return factor;
    }
};

// Merges a value among the threads that share a row of the tile, which are half a warp.
template <class Merge> float across_row(float value, Merge merge) {
#pragma unroll
    for (int distance = THREADS / 2; distance > 0; distance /= 2) {
        value = merge(value, __shfl_xor_sync(~0u, value, distance));
    }
    return value;
}

// A block takes a tile of the result.
KERNEL tiled_attention(float* result, const float* query, const float* key, const float* value, const float* mask,
                       Attention a, i64 tiles, float scale) {
    __shared__ Slices shared;
    __shared__ float powers[TILE][TILE + 1];
    FOR_EACH_TASK(task, tiles) {
        i64 index = task;
        i64 left = split(index, (a.value_width + TILE - 1) / TILE) * TILE;
        i64 top = split(index, (a.queries + TILE - 1) / TILE) * TILE;
        Head head = {a, result, query, key, value, mask, scale};
        head.seek(index);
        Running rows[SIDE];
        float sums[SIDE][SIDE] = {};
        for (i64 first = 0, end = head.keys_seen(min(top + TILE, a.queries)); first < end; first += TILE) {
            auto from_queries = [&](int row, i64 step) {
                return top + row < a.queries ? head.query[(top + row) * a.query.row + step] : 0;
            };
            auto from_keys = [&](int column, i64 step) {
                return first + column < end ? head.key[(first + column) * a.key.row + step] : 0;
            };
            float scores[SIDE][SIDE] = {};
            accumulate(scores, shared, a.key_width, factor(true, from_queries), factor(true, from_keys));
#pragma unroll
            for (int i = 0; i < SIDE; i++) {
                float largest = -INF, added = 0;
#pragma unroll
                for (int j = 0; j < SIDE; j++) {
                    scores[i][j] = head.score(scores[i][j], top + own_row(i), first + own_column(j));
                    largest = fmaxf(largest, scores[i][j]);
                }
                float rescale = rows[i].raise(across_row(largest, [](float x, float y) { return fmaxf(x, y); }));
#pragma unroll
                for (int j = 0; j < SIDE; j++) {
                    added += powers[own_row(i)][own_column(j)] = expf(scores[i][j] - rows[i].shift());
                    sums[i][j] *= rescale;
                }
                rows[i].total += across_row(added, [](float x, float y) { return x + y; });
            }
            __syncthreads();
            auto from_powers = [&](int row, int step) { return powers[row][step]; };
            auto from_values = [&](int column, i64 step) {
                return left + column < a.value_width ? head.value[(first + step) * a.value.row + left + column] : 0;
            };
            int keys = min(end - first, (i64)TILE);
            accumulate(sums, shared, keys, factor(false, from_powers), factor(false, from_values));
        }
        FOR_EACH_SUM(i, j) head.store(top + own_row(i), left + own_column(j), sums[i][j], rows[i].total);
    }
}

// For so few queries that a tile would be mostly empty: a block takes one query, and a stretch of its result.
KERNEL one_by_one(float* result, const float* query, const float* key, const float* value, const float* mask,
                  Attention a, i64 stretches, float scale) {
    __shared__ float powers[BLOCK];
    Teams block = {BLOCK, false};
    FOR_EACH_TASK(task, stretches) {
        i64 index = task;
        i64 column = split(index, (a.value_width + BLOCK - 1) / BLOCK) * BLOCK + threadIdx.x;
        i64 row = split(index, a.queries);
        Head head = {a, result, query, key, value, mask, scale};
        head.seek(index);
        Running running;
        float sum = 0;
        for (i64 first = 0, end = head.keys_seen(row + 1); first < end; first += BLOCK) {
            i64 own = first + threadIdx.x;
            float product = 0;
            for (i64 step = 0; own < end && step < a.key_width; step++) {
                product = fmaf(head.query[row * a.query.row + step], head.key[own * a.key.row + step], product);
            }
            float score = head.score(product, row, own);
            sum *= running.raise(block.combine(score, [](float x, float y) { return fmaxf(x, y); }));
            float power = powers[threadIdx.x] = expf(score - running.shift());
            running.total += block.combine(power, [](float x, float y) { return x + y; });
            for (int at = 0; column < a.value_width && at < BLOCK && first + at < end; at++) {
                sum = fmaf(powers[at], head.value[(first + at) * a.value.row + column], sum);
            }
            __syncthreads();
        }
        head.store(row, column, sum, running.total);
    }
}
