// Softmax and the norms. The result has the layout of the input.

enum { PLAIN, LOG, SAFE };

// Kahan's sum, since one thread may add up much of a long line.
struct Compensated {
    float total = 0, excess = 0;

    void add(float term) {
        float corrected = term - excess, sum = total + corrected;
        excess = isinf(sum) ? 0 : sum - total - corrected;
        total = sum;
    }
};

// Along the middle dimension of `[_, len, inner]`.
KERNEL softmax(float* result, const float* x, i64 count, i64 len, i64 inner, Teams teams, int kind) {
    FOR_EACH_LINE(line, count, teams) {
        i64 outer = line, start = split(outer, inner) + teams.member() * inner;
        start += outer * len * inner;
        i64 end = line < count ? (outer + 1) * len * inner : 0, step = teams.size * inner;
        float peak = -INF;
        for (i64 at = start; at < end; at += step) peak = fmaxf(peak, x[at]);
        peak = teams.combine(peak, [](float a, float b) { return fmaxf(a, b); });
        if (kind == SAFE && peak == -INF) peak = 0;
        Compensated sum;
        for (i64 at = start; at < end; at += step) sum.add(expf(x[at] - peak));
        float total = teams.combine(sum.total, [](float a, float b) { return a + b; });
        float finish = kind == LOG ? logf(total) : kind == SAFE && total == 0 ? 0 : 1 / total;
        for (i64 at = start; at < end; at += step) {
            result[at] = kind == LOG ? x[at] - peak - finish : expf(x[at] - peak) * finish;
        }
    }
}

// Both walks go through the input and through the weight and the bias, either of which may be null.
KERNEL standardize(float* result, const float* x, const float* weight, const float* bias, Walk<2> lines, Walk<2> line,
                   i64 count, i64 len, Teams teams, int centered, float epsilon) {
    auto add = [](float a, float b) { return a + b; };
    FOR_EACH_LINE(index, count, teams) {
        Offsets<2> start = lines[index];
        i64 end = index < count ? len : 0;
        float guess = 0;
        if (centered) {
            for (i64 at = teams.member(); at < end; at += teams.size) guess += x[start.of[0] + line[at].of[0]];
            guess = teams.combine(guess, add) / len;
        }
        // What rounding left of the mean is found along with the variance.
        Compensated distances, squares;
        for (i64 at = teams.member(); at < end; at += teams.size) {
            float distance = x[start.of[0] + line[at].of[0]] - guess;
            distances.add(distance);
            squares.add(distance * distance);
        }
        float rest = centered ? teams.combine(distances.total, add) / len : 0;
        float variance = maximum(teams.combine(squares.total, add) / len - rest * rest, 0.0f);
        float scale = 1 / sqrtf(variance + epsilon);
        for (i64 at = teams.member(); at < end; at += teams.size) {
            Offsets<2> offsets = line[at];
            i64 place = start.of[0] + offsets.of[0], channel = start.of[1] + offsets.of[1];
            float value = (x[place] - guess - rest) * scale;
            result[place] = fmaf(value, weight ? weight[channel] : 1, bias ? bias[channel] : 0);
        }
    }
}
