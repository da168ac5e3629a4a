// The elements of a product or a convolution that is not quantized.

typedef T Input;
typedef T Weight;

struct Layer {
    T* result;
    // Either may be null. The residual is laid out as the result is.
    const T *bias, *residual;
    Activation activation;

    T read(Input x) const { return x; }
    T padding() const { return {}; }

    void store(i64 at, i64 channel, T sum) const {
        if (bias) sum = plus(sum, bias[channel]);
        if (residual) sum = plus(sum, residual[at]);
        result[at] = activation(sum);
    }
};
