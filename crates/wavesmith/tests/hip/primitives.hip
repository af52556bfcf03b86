// rocPRIM's device-wide algorithms, whose workgroups wait for each other's partial results.
#include <algorithm>
#include <numeric>

#include "check.h"

#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_scan.hpp>

// Each algorithm is called twice: to learn how much working space it needs, and to run.
template <class Algorithm>
static void run(Algorithm algorithm) {
    size_t bytes;
    HIP(algorithm(nullptr, bytes));
    HIP(algorithm(DeviceArray<char>(bytes).data, bytes));
}

CASE(look_back_scan) {
    auto values = random_below<unsigned>(300007, 1000);
    DeviceArray<unsigned> input(values), output(values.size());
    run([&](void* space, size_t& bytes) { return rocprim::inclusive_scan(space, bytes, input.data, output.data, input.count); });
    std::partial_sum(values.begin(), values.end(), values.begin());
    CHECK_SAME(output.read(), values);
}

CASE(radix_sort) {
    auto values = random_below<unsigned>(50021, ~0u);
    DeviceArray<unsigned> input(values), output(values.size());
    run([&](void* space, size_t& bytes) { return rocprim::radix_sort_keys(space, bytes, input.data, output.data, input.count); });
    std::sort(values.begin(), values.end());
    CHECK_SAME(output.read(), values);
}
