// Prints the GPU's target, once a kernel has run on it. It is also built as a library.
#include "check.h"

__global__ void answer(int* value) { *value = 42; }

#ifdef RESTART
#include <hsa/hsa.h>

CASE(start_and_shut_down) {
    for (int round = 0; round < 2; round++) CHECK(!hsa_init() && !hsa_shut_down(), "round %d", round);
}

__global__ void count_up(volatile int* value) {
    for (int i = 0; i < 100000; i++) *value += 1;
}

CASE(reset_with_kernels_in_flight) {
    int* value;
    HIP(hipMalloc(&value, 4 << 20));
    for (int i = 0; i < 4; i++) count_up<<<1, 1>>>(value);
    HIP(hipDeviceReset());
}
#endif

CASE(name_gpu) {
    DeviceArray<int> value(1);
    answer<<<1, 1>>>(value.data);
    CHECK_SAME(value.read(), {42});
    hipDeviceProp_t gpu;
    HIP(hipGetDeviceProperties(&gpu, 0));
    puts(gpu.gcnArchName);
}
