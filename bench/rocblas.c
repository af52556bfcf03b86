// Prints the GFLOP/s of the best of a few rocBLAS products of square matrices, after checking it.
//
// usage: rocblas f16|bf16 SIZE
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { TURNS = 5, SAMPLES = 1000 };

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static int is_half;

// The bits of a whole number of at most eight bits, which both formats hold exactly.
static uint16_t encode(int number) {
    union { float single; uint32_t bits; } wide = {.single = number};
    union { _Float16 half; uint16_t bits; } narrow = {.half = number};
    return is_half ? narrow.bits : wide.bits >> 16;
}

int main(int count, char **arguments) {
    REQUIRE(count == 3);
    is_half = strcmp(arguments[1], "f16") == 0;
    size_t size = atoi(arguments[2]), elements = size * size;
    REQUIRE(size > 0 && size <= 4096);

    // A and B hold -1, 0 and 1, so that D stays small. All three lie in one buffer.
    int8_t *numbers = malloc(2 * elements);
    uint16_t *host = malloc(4 * elements), *device;
    for (size_t at = 0; at < 2 * elements; at++) host[at] = encode(numbers[at] = rand() % 3 - 1);
    REQUIRE(hipMalloc((void **)&device, 6 * elements) == hipSuccess);
    REQUIRE(hipMemcpy(device, host, 4 * elements, hipMemcpyHostToDevice) == hipSuccess);

    rocblas_handle handle;
    REQUIRE(rocblas_create_handle(&handle) == rocblas_status_success);
    rocblas_datatype type = is_half ? rocblas_datatype_f16_r : rocblas_datatype_bf16_r;
    uint16_t *a = device, *b = a + elements, *d = b + elements;
    float one = 1, zero = 0;
    double best = 1e9;
    for (int turn = 0; turn < TURNS; turn++) {
        double start = seconds();
        rocblas_status status = rocblas_gemm_ex(
            handle, rocblas_operation_transpose, rocblas_operation_none, size, size, size, &one, a, type, size,
            b, type, size, &zero, d, type, size, d, type, size, rocblas_datatype_f32_r,
            rocblas_gemm_algo_standard, 0, 0);
        REQUIRE(status == rocblas_status_success && hipDeviceSynchronize() == hipSuccess);
        double taken = seconds() - start;
        if (taken < best) best = taken;
    }

    REQUIRE(hipMemcpy(host, d, 2 * elements, hipMemcpyDeviceToHost) == hipSuccess);
    for (int sample = 0; sample < SAMPLES; sample++) {
        size_t row = rand() % size, column = rand() % size;
        int sum = 0;
        for (size_t k = 0; k < size; k++) sum += numbers[row * size + k] * numbers[elements + column * size + k];
        REQUIRE(host[column * size + row] == encode(sum));
    }
    printf("%.0f\n", 2.0 * elements * size / best / 1e9);
}
