// Prints the GPU's target, once a kernel has run on it. It is also built as a library.
#include "check.h"

__global__ void answer(int* value) { *value = 42; }

CASE(name_gpu) {
    DeviceArray<int> value(1);
    answer<<<1, 1>>>(value.data);
    CHECK_SAME(value.read(), {42});
    hipDeviceProp_t gpu;
    HIP(hipGetDeviceProperties(&gpu, 0));
    puts(gpu.gcnArchName);
}
