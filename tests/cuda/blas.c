// A stand-in for the two functions of cuBLAS that unjit calls, on the simulated driver. Matrices are column-major.

#include <stddef.h>

int cuMemcpyDtoH_v2(void* to, const float* from, size_t bytes);
int cuMemcpyHtoD_v2(float* to, const void* from, size_t bytes);

int products;

int cublasCreate_v2(void** handle) {
    *handle = &products;
    return 0;
}

// Reads a matrix, after its operation, in row-major order.
static int fetch(float* to, const float* from, int transposed, int rows, int columns, int leading) {
    int lines = transposed ? rows : columns, len = transposed ? columns : rows;
    float line[len];
    for (int i = 0; i < lines; i++) {
        if (leading < len || cuMemcpyDtoH_v2(line, from + (size_t)i * leading, sizeof line)) return 1;
        for (int j = 0; j < len; j++) to[transposed ? i * columns + j : j * columns + i] = line[j];
    }
    return 0;
}

int cublasSgemmStridedBatched(void* handle, int a_transposed, int b_transposed, int m, int n, int k, const float* alpha,
                              const float* a, int lda, long long a_step, const float* b, int ldb, long long b_step,
                              const float* beta, float* c, int ldc, long long c_step, int count) {
    enum { INVALID_VALUE = 7 };
    float left[m * k], right[k * n], old[m * n], column[m];
    products++;
    for (; count--; a += a_step, b += b_step, c += c_step) {
        if (fetch(left, a, a_transposed, m, k, lda) || fetch(right, b, b_transposed, k, n, ldb)) return INVALID_VALUE;
        if (fetch(old, c, 0, m, n, ldc)) return INVALID_VALUE;
        for (int j = 0; j < n; j++) {
            for (int i = 0; i < m; i++) {
                column[i] = *beta ? *beta * old[i * n + j] : 0;
                for (int step = 0; step < k; step++) column[i] += *alpha * left[i * k + step] * right[step * n + j];
            }
            if (cuMemcpyHtoD_v2(c + (size_t)j * ldc, column, sizeof column)) return INVALID_VALUE;
        }
    }
    return 0;
}
