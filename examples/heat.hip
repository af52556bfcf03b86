// Heat spreads over a plate: a tiled stencil on the GPU, checked against the same steps on the CPU.
//
//     hipcc -O2 --offload-arch=gfx90a examples/heat.hip -o heat
//     wavesmith run -- ./heat
#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

constexpr int WIDTH = 256, HEIGHT = 128, STEPS = 200, TILE = 16;

__host__ __device__ float relax(float centre, float left, float right, float up, float down) {
    return centre + 0.25f * (left + right + up + down - 4 * centre);
}

// Beyond its edges the plate is cold.
__host__ __device__ float at(const float* plate, int x, int y) {
    return x < 0 || x >= WIDTH || y < 0 || y >= HEIGHT ? 0 : plate[y * WIDTH + x];
}

__global__ void diffuse(const float* before, float* after) {
    __shared__ float tile[TILE + 2][TILE + 2];
    int left = blockIdx.x * TILE - 1, top = blockIdx.y * TILE - 1;
    for (int y = threadIdx.y; y < TILE + 2; y += TILE)
        for (int x = threadIdx.x; x < TILE + 2; x += TILE) tile[y][x] = at(before, left + x, top + y);
    __syncthreads();
    int x = threadIdx.x + 1, y = threadIdx.y + 1;
    after[(top + y) * WIDTH + left + x] = relax(tile[y][x], tile[y][x - 1], tile[y][x + 1], tile[y - 1][x], tile[y + 1][x]);
}

void check(hipError_t error) {
    if (error == hipSuccess) return;
    fprintf(stderr, "HIP error: %s\n", hipGetErrorString(error));
    exit(1);
}

std::vector<float> diffuse_on_gpu(std::vector<float> plate) {
    size_t bytes = plate.size() * sizeof(float);
    float *before, *after;
    check(hipMalloc(&before, bytes));
    check(hipMalloc(&after, bytes));
    check(hipMemcpy(before, plate.data(), bytes, hipMemcpyHostToDevice));
    for (int step = 0; step < STEPS; step++) {
        diffuse<<<dim3(WIDTH / TILE, HEIGHT / TILE), dim3(TILE, TILE)>>>(before, after);
        check(hipGetLastError());
        std::swap(before, after);
    }
    check(hipMemcpy(plate.data(), before, bytes, hipMemcpyDeviceToHost));
    check(hipFree(before));
    check(hipFree(after));
    return plate;
}

std::vector<float> diffuse_on_cpu(std::vector<float> plate) {
    std::vector<float> after(plate.size());
    for (int step = 0; step < STEPS; step++) {
        const float* p = plate.data();
        for (int y = 0; y < HEIGHT; y++)
            for (int x = 0; x < WIDTH; x++)
                after[y * WIDTH + x] = relax(at(p, x, y), at(p, x - 1, y), at(p, x + 1, y), at(p, x, y - 1), at(p, x, y + 1));
        plate.swap(after);
    }
    return plate;
}

int main() {
    hipDeviceProp_t gpu;
    check(hipGetDeviceProperties(&gpu, 0));
    printf("GPU: %s, %d multiprocessors, %d lanes a wave\n", gpu.gcnArchName, gpu.multiProcessorCount, gpu.warpSize);

    // A hot ring.
    std::vector<float> plate(WIDTH * HEIGHT);
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) plate[y * WIDTH + x] = std::abs(std::hypot(x / 2.0 - 64, y - 64) - 36) < 8 ? 100 : 0;

    std::vector<float> got = diffuse_on_gpu(plate), want = diffuse_on_cpu(plate);
    for (int y = 4; y < HEIGHT; y += 8) {
        for (int x = 2; x < WIDTH; x += 4) putchar(" .:-=+*#%@"[int(std::fmin(std::fabs(got[y * WIDTH + x]) / 8, 9))]);
        putchar('\n');
    }
    int wrong = 0;
    for (size_t i = 0; i < want.size(); i++) wrong += !(std::abs(got[i] - want[i]) < 1e-3f);
    printf("%s: %d of %zu cells differ from the CPU's after %d steps\n", wrong ? "FAILED" : "PASSED", wrong, want.size(), STEPS);
    return wrong != 0;
}
