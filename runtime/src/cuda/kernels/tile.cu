// A block's share of a matrix product: a square of sums of type T, of which each thread keeps SIDE by SIDE.

struct Complex {
    double re, im;
};

inline float multiply_add(float a, float b, float sum) { return fmaf(a, b, sum); }
inline double multiply_add(double a, double b, double sum) { return fma(a, b, sum); }
inline i64 multiply_add(i64 a, i64 b, i64 sum) { return plus(sum, times(a, b)); }
#ifdef PACKED
// Each factor holds four bytes. Those of the second are signed.
inline int multiply_add(int a, int b, int sum) {
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}
#else
inline int multiply_add(int a, int b, int sum) { return (u32)sum + (u32)a * (u32)b; }
#endif
inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
inline Complex multiply_add(Complex a, Complex b, Complex sum) {
    return sum + Complex{a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// The threads form a square with this side.
constexpr int THREADS = 16;
constexpr int TILE = THREADS * SIDE;
// How much of the depth is in shared memory at a time.
constexpr int SLICE = 16;
// A thread's rows and columns come in runs, which it reads from shared memory at once.
constexpr int RUN = SIDE < 4 ? SIDE : 4;

struct alignas(4 * RUN) Run {
    T of[RUN];
};

// The spare run spreads the rows over the banks.
typedef Run Slice[SLICE][TILE / RUN + 1];

inline int own_place(int thread, int index) { return (index / RUN * THREADS + thread) * RUN + index % RUN; }
inline int own_row(int index) { return own_place(threadIdx.x / THREADS, index); }
inline int own_column(int index) { return own_place(threadIdx.x % THREADS, index); }

// `read(place, step)` gives an operand's element in a row or a column of the tile, or zero outside the operand.
// Neighbouring threads read along the depth if `is_deep`, so that they read neighbours in memory.
template <class Read> struct Factor {
    Read read;
    bool is_deep;

    void stage(Slice& slice, i64 first, int steps) const {
#pragma unroll
        for (int round = 0; round < SLICE * TILE / BLOCK; round++) {
            u32 at = round * BLOCK + threadIdx.x;
            int place = is_deep ? at / SLICE : at % TILE, step = is_deep ? at % SLICE : at / TILE;
            slice[step][place / RUN].of[place % RUN] = step < steps ? read(place, first + step) : T{};
        }
    }
};

template <class Read> Factor<Read> factor(bool is_deep, Read read) { return {read, is_deep}; }

struct alignas(16) Four {
    T of[4];
};

// Whether each of these addresses and strides suits a load of 128 bits.
template <class... Strides> bool are_wide(const void* address, Strides... strides) {
    return sizeof(Four) == 16 && (u64)address % 16 == 0 && (... | strides) % 4 == 0;
}

// A factor that reads four steps at once if `is_wide`. `locate(place, step)` gives the address of the element that the
// other factor would read, or null outside the operand.
template <class Narrow, class Locate> struct WideFactor {
    Narrow narrow;
    bool is_wide;
    Locate locate;
    T outside;

    void stage(Slice& slice, i64 first, int steps) const {
        if constexpr (sizeof(*locate(0, 0)) == 4) {
            if (is_wide) return stage_wide(slice, first, steps);
        }
        narrow.stage(slice, first, steps);
    }

    void stage_wide(Slice& slice, i64 first, int steps) const {
#pragma unroll
        for (int done = 0; done < TILE; done += BLOCK / (SLICE / 4)) {
            int place = done + threadIdx.x / (SLICE / 4), step = threadIdx.x % (SLICE / 4) * 4;
            if (place >= TILE) break;
            const Four* from = step < steps ? (const Four*)locate(place, first + step) : nullptr;
            Four four = from ? *from : Four{outside, outside, outside, outside};
#pragma unroll
            for (int at = 0; at < 4; at++) slice[step + at][place / RUN].of[place % RUN] = four.of[at];
        }
    }
};

// `value` makes a T of an element, and `outside` stands for those that do not exist.
template <class Locate, class Value>
auto located_factor(bool is_deep, bool is_wide, Locate locate, Value value, T outside = {}) {
    auto narrow = factor(is_deep, [=](int place, i64 step) {
        auto element = locate(place, step);
        return element ? (T)value(*element) : outside;
    });
    return WideFactor<decltype(narrow), Locate>{narrow, is_wide, locate, outside};
}

struct Slices {
    Slice left, right;
};

// Adds the products along `depth` steps. Each thread of the block must call it. Each slice ends with a barrier.
template <class Left, class Right>
void accumulate(T (&sums)[SIDE][SIDE], Slices& shared, i64 depth, const Left& left, const Right& right) {
    for (i64 first = 0; first < depth; first += SLICE) {
        int steps = min(depth - first, (i64)SLICE);
        left.stage(shared.left, first, steps);
        right.stage(shared.right, first, steps);
        __syncthreads();
#pragma unroll(sizeof(T) == 4 ? SLICE : 1)
        for (int step = 0; step < SLICE; step++) {
            Run rows[SIDE / RUN], columns[SIDE / RUN];
#pragma unroll
            for (int run = 0; run < SIDE / RUN; run++) {
                rows[run] = shared.left[step][run * THREADS + threadIdx.x / THREADS];
                columns[run] = shared.right[step][run * THREADS + threadIdx.x % THREADS];
            }
#pragma unroll
            for (int i = 0; i < SIDE; i++) {
#pragma unroll
                for (int j = 0; j < SIDE; j++) {
                    sums[i][j] = multiply_add(rows[i / RUN].of[i % RUN], columns[j / RUN].of[j % RUN], sums[i][j]);
                }
            }
        }
        __syncthreads();
    }
}

// Runs a statement for each `[i][j]` of a thread's sums, which stay in registers only if the loops are unrolled.
#define FOR_EACH_SUM(i, j) \
    _Pragma("unroll") for (int i = 0; i < SIDE; i++) _Pragma("unroll") for (int j = 0; j < SIDE; j++)

// Where there are too few tiles to fill the GPU, several blocks each sum a part of a tile's depth.
struct Split {
    i64 parts;
    // Room for the sums of each part of each tile.
    T* sums;
    // How many parts of each tile are done. They are zero between kernels.
    u32* arrivals;

    // Where a part starts. All but the last have whole slices.
    i64 start(i64 part, i64 depth) const { return min((depth + SLICE - 1) / SLICE * part / parts * SLICE, depth); }

    // True for the block that finishes last, whose sums become the total. It adds the parts in their order, so the
    // result is the same each time. Each thread of the block must call it.
    template <class Sum> bool gather(Sum (&own)[SIDE][SIDE], i64 tile, i64 part) const {
        if constexpr (sizeof(Sum) == 4 && SIDE <= 4) {
            if (parts == 1) return true;
            volatile Sum* all = sums + tile * parts * TILE * TILE + threadIdx.x;
            FOR_EACH_SUM(i, j) all[part * TILE * TILE + (i * SIDE + j) * BLOCK] = own[i][j];
            __threadfence();
            __syncthreads();
            if (!__syncthreads_or(threadIdx.x == 0 && atomicAdd(arrivals + tile, 1) == parts - 1)) return false;
            if (threadIdx.x == 0) atomicExch(arrivals + tile, 0);
            __threadfence();
            FOR_EACH_SUM(i, j) own[i][j] = 0;
#pragma unroll 1
            for (int other = 0; other < parts; other++, all += TILE * TILE) {
                FOR_EACH_SUM(i, j) own[i][j] += all[(i * SIDE + j) * BLOCK];
            }
        }
        return true;
    }
};
