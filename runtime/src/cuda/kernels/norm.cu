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

// What is taken from a line's elements, in two steps, and what they are then multiplied by.
struct Standard {
    float guess, rest, scale;

    float operator()(float x) const { return (x - guess - rest) * scale; }
};

// `read` gives an element of a team's line. Each thread of the block must call it, with `end` 0 if it has no line.
template <class Read> Standard standard_of(Read read, i64 end, i64 len, Teams teams, bool centered, float epsilon) {
    auto add = [](float a, float b) { return a + b; };
    float guess = 0;
    if (centered) {
        for (i64 at = teams.member(); at < end; at += teams.size) guess += read(at);
        guess = teams.combine(guess, add) / len;
    }
    // What rounding left of the mean is found along with the variance.
    Compensated distances, squares;
    for (i64 at = teams.member(); at < end; at += teams.size) {
        float distance = read(at) - guess;
        distances.add(distance);
        squares.add(distance * distance);
    }
    float rest = centered ? teams.combine(distances.total, add) / len : 0;
    float variance = maximum(teams.combine(squares.total, add) / len - rest * rest, 0.0f);
    return {guess, rest, 1 / sqrtf(variance + epsilon)};
}

// Both walks go through the input and through the weight and the bias, either of which may be null.
KERNEL standardize(float* result, const float* x, const float* weight, const float* bias, Walk<2> lines, Walk<2> line,
                   i64 count, i64 len, Teams teams, int centered, float epsilon) {
    FOR_EACH_LINE(index, count, teams) {
        Offsets<2> start = lines[index];
        i64 end = index < count ? len : 0;
        auto read = [&](i64 at) { return x[start.of[0] + line[at].of[0]]; };
        Standard standard = standard_of(read, end, len, teams, centered, epsilon);
        for (i64 at = teams.member(); at < end; at += teams.size) {
            Offsets<2> offsets = line[at];
            i64 place = start.of[0] + offsets.of[0], channel = start.of[1] + offsets.of[1];
            result[place] = fmaf(standard(x[place]), weight ? weight[channel] : 1, bias ? bias[channel] : 0);
        }
    }
}

// The same for contiguous rows, to which the residual is added first unless it is null.
KERNEL norm_of_sum(void* result, const void* x, const void* residual, const float* weight, const float* bias,
                   Format format, i64 count, i64 len, Teams teams, int centered, float epsilon) {
    FOR_EACH_LINE(row, count, teams) {
        i64 start = row * len, end = row < count ? len : 0;
        auto read = [&](i64 at) {
            float value = format.load(x, start + at);
            return residual ? format.round(value + format.load(residual, start + at)) : value;
        };
        Standard standard = standard_of(read, end, len, teams, centered, epsilon);
        for (i64 at = teams.member(); at < end; at += teams.size) {
            format.store(result, start + at, fmaf(standard(read(at)), weight ? weight[at] : 1, bias ? bias[at] : 0));
        }
    }
}
