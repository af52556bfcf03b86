// What programs ask of the runtime, and so of the driver. The host computes every expected value.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <string>

#include "check.h"

// Older versions of this header need hip_runtime.h first.
#include <hip/hip_cooperative_groups.h>

__global__ void scale_and_add(unsigned* values, unsigned factor, unsigned amount) {
    values[global_id()] = values[global_id()] * factor + amount;
}

static void launch_scale(unsigned* values, size_t count, unsigned factor, unsigned amount, hipStream_t stream = 0) {
    scale_and_add<<<count / 256, 256, 0, stream>>>(values, factor, amount);
    HIP(hipGetLastError());
}

static std::vector<unsigned> scaled(std::vector<unsigned> values, unsigned factor, unsigned amount) {
    for (unsigned& value : values) value = value * factor + amount;
    return values;
}

__global__ void greet(double fraction) {
    if (threadIdx.x % 50 == 0) printf("block %d thread %3d: %s %.3f\n", int(blockIdx.x), int(threadIdx.x), "hello", fraction);
}

CASE(device_printf) {
    FILE* captured = tmpfile();
    int terminal = dup(1);
    dup2(fileno(captured), 1);
    greet<<<2, 101>>>(0.125);
    HIP(hipDeviceSynchronize());
    fflush(stdout);
    dup2(terminal, 1);

    rewind(captured);
    std::vector<std::string> lines, want;
    for (char line[100]; fgets(line, sizeof line, captured);) lines.push_back(line);
    std::sort(lines.begin(), lines.end());
    for (std::string block : {"0", "1"})
        for (const char* thread : {"  0", " 50", "100"}) want.push_back("block " + block + " thread " + thread + ": hello 0.125\n");
    CHECK(lines == want, "printed:\n%s", std::accumulate(lines.begin(), lines.end(), std::string()).c_str());
}

CASE(two_streams_with_events) {
    auto want = random_below<unsigned>(1 << 14, 1000);
    DeviceArray<unsigned> values(want);
    hipStream_t streams[2];
    hipEvent_t start, handed_over;
    for (hipStream_t& stream : streams) HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    HIP(hipEventCreate(&start));
    HIP(hipEventCreate(&handed_over));
    HIP(hipEventRecord(start, streams[0]));
    // The steps don't commute, so the result shows their order.
    for (unsigned step = 0; step < 10; step++) {
        launch_scale(values.data, want.size(), 3, step, streams[step % 2]);
        HIP(hipEventRecord(handed_over, streams[step % 2]));
        HIP(hipStreamWaitEvent(streams[1 - step % 2], handed_over, 0));
        want = scaled(want, 3, step);
    }
    HIP(hipEventSynchronize(handed_over));
    CHECK_SAME(values.read(), want);
    float milliseconds;
    HIP(hipEventElapsedTime(&milliseconds, start, handed_over));
    CHECK(milliseconds > 0, "%f ms", milliseconds);
    for (hipStream_t stream : streams) HIP(hipStreamDestroy(stream));
}

CASE(large_copies) {
    const size_t count = (40 << 20) / 4 + 3, bytes = 4 * count - 5, changed = 1 << 20;
    std::vector<unsigned> want(count), got(count);
    for (unsigned& value : want) value = random_bits();
    DeviceArray<unsigned> first(want);
    unsigned *second, *pinned;
    HIP(hipMalloc(&second, 4 * count));
    HIP(hipHostMalloc(&pinned, 4 * count));
    launch_scale(first.data + count - changed / 4, changed / 4, 5, 1);
    for (size_t i = count - changed / 4; i < count; i++) want[i] = 5 * want[i] + 1;

    // Out through pinned memory and back, and then out to pageable memory at odd addresses.
    HIP(hipMemcpy(pinned, first.data, 4 * count, hipMemcpyDeviceToHost));
    CHECK(memcmp(pinned, want.data(), 4 * count) == 0, "pinned");
    HIP(hipMemcpy(second, pinned, 4 * count, hipMemcpyHostToDevice));
    HIP(hipMemcpy((char*)got.data() + 3, (char*)second + 1, bytes, hipMemcpyDeviceToHost));
    CHECK(memcmp((char*)got.data() + 3, (char*)want.data() + 1, bytes) == 0, "pageable");
    CHECK(got[0] << 8 == 0 && got[count - 1] >> 16 == 0, "bytes around the copy changed");
    HIP(hipFree(second));
    HIP(hipHostFree(pinned));
}

