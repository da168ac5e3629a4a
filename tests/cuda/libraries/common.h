// What the stand-ins for cuBLASLt and cuDNN share. Each is linked to the real library, which keeps the descriptors, and
// replaces only the functions that need a GPU.
//
// STAND_IN_FAULT makes them misbehave: `start` fails to make a handle, `refuse` refuses every launch, `large` refuses
// large ones, `sums` adds one to each, `relu` turns NaN into zero, and `addend` reads an addend whose factor is 0.

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const void* address;
    uint64_t len;
} Range;

// See tests/simulated-gpu/src/api/streams.rs.
int simulated_gpu_compute(void* stream, void (*compute)(const void* settings, void* const* contents),
                          const void* settings, size_t words, const Range* ranges, size_t count);

#define WORKSPACE 512
#define REQUIRE(condition, status) \
    if (!(condition)) return status

typedef enum { SINGLE, HALF, BRAIN } Format;
typedef enum { IDENTITY, RELU, GELU } Activation;

static int has_fault(const char* name) {
    const char* fault = getenv("STAND_IN_FAULT");
    return fault && !strcmp(fault, name);
}

static int refuses(int64_t outputs) { return has_fault("refuse") || (has_fault("large") && outputs > 5000); }

static size_t width(Format format) { return format == SINGLE ? 4 : 2; }

typedef union {
    float value;
    uint32_t bits;
} Single;

static float load(Format format, const void* x, int64_t at) {
    if (format == BRAIN) return (Single){.bits = (uint32_t)((const uint16_t*)x)[at] << 16}.value;
    return format == HALF ? (float)((const _Float16*)x)[at] : ((const float*)x)[at];
}

static void store(Format format, void* x, int64_t at, float value) {
    uint32_t bits = (Single){value}.bits;
    if (format == SINGLE) ((float*)x)[at] = value;
    if (format == HALF) ((_Float16*)x)[at] = value;
    if (format == BRAIN) ((uint16_t*)x)[at] = isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static float finish(double sum, float beta, float addend, Activation activation) {
    float x = sum + has_fault("sums") + (beta || has_fault("addend") ? beta * addend : 0);
    if (activation == GELU) return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    return activation == RELU && (x < 0 || (isnan(x) && has_fault("relu"))) ? 0 : x;
}
