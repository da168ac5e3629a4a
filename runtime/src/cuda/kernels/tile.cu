// A block's share of a matrix product: a square of sums of type T, of which each thread keeps SIDE by SIDE.

struct Complex {
    double re, im;
};

inline float multiply_add(float a, float b, float sum) { return fmaf(a, b, sum); }
inline double multiply_add(double a, double b, double sum) { return fma(a, b, sum); }
inline i64 multiply_add(i64 a, i64 b, i64 sum) { return plus(sum, times(a, b)); }
inline int multiply_add(int a, int b, int sum) { return (u32)sum + (u32)a * (u32)b; }
inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
inline Complex multiply_add(Complex a, Complex b, Complex sum) {
    return sum + Complex{a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// The threads form a square with this side.
constexpr int THREADS = 16;
constexpr int TILE = THREADS * SIDE;
// How much of the depth is in shared memory at a time.
constexpr int SLICE = 16;
// A thread's rows and columns come in runs of four, which it reads from shared memory at once.
constexpr int RUN = 4;

struct alignas(16) Run {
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