CASE(fills_and_device_copies) {
    auto want = random_below<uint8_t>(300000, 256);
    DeviceArray<uint8_t> bytes(want);
    // ROCm 5.2 overruns an unaligned fill of fewer than 8 bytes.
    for (size_t size : {9, 15, 256, 4099, 100001}) {
        HIP(hipMemset(bytes.data + size % 11, size, size));
        memset(&want[size % 11], size, size);
        HIP(hipMemcpy(bytes.data + 150000 + size % 4, bytes.data + 16, size, hipMemcpyDeviceToDevice));
        memcpy(&want[150000 + size % 4], &want[16], size);
        CHECK_SAME(bytes.read(), want);
    }
}

CASE(rectangular_copies) {
    const size_t device_pitch = 1024, host_pitch = 720, rows = 150;
    std::vector<uint8_t> want(device_pitch * rows);
    DeviceArray<uint8_t> device(want);
    uint8_t* host;
    HIP(hipHostMalloc(&host, host_pitch * rows));
    for (size_t width : {704, 333}) {
        for (size_t i = 0; i < host_pitch * rows; i++) host[i] = random_bits();
        HIP(hipMemcpy2D(device.data + 16, device_pitch, host, host_pitch, width, rows, hipMemcpyHostToDevice));
        for (size_t row = 0; row < rows; row++) memcpy(&want[row * device_pitch + 16], host + row * host_pitch, width);
        CHECK_SAME(device.read(), want);
        HIP(hipMemcpy2D(host, host_pitch, device.data + 4, device_pitch, width, rows, hipMemcpyDeviceToHost));
        for (size_t row = 0; row < rows; row++)
            CHECK(memcmp(host + row * host_pitch, &want[row * device_pitch + 4], width) == 0, "row %zu", row);
    }
    HIP(hipHostFree(host));
}

CASE(registered_host_memory) {
    auto values = random_below<unsigned>(4096, 1000), want = scaled(values, 7, 2);
    unsigned* on_device;
    HIP(hipHostRegister(values.data(), 4 * values.size(), hipHostRegisterMapped));
    HIP(hipHostGetDevicePointer((void**)&on_device, values.data(), 0));
    launch_scale(on_device, values.size(), 7, 2);
    HIP(hipDeviceSynchronize());
    HIP(hipHostUnregister(values.data()));
    CHECK_SAME(values, want);
}

CASE(managed_memory) {
    auto values = random_below<unsigned>(4096, 1000);
    const size_t bytes = 4 * values.size();
    int supported, read_mostly;
    HIP(hipDeviceGetAttribute(&supported, hipDeviceAttributeManagedMemory, 0));
    CHECK(supported, "programs would skip their use of it");
    unsigned* managed;
    HIP(hipMallocManaged(&managed, bytes));
    std::copy(values.begin(), values.end(), managed);
    HIP(hipMemAdvise(managed, bytes / 2, hipMemAdviseSetReadMostly, 0));
    for (size_t part : {bytes / 2, bytes}) {
        HIP(hipMemRangeGetAttribute(&read_mostly, sizeof(int), hipMemRangeAttributeReadMostly, managed, part));
        CHECK(bool(read_mostly) == (part != bytes), "%zu bytes", part);
    }
    HIP(hipMemPrefetchAsync(managed, bytes, 0, 0));
    launch_scale(managed, values.size(), 9, 4);
    HIP(hipDeviceSynchronize());
    CHECK_SAME(std::vector<unsigned>(managed, managed + values.size()), scaled(values, 9, 4));
    HIP(hipFree(managed));
}

