// The elements of a quantized convolution, whose sums are exact. Its weights have had their zero points taken off.

typedef u8 Input;
typedef i16 Weight;

struct Layer {
    // One of the two is null.
    u8* bytes;
    float* reals;
    const float *weight_scales, *bias;
    Affine input, output;
    i64 relu;

    int read(Input x) const { return x - input.zero_point; }

    // The order of the roundings is PyTorch's; others drift in deep nets.
    void store(i64 at, i64 channel, int sum) const {
        float scale = input.scale * weight_scales[channel];
        if (reals) {
            reals[at] = sum * scale + bias[channel];
        } else {
            bytes[at] = to_byte(((float)sum + bias[channel] / scale) * (scale / output.scale), output.zero_point, relu);
        }
    }
};
