// Resizing and grid sampling of images of Real.

// `x` is [outer, size, inner]. The tables have a row for each tap and a column for each of the `outputs`.
KERNEL weigh(Real* out, const Real* x, const i32* sources, const Real* weights, i64 taps, i64 size, i64 outputs,
             i64 inner, i64 count) {
    FOR_EACH(index, count) {
        i64 outer = index, lane = split(outer, inner), column = split(outer, outputs);
        Real sum = 0;
        for (i64 at = column; at < taps * outputs; at += outputs) {
            if (sources[at] >= 0) sum = fma(x[(outer * size + sources[at]) * inner + lane], weights[at], sum);
        }
        out[index] = sum;
    }
}

enum { NEAREST, LINEAR, CUBIC };
enum { ZEROS, BORDER, REFLECTION };

struct Sampling {
    i64 interpolation, outside, align_corners;

    int taps() const { return 1 << interpolation; }
};

// A coordinate from -1 to 1, along a dimension of `size` pixels.
struct Coordinate {
    Sampling sampling;
    int size;
    Real at;

    Coordinate(Sampling sampling, int size, Real unit) : sampling(sampling), size(size) {
        at = sampling.align_corners ? (unit + 1) * ((Real)(size - 1) / 2) : (unit + 1) * ((Real)size / 2) - (Real)0.5;
        if (sampling.interpolation != CUBIC) at = fold(at);
    }

    // Brings a place into the image, unless zeros surround that.
    Real fold(Real place) const {
        if (sampling.outside == ZEROS) return place;
        Real last = size - 1, margin = sampling.align_corners ? 0 : 0.5;
        if (sampling.outside == REFLECTION) {
            Real period = (last + margin + margin) * 2, phase = fmod(fabs(place + margin), period);
            place = fmin(phase, period - phase) - margin;
        }
        return fmin(fmax(place, (Real)0), last);
    }

    // The pixel of a tap, or -1 outside the image.
    int pixel(int tap, Real& weight) const {
        Real place = floor(at) + tap;
        if (sampling.interpolation == NEAREST) {
            place = rint(at), weight = 1;
        } else if (sampling.interpolation == LINEAR) {
            weight = tap ? at - floor(at) : 1 - (at - floor(at));
        } else {
            constexpr Real SLOPE = -0.75;
            Real x = fabs(place - 1 - at);
            Real near = ((SLOPE + 2) * x - (SLOPE + 3)) * x * x + 1;
            // This sum cancels, so it rounds as PyTorch's does only in PyTorch's order.
            Real far = ((SLOPE * x - 5 * SLOPE) * x + 8 * SLOPE) * x - 4 * SLOPE;
            weight = x >= 2 ? 0 : x >= 1 ? far : near;
            place = fold(place - 1);
        }
        return place >= 0 && place < (Real)0x7fffffff && (int)place < size ? (int)place : -1;
    }
};

// The arrays are for the width, the height and the depth, as a grid names them.
struct Images {
    i64 rank, channels, channels_last, points, sizes[3];
};

KERNEL grid_sample(Real* out, const Real* x, const Real* grid, Images images, Sampling sampling, i64 count) {
    i64 pixels = images.sizes[0] * images.sizes[1] * images.sizes[2], step = images.channels_last ? images.channels : 1;
    FOR_EACH(index, count) {
        i64 image = index, channel = split(image, step), point = split(image, images.points);
        if (!images.channels_last) channel = split(image, images.channels) * pixels;
        const Real *plane = x + image * images.channels * pixels + channel;
        const Real *unit = grid + (image * images.points + point) * images.rank;
        Coordinate across(sampling, images.sizes[0], unit[0]), down(sampling, images.sizes[1], unit[1]);
        Coordinate deep(images.rank == 3 ? sampling : Sampling{NEAREST, ZEROS, true}, images.sizes[2],
                        images.rank == 3 ? unit[2] : 0);
        Real sum = 0;
        int taps = sampling.taps();
#pragma unroll 1
        for (int tap = 0; tap < taps * taps * deep.sampling.taps(); tap++) {
            Real of_x, of_y, of_z;
            int column = across.pixel(tap % taps, of_x), row = down.pixel(tap / taps % taps, of_y);
            int layer = deep.pixel(tap / taps / taps, of_z);
            if ((column | row | layer) < 0) continue;
            i64 pixel = (layer * images.sizes[1] + row) * images.sizes[0] + column;
            sum = fma(plane[pixel * step], of_x * of_y * of_z, sum);
        }
        out[index] = sum;
    }
}
