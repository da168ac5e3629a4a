// Pooling of images of T, with a thread for each output.

// The inputs that one output covers along one axis.
struct Span {
    i64 start, count, step;
    double divisor;
};

// Each array is for the depth, the height and the width.
struct Images {
    i64 channels, channels_last, batch_stride, channel_stride;
    i64 sizes[3], strides[3], outputs[3];
};

struct Window {
    const T* channel;
    Span z, y, x;

    // `spans` has those of the three axes, one after another.
    Window(const T* input, const Span* spans, const Images& images, i64 output) {
        i64 plane = images.channels_last ? split(output, images.channels) : 0;
        x = spans[images.outputs[0] + images.outputs[1] + split(output, images.outputs[2])];
        y = spans[images.outputs[0] + split(output, images.outputs[1])];
        z = spans[split(output, images.outputs[0])];
        if (!images.channels_last) plane = split(output, images.channels);
        channel = input + output * images.batch_stride + plane * images.channel_stride;
    }

    // Gives each element, and its index in its channel.
    template <class Visit> void for_each(const Images& images, Visit visit) const {
#pragma unroll 1
        for (i64 i = 0, deep = z.start; i < z.count; i++, deep += z.step) {
#pragma unroll 1
            for (i64 j = 0, down = y.start; j < y.count; j++, down += y.step) {
                const T* line = channel + deep * images.strides[0] + down * images.strides[1];
                i64 first = (deep * images.sizes[1] + down) * images.sizes[2];
                for (i64 k = 0, across = x.start; k < x.count; k++, across += x.step) {
                    visit(line[across * images.strides[2]], first + across);
                }
            }
        }
    }
};

constexpr bool IS_INTEGER = (T)0.5 == 0;

// `indices` may be null. A dilated window can miss the input altogether, and then gives `least` for an integer.
WIDE_KERNEL max_pool(T* values, i64* indices, const T* input, const Span* spans, Images images, i64 least, i64 count) {
    FOR_EACH(output, count) {
        T best = IS_INTEGER ? (T)least : (T)-INF;
        i64 place = -1;
        Window(input, spans, images, output).for_each(images, [&](T value, i64 index) {
            if (place < 0 || value > best || value != value) best = value, place = index;
        });
        values[output] = best;
        if (indices) indices[output] = max(place, 0ll);
    }
}

WIDE_KERNEL average_pool(T* values, const T* input, const Span* spans, Images images, i64 count) {
    FOR_EACH(output, count) {
        Window window(input, spans, images, output);
        // A float's sum is kept in two parts, since a window may be a whole image.
        T sum = 0, lost = 0, divisor = window.z.divisor * window.y.divisor * window.x.divisor;
        window.for_each(images, [&](T value, i64) {
            if constexpr (IS_INTEGER) {
                sum = (u64)sum + (u64)value;
            } else {
                T next = sum + value, added = next - sum;
                lost += (sum - (next - added)) + (value - added);
                sum = next;
            }
        });
        values[output] = IS_INTEGER && divisor == 0 ? 0 : (lost == lost ? sum + lost : sum) / divisor;
    }
}
