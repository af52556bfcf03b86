// What compiled kernels do. The host computes every expected value.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "check.h"

__global__ void report_wave_size(int* size) { *size = warpSize; }

// The device's properties don't say so when the code was built with -mwavefrontsize64.
static unsigned wave_size() {
    DeviceArray<int> size(1);
    report_wave_size<<<1, 1>>>(size.data);
    int lanes = size.read()[0];
#ifdef WAVE_SIZE
    CHECK(lanes == WAVE_SIZE, "%d lanes", lanes);
#endif
    CHECK(lanes == 32 || lanes == 64, "%d lanes", lanes);
    return lanes;
}

// Before gfx12, a shuffle in a wave64 on RDNA reaches only the lanes of its own half.
#ifdef WAVE_SIZE
#define SHUFFLE_WIDTH(lanes) 32
#else
#define SHUFFLE_WIDTH(lanes) lanes
#endif

__global__ void vector_add(const float* a, const float* b, float* sum, unsigned count) {
    unsigned i = global_id();
    if (i < count) sum[i] = a[i] + b[i];
}

CASE(vector_add_with_a_ragged_tail) {
    const unsigned count = 10007;
    auto a = random_below<float>(count, 1000), b = random_below<float>(count, 1000);
    std::vector<float> want(count + 300, -1);
    DeviceArray<float> device_a(a), device_b(b), sum(want);
    vector_add<<<(count + 255) / 256, 256>>>(device_a.data, device_b.data, sum.data, count);
    for (unsigned i = 0; i < count; i++) want[i] = a[i] + b[i];
    CHECK_SAME(sum.read(), want);
}

constexpr int TILE = 16;

__global__ void tiled_matmul(const float* a, const float* b, float* c, int rows, int columns, int depth) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < depth; start += TILE) {
        a_tile[y][x] = row < rows && start + x < depth ? a[row * depth + start + x] : 0;
        b_tile[y][x] = column < columns && start + y < depth ? b[(start + y) * columns + column] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    if (row < rows && column < columns) c[row * columns + column] = sum;
}

CASE(tiled_matmul) {
    const int rows = 70, columns = 45, depth = 53;
    auto a = random_below<float>(rows * depth, 64), b = random_below<float>(depth * columns, 64);
    DeviceArray<float> device_a(a), device_b(b), c(rows * columns);
    tiled_matmul<<<dim3(3, 5), dim3(TILE, TILE)>>>(device_a.data, device_b.data, c.data, rows, columns, depth);
    std::vector<float> want(rows * columns);
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++)
            for (int k = 0; k < depth; k++) want[row * columns + column] += a[row * depth + k] * b[k * columns + column];
    CHECK_SAME(c.read(), want);
}

__global__ void shuffle_sum(const int* values, unsigned count, int* block_sums) {
    __shared__ int wave_sums[8];
    const int width = SHUFFLE_WIDTH(warpSize);
    int sum = 0;
    for (unsigned i = global_id(); i < count; i += gridDim.x * blockDim.x) sum += values[i];
    for (int step = width / 2; step > 0; step /= 2) sum += __shfl_down(sum, step, width);
    if (threadIdx.x % width == 0) wave_sums[threadIdx.x / width] = sum;
    __syncthreads();
    if (threadIdx.x >= width) return;
    sum = threadIdx.x < blockDim.x / width ? wave_sums[threadIdx.x] : 0;
    for (int mask = 1; mask < width; mask *= 2) sum += __shfl_xor(sum, mask, width);
    if (threadIdx.x == 5) block_sums[blockIdx.x] = sum;
}

CASE(reduction_with_shuffles) {
    const unsigned count = 30011, blocks = 7;
    auto values = random_below<int>(count, 10000);
    DeviceArray<int> device_values(values), sums(blocks);
    shuffle_sum<<<blocks, 256>>>(device_values.data, count, sums.data);
    std::vector<int> want(blocks);
    for (unsigned i = 0; i < count; i++) want[i / 256 % blocks] += values[i];
    CHECK_SAME(sums.read(), want);
}

__global__ void vote_and_scan(const unsigned* values, uint64_t* ballots, unsigned* prefix_sums) {
    unsigned i = global_id(), sum = values[i];
    if (sum % 5 != 0) ballots[i] = __ballot(sum & 2);
    for (unsigned step = 1, width = SHUFFLE_WIDTH(warpSize); step < width; step *= 2) {
        unsigned below = __shfl_up(sum, step, width);
        if (i % width >= step) sum += below;
    }
    prefix_sums[i] = sum;
}

