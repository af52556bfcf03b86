// A small HIP program. With an argument it stops short of launching or copying anything, which
// leaves what the runtime itself costs: starting, making a queue and loading the code.
#include <hip/hip_runtime.h>

#include <vector>

__global__ void square(int* values) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = i * i;
}

int main(int argc, char**) {
    std::vector<int> values(1024);
    int* on_device;
    hipFuncAttributes attributes;
    if (hipMalloc(&on_device, 4 * values.size()) || hipStreamSynchronize(0) || hipFuncGetAttributes(&attributes, (void*)square))
        return 2;
    if (argc > 1) return 0;
    square<<<4, 256>>>(on_device);
    if (hipMemcpy(values.data(), on_device, 4 * values.size(), hipMemcpyDeviceToHost)) return 2;
    for (int i = 0; i < 1024; i++)
        if (values[i] != i * i) return 1;
}
