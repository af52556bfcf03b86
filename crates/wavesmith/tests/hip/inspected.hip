// Kernels to profile, trace and capture. The tests know them by the comments on their lines.
#include "check.h"

struct Node {
    const int* values;
    const Node* next;
};

__device__ int bonus = 100;

__global__ void scale(float* data, float factor) {
    data[global_id()] *= factor; // scaling
}

// Only pointers in memory lead to the values.
__global__ void sum_list(const Node* node, int* sums) {
    for (; node; node = node->next) sums[threadIdx.x] += node->values[threadIdx.x] + bonus;
}

__global__ void bump(int* counter) {
    atomicAdd(counter, 1); // bumping
}

CASE(scale) {
    DeviceArray<float> data(std::vector<float>(512, 3));
    for (int i = 0; i < 3; i++) scale<<<2, 256>>>(data.data, 2);
    CHECK_SAME(data.read(), std::vector<float>(512, 24));
}

CASE(list) {
    const size_t large = 1 << 20;
    DeviceArray<int> first(std::vector<int>(large, 1)), second(std::vector<int>(large, 20)), sums(4);
    DeviceArray<int> unrelated(std::vector<int>(16 * large, 7));
    DeviceArray<Node> tail({Node{second.data, nullptr}}), head({Node{first.data, tail.data}});
    sum_list<<<1, 4>>>(head.data, sums.data);
    CHECK_SAME(sums.read(), std::vector<int>(4, 221));
}

CASE(fault) {
    bump<<<1, 1>>>(nullptr);
    HIP(hipDeviceSynchronize());
}

CASE(fresh) {
    DeviceArray<float> neighbour(1);
    // The second time, the runtime hands out the same memory again.
    for (int i = 0; i < 2; i++) {
        float *data, value;
        HIP(hipMalloc(&data, 256));
        scale<<<1, 64>>>(data, 0);
        HIP(hipMemcpy(&value, data + 63, sizeof value, hipMemcpyDeviceToHost));
        printf("%s ", value != value ? "NaN" : "number");
        HIP(hipMemset(data, 0, 256));
        HIP(hipFree(data));
    }
}
