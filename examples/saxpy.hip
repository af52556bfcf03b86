// y = a * x + y on the GPU, checked on the host.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <vector>

__global__ void saxpy(float* y, const float* x, float a, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] += a * x[i];
}

int main() {
    const int count = 1000;
    const size_t bytes = count * sizeof(float);
    std::vector<float> values(count, 2.0f);
    float *x, *y;
    if (hipMalloc(&x, bytes) || hipMalloc(&y, bytes)) return 1;
    for (float* array : {x, y})
        if (hipMemcpy(array, values.data(), bytes, hipMemcpyHostToDevice)) return 1;

    for (int step = 0; step < 2; step++) saxpy<<<4, 256>>>(y, x, 1.5f, count);

    if (hipMemcpy(values.data(), y, bytes, hipMemcpyDeviceToHost)) return 1;
    const bool is_right = values == std::vector<float>(count, 8.0f);
    puts(is_right ? "right" : "wrong");
    return !is_right;
}
