// Running totals along the middle of [outer, len, inner]. A thread takes a chunk of one line, from the total of the
// chunks before it. Those totals come from a scan of the same kind, on states in place of elements.

struct C128 {
    double re, im;
};

inline C128 plus(C128 a, C128 b) { return {a.re + b.re, a.im + b.im}; }
inline C128 times(C128 a, C128 b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

inline double log_sum_exp(double a, double b) { return a == b && isinf(a) ? a : fmax(a, b) + log1p(exp(-fabs(a - b))); }

#ifdef JOIN
typedef Total State;
inline State lift(T x, i64) { return x; }
inline State join(State total, State next, bool) { return JOIN(total, next); }
inline void emit(State total, T* values, i64*, i64 at) { values[at] = total; }
#else
// An extreme, and where it was last seen. NaN is beyond every number.
struct State {
    T value;
    i64 index;
};
inline State lift(T x, i64 index) { return {x, index}; }
inline State join(State best, State next, bool is_max) {
    bool beats = is_max ? best.value > next.value : best.value < next.value;
    return beats || (best.value != best.value && next.value == next.value) ? best : next;
}
inline void emit(State best, T* values, i64* indices, i64 at) { values[at] = best.value, indices[at] = best.index; }
#endif

struct Lines {
    i64 len, inner, chunk, chunks;
};

// Scans the elements `x`, or if that is null the `states`. With `totals`, it keeps only the total of each chunk.
KERNEL scan(T* values, i64* indices, const T* x, State* states, State* totals, const State* carries, Lines lines,
            int is_max, i64 count) {
    FOR_EACH(item, count) {
        i64 outer = item, inner = split(outer, lines.inner), chunk = split(outer, lines.chunks);
        i64 first = chunk * lines.chunk, end = min(first + lines.chunk, lines.len);
        bool has_total = carries && chunk > 0;
        State total = has_total ? carries[item - lines.inner] : State{};
#pragma unroll 1
        for (i64 index = first; index < end; index++, has_total = true) {
            i64 at = (outer * lines.len + index) * lines.inner + inner;
            State next = x ? lift(x[at], index) : states[at];
            total = has_total ? join(total, next, is_max) : next;
            if (totals) continue;
            if (x) emit(total, values, indices, at);
            else states[at] = total;
        }
        if (totals) totals[item] = total;
    }
}
