// Floats that are stored in 32 or 16 bits. The choice is an argument, so that one kernel serves all three.

struct Format {
    enum { F32, F16, BF16 };
    i64 kind;

    float widen(u16 bits) const { return kind == F16 ? from_f16(bits) : from_bf16(bits); }
    u16 narrow(float value) const { return kind == F16 ? to_f16(value) : to_bf16(value); }
    float round(float value) const { return kind == F32 ? value : widen(narrow(value)); }

    float load(const void* x, i64 at) const { return kind == F32 ? ((const float*)x)[at] : widen(((const u16*)x)[at]); }

    void store(void* x, i64 at, float value) const {
        if (kind == F32) {
            ((float*)x)[at] = value;
        } else {
            ((u16*)x)[at] = narrow(value);
        }
    }

    // These two count in fours, and need `x` to be aligned for that.
    float4 load_four(const void* x, i64 at) const {
        if (kind == F32) return ((const float4*)x)[at];
        ushort4 bits = ((const ushort4*)x)[at];
        return {widen(bits.x), widen(bits.y), widen(bits.z), widen(bits.w)};
    }

    void store_four(void* x, i64 at, float4 four) const {
        if (kind == F32) {
            ((float4*)x)[at] = four;
        } else {
            ((ushort4*)x)[at] = {narrow(four.x), narrow(four.y), narrow(four.z), narrow(four.w)};
        }
    }
};