CASE(votes_and_scans) {
    const unsigned count = 512, lanes = wave_size();
    auto values = random_below<unsigned>(count, 1000);
    DeviceArray<unsigned> device_values(values), sums(count);
    DeviceArray<uint64_t> ballots(count);
    vote_and_scan<<<count / 128, 128>>>(device_values.data, ballots.data, sums.data);
    std::vector<uint64_t> want_ballots(count);
    std::vector<unsigned> want_sums(count);
    for (unsigned i = 0; i < count; i++)
        for (unsigned lane = 0; lane < lanes; lane++) {
            unsigned other = values[i / lanes * lanes + lane];
            if (values[i] % 5 != 0 && other % 5 != 0 && other & 2) want_ballots[i] |= uint64_t(1) << lane;
            if (lane <= i % lanes && i % lanes - lane <= i % SHUFFLE_WIDTH(lanes)) want_sums[i] += other;
        }
    CHECK_SAME(ballots.read(), want_ballots);
    CHECK_SAME(sums.read(), want_sums);
}

__global__ void histogram(const uint8_t* bytes, unsigned count, unsigned* bins) {
    __shared__ unsigned block_bins[256];
    block_bins[threadIdx.x] = 0;
    __syncthreads();
    for (unsigned i = global_id(); i < count; i += gridDim.x * blockDim.x) atomicAdd(&block_bins[bytes[i]], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], block_bins[threadIdx.x]);
}

CASE(histogram) {
    auto bytes = random_below<uint8_t>(50021, 256);
    std::fill_n(bytes.begin(), 5000, 42);
    DeviceArray<uint8_t> device_bytes(bytes);
    DeviceArray<unsigned> bins(256);
    histogram<<<12, 256>>>(device_bytes.data, bytes.size(), bins.data);
    std::vector<unsigned> want(256);
    for (uint8_t byte : bytes) want[byte]++;
    CHECK_SAME(bins.read(), want);
}

// IEEE 754 fixes the results of the first few; the others are library functions.
constexpr int EXACT_FUNCTIONS = 6, FUNCTIONS = 14;

template <class T>
__host__ __device__ void evaluate(T x, T y, T* out) {
    *out++ = x / y;
    *out++ = std::fma(x, y, T(-3));
    *out++ = std::floor(x * 7);
    *out++ = std::fmod(x, y);
    *out++ = std::ldexp(x, int(y));
    *out++ = T(int64_t(x * 1048576));
    *out++ = std::sqrt(y);
    *out++ = std::sin(x);
    *out++ = std::cos(x * 1048576);
    *out++ = std::exp(x);
    *out++ = std::log(y);
    *out++ = std::pow(y, x);
    *out++ = std::atan2(x, y);
    *out++ = std::tanh(x);
}

template <class T>
__global__ void maths(const T* x, const T* y, T* results) {
    unsigned i = global_id();
    evaluate(x[i], y[i], results + i * FUNCTIONS);
}

template <class T>
static void check_maths() {
    const unsigned count = 384;
    std::vector<T> x(count), y(count);
    for (unsigned i = 0; i < count; i++) {
        x[i] = random_bits() / 268435399.0 - 8;
        y[i] = random_bits() / 214748357.0 + 0.01;
    }
    DeviceArray<T> device_x(x), device_y(y), results(count * FUNCTIONS);
    maths<<<count / 128, 128>>>(device_x.data, device_y.data, results.data);
    auto got = results.read();
    for (unsigned i = 0; i < count; i++) {
        T want[FUNCTIONS];
        evaluate(x[i], y[i], want);
        for (int f = 0; f < FUNCTIONS; f++) {
            T result = got[i * FUNCTIONS + f];
            T tolerance = f < EXACT_FUNCTIONS ? 0 : 4 * std::numeric_limits<T>::epsilon() * std::abs(want[f]);
            CHECK(std::abs(result - want[f]) <= tolerance, "function %d of %a and %a is %a, not %a", f, x[i], y[i],
                  result, want[f]);
        }
    }
}

CASE(double_precision_maths) { check_maths<double>(); }

CASE(single_precision_maths) { check_maths<float>(); }

constexpr int INTEGER_RESULTS = 12;

