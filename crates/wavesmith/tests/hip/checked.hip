// Mistakes that only the host's calls can show, for `--check`. With FIXED in the environment, each
// case is its corrected twin. The tests find lines by their comments.
#include "check.h"

extern "C" __attribute__((weak)) void wavesmith_block_allocated(void* address, size_t bytes);
extern "C" __attribute__((weak)) void wavesmith_block_freed(void* address);

static const bool fixed = getenv("FIXED");
// Enough for a copy to go through the copy engine.
constexpr int MANY = 1 << 18;

__global__ void fill_bytes(int count, char* bytes) {
    if (global_id() < count) bytes[global_id()] = 1;  // the byte store
}

__global__ void store_at(size_t offset, char* bytes) {
    bytes[offset] = 1;  // the far store
}

__global__ void fill(int* numbers) {
    numbers[global_id()] = global_id();  // the fill
}

__global__ void twice(int* to, const int* from) {
    to[global_id()] = 2 * from[global_id()];  // the doubling
}

__global__ void count(int* counter) {
    atomicAdd(counter, threadIdx.x);  // the count
}

template <class T>
T* allocate(size_t count) {
    T* memory;
    HIP(hipMalloc(&memory, count * sizeof(T)));  // the allocation
    return memory;
}

static void run_fill_bytes(int count, char* bytes) {
    fill_bytes<<<count / 256 + 1, 256>>>(count, bytes);  // the launch
    HIP(hipDeviceSynchronize());
}

CASE(one_byte_past) { run_fill_bytes(1001 + !fixed, allocate<char>(1001)); }

CASE(into_the_next_allocation) {
    char* first = allocate<char>(4096);
    allocate<char>(4096);
    run_fill_bytes(4096 + !fixed, first);
}

CASE(past_pinned_memory) {
    char* pinned;
    HIP(hipHostMalloc(&pinned, 100));
    run_fill_bytes(100 + !fixed, pinned);
}

CASE(far_past) {
    store_at<<<1, 1>>>(fixed ? 99 : 7ull << 30, allocate<char>(100));
    HIP(hipDeviceSynchronize());
}

CASE(freed_and_reused) {
    char* old = allocate<char>(256);
    HIP(hipFree(old));  // the free
    char* fresh = allocate<char>(256);
    run_fill_bytes(256, fixed ? fresh : old);
}

CASE(past_stream_ordered_memory) {
    char* bytes;
    HIP(hipMallocAsync(&bytes, 512, 0));
    fill_bytes<<<3, 256>>>(512 + !fixed, bytes);
    HIP(hipFreeAsync(bytes, 0));
    HIP(hipDeviceSynchronize());
}

CASE(past_a_declared_block) {
    char* pool = allocate<char>(4096);
    wavesmith_block_allocated(pool + 256, 100);
    run_fill_bytes(100 + !fixed, pool + 256);
}

// The twin gives its block back, and gets a smaller one, before its kernel has run.
CASE(withdrawn_block) {
    char* pool = allocate<char>(4096);
    wavesmith_block_allocated(pool, 100);
    if (!fixed) wavesmith_block_freed(pool);
    fill_bytes<<<1, 256>>>(100, pool);
    if (fixed) {
        wavesmith_block_freed(pool);
        wavesmith_block_allocated(pool, 10);
    }
    HIP(hipDeviceSynchronize());
}

CASE(copied_in_part) {
    std::vector<int> host(MANY, 1);
    int *from = allocate<int>(MANY), *copy = allocate<int>(MANY), *to = allocate<int>(MANY);
    HIP(hipMemcpy(from, host.data(), (MANY - !fixed) * sizeof(int), hipMemcpyHostToDevice));
    HIP(hipMemcpy(copy, from, MANY * sizeof(int), hipMemcpyDeviceToDevice));
    twice<<<1, 256>>>(to, copy + MANY - 256);
    HIP(hipDeviceSynchronize());
}

CASE(counter_not_cleared) {
    int* counter = allocate<int>(1);
    if (fixed) HIP(hipMemset(counter, 0, sizeof(int)));
    count<<<2, 64>>>(counter);
    HIP(hipDeviceSynchronize());
}

struct Streams {
    hipStream_t first, second;
    DeviceArray<int> numbers{MANY}, doubled{MANY};

    Streams() {
        HIP(hipStreamCreateWithFlags(&first, hipStreamNonBlocking));
        HIP(hipStreamCreateWithFlags(&second, hipStreamNonBlocking));
        // The first use of a stream may wait for others.
        fill<<<1, 64, 0, first>>>(numbers.data);
        fill<<<1, 64, 0, second>>>(doubled.data);
        HIP(hipDeviceSynchronize());
    }

    void order() {
        hipEvent_t event;
        HIP(hipEventCreateWithFlags(&event, hipEventDisableTiming));
        HIP(hipEventRecord(event, first));
        HIP(hipStreamWaitEvent(second, event, 0));
    }

    void finish() {
        twice<<<1, 256, 0, second>>>(doubled.data, numbers.data);
        HIP(hipDeviceSynchronize());
    }
};

CASE(streams_without_an_event) {
    Streams it;
    fill<<<1, 256, 0, it.first>>>(it.numbers.data);
    if (fixed) it.order();
    it.finish();
}

CASE(the_wrong_stream_awaited) {
    Streams it;
    fill<<<1, 256, 0, it.first>>>(it.numbers.data);
    HIP(hipStreamSynchronize(fixed ? it.first : it.second));
    it.finish();
}

CASE(copy_without_an_event) {
    Streams it;
    int* pinned;
    HIP(hipHostMalloc(&pinned, MANY * sizeof(int)));
    HIP(hipMemcpyAsync(it.numbers.data, pinned, MANY * sizeof(int), hipMemcpyHostToDevice, it.first));
    if (fixed) it.order();
    it.finish();
}
