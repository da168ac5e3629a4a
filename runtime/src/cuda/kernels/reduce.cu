// Reductions of lines of T. `lines` walks the input and the result, and `line` the reduced dimensions of the input.

enum { SUM, SUM_OF_SQUARES, PRODUCT, MAX, MIN };

// A line is cut into `parts` of `part_len` elements, whose results lie side by side.
KERNEL reduce(T* result, const T* x, Walk<2> lines, Walk<1> line, i64 count, i64 len, i64 parts, i64 part_len,
              Teams teams, int kind, double divisor) {
    auto merge = [=](T a, T b) {
        return kind == PRODUCT ? times(a, b) : kind == MAX ? maximum(a, b) : kind == MIN ? minimum(a, b) : plus(a, b);
    };
    FOR_EACH_LINE(task, count * parts, teams) {
        i64 part = task;
        Offsets<2> start = lines[split(part, count)];
        bool exists = part < parts;
        T total = exists && kind >= MAX ? x[start.of[0]] : T(kind == PRODUCT);
        i64 end = exists ? min(len, (part + 1) * part_len) : 0;
        for (i64 at = part * part_len + teams.member(); at < end; at += teams.size) {
            T element = x[start.of[0] + line[at].of[0]];
            total = merge(total, kind == SUM_OF_SQUARES ? times(element, element) : element);
        }
        total = teams.combine(total, merge);
        if (divisor != 1) total /= (T)divisor;
        if (exists && teams.member() == 0) result[start.of[1] * parts + part] = total;
    }
}

struct Found {
    T value;
    i64 index;
};

KERNEL find_extreme(T* values, i64* indices, const T* x, Walk<2> lines, i64 stride, i64 count, i64 len, Teams teams,
                    int kind) {
    auto beats = [=](T a, T b) { return (kind == MAX ? a > b : a < b) || (a != a && b == b); };
    auto merge = [=](Found a, Found b) {
        return beats(b.value, a.value) || (!beats(a.value, b.value) && b.index < a.index) ? b : a;
    };
    FOR_EACH_LINE(index, count, teams) {
        bool exists = index < count;
        Offsets<2> start = lines[exists ? index : 0];
        Found best = {x[start.of[0]], 0};
        for (i64 at = teams.member(); exists && at < len; at += teams.size) {
            best = merge(best, {x[start.of[0] + at * stride], at});
        }
        best = teams.combine(best, merge);
        if (exists && teams.member() == 0) values[start.of[1]] = best.value, indices[start.of[1]] = best.index;
    }
}