__host__ __device__ void mix_integers(uint64_t a, uint64_t b, uint64_t* out) {
    *out++ = a * b;
    *out++ = a / (b >> (a & 63) | 1);
    *out++ = int64_t(a) % (int32_t(b) | 2);
    *out++ = uint32_t(a) / (uint16_t(b) | 1u);
    *out++ = int32_t(a) / (int8_t(b) | 2);
    *out++ = int64_t(a) >> (b & 63);
    *out++ = __builtin_popcountll(a) + 100 * __builtin_clzll(b >> (a & 63) | 1) + 10000 * __builtin_ctz(a | 256);
    *out++ = __builtin_bswap32(a) ^ __builtin_bitreverse32(b);
    *out++ = uint16_t(unsigned(uint16_t(a)) * uint16_t(b)) + uint8_t(a >> 8);
    *out++ = int16_t(a) < int16_t(b) ? int16_t(a) : int8_t(b >> 16);
    *out++ = (unsigned __int128)a * b >> 64;
    *out++ = __builtin_rotateleft32(a, b);
}

__global__ void integers(const uint64_t* values, uint64_t* results) {
    unsigned i = global_id();
    mix_integers(values[2 * i], values[2 * i + 1], results + i * INTEGER_RESULTS);
}

CASE(integer_arithmetic) {
    const unsigned count = 300;
    std::vector<uint64_t> values(2 * count), want(count * INTEGER_RESULTS);
    for (uint64_t& value : values) value = random_bits() * 0x9e3779b97f4a7c15;
    DeviceArray<uint64_t> device_values(values), results(want.size());
    integers<<<3, count / 3>>>(device_values.data, results.data);
    for (unsigned i = 0; i < count; i++) mix_integers(values[2 * i], values[2 * i + 1], &want[i * INTEGER_RESULTS]);
    CHECK_SAME(results.read(), want);
}

// Neither call is a tail call, so both need a stack frame.
__host__ __device__ __attribute__((noinline)) unsigned tree_hash(unsigned depth, unsigned seed) {
    if (depth < 2) return seed * 2654435761u + depth;
    unsigned left = tree_hash(depth - 1, seed + 1);
    return (left ^ tree_hash(depth - 2, left)) * 31 + depth;
}

__global__ void recursion(unsigned* hashes) { hashes[global_id()] = tree_hash(global_id() % 9, global_id()); }

CASE(recursion) {
    std::vector<unsigned> want(200);
    DeviceArray<unsigned> hashes(want.size());
    recursion<<<2, 100>>>(hashes.data);
    for (unsigned i = 0; i < want.size(); i++) want[i] = tree_hash(i % 9, i);
    CHECK_SAME(hashes.read(), want);
}

// Too large for registers, and indexed by data.
__host__ __device__ unsigned walk_private_arrays(unsigned seed) {
    unsigned words[300];
    uint8_t bytes[77];
    for (unsigned i = 0; i < 300; i++) words[i] = seed = seed * 1664525 + 1013904223;
    for (unsigned i = 0; i < 77; i++) bytes[i] = words[3 * i] >> 24;
    for (unsigned i = 0; i < 100; i++) {
        seed += words[seed % 300] ^ bytes[seed % 77];
        words[(seed >> 9) % 300] = seed;
        bytes[(seed >> 5) % 77] += i;
    }
    return seed;
}

__global__ void scratch_arrays(unsigned* results) { results[global_id()] = walk_private_arrays(global_id()); }

CASE(scratch_arrays) {
    std::vector<unsigned> want(600);
    DeviceArray<unsigned> results(want.size());
    scratch_arrays<<<4, 150>>>(results.data);
    for (unsigned i = 0; i < want.size(); i++) want[i] = walk_private_arrays(i);
    CHECK_SAME(results.read(), want);
}

__device__ __attribute__((noinline)) int triple(int x) { return 3 * x; }
__device__ __attribute__((noinline)) int square(int x) { return x * x; }
__device__ __attribute__((noinline)) int negate(int x) { return -x; }
__device__ int (*operations[])(int) = {triple, square, negate};

__global__ void indirect_calls(int* values) {
    int value = values[global_id()];
    values[global_id()] = operations[blockIdx.x](operations[value % 3](value));
}

CASE(indirect_calls) {
    auto want = random_below<int>(3 * 96, 200);
    DeviceArray<int> values(want);
    indirect_calls<<<3, 96>>>(values.data);
    auto apply = [](int operation, int x) { return operation == 0 ? 3 * x : operation == 1 ? x * x : -x; };
    for (unsigned i = 0; i < want.size(); i++) want[i] = apply(i / 96, apply(want[i] % 3, want[i]));
    CHECK_SAME(values.read(), want);
}

