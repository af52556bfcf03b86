// A race that no GPU loses: a wave would have to run far ahead of the others.
#include "check.h"

__global__ void rotate_twice(unsigned* values) {
    __shared__ volatile unsigned shared[256];
    unsigned value = threadIdx.x;
    for (int round = 0; round < 2; round++) {
        shared[threadIdx.x] = value;
        __syncthreads();
        value = shared[(threadIdx.x + 192) % 256];
    }
    values[threadIdx.x] = value;
}

CASE(rotation) {
    DeviceArray<unsigned> device(256);
    printf("before\n");
    fflush(stdout);
    rotate_twice<<<1, 256>>>(device.data);
    std::vector<unsigned> want(256);
    for (unsigned i = 0; i < 256; i++) want[i] = (i + 128) % 256;
    CHECK_SAME(device.read(), want);
}
