// A stable merge sort of rows of T. Tiles are sorted in shared memory, and each run keeps only as much as is wanted.

constexpr int TILE = 1024;
// What fills a run after a row's end. It follows all of the row, so it stays behind an element with the same key.
constexpr u64 PAST_THE_END = ~0ull;

// Numbers that rise with the element. NaN is the largest, and the two zeros are one.
inline u64 key_of(i64 x) { return (u64)x ^ 1ull << 63; }
inline u64 key_of(float x) {
    int bits = __float_as_int(x == 0 ? 0 : x);
    return x != x ? ~0u : (u32)bits ^ ((u32)(bits >> 31) | 1u << 31);
}
inline u64 key_of(double x) {
    i64 bits = __double_as_longlong(x == 0 ? 0 : x);
    return x != x ? ~0ull : (u64)bits ^ ((u64)(bits >> 63) | 1ull << 63);
}

// Cuts each row into `runs` of `width`, a power of two, and keeps the first `kept` of each. `keys` may be null.
KERNEL sort_tiles(u64* keys, i64* indices, const T* x, i64 len, i64 runs, i64 width, i64 kept, int descending,
                  i64 all_runs, i64 tasks) {
    __shared__ u64 tile[TILE];
    __shared__ u16 origins[TILE];
    u32 mask = width - 1, shift = __popc(mask);
    FOR_EACH_TASK(task, tasks) {
        i64 first = task * (TILE >> shift);
        u32 count = min((i64)TILE, (all_runs - first) << shift);
        for (u32 at = threadIdx.x; at < count; at += BLOCK) {
            i64 row = first + (at >> shift), column = split(row, runs) * width + (at & mask);
            tile[at] = column < len ? key_of(x[row * len + column]) ^ (descending ? ~0ull : 0) : PAST_THE_END;
            origins[at] = at & mask;
        }
        __syncthreads();
        // A bitonic network. The origins break ties.
        for (u32 size = 2; size <= mask + 1; size *= 2) {
            for (u32 gap = size / 2; gap > 0; gap /= 2) {
                for (u32 pair = threadIdx.x; pair < count / 2; pair += BLOCK) {
                    u32 low = 2 * pair - (pair & gap - 1), high = low ^ (2 * gap == size ? size - 1 : gap);
                    u64 a = tile[low], b = tile[high];
                    u16 from_a = origins[low], from_b = origins[high];
                    if (a > b || (a == b && from_a > from_b)) {
                        tile[low] = b, tile[high] = a, origins[low] = from_b, origins[high] = from_a;
                    }
                }
                __syncthreads();
            }
        }
        for (u32 at = threadIdx.x; at < count; at += BLOCK) {
            if ((at & mask) >= kept) continue;
            i64 run = first + (at >> shift), place = run * kept + (at & mask);
            indices[place] = split(run, runs) * width + origins[at];
            if (keys) keys[place] = tile[at];
        }
        __syncthreads();
    }
}

// Merges each row's runs in pairs. An element's new place is its old one plus the other run's elements before it.
KERNEL merge_runs(u64* keys, i64* indices, const u64* old_keys, const i64* old_indices, i64 runs, i64 width, i64 kept,
                  i64 count) {
    i64 pairs = (runs + 1) / 2;
    FOR_EACH(item, count) {
        i64 row = item, place = split(row, width), run = split(row, 2 * pairs);
        i64 own = (row * runs + run) * width + place;
        bool is_second = run % 2, is_missing = run == runs;
        u64 key = is_missing ? PAST_THE_END : old_keys[own];
        i64 low = is_missing ? width : 0, high = (run ^ 1) == runs ? 0 : width;
        const u64* other = old_keys + (row * runs + (run ^ 1)) * width;
        while (low < high) {
            i64 middle = (low + high) / 2;
            if (other[middle] < key || (is_second && other[middle] == key)) low = middle + 1;
            else high = middle;
        }
        place += low;
        if (place >= kept) continue;
        place += (row * pairs + run / 2) * kept;
        indices[place] = is_missing ? -1 : old_indices[own];
        if (keys) keys[place] = key;
    }
}

// It probes the elements that PyTorch does, so that the two agree even on a row that holds NaN or is not sorted.
KERNEL search(i64* out, const T* sorted, const T* values, i64 len, i64 values_in_row, int right, i64 count) {
    FOR_EACH(index, count) {
        i64 row = index, low = 0, high = len;
        split(row, values_in_row);
        T value = values[index];
        while (low < high) {
            i64 middle = (low + high) / 2;
            T bound = sorted[row * len + middle];
            if (right ? bound > value : bound >= value) high = middle;
            else low = middle + 1;
        }
        out[index] = low;
    }
}