static long resident_mib() {
    FILE* status = fopen("/proc/self/status", "r");
    long kib = -1;
    for (char line[200]; fgets(line, sizeof line, status);) sscanf(line, "VmRSS: %ld", &kib);
    fclose(status);
    return kib >> 10;
}

CASE(device_memory_is_sparse_and_accounted_for) {
    const size_t size = size_t(4) << 30;
    size_t free_before, free_during, free_after, total;
    unsigned* huge;
    HIP(hipMemGetInfo(&free_before, &total));
    CHECK(hipMalloc(&huge, total + size) == hipErrorOutOfMemory, "more than the device has");
    (void)hipGetLastError();
    long resident_before = resident_mib();
    HIP(hipMalloc(&huge, size));
    HIP(hipMemGetInfo(&free_during, &total));
    unsigned *end = huge + size / 4, last;
    launch_scale(end - 256, 256, 0, 77);
    HIP(hipMemcpy(&last, end - 1, 4, hipMemcpyDeviceToHost));
    CHECK(last == 77, "%u", last);
    std::vector<uint8_t> data(64 << 20, 1);
    HIP(hipMemcpy(huge, data.data(), data.size(), hipMemcpyHostToDevice));
    long resident = resident_mib();
    CHECK(resident < resident_before + 1024, "untouched memory is resident");
    HIP(hipFree(huge));
    CHECK(resident_mib() < resident - 48, "freed memory is still resident");
    HIP(hipMemGetInfo(&free_after, &total));
    CHECK(free_during <= free_before - size && free_after >= free_during + size, "%zu, %zu, %zu", free_before, free_during, free_after);
}

__constant__ unsigned weights[4];
__device__ unsigned weighted_sum = 1000;

__global__ void weigh() { atomicAdd(&weighted_sum, weights[threadIdx.x % 4] * threadIdx.x); }

CASE(device_variables) {
    unsigned host_weights[] = {2, 3, 5, 7}, want = 1000, got;
    HIP(hipMemcpyToSymbol(HIP_SYMBOL(weights), host_weights, sizeof host_weights));
    weigh<<<1, 70>>>();
    HIP(hipMemcpyFromSymbol(&got, HIP_SYMBOL(weighted_sum), sizeof got));
    for (unsigned i = 0; i < 70; i++) want += host_weights[i % 4] * i;
    CHECK(got == want, "%u, not %u", got, want);
}

