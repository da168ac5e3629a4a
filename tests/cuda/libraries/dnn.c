// A stand-in for cuDNN on the simulated driver.

#include "common.h"

// cuDNN's headers need no more of the CUDA runtime's than this.
#define __CUDA_RUNTIME_API_H__
#include <driver_types.h>
#include <library_types.h>

#include <cudnn.h>

enum { MOST_RANK = 5 };

typedef struct {
    int sizes[MOST_RANK], strides[MOST_RANK];
} Layout;

typedef struct __attribute__((aligned(8))) {
    Layout x, y;
    int rank, groups, filter[MOST_RANK], padding[3], stride[3], dilation[3];
    float alpha, beta;
    Format format;
    Activation activation;
} Convolution;

static cudaStream_t current_stream;

// The math type of the last convolution, for a test to read.
cudnnMathType_t math_type;

static int64_t count(const int* sizes, int rank) { return rank ? sizes[0] * count(sizes + 1, rank - 1) : 1; }

// The filters are channels-last.
static void convolve(const void* settings, void* const* contents) {
    enum { WORK, X, W, BIAS, Z, Y };
    const Convolution c = *(const Convolution*)settings;
    int inputs = c.filter[1], taps = count(c.filter + 2, c.rank - 2);
    for (int64_t index = 0; index < count(c.y.sizes, c.rank); index++) {
        int64_t rest = index, target = 0, at[MOST_RANK];
        for (int d = 0; d < c.rank; rest /= c.y.sizes[d++]) target += (at[d] = rest % c.y.sizes[d]) * c.y.strides[d];
        int64_t corner = at[0] * c.x.strides[0] + at[1] / (c.filter[0] / c.groups) * inputs * c.x.strides[1];
        double sum = 0;
        for (int tap = 0; tap < taps; tap++) {
            int64_t source = corner, is_inside = 1;
            for (int d = c.rank - 1, rest = tap; d >= 2; rest /= c.filter[d--]) {
                int position = at[d] * c.stride[d - 2] + rest % c.filter[d] * c.dilation[d - 2] - c.padding[d - 2];
                is_inside &= position >= 0 && position < c.x.sizes[d];
                source += position * c.x.strides[d];
            }
            for (int input = 0; is_inside && input < inputs; input++) {
                sum += load(c.format, contents[X], source + input * c.x.strides[1]) *
                       load(c.format, contents[W], (at[1] * taps + tap) * inputs + input);
            }
        }
        sum = c.alpha * sum + load(c.format, contents[BIAS], at[1]);
        store(c.format, contents[Y], target, finish(sum, c.beta, load(c.format, contents[Z], target), c.activation));
    }
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
    *handle = (cudnnHandle_t)&current_stream;
    return has_fault("start") ? CUDNN_STATUS_NOT_INITIALIZED : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    current_stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, const cudnnTensorDescriptor_t x,
                                                      const cudnnFilterDescriptor_t filter,
                                                      const cudnnConvolutionDescriptor_t settings,
                                                      const cudnnTensorDescriptor_t y,
                                                      cudnnConvolutionFwdAlgo_t algorithm, size_t* len) {
    *len = WORKSPACE;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* alpha, const cudnnTensorDescriptor_t x_layout, const void* x,
    const cudnnFilterDescriptor_t filter, const void* w, const cudnnConvolutionDescriptor_t settings,
    cudnnConvolutionFwdAlgo_t algorithm, void* workspace, size_t workspace_len, const void* beta,
    const cudnnTensorDescriptor_t z_layout, const void* z, const cudnnTensorDescriptor_t bias_layout, const void* bias,
    const cudnnActivationDescriptor_t activation, const cudnnTensorDescriptor_t y_layout, void* y) {
    const cudnnStatus_t BAD = CUDNN_STATUS_BAD_PARAM;
    Convolution c = {.alpha = *(const float*)alpha, .beta = *(const float*)beta};
    Layout of_bias;
    cudnnDataType_t types[4], sums;
    cudnnTensorFormat_t order;
    cudnnConvolutionMode_t mode;
    cudnnActivationMode_t kind;
    cudnnNanPropagation_t nan;
    int ranks[3], axes;
    double bound;
    REQUIRE(!cudnnGetTensorNdDescriptor(x_layout, MOST_RANK, types, &c.rank, c.x.sizes, c.x.strides), BAD);
    REQUIRE(!cudnnGetTensorNdDescriptor(y_layout, MOST_RANK, types + 1, ranks, c.y.sizes, c.y.strides), BAD);
    REQUIRE(!cudnnGetTensorNdDescriptor(bias_layout, MOST_RANK, types + 2, ranks + 1, of_bias.sizes, of_bias.strides),
            BAD);
    REQUIRE(!cudnnGetFilterNdDescriptor(filter, MOST_RANK, types + 3, &order, ranks + 2, c.filter), BAD);
    REQUIRE(!cudnnGetConvolutionNdDescriptor(settings, 3, &axes, c.padding, c.stride, c.dilation, &mode, &sums), BAD);
    REQUIRE(!cudnnGetConvolutionGroupCount(settings, &c.groups), BAD);
    REQUIRE(!cudnnGetConvolutionMathType(settings, &math_type), BAD);
    REQUIRE(!cudnnGetActivationDescriptor(activation, &kind, &nan, &bound), BAD);
    for (int other = 0; other < 3; other++) REQUIRE(types[other + 1] == types[0] && ranks[other] == c.rank, BAD);
    REQUIRE(c.rank >= 4 && axes == c.rank - 2 && z_layout == y_layout && workspace_len >= WORKSPACE, BAD);
    REQUIRE(order == CUDNN_TENSOR_NHWC && mode == CUDNN_CROSS_CORRELATION && sums == CUDNN_DATA_FLOAT, BAD);
    REQUIRE(algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM && nan == CUDNN_PROPAGATE_NAN, BAD);
    REQUIRE(kind == CUDNN_ACTIVATION_RELU || kind == CUDNN_ACTIVATION_IDENTITY, BAD);
    REQUIRE(count(of_bias.sizes, c.rank) == c.filter[0] && of_bias.sizes[1] == c.filter[0], BAD);
    REQUIRE(types[0] == CUDNN_DATA_FLOAT || types[0] == CUDNN_DATA_HALF || types[0] == CUDNN_DATA_BFLOAT16, BAD);
    REQUIRE(!refuses(count(c.y.sizes, c.rank)), CUDNN_STATUS_NOT_SUPPORTED);
    c.format = types[0] == CUDNN_DATA_FLOAT ? SINGLE : types[0] == CUDNN_DATA_HALF ? HALF : BRAIN;
    c.activation = kind == CUDNN_ACTIVATION_RELU ? RELU : IDENTITY;
    size_t size = width(c.format), result = count(c.y.sizes, c.rank) * size;
    Range ranges[] = {{workspace, WORKSPACE}, {x, count(c.x.sizes, c.rank) * size},
                      {w, count(c.filter, c.rank) * size}, {bias, c.filter[0] * size}, {z, result}, {y, result}};
    REQUIRE(!simulated_gpu_compute(current_stream, convolve, &c, sizeof c / 8, ranges, 6),
            CUDNN_STATUS_EXECUTION_FAILED);
    return CUDNN_STATUS_SUCCESS;
}
