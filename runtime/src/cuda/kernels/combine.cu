// Scatters that combine elements of type T with those that they find.

enum { SUM = 1, PRODUCT, MAX, MIN };

struct Half {
    u16 bits;
};

struct Brain {
    u16 bits;
};

template <class Real> struct Complex {
    Real re, im;
};

// Integers wrap, which signed arithmetic is not promised to do.
template <class N> N combined(int how, N old, N value) {
    constexpr bool is_integer = (N)0.5 == 0;
    if (how >= MAX) return how == MAX ? maximum(old, value) : minimum(old, value);
    if constexpr (is_integer) return how == SUM ? (u64)old + (u64)value : (u64)old * (u64)value;
    else return how == SUM ? old + value : old * value;
}

Half combined(int how, Half old, Half value) {
    return {to_f16(combined(how, from_f16(old.bits), from_f16(value.bits)))};
}

Brain combined(int how, Brain old, Brain value) {
    return {to_bf16(combined(how, from_bf16(old.bits), from_bf16(value.bits)))};
}

template <class Real> Complex<Real> combined(int how, Complex<Real> a, Complex<Real> b) {
    if (how == SUM) return {a.re + b.re, a.im + b.im};
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// The thread at the head of each run works through it.
KERNEL combine_runs(T* target, const T* source, Runs runs, int how, i64 count) {
    FOR_EACH(index, count) {
        auto [to, from, start, rank] = runs.elements[index].of;
        i64 offset = runs.offset(start, rank);
        if (offset < 0 || offset == runs.offset(start, rank - 1)) continue;
        T total = target[to + offset];
        do total = combined(how, total, source[from + runs.line[runs.position(start, rank)].of[0]]);
        while (runs.offset(start, ++rank) == offset);
        target[to + offset] = total;
    }
}
