// rocWMMA's tests take their expected values from rocBLAS, which Debian does not build for gfx950.
// Preloaded, this computes them on the CPU instead.
#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>

#include <cstdlib>
#include <vector>

// Calls `action` with a zero of the given type.
template <class Action>
static void with_type(rocblas_datatype type, Action action) {
    switch (type) {
    case rocblas_datatype_f16_r: return action(_Float16());
    case rocblas_datatype_bf16_r: return action(__bf16());
    case rocblas_datatype_f32_r: return action(float());
    case rocblas_datatype_f64_r: return action(double());
    case rocblas_datatype_i8_r: return action(int8_t());
    case rocblas_datatype_i32_r: return action(int32_t());
    default: abort();
    }
}

static void copy(void* to, const void* from, size_t bytes) {
    if (hipMemcpy(to, from, bytes, hipMemcpyDefault)) abort();
}

// A matrix from the GPU, by columns and without padding.
static std::vector<double> fetch(const void* device, rocblas_datatype type, rocblas_operation operation,
                                 size_t rows, size_t columns, size_t stride) {
    bool as_is = operation == rocblas_operation_none;
    size_t row_step = as_is ? 1 : stride, column_step = as_is ? stride : 1;
    std::vector<double> matrix;
    with_type(type, [&](auto zero) {
        std::vector stored((rows - 1) * row_step + (columns - 1) * column_step + 1, zero);
        copy(stored.data(), device, stored.size() * sizeof zero);
        for (size_t column = 0; column < columns; column++)
            for (size_t row = 0; row < rows; row++) matrix.push_back(stored[row * row_step + column * column_step]);
    });
    return matrix;
}

rocblas_status rocblas_create_handle(rocblas_handle*) { return rocblas_status_success; }
rocblas_status rocblas_destroy_handle(rocblas_handle) { return rocblas_status_success; }

rocblas_status(rocblas_gemm_ex)(rocblas_handle, rocblas_operation a_operation, rocblas_operation b_operation, int m,
                                int n, int k, const void* alpha, const void* a, rocblas_datatype a_type, int lda,
                                const void* b, rocblas_datatype b_type, int ldb, const void* beta, const void* c,
                                rocblas_datatype c_type, int ldc, void* d, rocblas_datatype d_type, int ldd,
                                rocblas_datatype scalar_type, rocblas_gemm_algo, int32_t, uint32_t) {
    if (ldd != m) return rocblas_status_not_implemented;
    auto scalar = [&](const void* value) { return fetch(value, scalar_type, rocblas_operation_none, 1, 1, 1)[0]; };
    auto left = fetch(a, a_type, a_operation, m, k, lda), right = fetch(b, b_type, b_operation, k, n, ldb);
    auto sums = fetch(c, c_type, rocblas_operation_none, m, n, ldc);
    double product_weight = scalar(alpha), c_weight = scalar(beta);
    for (double& sum : sums) sum *= c_weight;
    for (int column = 0; column < n; column++)
        for (int inner = 0; inner < k; inner++) {
            double factor = product_weight * right[column * k + inner];
            for (int row = 0; row < m; row++) sums[column * m + row] += left[inner * m + row] * factor;
        }
    with_type(d_type, [&](auto zero) {
        std::vector<decltype(zero)> stored;
        for (double sum : sums) stored.push_back(static_cast<decltype(zero)>(sum));
        copy(d, stored.data(), stored.size() * sizeof zero);
    });
    return rocblas_status_success;
}
