// Transforms whose rows fit in a tile.

KERNEL complex_fft(Complex* out, const Real* x, const Complex* roots, Plan plan, double scale, int inverse, i64 count) {
    Tile tile(plan, roots);
    Real sign = inverse ? -1 : 1;
    FOR_EACH_TILE(first, rows, tile, count) {
        tile.transform(rows, [&](u32 row, u32 column) {
            Complex value = load(x, (first + row) * tile.len + column) * (Real)scale;
            return Complex{value.re, sign * value.im};
        });
        for (u32 at = threadIdx.x; at < rows * tile.len; at += BLOCK) {
            out[first * tile.len + at] = {tile.now[at].re, sign * tile.now[at].im};
        }
    }
}

// With no window and one frame to a clip, this is the FFT of real rows.
KERNEL stft(Complex* out, const Real* clips, const Real* window, const Complex* roots, Plan plan, Framing framing,
            double scale, i64 count) {
    Tile tile(plan, roots);
    FOR_EACH_TILE(first, rows, tile, count) {
        tile.analyse(first, rows, clips, window, framing, scale);
        for (u32 at = threadIdx.x; at < rows * tile.bins; at += BLOCK) {
            out[first * tile.bins + at] = tile.bin(at / tile.bins, at % tile.bins);
        }
    }
}

KERNEL inverse_real_fft(Real* out, const Real* x, const Complex* roots, Plan plan, double scale, i64 count) {
    Tile tile(plan, roots);
    FOR_EACH_TILE(first, rows, tile, count) {
        tile.synthesize(x + 2 * first * tile.bins, rows, scale);
        for (u32 at = threadIdx.x; at < rows * tile.len; at += BLOCK) {
            out[first * tile.len + at] = tile.sample(at / tile.len, at % tile.len);
        }
    }
}
