// A stand-in for cuBLASLt on the simulated driver. Matrices are column-major.

#include "common.h"

// Only the names of these are needed.
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
typedef struct __half __half;
#include <cublasLt.h>

#define GET(getter, descriptor, attribute, variable) \
    REQUIRE(!getter(descriptor, attribute, &variable, sizeof variable, NULL), CUBLAS_STATUS_INVALID_VALUE)

typedef struct {
    uint64_t rows, columns;
    int64_t leading, step;
    int32_t count, transposed;
    cudaDataType type;
} Layout;

typedef struct {
    Layout a, b, d;
    float alpha, beta;
    uint32_t epilogue;
} Product;

// The compute type of the last product, for a test to read.
int compute_type;

static Format format_of(Layout x) { return x.type == CUDA_R_32F ? SINGLE : x.type == CUDA_R_16F ? HALF : BRAIN; }

static cublasStatus_t read_layout(cublasLtMatrixLayout_t from, Layout* to) {
    GET(cublasLtMatrixLayoutGetAttribute, from, CUBLASLT_MATRIX_LAYOUT_TYPE, to->type);
    GET(cublasLtMatrixLayoutGetAttribute, from, CUBLASLT_MATRIX_LAYOUT_ROWS, to->rows);
    GET(cublasLtMatrixLayoutGetAttribute, from, CUBLASLT_MATRIX_LAYOUT_COLS, to->columns);
    GET(cublasLtMatrixLayoutGetAttribute, from, CUBLASLT_MATRIX_LAYOUT_LD, to->leading);
    GET(cublasLtMatrixLayoutGetAttribute, from, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, to->count);
    GET(cublasLtMatrixLayoutGetAttribute, from, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, to->step);
    return to->leading >= (int64_t)to->rows ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

static Range range_of(Layout x, const void* address) {
    return (Range){address, ((x.count - 1) * x.step + (x.columns - 1) * x.leading + x.rows) * width(format_of(x))};
}

static int64_t place(Layout x, int matrix, int64_t row, int64_t column) {
    return matrix * x.step + (x.transposed ? row * x.leading + column : column * x.leading + row);
}

static void multiply(const void* settings, void* const* contents) {
    enum { WORK, A, B, BIAS, C, D };
    const Product p = *(const Product*)settings;
    Format format = format_of(p.d);
    Activation activation = p.epilogue & CUBLASLT_EPILOGUE_RELU   ? RELU
                            : p.epilogue & CUBLASLT_EPILOGUE_GELU ? GELU
                                                                  : IDENTITY;
    for (int matrix = 0; matrix < p.d.count; matrix++) {
        for (uint64_t at = 0; at < p.d.rows * p.d.columns; at++) {
            int64_t row = at % p.d.rows, column = at / p.d.rows, target = place(p.d, matrix, row, column);
            double sum = 0;
            for (uint64_t step = 0; step < (p.a.transposed ? p.a.rows : p.a.columns); step++) {
                sum += load(format, contents[A], place(p.a, matrix, row, step)) *
                       load(format, contents[B], place(p.b, matrix, step, column));
            }
            sum = p.alpha * sum + (p.epilogue & CUBLASLT_EPILOGUE_BIAS ? load(format, contents[BIAS], row) : 0);
            store(format, contents[D], target, finish(sum, p.beta, load(format, contents[C], target), activation));
        }
    }
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
    *handle = (cublasLtHandle_t)&compute_type;
    return has_fault("start") ? CUBLAS_STATUS_NOT_INITIALIZED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
    uint64_t most;
    uint32_t alignment;
    GET(cublasLtMatmulPreferenceGetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most);
    GET(cublasLtMatmulPreferenceGetAttribute, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment);
    *found = wanted > 0 && most >= WORKSPACE;
    results[0] = (cublasLtMatmulHeuristicResult_t){.algo.data[7] = alignment, .workspaceSize = WORKSPACE};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_len, cudaStream_t stream) {
    const cublasStatus_t INVALID = CUBLAS_STATUS_INVALID_VALUE;
    Product p = {.alpha = *(const float*)alpha, .beta = *(const float*)beta};
    const void* bias;
    REQUIRE(!read_layout(a_layout, &p.a) && !read_layout(b_layout, &p.b) && !read_layout(d_layout, &p.d), INVALID);
    GET(cublasLtMatmulDescGetAttribute, product, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute_type);
    GET(cublasLtMatmulDescGetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSA, p.a.transposed);
    GET(cublasLtMatmulDescGetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSB, p.b.transposed);
    GET(cublasLtMatmulDescGetAttribute, product, CUBLASLT_MATMUL_DESC_EPILOGUE, p.epilogue);
    GET(cublasLtMatmulDescGetAttribute, product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    REQUIRE((p.a.transposed ? p.a.columns : p.a.rows) == p.d.rows, INVALID);
    REQUIRE((p.b.transposed ? p.b.rows : p.b.columns) == p.d.columns, INVALID);
    REQUIRE((p.a.transposed ? p.a.rows : p.a.columns) == (p.b.transposed ? p.b.columns : p.b.rows), INVALID);
    REQUIRE(c_layout == d_layout && p.a.count == p.d.count && p.b.count == p.d.count, INVALID);
    REQUIRE(workspace_len >= WORKSPACE, INVALID);
    REQUIRE(!refuses(p.d.rows * p.d.columns), CUBLAS_STATUS_NOT_SUPPORTED);
    // A real kernel would fault.
    if (((uintptr_t)a | (uintptr_t)b | (uintptr_t)c | (uintptr_t)bias) % algorithm->data[7]) abort();
    Range of_bias = {bias, p.epilogue & CUBLASLT_EPILOGUE_BIAS ? p.d.rows * width(format_of(p.d)) : 0};
    Range ranges[] = {{workspace, WORKSPACE}, range_of(p.a, a), range_of(p.b, b),
                      of_bias, range_of(p.d, c), range_of(p.d, d)};
    REQUIRE(!simulated_gpu_compute(stream, multiply, &p, sizeof p / 8, ranges, 6), CUBLAS_STATUS_EXECUTION_FAILED);
    return CUBLAS_STATUS_SUCCESS;
}
