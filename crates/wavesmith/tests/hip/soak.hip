// Long and abrupt uses of the driver.
#include <dirent.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "check.h"

constexpr int THREADS = 4, ROUNDS = 10;

__global__ void mark(unsigned* words, unsigned stride, unsigned value) {
    words[threadIdx.x * stride] = value + threadIdx.x;
}

__global__ void spin(int* has_started) {
    for (;;) __atomic_store_n(has_started, 1, __ATOMIC_SEQ_CST);
}

static void allocate_and_launch(hipStream_t stream, unsigned first, unsigned count) {
    for (unsigned number = first; number < first + count; number++) {
        // The runtime keeps small blocks in a pool, and takes large ones from the driver.
        const unsigned stride = 1u << (number * 7 % 16);
        const bool is_pinned = number % 5 == 0;
        const size_t bytes = 64 * stride * sizeof(unsigned);
        unsigned *words, last = 0;
        HIP(is_pinned ? hipHostMalloc((void**)&words, bytes, 0) : hipMalloc((void**)&words, bytes));
        mark<<<1, 64, 0, stream>>>(words, stride, number);
        HIP(hipMemcpyAsync(&last, words + 63 * stride, sizeof last, hipMemcpyDefault, stream));
        HIP(hipStreamSynchronize(stream));
        CHECK(last == number + 63, "launch %u gave %u", number, last);
        HIP(is_pinned ? hipHostFree(words) : hipFree(words));
    }
}

static void fork_and_wait(bool executes) {
    const pid_t child = fork();
    if (child == 0) {
        if (executes) execlp("true", "true", nullptr);
        _exit(executes);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "a child ended with %d", status);
}

static int entries(const char* path) {
    DIR* folder = opendir(path);
    int count = -2;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static long resident_kib() {
    long pages = 0;
    FILE* file = fopen("/proc/self/statm", "r");
    CHECK(fscanf(file, "%*d %ld", &pages) == 1, "statm");
    fclose(file);
    return pages * 4;
}

static int mappings() {
    FILE* file = fopen("/proc/self/maps", "r");
    int lines = 0;
    for (int byte; (byte = getc(file)) != EOF;) lines += byte == '\n';
    fclose(file);
    return lines;
}

CASE(spinning) {
    int* has_started;
    HIP(hipHostMalloc(&has_started, sizeof(int)));
    *has_started = 0;
    spin<<<4, 64>>>(has_started);
    while (!__atomic_load_n(has_started, __ATOMIC_ACQUIRE)) usleep(100);
    puts("spinning");
    fflush(stdout);
    HIP(hipDeviceSynchronize());
}

// Threads allocate, launch, check and free, while the process forks. After each tenth of $LAUNCHES
// it prints their number, and the process's KiB of memory, threads, descriptors and mappings.
CASE(churn) {
    const unsigned each = atoi(getenv("LAUNCHES")) / THREADS / ROUNDS;
    setlinebuf(stdout);
    hipStream_t streams[THREADS];
    for (auto& stream : streams) HIP(hipStreamCreate(&stream));
    for (unsigned round = 0; round < ROUNDS; round++) {
        std::vector<std::thread> threads;
        for (unsigned index = 0; index < THREADS; index++)
            threads.emplace_back(allocate_and_launch, streams[index], (round * THREADS + index) * each, each);
        for (int count = 0; count < 4; count++) fork_and_wait(count % 2);
        for (auto& thread : threads) thread.join();
        printf("%u %ld %d %d %d\n", (round + 1) * THREADS * each, resident_kib(), entries("/proc/self/task"),
               entries("/proc/self/fd"), mappings());
    }
}
