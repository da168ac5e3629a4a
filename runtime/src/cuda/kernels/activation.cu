// What follows a layer's sum.

enum { NO_ACTIVATION, CLAMP, LEAKY_RELU, SIGMOID, TANH, SILU, GELU, GELU_TANH, HARDSIGMOID, HARDSWISH };

// It is not inlined, since a kernel applies it to each of its many sums.
__noinline__ float curve(int kind, float x) {
    if (kind == GELU) return x / 2 * (1 + erff(x * 0.7071067811865476f));
    if (kind == TANH) return tanhf(x);
    float share;
    if (kind == HARDSIGMOID || kind == HARDSWISH) {
        share = minimum(maximum(x + 3, 0.0f), 6.0f) / 6;
    } else {
        // Half of one plus a tanh is the sigmoid of twice its argument.
        share = 1 / (1 + expf(kind == GELU_TANH ? -1.5957691216057308f * (x + 0.044715f * x * x * x) : -x));
    }
    return kind == SIGMOID || kind == HARDSIGMOID ? share : x * share;
}

struct Activation {
    i64 kind;
    // The bounds of a clamp. The first is also a leaky ReLU's slope.
    float low, high;

    float operator()(float x) const {
        if (kind > LEAKY_RELU) return curve(kind, x);
        return kind == CLAMP ? minimum(maximum(x, low), high) : kind == LEAKY_RELU && x <= 0 ? x * low : x;
    }

    // Only float32 layers have one.
    template <class Other> Other operator()(Other x) const { return x; }
};