__device__ __attribute__((noinline)) void add_through(int* pointer, int amount) { *pointer += amount; }

// Neighbouring lanes point into global memory, LDS and scratch.
__global__ void flat_pointers(int* values) {
    __shared__ int shared[128];
    unsigned i = threadIdx.x;
    int own = 2000;
    shared[i] = 30000;
    add_through(i % 3 == 0 ? &values[i] : i % 3 == 1 ? &shared[i] : &own, i);
    values[i] += 2 * shared[i] + 3 * own;
}

CASE(flat_pointers) {
    std::vector<int> want(128, 100);
    DeviceArray<int> values(want);
    flat_pointers<<<1, 128>>>(values.data);
    for (int i = 0; i < 128; i++) want[i] += 66000 + i * (i % 3 + 1);
    CHECK_SAME(values.read(), want);
}

struct Totals {
    unsigned long long wide_sum;
    double double_sum;
    float float_sum;
    int least, greatest;
    unsigned any, all, parity, tickets, swapped_sum;
};

__global__ void atomics(const int* values, Totals* totals, unsigned* tickets) {
    int value = values[global_id()];
    atomicAdd(&totals->wide_sum, (unsigned long long)value << 24);
    atomicAdd(&totals->double_sum, value * 0.25);
    atomicAdd(&totals->float_sum, float(value));
    atomicMin(&totals->least, value - 500);
    atomicMax(&totals->greatest, value - 500);
    atomicOr(&totals->any, value * 6);
    atomicAnd(&totals->all, value | 0x5000);
    atomicXor(&totals->parity, value);
    tickets[global_id()] = atomicAdd(&totals->tickets, 1);
    for (unsigned guess = 0, seen; (seen = atomicCAS(&totals->swapped_sum, guess, guess + value)) != guess;) guess = seen;
}

CASE(atomics) {
    const unsigned count = 768;
    auto values = random_below<int>(count, 1000);
    Totals want = {0, 0, 0, 0, 0, 0, ~0u, 0, 0, 0};
    DeviceArray<int> device_values(values);
    DeviceArray<Totals> totals(std::vector<Totals>{want});
    DeviceArray<unsigned> tickets(count);
    atomics<<<count / 64, 64>>>(device_values.data, totals.data, tickets.data);
    for (int value : values) {
        want.wide_sum += (unsigned long long)value << 24;
        want.double_sum += value * 0.25;
        want.float_sum += value;
        want.least = std::min(want.least, value - 500);
        want.greatest = std::max(want.greatest, value - 500);
        want.any |= value * 6;
        want.all &= value | 0x5000;
        want.parity ^= value;
        want.tickets++;
        want.swapped_sum += value;
    }
    auto fields = [](const Totals& t) {
        return std::vector<long double>{(long double)t.wide_sum, t.double_sum, t.float_sum, 1.0 * t.least,
                                        1.0 * t.greatest, 1.0 * t.any, 1.0 * t.all, 1.0 * t.parity,
                                        1.0 * t.tickets, 1.0 * t.swapped_sum};
    };
    CHECK_SAME(fields(totals.read()[0]), fields(want));
    std::vector<unsigned> drawn = tickets.read(), each_once(count);
    std::sort(drawn.begin(), drawn.end());
    std::iota(each_once.begin(), each_once.end(), 0);
    CHECK_SAME(drawn, each_once);
}

// A wave runs in lockstep, so its lanes see each other's stores without s_barrier. The builtin
// only keeps the compiler from reordering.
__global__ void lds_exchange(unsigned* values, int rounds) {
    __shared__ unsigned slots[128];
    unsigned i = threadIdx.x, value = values[i];
    for (int round = 0; round < rounds; round++) {
        slots[i] = value;
        __builtin_amdgcn_wave_barrier();
        value = 3 * value + slots[i ^ (warpSize - 1 - round)];
        __builtin_amdgcn_wave_barrier();
    }
    values[i] = value;
}

CASE(lds_exchange_without_a_barrier) {
    const unsigned lanes = wave_size(), rounds = 20;
    auto want = random_below<unsigned>(128, 1000);
    DeviceArray<unsigned> values(want);
    lds_exchange<<<1, 128>>>(values.data, rounds);
    for (unsigned round = 0; round < rounds; round++) {
        auto slots = want;
        for (unsigned i = 0; i < 128; i++) want[i] = 3 * slots[i] + slots[i ^ (lanes - 1 - round)];
    }
    CHECK_SAME(values.read(), want);
}

