// How clips are cut into frames.

enum { ZEROS, REFLECT, REPLICATE, CIRCULAR };

struct Framing {
    i64 samples, len, hop, count, lead, padding;

    // Where a sample of a frame lies among the clips, or -1 for a zero. Frames are numbered through all the clips.
    i64 place(i64 frame, i64 column) const {
        i64 at = split(frame, count) * hop + column - lead, last = samples - 1;
        if (at < 0 || at > last) {
            if (padding == ZEROS) return -1;
            i64 period = padding == REFLECT ? max(2 * last, 1ll) : samples, distance = at < 0 ? -at : at;
            i64 phase = split(distance, period);
            if (padding == REPLICATE) at = at < 0 ? 0 : last;
            else if (padding == REFLECT) at = min(phase, period - phase);
            else at = at < 0 && phase > 0 ? period - phase : phase;
        }
        return frame * samples + at;
    }

    // The first frame of a clip that reaches this sample of the padded clip, and the first after it that does not.
    i64 first_frame(i64 sample) const { return sample < len ? 0 : quotient(sample - len) + 1; }
    i64 end_frame(i64 sample) const { return min(quotient(sample) + 1, count); }

    i64 quotient(i64 sample) const {
        split(sample, hop);
        return sample;
    }
};
