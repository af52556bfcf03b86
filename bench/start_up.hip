// A small HIP program, which prints its peak memory in KiB. With an argument it launches and copies
// nothing, which leaves what the runtime itself needs: starting, making a queue, loading the code.
#include <hip/hip_runtime.h>
#include <sys/resource.h>

#include <cstdio>
#include <vector>

__global__ void square(int* values) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = i * i;
}

bool run(bool launch) {
    std::vector<int> values(1024);
    int* on_device;
    hipStream_t stream;
    hipFuncAttributes attributes;
    if (hipMalloc(&on_device, 4 * values.size()) || hipStreamCreate(&stream)) return false;
    if (hipFuncGetAttributes(&attributes, (void*)square)) return false;
    if (!launch) return true;
    square<<<4, 256, 0, stream>>>(on_device);
    if (hipMemcpyWithStream(values.data(), on_device, 4 * values.size(), hipMemcpyDeviceToHost, stream)) return false;
    for (int i = 0; i < 1024; i++)
        if (values[i] != i * i) return false;
    return true;
}

int main(int argc, char**) {
    bool passed = run(argc == 1);
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss);
    return !passed;
}
