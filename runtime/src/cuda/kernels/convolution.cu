// Convolutions of every kind, on tensors with any strides. A file before this one says what the elements are: it
// defines Input, Weight, and a Layer that reads an input, gives the padding, and stores a sum.

// Positions along one axis fit in an int, and offsets may not.
struct Axis {
    i64 input, output, kernel, stride, dilation, padding;
    i64 input_stride, output_stride, weight_stride;
};

struct Convolution {
    i64 images, groups, transposed;
    // The channels of one group.
    i64 inputs, outputs;
    struct {
        i64 image, channel;
    } input_strides, output_strides;
    struct {
        i64 group, output, input;
    } weight_strides;
    Axis axes[3];
};

// Along one axis, output `first_output + i * output_step` sums, for each `t` below `taps`, the products of the input
// `origin + i * stride + t * dilation` and the weight `first_tap + t * tap_step`.
struct Pass {
    int first_output, output_step, origin, stride, dilation, first_tap, tap_step, taps;
};

// A transposed convolution is an ordinary one for each phase: each remainder of the output by the stride.
inline int phases(const Convolution& c, const Axis& axis) { return c.transposed ? min(axis.stride, axis.output) : 1; }

inline Pass pass_of(const Convolution& c, const Axis& axis, int phase) {
    int kernel = axis.kernel, stride = axis.stride, dilation = axis.dilation, padding = axis.padding;
    if (!c.transposed) return {0, 1, -padding, stride, dilation, 0, 1, kernel};
    int common = stride;
    for (int other = dilation; other;) {
        int rest = common % other;
        common = other, other = rest;
    }
    int period = stride / common, reach = phase + padding, first = dilation == 1 ? reach % stride : 0;
    while (first < kernel && (reach - first * dilation) % stride) first = first + 1 < period ? first + 1 : kernel;
    int taps = first < kernel ? (kernel - first + period - 1) / period : 0;
    return {phase, stride, (reach - first * dilation) / stride, 1, -dilation / common, first, period, taps};
}

// A place in the input or a distance in it, with its offset there and in one other tensor.
struct Place {
    i64 in_input, in_other;
    int position[3];
};

// The implicit product of the patches, a row for each pixel, and the weights, a column for each output channel.
WIDE_KERNEL tiled_convolution(Layer layer, const Input* __restrict__ x, const Weight* __restrict__ weights,
                              Convolution c, Split depths, i64 tasks) {
    __shared__ Slices shared;
    __shared__ Pass passes[3];
    // A pixel's other tensor is the result, where -1 means that there is no such pixel; a step's is the weights.
    __shared__ Place pixels[TILE], steps[BLOCK];
    bool is_channels_last = c.input_strides.channel == 1;
    i64 extents[3], count = c.images;
#pragma unroll
    for (int d = 0; d < 3; d++) {
        int step = c.transposed ? c.axes[d].stride : 1;
        count *= extents[d] = ((int)c.axes[d].output + step - 1) / step;
    }
    // With the channels innermost, four steps in a row are neighbours in memory.
    auto has_wide_steps = [&](const void* tensor, i64 channel_stride, auto... strides) {
        return is_channels_last && channel_stride == 1 && are_wide(tensor, c.inputs, strides...);
    };
    const Axis(&axes)[3] = c.axes;
    bool is_input_wide = has_wide_steps(x, c.input_strides.channel, c.input_strides.image, axes[0].input_stride,
                                        axes[1].input_stride, axes[2].input_stride);
    bool is_weight_wide = has_wide_steps(weights, c.weight_strides.input, c.weight_strides.group,
                                         c.weight_strides.output, axes[0].weight_stride, axes[1].weight_stride,
                                         axes[2].weight_stride);
    FOR_EACH_TASK(task, tasks) {
        i64 tile = task, part = split(tile, depths.parts), group = tile;
        i64 left = split(group, (c.outputs + TILE - 1) / TILE) * TILE;
        i64 top = split(group, (count + TILE - 1) / TILE) * TILE;
#pragma unroll
        for (int d = 0; d < 3; d++) {
            int phase = split(group, phases(c, c.axes[d]));
            if (threadIdx.x == 0) passes[d] = pass_of(c, c.axes[d], phase);
        }
        __syncthreads();
        if (threadIdx.x < TILE) {
            Place pixel = {};
            i64 image = top + threadIdx.x;
            bool exists = image < count;
#pragma unroll
            for (int d = 2; d >= 0; d--) {
                int index = split(image, extents[d]), output = passes[d].first_output + index * passes[d].output_step;
                exists &= output < c.axes[d].output;
                pixel.position[d] = passes[d].origin + index * passes[d].stride;
                pixel.in_input += pixel.position[d] * c.axes[d].input_stride;
                pixel.in_other += output * c.axes[d].output_stride;
            }
            pixel.in_input += image * c.input_strides.image + group * c.inputs * c.input_strides.channel;
            pixel.in_other = exists ? pixel.in_other + image * c.output_strides.image : -1;
            pixels[threadIdx.x] = pixel;
        }
        __syncthreads();

        const Weight* filters = weights + group * c.weight_strides.group + left * c.weight_strides.output;
        int width = min(c.outputs - left, (i64)TILE);
        auto in_weights = [&](int column, int step) {
            return column < width ? filters + column * c.weight_strides.output + steps[step].in_other : nullptr;
        };
        auto in_patches = [&](int row, int at) {
            const Place &pixel = pixels[row], &step = steps[at];
            bool is_inside = pixel.in_other >= 0;
#pragma unroll
            for (int d = 0; d < 3; d++) is_inside &= (u32)(pixel.position[d] + step.position[d]) < (u32)c.axes[d].input;
            return is_inside ? x + pixel.in_input + step.in_input : nullptr;
        };
        auto read = [&](Input x) { return layer.read(x); };
        auto patches = located_factor(is_channels_last, is_input_wide, in_patches, read, layer.padding());
        auto columns = located_factor(true, is_weight_wide, in_weights, [](Weight weight) { return weight; });
        T sums[SIDE][SIDE] = {};
        i64 depth = c.inputs * passes[0].taps * passes[1].taps * passes[2].taps, end = depths.start(part + 1, depth);
        for (i64 first = depths.start(part, depth); first < end; first += BLOCK) {
            // The steps follow the input's order in memory.
            Place step = {};
            i64 rest = min(first + threadIdx.x, depth - 1), channel = is_channels_last ? split(rest, c.inputs) : 0;
#pragma unroll
            for (int d = 2; d >= 0; d--) {
                int tap = split(rest, passes[d].taps);
                step.position[d] = tap * passes[d].dilation;
                step.in_input += step.position[d] * c.axes[d].input_stride;
                step.in_other += (passes[d].first_tap + tap * passes[d].tap_step) * c.axes[d].weight_stride;
            }
            step.in_input += (channel + rest) * c.input_strides.channel;
            step.in_other += (channel + rest) * c.weight_strides.input;
            steps[threadIdx.x] = step;
            __syncthreads();
            accumulate(sums, shared, min(end - first, (i64)BLOCK), patches, columns);
        }
        if (depths.gather(sums, tile, part)) {
            FOR_EACH_SUM(i, j) {
                i64 channel = group * c.outputs + left + own_column(j), pixel = pixels[own_row(i)].in_other;
                if (own_column(j) < width && pixel >= 0) {
                    layer.store(pixel + channel * c.output_strides.channel, channel, sums[i][j]);
                }
            }
        }
        __syncthreads();
    }
}

