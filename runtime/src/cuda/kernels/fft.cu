// Stockham's FFT, on complex numbers of type Real. It goes only forward: an inverse conjugates both sides.

// Only for memory that the back end laid out. A caller's complex numbers are aligned as their parts are.
struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;
};

inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
inline Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
inline Complex operator*(Complex a, Real b) { return {a.re * b, a.im * b}; }
inline Complex operator*(Complex a, Complex b) {
    return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
}
inline Complex conjugate(Complex a) { return {a.re, -a.im}; }
inline Complex times_i(Complex a) { return {-a.im, a.re}; }
inline Complex load(const Real* pairs, i64 at) { return {pairs[2 * at], pairs[2 * at + 1]}; }

// Any bin of a real signal's spectrum, of which `bins` are the first half.
inline Complex mirrored_bin(const Real* bins, i64 len, i64 bin) {
    Complex value = load(bins, min(bin, len - bin));
    return {value.re, bin == 0 || 2 * bin == len ? 0 : 2 * bin > len ? -value.im : value.im};
}

inline u32 split(u32& rest, u32 size) {
    u32 remainder = rest % size;
    rest /= size;
    return remainder;
}

// Joins transforms of length `done` into longer ones, in rows of `len`. `roots[k * step]` is exp(-2πik / len).
template <class Index> struct Pass {
    Complex* to;
    const Complex* from;
    const Complex* roots;
    Index step, len, done;

    template <int RADIX> void butterfly(Index item) const {
        Index part = len / RADIX, column = split(item, part), group = column, phase = split(group, done);
        Index turn = phase * (part / done) * step;
        const Complex* in = from + item * len + column;
        Complex* out = to + item * len + group * done * RADIX + phase;
        Complex v[RADIX] = {in[0]};
#pragma unroll
        for (int r = 1; r < RADIX; r++) v[r] = in[r * part] * roots[r * turn];
        if constexpr (RADIX == 2) {
            out[0] = v[0] + v[1], out[done] = v[0] - v[1];
        } else if constexpr (RADIX == 4) {
            Complex a = v[0] + v[2], b = v[0] - v[2], c = v[1] + v[3], d = times_i(v[1] - v[3]);
            out[0] = a + c, out[done] = b - d, out[2 * done] = a - c, out[3 * done] = b + d;
        } else {
#pragma unroll
            for (int q = 0; q < RADIX; q++) {
                Complex sum = v[0];
#pragma unroll
                for (int r = 1; r < RADIX; r++) sum = sum + (q ? v[r] * roots[r * q % RADIX * part * step] : v[r]);
                out[q * done] = sum;
            }
        }
    }

    // One output of a butterfly that is too large for registers.
    void direct_sum(Index item, Index radix) const {
        Index place = item, group = split(item, len), phase = split(group, done), q = split(group, radix);
        Index part = len / radix, turn = (q * done + phase) * (part / done);
        const Complex* in = from + item * len + group * done + phase;
        Complex sum = in[0];
        for (Index r = 1, angle = 0; r < radix; r++) {
            angle += angle + turn < len ? turn : turn - len;
            sum = sum + in[r * part] * roots[angle * step];
        }
        to[place] = sum;
    }

    // This thread's share of `count` numbers.
    void run(Index radix, Index count, Index thread, Index threads) const {
        Index items = radix <= 5 ? count / radix : count;
        for (Index item = thread; item < items; item += threads) {
            switch (radix) {
            case 2: butterfly<2>(item); break;
            case 3: butterfly<3>(item); break;
            case 4: butterfly<4>(item); break;
            case 5: butterfly<5>(item); break;
            default: direct_sum(item, radix);
            }
        }
    }
};
