// The steps of a transform that goes through global memory: one too long for a tile, or one by Bluestein's method.

// What a row holds.
enum { COMPLEX, REAL, HALF_SPECTRUM };

// To complex rows of `width`, padded with zeros. `chirp` may be null.
KERNEL widen_rows(Complex* out, const Real* x, const Complex* chirp, int form, int inverse, double scale, i64 len,
                  i64 width, i64 count) {
    FOR_EACH(index, count) {
        i64 row = index, column = split(row, width);
        Complex value = {};
        if (column < len) {
            if (form == COMPLEX) value = load(x, row * len + column);
            else if (form == REAL) value.re = x[row * len + column];
            else value = mirrored_bin(x + 2 * row * (len / 2 + 1), len, column);
            value = (inverse ? conjugate(value) : value) * (Real)scale;
            if (chirp) value = value * chirp[column];
        }
        out[index] = value;
    }
}

KERNEL fft_pass(Complex* to, const Complex* from, const Complex* roots, i64 len, i64 done, i64 radix, i64 count) {
    i64 thread = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    Pass<i64>{to, from, roots, 1, len, done}.run(radix, count, thread, (i64)gridDim.x * blockDim.x);
}

// The conjugate makes the next forward transform an inverse one.
KERNEL filter_rows(Complex* rows, const Complex* response, i64 width, i64 count) {
    FOR_EACH(index, count) {
        i64 row = index;
        rows[index] = conjugate(rows[index] * response[split(row, width)]);
    }
}

// Keeps the first `kept` of each row.
KERNEL narrow_rows(Real* out, const Complex* rows, const Complex* chirp, int form, int inverse, i64 len, i64 width,
                   i64 kept, i64 count) {
    FOR_EACH(index, count) {
        i64 row = index, column = split(row, kept);
        Complex value = rows[row * width + column];
        if (chirp) value = conjugate(value) * chirp[column];
        if (form == HALF_SPECTRUM && (column == 0 || 2 * column == len)) value.im = 0;
        if (form == REAL) out[index] = value.re;
        else ((Complex*)out)[index] = inverse ? conjugate(value) : value;
    }
}
