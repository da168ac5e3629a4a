// The quantized operators other than layers. Their roundings are those of the CPU's kernels, which explain them.

KERNEL quantize(u8* result, const float* x, Affine to, i64 count) {
    FOR_EACH(at, count) result[at] = to_byte(x[at] * (1 / to.scale), to.zero_point);
}

KERNEL dequantize(float* result, const u8* x, Affine from, i64 count) {
    FOR_EACH(at, count) result[at] = (x[at] - from.zero_point) * from.scale;
}

KERNEL look_up(u8* result, const u8* x, const u8* table, i64 count) {
    FOR_EACH(at, count) result[at] = table[x[at]];
}

KERNEL clamp(u8* result, const u8* x, int low, int high, i64 count) {
    FOR_EACH(at, count) result[at] = min(max((int)x[at], low), high);
}

// `b` repeats after `period` elements.
KERNEL combine(u8* result, const u8* a, const u8* b, Affine of_a, Affine of_b, Affine to, int multiplies, int relu,
               i64 period, i64 count) {
    auto real = [](float byte, Affine from) { return fmaf(byte, from.scale, from.scale * -from.zero_point); };
    FOR_EACH(at, count) {
        i64 rest = at;
        float x = a[at], y = b[period == count ? at : split(rest, period)], inverse = 1 / to.scale;
        float steps = multiplies ? (x - of_a.zero_point) * (y - of_b.zero_point) * (of_a.scale * of_b.scale * inverse)
                                 : (real(x, of_a) + real(y, of_b)) * inverse;
        result[at] = to_byte(steps, to.zero_point, relu);
    }
}

// Channels-last images.
struct Images {
    i64 channels, sizes[3];
};

// Two neighbours along one axis, and the weight of the second.
struct Blend {
    i64 sources[2];
    float weight;
};

// The blends of the rows come before those of the columns.
KERNEL resize(u8* result, const u8* x, const Blend* blends, Images from, Images to, int zero_point, int fused,
              i64 count) {
    FOR_EACH(at, count) {
        i64 image = at, channel = split(image, to.channels);
        Blend column = blends[to.sizes[1] + split(image, to.sizes[2])];
        Blend row = blends[split(image, to.sizes[1])];
        auto mix = [&](float a, float b, float w) {
            if (!fused) return (1 - w) * a + w * b;
            return channel < (to.channels & ~7) ? fmaf(w, b, (1 - w) * a) : fmaf(1 - w, a, w * b);
        };
        auto along = [&](i64 y) {
            const u8* line = x + (image * from.sizes[1] + y) * from.sizes[2] * from.channels + channel;
            return mix(line[column.sources[0] * from.channels], line[column.sources[1] * from.channels], column.weight);
        };
        result[at] = to_byte(mix(along(row.sources[0]), along(row.sources[1]), row.weight) - zero_point, zero_point);
    }
}

// The inputs that one output covers along one axis.
struct Span {
    i64 start, count, step;
    float divisor;
};

enum { MAX, AVERAGE, STORED_AVERAGE };

// The spans of the three axes follow each other. An average is of the distances from `zero`, and has `shift` added.
KERNEL pool(u8* result, const u8* x, const Span* spans, Images from, Images to, int kind, int zero, int shift,
            i64 count) {
    FOR_EACH(at, count) {
        i64 image = at, channel = split(image, to.channels);
        Span columns = spans[to.sizes[0] + to.sizes[1] + split(image, to.sizes[2])];
        Span rows = spans[to.sizes[0] + split(image, to.sizes[1])];
        Span planes = spans[split(image, to.sizes[0])];
        u32 peak = 0, sum = 0;
        for (i64 z = 0; z < planes.count; z++) {
            i64 plane = image * from.sizes[0] + planes.start + z * planes.step;
            for (i64 y = 0; y < rows.count; y++) {
                i64 line = plane * from.sizes[1] + rows.start + y * rows.step;
                for (i64 i = 0; i < columns.count; i++) {
                    u32 byte = x[(line * from.sizes[2] + columns.start + i * columns.step) * from.channels + channel];
                    peak = max(peak, byte), sum += byte - zero;
                }
            }
        }
        float factor = kind == STORED_AVERAGE ? 1 / planes.divisor / rows.divisor / columns.divisor
                                              : 1 / (planes.divisor * rows.divisor * columns.divisor);
        result[at] = kind == MAX ? peak : to_byte((int)sum * factor + shift, zero - shift);
    }
}
