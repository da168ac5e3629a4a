// From samples to levels, with neither frames nor complex bins in memory. The model gives `map_level` and `map_band`.

// `matrix` is null, or has a row for each filter, of which `spans` bound what is not zero.
struct Bank {
    const float* matrix;
    const i64* spans;
    i64 filter_stride, bin_stride;
};

KERNEL spectrogram(float* out, const float* clips, const float* window, const Complex* roots, Bank bank, Plan plan,
                   Framing framing, double scale, int is_power, int frames_are_inner, i64 height, i64 count) {
    Tile tile(plan, roots);
    auto level = [&](u32 row, u32 k) {
        Complex bin = tile.bin(row, k);
        return map_level(is_power ? fma(bin.re, bin.re, bin.im * bin.im) : hypot(bin.re, bin.im));
    };
    FOR_EACH_TILE(first, rows, tile, count) {
        tile.analyse(first, rows, clips, window, framing, scale);
        float* levels = (float*)tile.spare;
        if (bank.matrix) {
            for (u32 at = threadIdx.x; at < rows * tile.bins; at += BLOCK) {
                levels[at] = level(at / tile.bins, at % tile.bins);
            }
        }
        __syncthreads();
        for (i64 at = threadIdx.x; at < rows * height; at += BLOCK) {
            i64 outer = at, inner = split(outer, frames_are_inner ? rows : height);
            i64 row = frames_are_inner ? inner : outer, band = frames_are_inner ? outer : inner;
            float value = 0;
            if (bank.matrix) {
                const float *weights = bank.matrix + band * bank.filter_stride, *of_row = levels + row * tile.bins;
                for (int k = bank.spans[2 * band], end = bank.spans[2 * band + 1]; k < end; k++) {
                    value = fma(weights[k * bank.bin_stride], of_row[k], value);
                }
            } else {
                value = level(row, band);
            }
            i64 clip = first + row, frame = split(clip, framing.count);
            i64 place = frames_are_inner ? band * framing.count + frame : frame * height + band;
            out[clip * framing.count * height + place] = map_band(value);
        }
    }
}
