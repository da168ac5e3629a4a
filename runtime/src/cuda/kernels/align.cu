// `roi_align`, by the rules of cpu/detect/regions.rs. The images and the result are channels-last.

// More samples along a side of a bin come only from a region far larger than any image.
constexpr int MOST_SAMPLES = 1 << 20;

struct Binning {
    i64 images, channels, height, width;
    // The channels of the result, and its bins.
    i64 depth, rows, columns;
    // With no count of samples, there is about one for each pixel.
    i64 samples, aligned, position_sensitive;
    double scale;
};

// The two pixels around a sample along one axis, and the share of the second.
struct Between {
    i64 low, high;
    Real share;
};

// One bin along an axis of `size` pixels.
struct Side {
    Real start, step, samples;
    i64 size;

    Side(const Binning& binning, Real low, Real high, i64 bin, i64 bins, i64 size) : size(size) {
        Real shift = binning.aligned ? 0.5 : 0;
        low = low * (Real)binning.scale - shift, high = high * (Real)binning.scale - shift;
        step = (binning.aligned ? high - low : fmax(high - low, (Real)1)) / bins;
        start = low + bin * step;
        samples = binning.samples ? binning.samples : fmax(ceil(step), (Real)0);
    }

    // False if the sample is too far outside to count.
    bool locate(int sample, Between& between) const {
        Real place = start + (sample + (Real)0.5) * step / samples;
        if (!(place >= -1 && place <= size)) return false;
        place = fmin(fmax(place, (Real)0), (Real)(size - 1));
        i64 low = min((i64)place, size - 1);
        between = {low, min(low + 1, size - 1), place - floor(place)};
        return true;
    }
};

WIDE_KERNEL align_regions(Real* result, int* fault, const Real* __restrict__ x, const Real* __restrict__ regions,
                          Binning b, i64 count) {
    FOR_EACH(index, count) {
        i64 number = index, channel = split(number, b.depth);
        i64 column = split(number, b.columns), row = split(number, b.rows);
        const Real* region = regions + 5 * number;
        Side down(b, region[2], region[4], row, b.rows, b.height);
        Side across(b, region[1], region[3], column, b.columns, b.width);
        result[index] = 0;
        if (!(region[0] > -1 && region[0] < b.images) || fmax(down.samples, across.samples) > MOST_SAMPLES) {
            *fault = WRONG_PARAMETER;
            continue;
        }
        if (b.position_sensitive) channel = (channel * b.rows + row) * b.columns + column;
        const Real* plane = x + (i64)region[0] * b.height * b.width * b.channels + channel;
        Real sum = 0;
        Between y, at;
        for (int i = 0; i < down.samples; i++) {
            for (int j = 0; j < across.samples && down.locate(i, y); j++) {
                if (!across.locate(j, at)) continue;
                auto along = [&](i64 line) {
                    const Real* pixels = plane + line * b.width * b.channels;
                    return (1 - at.share) * pixels[at.low * b.channels] + at.share * pixels[at.high * b.channels];
                };
                sum += (1 - y.share) * along(y.low) + y.share * along(y.high);
            }
        }
        result[index] = sum / fmax(down.samples * across.samples, (Real)1);
    }
}
