// A block transforms a tile of rows in shared memory. A real row of even length runs as half as many complex numbers.

constexpr int TILE_BYTES = 16384;
constexpr int CAPACITY = TILE_BYTES / sizeof(Complex);

struct Plan {
    // The length of the signal, and that of the complex transform.
    i64 len, core;
    // A byte for each pass.
    u64 radices;
};

struct Tile {
    Complex *now, *spare;
    const Complex* __restrict__ roots;
    u32 len, core, bins, capacity;
    u64 radices;

    Tile(const Plan& plan, const Complex* roots)
        : roots(roots), len(plan.len), core(plan.core), bins(len / 2 + 1), capacity(CAPACITY / core),
          radices(plan.radices) {
        __shared__ Complex memory[2 * CAPACITY];
        now = memory, spare = memory + CAPACITY;
    }

    bool is_packed() const { return core < len; }

    // Transforms the rows that `element(row, column)` gives. It first waits for the readers of the last ones.
    template <class Element> void transform(u32 rows, Element element) {
        __syncthreads();
        for (u32 at = threadIdx.x; at < rows * core; at += BLOCK) now[at] = element(at / core, at % core);
        __syncthreads();
        u32 done = 1;
        for (u64 rest = radices; rest; rest >>= 8) {
            u32 radix = rest & 255;
            Pass<u32>{spare, now, roots, len / core, core, done}.run(radix, rows * core, threadIdx.x, BLOCK);
            Complex* result = spare;
            spare = now, now = result, done *= radix;
            __syncthreads();
        }
    }

    // Transforms real frames, after which `bin` reads them. `window` may be null.
    void analyse(i64 first, u32 rows, const Real* clips, const Real* window, const Framing& framing, Real scale) {
        auto sample = [&](u32 row, u32 column) {
            i64 place = framing.place(first + row, column);
            return (place < 0 ? 0 : clips[place]) * (window ? window[column] : 1) * scale;
        };
        transform(rows, [&](u32 row, u32 column) {
            Real re = sample(row, is_packed() ? 2 * column : column);
            return Complex{re, is_packed() ? sample(row, 2 * column + 1) : 0};
        });
    }

    Complex bin(u32 row, u32 k) const {
        const Complex* z = now + row * core;
        Complex value = z[k < core ? k : 0];
        if (is_packed()) {
            Complex other = conjugate(z[k ? core - k : 0]);
            value = (value + other) * (Real)0.5 - times_i((value - other) * (Real)0.5 * roots[k]);
        }
        return {value.re, k == 0 || 2 * k == len ? 0 : value.im};
    }

    // Inverts the spectra of real rows, after which `sample` reads them.
    void synthesize(const Real* spectra, u32 rows, Real scale) {
        transform(rows, [&](u32 row, u32 k) {
            const Real* spectrum = spectra + 2 * row * bins;
            Complex value = mirrored_bin(spectrum, len, k) * scale;
            if (is_packed()) {
                Complex other = conjugate(mirrored_bin(spectrum, len, core - k)) * scale;
                value = value + other + times_i((value - other) * conjugate(roots[k]));
            }
            return conjugate(value);
        });
    }

    Real sample(u32 row, u32 column) const {
        Complex value = now[row * core + (is_packed() ? column / 2 : column)];
        return is_packed() && column % 2 ? -value.im : value.re;
    }
};

// The grid's blocks share out `count` rows, a tile at a time.
#define FOR_EACH_TILE(first, rows, tile, count)                                                                  \
    for (i64 first = (i64)blockIdx.x * tile.capacity, rows; (rows = min((i64)tile.capacity, count - first)) > 0; \
         first += (i64)gridDim.x * tile.capacity)