__global__ void reverse_ids_in_block(unsigned* ids) {
    extern __shared__ unsigned staged[];
    unsigned size = blockDim.x * blockDim.y * blockDim.z;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    staged[thread] = threadIdx.x | threadIdx.y << 4 | threadIdx.z << 8 | blockIdx.x << 12 | blockIdx.y << 16 | blockIdx.z << 20;
    __syncthreads();
    ids[block * size + thread] = staged[size - 1 - thread];
}

CASE(three_dimensions_and_dynamic_lds) {
    std::vector<unsigned> want;
    for (unsigned block = 0; block < 2 * 3 * 4; block++)
        for (int thread = 7 * 5 * 3 - 1; thread >= 0; thread--)
            want.push_back(thread % 7 | thread / 7 % 5 << 4 | thread / 35 << 8 | block % 2 << 12 | block / 2 % 3 << 16 | block / 6 << 20);
    DeviceArray<unsigned> ids(want.size());
    reverse_ids_in_block<<<dim3(2, 3, 4), dim3(7, 5, 3), 7 * 5 * 3 * sizeof(unsigned)>>>(ids.data);
    CHECK_SAME(ids.read(), want);
}

// Each of two workgroups stores to its flag and then loads the other's. Sequential consistency
// forbids that both load 0, which x86's store buffer allows unless the emulator fences.
__global__ void store_buffering(unsigned* flags, unsigned* seen, unsigned* arrived, unsigned rounds) {
    unsigned me = blockIdx.x, other = 1 - me;
    for (unsigned round = 0; round < rounds; round++) {
        // Keeping in step makes the race likely. The wait is bounded, since the host may be busy.
        __hip_atomic_store(&arrived[32 * me], round, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
        for (int poll = 0; poll < 30; poll++)
            if (__hip_atomic_load(&arrived[32 * other], __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) >= round) break;
        __hip_atomic_store(&flags[me * rounds + round], 1, __ATOMIC_SEQ_CST, __HIP_MEMORY_SCOPE_AGENT);
        seen[me * rounds + round] = __hip_atomic_load(&flags[other * rounds + round], __ATOMIC_SEQ_CST, __HIP_MEMORY_SCOPE_AGENT);
    }
}

CASE(store_buffering) {
    const unsigned rounds = 20000;
    DeviceArray<unsigned> flags(2 * rounds), seen(2 * rounds), arrived(64);
    store_buffering<<<2, 1>>>(flags.data, seen.data, arrived.data, rounds);
    auto loaded = seen.read();
    for (unsigned round = 0; round < rounds; round++)
        CHECK(loaded[round] == 1 || loaded[rounds + round] == 1, "both loaded 0 in round %u", round);
}

// Workgroups keep changing one word that all their lanes read. A compiler takes a load from a uniform
// address for uniform, so every lane of a wave must see the same value, and none may see half a store.
__global__ void one_changing_word(uint64_t* word, unsigned* histories, unsigned* torn, unsigned rounds) {
    uint64_t* hidden = word;
    asm volatile("" : "+v"(hidden));
    unsigned history = 0, differences = 0;
    for (unsigned round = 0; round < rounds; round++) {
        uint64_t next = (2 * round + blockIdx.x) * 0x100000001;
        if (threadIdx.x == 0) __hip_atomic_store(word, next, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
        for (uint64_t* from : {word, hidden}) {
            uint64_t seen = __hip_atomic_load(from, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
            asm volatile("" : "+v"(seen));
            history = 31 * history + unsigned(seen);
            differences |= unsigned(seen) ^ unsigned(seen >> 32);
        }
    }
    histories[blockIdx.x * blockDim.x + threadIdx.x] = history;
    if (differences) *torn = 1;
}

CASE(one_changing_word) {
    for (unsigned lanes : {24, 32, 64}) {
        DeviceArray<uint64_t> word(1);
        DeviceArray<unsigned> histories(2 * lanes), torn(1);
        one_changing_word<<<2, lanes>>>(word.data, histories.data, torn.data, 20000);
        CHECK(torn.read()[0] == 0, "a load of %u lanes was torn", lanes);
        auto seen = histories.read();
        for (unsigned i = 0; i < 2 * lanes; i++)
            CHECK(seen[i] == seen[i - i % lanes % 32], "lane %u of %u saw other values", i % lanes, lanes);
    }
}