#ifndef PACKED
// For convolutions that would leave a tile mostly empty: a team computes each element.
WIDE_KERNEL direct(Layer layer, const Input* __restrict__ x, const Weight* __restrict__ weights, Convolution c,
                   i64 count, Teams teams) {
    FOR_EACH_LINE(index, count, teams) {
        // The result is contiguous or channels-last, and the lines follow it.
        bool is_channels_last = c.output_strides.channel == 1;
        i64 image = index, channel = is_channels_last ? split(image, c.groups * c.outputs) : 0;
        Pass passes[3];
#pragma unroll
        for (int d = 2; d >= 0; d--) {
            i64 output = split(image, c.axes[d].output);
            passes[d] = pass_of(c, c.axes[d], c.transposed ? split(output, c.axes[d].stride) : 0);
            passes[d].origin += (int)output * passes[d].stride;
        }
        if (!is_channels_last) channel = split(image, c.groups * c.outputs);
        i64 group = channel, member = split(group, c.outputs);
        const Input* source = x + image * c.input_strides.image + group * c.inputs * c.input_strides.channel;
        const Weight* filter = weights + group * c.weight_strides.group + member * c.weight_strides.output;
        auto for_each_tap = [&](int d, const Input* source, const Weight* filter, auto visit) {
            for (int tap = 0; tap < passes[d].taps; tap++) {
                int position = passes[d].origin + tap * passes[d].dilation;
                if ((u32)position >= (u32)c.axes[d].input) continue;
                visit(source + position * c.axes[d].input_stride,
                      filter + (passes[d].first_tap + tap * passes[d].tap_step) * c.axes[d].weight_stride);
            }
        };
        T sum = {};
        for (i64 input = teams.member(); index < count && input < c.inputs; input += teams.size) {
            const Input* plane = source + input * c.input_strides.channel;
            for_each_tap(0, plane, filter + input * c.weight_strides.input, [&](auto source, auto filter) {
                for_each_tap(1, source, filter, [&](auto source, auto filter) {
                    for_each_tap(2, source, filter, [&](auto source, auto filter) {
                        sum = multiply_add(layer.read(*source), (T)*filter, sum);
                    });
                });
            });
        }
        sum = teams.combine(sum, [](T a, T b) { return plus(a, b); });
        if (index < count && teams.member() == 0) layer.store(index, channel, sum);
    }
}
#endif
