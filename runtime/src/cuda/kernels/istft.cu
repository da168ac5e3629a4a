// The inverse STFT with no frames in memory. A task inverts every frame that reaches its stretch of a clip, so no two
// blocks write to one sample.

constexpr int STRETCH = 4096;

KERNEL istft(Real* clips, const Real* spectra, const Real* window, const Complex* roots, Plan plan, Framing framing,
             double scale, double least_overlap, int* fault, i64 stretches, i64 tasks) {
    Tile tile(plan, roots);
    FOR_EACH_TASK(task, tasks) {
        i64 clip = task, start = split(clip, stretches) * STRETCH;
        u32 width = min((i64)STRETCH, framing.samples - start);
        // Each thread adds to its own samples alone.
        Real* sums = clips + clip * framing.samples + start;
        for (u32 at = threadIdx.x; at < width; at += BLOCK) sums[at] = 0;

        start += framing.lead;
        i64 end = framing.end_frame(start + width - 1);
        for (i64 first = framing.first_frame(start); first < end; first += tile.capacity) {
            i64 rows = min((i64)tile.capacity, end - first);
            tile.synthesize(spectra + 2 * (clip * framing.count + first) * tile.bins, rows, scale);
            i64 from = first * framing.hop - start, to = from + (rows - 1) * framing.hop + framing.len;
            for (i64 at = max(from, 0ll) / BLOCK * BLOCK + threadIdx.x; at < min(to, (i64)width); at += BLOCK) {
                Real sum = sums[at];
                i64 last = min(framing.end_frame(start + at), first + rows);
                for (i64 frame = max(framing.first_frame(start + at), first); frame < last; frame++) {
                    u32 column = start + at - frame * framing.hop;
                    sum += tile.sample(frame - first, column) * window[column];
                }
                sums[at] = sum;
            }
        }

        for (u32 at = threadIdx.x; at < width; at += BLOCK) {
            i64 frame = framing.first_frame(start + at), last = framing.end_frame(start + at);
            if (frame >= last) continue;
            Real overlap = 0;
            for (; frame < last; frame++) {
                Real weight = window[start + at - frame * framing.hop];
                overlap += weight * weight;
            }
            if (overlap < (Real)least_overlap) *fault = WINDOWS_SUM_TO_ZERO;
            sums[at] /= overlap;
        }
    }
}
