// `real = (byte - zero_point) * scale`.
struct alignas(8) Affine {
    float scale;
    int zero_point;
};

// Rounds a count of steps to even, adds the zero point and clamps. NaN gives 255, as on the CPU.
inline u8 to_byte(float steps, int zero_point, bool relu = false) {
    steps = fmaxf(fminf(steps, 255 - zero_point), relu ? 0 : -zero_point);
    return (int)rintf(steps) + zero_point;
}
