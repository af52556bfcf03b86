// A tiny harness for self-checking HIP programs. With no arguments a program runs all its cases.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define CHECK(condition, ...)                                                    \
    do {                                                                         \
        if (!(condition)) {                                                      \
            fprintf(stderr, "%s:%d: failed: %s: ", __FILE__, __LINE__, #condition); \
            fprintf(stderr, __VA_ARGS__);                                        \
            fprintf(stderr, "\n");                                               \
            exit(3);                                                             \
        }                                                                        \
    } while (0)

#define HIP(call)                                                   \
    do {                                                            \
        hipError_t error = (call);                                  \
        CHECK(error == hipSuccess, "%s: %s", #call, hipGetErrorName(error)); \
    } while (0)

#define CHECK_SAME(got, want) check_same(got, want, __FILE__, __LINE__)

template <class T>
void check_same(const std::vector<T>& got, const std::vector<T>& want, const char* file, int line) {
    CHECK(got.size() == want.size(), "%s:%d", file, line);
    for (size_t i = 0; i < want.size(); i++)
        CHECK(got[i] == want[i], "%s:%d: element %zu is %.20Lg, not %.20Lg", file, line, i, (long double)got[i],
              (long double)want[i]);
}

// The same numbers on every run.
inline uint32_t random_bits() {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

// Whole numbers below a limit, so that float sums are exact in any order.
template <class T>
std::vector<T> random_below(size_t count, uint32_t limit) {
    std::vector<T> values(count);
    for (T& value : values) value = T(random_bits() % limit);
    return values;
}

template <class T>
struct DeviceArray {
    T* data;
    size_t count;

    explicit DeviceArray(const std::vector<T>& values) : count(values.size()) {
        HIP(hipMalloc(&data, count * sizeof(T)));
        HIP(hipMemcpy(data, values.data(), count * sizeof(T), hipMemcpyHostToDevice));
    }
    explicit DeviceArray(size_t count) : DeviceArray(std::vector<T>(count)) {}
    DeviceArray(const DeviceArray&) = delete;
    ~DeviceArray() { HIP(hipFree(data)); }

    std::vector<T> read() const {
        HIP(hipGetLastError());
        std::vector<T> values(count);
        HIP(hipMemcpy(values.data(), data, count * sizeof(T), hipMemcpyDeviceToHost));
        return values;
    }
};

__device__ inline unsigned global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

struct Case {
    const char* name;
    void (*run)();
};

inline std::vector<Case>& cases() {
    static std::vector<Case> all;
    return all;
}

#define CASE(name)                                                                      \
    static void case_##name();                                                          \
    static const bool listed_##name = (cases().push_back({#name, case_##name}), true); \
    static void case_##name()

int main(int argc, char** argv) {
    int passed = 0;
    for (const Case& test : cases()) {
        bool chosen = argc == 1;
        for (int i = 1; i < argc; i++) chosen |= strcmp(argv[i], test.name) == 0;
        if (!chosen) continue;
        test.run();
        printf("ok %s\n", test.name);
        fflush(stdout);
        passed++;
    }
    CHECK(argc == 1 || passed == argc - 1, "no such case");
    printf("all passed\n");
}