// The modules, built from module.hip, lie in the working directory.
CASE(two_modules_at_one_address) {
    DeviceArray<uint64_t> results(2);
    uint64_t previous_address = 0;
    int reuses = 0;
    for (int load = 0; load < 10; load++) {
        hipModule_t module;
        hipFunction_t function;
        HIP(hipModuleLoad(&module, load % 2 ? "module-22" : "module-11"));
        HIP(hipModuleGetFunction(&function, module, "identify"));
        void* arguments[] = {&results.data};
        HIP(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
        auto got = results.read();
        CHECK(got[0] == (load % 2 ? 22 : 11), "load %d ran module %lu", load, got[0]);
        reuses += got[1] == previous_address;
        previous_address = got[1];
        // Until then the finished launch keeps the module loaded.
        HIP(hipDeviceSynchronize());
        HIP(hipModuleUnload(module));
    }
    CHECK(reuses > 0, "the runtime never reused an address");
}

__global__ void answer_host(unsigned* mailbox) {
    __hip_atomic_store(mailbox, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
    while (__hip_atomic_load(mailbox, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM) != 2) {}
    mailbox[1] *= 2;
}

CASE(kernel_waits_for_the_host) {
    unsigned* mailbox;
    HIP(hipHostMalloc(&mailbox, 8, hipHostMallocCoherent));
    mailbox[0] = 0;
    answer_host<<<1, 1>>>(mailbox);
    (void)hipStreamQuery(0);
    while (__atomic_load_n(mailbox, __ATOMIC_ACQUIRE) != 1) usleep(100);
    mailbox[1] = 21;
    __atomic_store_n(mailbox, 2, __ATOMIC_RELEASE);
    HIP(hipDeviceSynchronize());
    CHECK(mailbox[1] == 42, "%u", mailbox[1]);
    HIP(hipHostFree(mailbox));
}

__global__ void take_turns(unsigned* turn, unsigned me, unsigned last) {
    for (unsigned mine = me; mine <= last; mine += 2) {
        while (__hip_atomic_load(turn, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) != mine) {}
        __hip_atomic_store(turn, mine + 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
    }
}

CASE(kernel_waits_for_another_stream) {
    DeviceArray<unsigned> turn(1);
    // Streams of different priorities never share a hardware queue.
    int priorities[2];
    hipStream_t streams[2];
    HIP(hipDeviceGetStreamPriorityRange(&priorities[0], &priorities[1]));
    for (int i : {0, 1}) HIP(hipStreamCreateWithPriority(&streams[i], hipStreamNonBlocking, priorities[i]));
    for (unsigned me : {1, 0}) take_turns<<<1, 1, 0, streams[me]>>>(turn.data, me, 9);
    HIP(hipDeviceSynchronize());
    CHECK_SAME(turn.read(), {10});
    for (hipStream_t stream : streams) HIP(hipStreamDestroy(stream));
}

// The lock passes from the last workgroup to the first, so all of them must be resident at once.
__global__ void ticket_lock(unsigned* serving, volatile unsigned* hash) {
    while (__hip_atomic_load(serving, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) != gridDim.x - 1 - blockIdx.x) {}
    *hash = *hash * 31 + blockIdx.x;
    __hip_atomic_fetch_add(serving, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

CASE(spin_lock_across_workgroups) {
    DeviceArray<unsigned> serving(1), hash(1);
    ticket_lock<<<12, 1>>>(serving.data, hash.data);
    unsigned want = 0;
    for (int block = 11; block >= 0; block--) want = want * 31 + block;
    CHECK_SAME(hash.read(), {want});
}

CASE(stream_callback) {
    unsigned* values;
    HIP(hipHostMalloc(&values, 4 * 256));
    std::fill_n(values, 256, 1);
    launch_scale(values, 256, 2, 1);
    HIP(hipStreamAddCallback(0, [](hipStream_t, hipError_t, void* values) { *(unsigned*)values += 10; }, values, 0));
    launch_scale(values, 256, 2, 1);
    HIP(hipDeviceSynchronize());
    CHECK(values[0] == 27 && values[255] == 7, "%u and %u", values[0], values[255]);
    HIP(hipHostFree(values));
}

CASE(graph) {
    auto values = random_below<unsigned>(1024, 1000);
    DeviceArray<unsigned> device(values);
    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t instance;
    HIP(hipStreamCreate(&stream));
    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    launch_scale(device.data, values.size(), 3, 1, stream);
    launch_scale(device.data, values.size(), 5, 2, stream);
    HIP(hipStreamEndCapture(stream, &graph));
    HIP(hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0));
    for (int i = 0; i < 3; i++) {
        HIP(hipGraphLaunch(instance, stream));
        values = scaled(values, 15, 7);
    }
    HIP(hipStreamSynchronize(stream));
    CHECK_SAME(device.read(), values);
}

CASE(forked_child_leaves_the_gpu_alone) {
    auto values = random_below<unsigned>(256, 1000);
    DeviceArray<unsigned> device(values);
    launch_scale(device.data, 256, 3, 1);
    if (fork() == 0) _exit(7);
    int status;
    wait(&status);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7, "status %#x", status);
    launch_scale(device.data, 256, 1, 1);
    CHECK_SAME(device.read(), scaled(values, 3, 2));
}

__global__ void rotate_across_the_grid(unsigned* values, int rounds) {
    auto grid = cooperative_groups::this_grid();
    for (int round = 0; round < rounds; round++) {
        unsigned next = values[(global_id() + 100) % grid.size()];
        grid.sync();
        values[global_id()] = next;
        grid.sync();
    }
}

CASE(cooperative_grid_sync) {
    auto want = random_below<unsigned>(6 * 128, 100000);
    DeviceArray<unsigned> values(want);
    int rounds = 3;
    void* arguments[] = {&values.data, &rounds};
    HIP(hipLaunchCooperativeKernel((void*)rotate_across_the_grid, 6, 128, arguments, 0, 0));
    std::rotate(want.begin(), want.begin() + 100 * rounds, want.end());
    CHECK_SAME(values.read(), want);
}

#if HIP_VERSION_MAJOR >= 6
__managed__ unsigned managed_total = 5;

__global__ void sum_on_the_heap() {
    unsigned count = threadIdx.x + 1;
    auto* values = (volatile unsigned*)malloc(4 * count);
    for (unsigned i = 0; i < count; i++) values[i] = i;
    for (unsigned i = 0; i < count; i++) atomicAdd(&managed_total, values[i]);
    free((void*)values);
}

CASE(device_malloc_and_a_managed_variable) {
    unsigned want = managed_total += 10;
    sum_on_the_heap<<<1, 40>>>();
    HIP(hipDeviceSynchronize());
    for (unsigned count = 1; count <= 40; count++) want += count * (count - 1) / 2;
    CHECK(managed_total == want && want > 15, "%u, not %u", managed_total, want);
}

CASE(stream_ordered_allocation) {
    for (size_t count : {size_t(1024), size_t(1) << 16, size_t(1024)}) {
        auto values = random_below<unsigned>(count, 1000), want = scaled(values, 11, 3);
        unsigned* device;
        HIP(hipMallocAsync(&device, 4 * count, 0));
        HIP(hipMemcpyAsync(device, values.data(), 4 * count, hipMemcpyHostToDevice, 0));
        launch_scale(device, count, 11, 3);
        HIP(hipMemcpyAsync(values.data(), device, 4 * count, hipMemcpyDeviceToHost, 0));
        HIP(hipFreeAsync(device, 0));
        HIP(hipDeviceSynchronize());
        CHECK_SAME(values, want);
    }
}

CASE(one_allocation_at_two_addresses) {
    const size_t size = 2 << 20;
    hipMemAllocationProp properties = {};
    properties.type = hipMemAllocationTypePinned;
    properties.location.type = hipMemLocationTypeDevice;
    hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
    hipMemGenericAllocationHandle_t memory;
    char* range;
    HIP(hipMemCreate(&memory, size, &properties, 0));
    HIP(hipMemAddressReserve((void**)&range, 2 * size, 0, nullptr, 0));
    for (char* view : {range, range + size}) {
        HIP(hipMemMap(view, size, 0, memory, 0));
        HIP(hipMemSetAccess(view, size, &access, 1));
    }
    auto values = random_below<unsigned>(1024, 1000), want = scaled(values, 13, 5);
    HIP(hipMemcpy(range, values.data(), 4096, hipMemcpyHostToDevice));
    launch_scale((unsigned*)(range + size), 1024, 13, 5);
    HIP(hipMemcpy(values.data(), range, 4096, hipMemcpyDeviceToHost));
    CHECK_SAME(values, want);
    for (char* view : {range, range + size}) HIP(hipMemUnmap(view, size));
    HIP(hipMemRelease(memory));
    HIP(hipMemAddressFree(range, 2 * size));
}
#endif
