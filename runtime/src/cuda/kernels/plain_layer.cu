// The elements of a convolution that is not quantized.

typedef T Input;
typedef T Weight;

struct Layer {
    T* result;
    const T* bias;

    T read(Input x) const { return x; }
    void store(i64 at, i64 channel, T sum) const { result[at] = bias ? plus(sum, bias[channel]) : sum; }
};
