// What every kernel starts with. Functions are device functions unless they are marked KERNEL.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

#define BLOCK 256
#define WARP 32
#define MOST_AXES 8

#define KERNEL extern "C" __global__ __launch_bounds__(BLOCK) void
// For a kernel that would rather have fewer blocks at once than spill its registers.
#define WIDE_KERNEL extern "C" __global__ __launch_bounds__(BLOCK, 1) void
#define INF __int_as_float(0x7f800000)

// What a kernel may leave in its `fault`.
enum { DIVISION_BY_ZERO = 1, NEGATIVE_POWER, INDEX_OUT_OF_RANGE, WINDOWS_SUM_TO_ZERO, WRONG_PARAMETER };

// The grid's threads share out `count` items.
#define FOR_EACH(item, count) \
    for (i64 item = (i64)blockIdx.x * blockDim.x + threadIdx.x; item < (count); item += (i64)gridDim.x * blockDim.x)

// The grid's blocks share out `count` tasks. A task that uses shared memory must end with a barrier.
#define FOR_EACH_TASK(task, count) for (i64 task = blockIdx.x; task < (count); task += gridDim.x)

// Takes the remainder by `size` out of `rest`. Both are positive, and most fit the much faster 32-bit division.
inline i64 split(i64& rest, i64 size) {
    i64 quotient = (u64)(rest | size) >> 32 ? (i64)((u64)rest / (u64)size) : (i64)((u32)rest / (u32)size);
    i64 remainder = rest - quotient * size;
    rest = quotient;
    return remainder;
}

template <int N> struct Offsets {
    i64 of[N];
};

// The axes of N tensors of the same sizes, from the innermost out.
template <int N> struct Walk {
    i64 rank;
    struct {
        i64 size, strides[N];
    } axes[MOST_AXES];

    // Where each tensor has the element with this index. Unrolling keeps the axes among the parameters.
    Offsets<N> operator[](i64 index) const { return locate<MOST_AXES>(index); }

    // With less unrolling it compiles faster, but the parameter must be `const __grid_constant__`.
    template <int UNROLLED> Offsets<N> locate(i64 index) const {
        Offsets<N> offsets = {};
#pragma unroll UNROLLED
        for (int axis = 0; axis < MOST_AXES; axis++) {
            bool is_last = axis + 1 == rank;
            i64 position = is_last ? index : split(index, axes[axis].size);
#pragma unroll
            for (int tensor = 0; tensor < N; tensor++) offsets.of[tensor] += position * axes[axis].strides[tensor];
            if (is_last) break;
        }
        return offsets;
    }
};

inline float from_f16(u16 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

inline u16 to_f16(float value) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

inline float from_bf16(u16 bits) { return __uint_as_float((u32)bits << 16); }

inline u16 to_bf16(float value) {
    u32 bits = __float_as_uint(value);
    return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// As the CPU back end converts: NaN and what is out of range give the least int64.
template <class Real> i64 truncate(Real value) {
    return fabs(value) < (Real)9223372036854775808.0 ? (i64)value : (i64)(1ull << 63);
}

// NaN wins.
template <class T> T maximum(T x, T y) { return x >= y || x != x ? x : y; }
template <class T> T minimum(T x, T y) { return x <= y || x != x ? x : y; }

// Integers wrap, which signed ones may not in C++.
template <class T> T plus(T x, T y) { return x + y; }
template <class T> T times(T x, T y) { return x * y; }
inline i64 plus(i64 x, i64 y) { return (u64)x + (u64)y; }
inline i64 times(i64 x, i64 y) { return (u64)x * (u64)y; }
