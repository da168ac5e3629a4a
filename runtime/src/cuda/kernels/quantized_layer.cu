// The elements of a quantized convolution, whose sums are exact. Its weights have had their zero points taken off.

// With PACKED an element is four channels, and the input's zero point is taken off the sum.
#ifdef PACKED
typedef int Input;
typedef int Weight;
#else
typedef u8 Input;
typedef i16 Weight;
#endif

struct Layer {
    // One of the two is null.
    u8* bytes;
    float* reals;
    const float *weight_scales, *bias;
    Affine input, output;
    i64 relu;
    // The sum of each filter's weights.
    const int* totals;

#ifdef PACKED
    int read(Input x) const { return x; }
    int padding() const { return input.zero_point * 0x01010101u; }
    int centered(i64 channel, int sum) const { return (u32)sum - (u32)input.zero_point * totals[channel]; }
#else
    int read(Input x) const { return x - input.zero_point; }
    int padding() const { return 0; }
    int centered(i64, int sum) const { return sum; }
#endif

    // The order of the roundings is PyTorch's; others drift in deep nets.
    void store(i64 at, i64 channel, int sum) const {
        sum = centered(channel, sum);
        float scale = input.scale * weight_scales[channel];
        if (reals) {
            reals[at] = sum * scale + bias[channel];
        } else {
            bytes[at] = to_byte(((float)sum + bias[channel] / scale) * (scale / output.scale), output.zero_point, relu);
        }
    }
};
