// Times rocPRIM and rocFFT beside the CPU's own libraries, whose results they must match.
#include <fftw3.h>
#include <hip/hip_runtime.h>
#include <rocfft/rocfft.h>

#include <algorithm>
#include <chrono>
#include <complex>
#include <cstdio>
#include <numeric>
#include <random>
#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_scan.hpp>
#include <vector>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

template <class Work> static double best_milliseconds(Work work) {
    double best = 1e9;
    for (double total = 0; total < 500;) {
        auto start = std::chrono::steady_clock::now();
        work();
        std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
        best = std::min(best, taken.count());
        total += std::min(taken.count(), 100.0);
    }
    return best;
}

template <class Work> static double best_on_gpu(Work work) {
    return best_milliseconds([&] { REQUIRE(work() == 0 && hipDeviceSynchronize() == hipSuccess); });
}

template <class T> struct OnGpu {
    T *data;
    size_t count;

    explicit OnGpu(const std::vector<T> &host) : count(host.size()) {
        REQUIRE(hipMalloc(&data, count * sizeof(T)) == hipSuccess);
        REQUIRE(hipMemcpy(data, host.data(), count * sizeof(T), hipMemcpyHostToDevice) == hipSuccess);
    }
    ~OnGpu() { REQUIRE(hipFree(data) == hipSuccess); }

    std::vector<T> read() const {
        std::vector<T> host(count);
        REQUIRE(hipMemcpy(host.data(), data, count * sizeof(T), hipMemcpyDeviceToHost) == hipSuccess);
        return host;
    }
};

static void print_row(const char *name, size_t count, double ours, const char *peer, double theirs) {
    printf("| %s | %zu | %.3f | %s | %.3f | %.2f |\n", name, count, ours, peer, theirs, ours / theirs);
}

template <class Primitive, class Peer>
static void time_primitive(const char *name, size_t count, Primitive primitive, const char *peer_name, Peer peer) {
    std::vector<unsigned> keys(count), expected(count);
    std::generate(keys.begin(), keys.end(), std::mt19937(1));
    OnGpu in(keys), out(expected);
    size_t bytes = 0;
    REQUIRE(primitive(nullptr, bytes, in.data, out.data, count) == hipSuccess);
    OnGpu room{std::vector<char>(bytes)};
    double ours = best_on_gpu([&] { return primitive(room.data, bytes, in.data, out.data, count); });
    double theirs = best_milliseconds([&] { peer(keys, expected); });
    REQUIRE(out.read() == expected);
    print_row(name, count, ours, peer_name, theirs);
}

static void time_transforms(size_t count) {
    const size_t length = 1024, batches = count / length;
    std::vector<std::complex<float>> signal(count), expected(count);
    int whole_length = length;
    auto *from = (fftwf_complex *)signal.data(), *to = (fftwf_complex *)expected.data();
    fftwf_plan peer = fftwf_plan_many_dft(1, &whole_length, batches, from, nullptr, 1, length, to, nullptr, 1, length,
                                          FFTW_FORWARD, FFTW_MEASURE);
    std::mt19937 random(1);
    std::uniform_real_distribution<float> sample(-1, 1);
    for (auto &point : signal) point = {sample(random), sample(random)};

    OnGpu in(signal), out(signal);
    rocfft_plan plan;
    REQUIRE(rocfft_plan_create(&plan, rocfft_placement_notinplace, rocfft_transform_type_complex_forward,
                               rocfft_precision_single, 1, &length, batches, nullptr) == rocfft_status_success);
    double ours = best_on_gpu([&] { return rocfft_execute(plan, (void **)&in.data, (void **)&out.data, nullptr); });
    double theirs = best_milliseconds([&] { fftwf_execute(peer); });
    auto is_close = [](auto left, auto right) { return std::abs(left - right) < 1e-3f; };
    REQUIRE(std::equal(expected.begin(), expected.end(), out.read().begin(), is_close));
    print_row("rocFFT, 1024 points each", count, ours, "FFTW", theirs);
    rocfft_plan_destroy(plan);
    fftwf_destroy_plan(peer);
}

int main() {
    REQUIRE(rocfft_setup() == rocfft_status_success);
    puts("| | Elements | ms | On the CPU | ms | Time over it |\n|---|--:|--:|---|--:|--:|");
    for (size_t count : {1 << 14, 1 << 22}) {
        time_primitive(
            "rocPRIM radix sort", count, [](void *room, size_t &bytes, auto... rest) {
                return rocprim::radix_sort_keys(room, bytes, rest...);
            },
            "`std::sort`", [](auto &in, auto &out) { out = in, std::sort(out.begin(), out.end()); });
        time_primitive(
            "rocPRIM scan", count, [](void *room, size_t &bytes, auto... rest) {
                return rocprim::inclusive_scan(room, bytes, rest...);
            },
            "`std::partial_sum`", [](auto &in, auto &out) { std::partial_sum(in.begin(), in.end(), out.begin()); });
        time_transforms(count);
    }
    rocfft_cleanup();
}
