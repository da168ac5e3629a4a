// The parts of layers that are no matrix product.

struct Axis {
    i64 input, output, kernel, stride, dilation, padding;
};

inline float4 multiply_add(float4 a, float4 b, float4 sum) {
    return {fmaf(a.x, b.x, sum.x), fmaf(a.y, b.y, sum.y), fmaf(a.z, b.z, sum.z), fmaf(a.w, b.w, sum.w)};
}

inline float4 add(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

// A convolution with one filter for each channel, on dense channels-last images. A thread takes four channels of a
// pixel. The weights have the channels innermost too. The bias and the residual may be null.
KERNEL depthwise(void* result, const float4* bias, const void* residual, Activation activation, const void* x,
                 const float4* __restrict__ weights, Format format, Axis down, Axis across, i64 fours, i64 count) {
    FOR_EACH(index, count) {
        i64 image = index;
        int channels = split(image, fours);
        int left = (int)split(image, across.output) * (int)across.stride - (int)across.padding;
        int top = (int)split(image, down.output) * (int)down.stride - (int)down.padding;
        float4 sum = {};
#pragma unroll 1
        for (int row = 0; row < down.kernel; row++) {
            u32 y = top + row * (int)down.dilation;
            if (y >= (u32)down.input) continue;
            i64 line = (image * down.input + y) * across.input * fours + channels;
            const float4* taps = weights + row * across.kernel * fours + channels;
#pragma unroll 1
            for (int column = 0; column < across.kernel; column++) {
                u32 at = left + column * (int)across.dilation;
                if (at >= (u32)across.input) continue;
                sum = multiply_add(format.load_four(x, line + at * fours), taps[column * fours], sum);
            }
        }
        if (bias) sum = add(sum, bias[channels]);
        if (residual) sum = add(sum, format.load_four(residual, index));
        format.store_four(result, index, {activation(sum.x), activation(sum.y), activation(sum.z), activation(sum.w)});
    }
}

// In place, after a library that lacks this activation.
KERNEL activate(void* x, Format format, Activation activation, i64 count) {
    FOR_EACH(index, count) format.store(x, index, activation(format.load(x, index)));
}
