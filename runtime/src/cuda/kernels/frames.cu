// Frames in memory, for what the tiled kernels do not take. An element is `parts` numbers of type Real.

KERNEL cut_frames(Real* frames, const Real* clips, Framing framing, i64 parts, i64 count) {
    FOR_EACH(index, count) {
        i64 frame = index, part = split(frame, parts), column = split(frame, framing.len);
        i64 place = framing.place(frame, column);
        frames[index] = place < 0 ? 0 : clips[place * parts + part];
    }
}

KERNEL overlap_add(Real* clips, const Real* frames, Framing framing, i64 parts, i64 count) {
    FOR_EACH(index, count) {
        i64 clip = index, part = split(clip, parts), sample = split(clip, framing.samples);
        Real sum = 0;
        for (i64 frame = framing.first_frame(sample), end = framing.end_frame(sample); frame < end; frame++) {
            sum += frames[((clip * framing.count + frame) * framing.len + sample - frame * framing.hop) * parts + part];
        }
        clips[index] = sum;
    }
}
