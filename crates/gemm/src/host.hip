// Loads the kernel, runs it once and checks the result.
//
//     hipcc host.hip -o host && ./host KERNEL.hsaco
#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define CHECK(call)                                                     \
    if (hipError_t error = (call)) {                                    \
        std::fprintf(stderr, "%s: %s\n", #call, hipGetErrorName(error)); \
        std::exit(1);                                                   \
    }

// The kernel's arguments. Leading dimensions and strides count elements.
struct Arguments {
@ARGUMENTS@};

void* upload(const std::vector<uint8_t>& bytes) {
    void* device;
    CHECK(hipMalloc(&device, bytes.size() + 1));
    CHECK(hipMemcpy(device, bytes.data(), bytes.size(), hipMemcpyHostToDevice));
    return device;
}

// Any small whole number will do, as long as every type has it.
int value(uint64_t row, uint64_t column) { return (row * 5 + column * 3 + row * column / 7) % 4 - 1; }

// A matrix of `lines` lines of `length` elements. `codes` are the bits of -1, 0, 1 and 2.
struct Matrix {
    void* device;
    uint32_t leading;

    Matrix(uint32_t lines, uint32_t length, bool transposed, int bits, std::vector<uint64_t> codes)
        : leading((length + 3) / 4 * 4) {
        std::vector<uint8_t> bytes(uint64_t(lines) * leading * bits / 8);
        for (uint64_t line = 0; line < lines; line++)
            for (uint64_t i = 0; i < length; i++) {
                uint64_t code = codes[1 + (transposed ? value(line, i) : value(i, line))];
                for (uint64_t bit = 0, at = (line * leading + i) * bits; bit < bits; bit++, at++)
                    bytes[at / 8] |= (code >> bit & 1) << at % 8;
            }
        device = upload(bytes);
    }
};

int main(int argc, char** argv) {
    if (argc != 2) return std::fprintf(stderr, "usage: %s KERNEL.hsaco\n", argv[0]), 2;
    hipModule_t module;
    hipFunction_t kernel;
    CHECK(hipModuleLoad(&module, argv[1]));
    CHECK(hipModuleGetFunction(&kernel, module, "@NAME@"));

    const uint32_t m = @M@, n = @N@, k = @K@;
@MATRICES@
    Arguments arguments = {};
    arguments.m = m, arguments.n = n, arguments.k = k, arguments.batch = 1;
    arguments.alpha = 2, arguments.beta = 3;
    arguments.a = a.device, arguments.lda = a.leading;
    arguments.b = b.device, arguments.ldb = b.leading;
    arguments.c = c.device, arguments.ldc = c.leading;
    arguments.d = d.device, arguments.ldd = d.leading;
@MORE@
    size_t size = @SIZE@;
    void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &arguments, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     HIP_LAUNCH_PARAM_END};
    CHECK(hipModuleLaunchKernel(kernel, workgroups, 1, 1, @WORKGROUP@, 1, 1, 0, nullptr, nullptr, extra));

    std::vector<@D_TYPE@> result(uint64_t(n) * d.leading);
    CHECK(hipMemcpy(result.data(), d.device, result.size() * sizeof result[0], hipMemcpyDeviceToHost));
    uint64_t wrong = 0;
    for (uint64_t column = 0; column < n; column++)
        for (uint64_t row = 0; row < m; row++) {
            double sum = 0;
            for (uint64_t i = 0; i < k; i++) sum += value(row, i) * value(i, column);
            const double expected = 2 * sum + 3 * value(row, column);
            const auto element = result[column * d.leading + row];
            const double found = @D_VALUE@;
            wrong += !(std::fabs(found - expected) <= std::fabs(expected) * @ROUNDING@);
        }
    std::printf("%llu of %llu elements are wrong\n", (unsigned long long)wrong, 1ull * m * n);
    return wrong != 0;
}
