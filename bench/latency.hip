// The cost of an empty launch, and of a GPU that is idle or being waited for.
#include <hip/hip_runtime.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <unistd.h>
#include <vector>

#define CHECK(call) ((call) == hipSuccess ? (void)0 : (std::fputs(#call " failed\n", stderr), _exit(1)))

__global__ void nothing() {}

__global__ void count(int rounds, unsigned *out) {
  unsigned x = threadIdx.x;
  for (int i = 0; i < rounds; i++)
    x = x * x + i;
  out[threadIdx.x] = x;
}

static double seconds(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

template <class Action> static double median_microseconds(int runs, Action action) {
  std::vector<double> times(runs);
  for (double &time : times) {
    double start = seconds(CLOCK_MONOTONIC);
    action();
    time = seconds(CLOCK_MONOTONIC) - start;
  }
  std::sort(times.begin(), times.end());
  return 1e6 * times[runs / 2];
}

template <class Action> static double percent_of_a_core(clockid_t clock, Action action) {
  double wall = seconds(CLOCK_MONOTONIC), used = seconds(clock);
  action();
  return 100 * (seconds(clock) - used) / (seconds(CLOCK_MONOTONIC) - wall);
}

int main() {
  unsigned *out;
  CHECK(hipMalloc(&out, 256));
  auto launch = [](int times) {
    for (int i = 0; i < times; i++)
      nothing<<<1, 64>>>();
    CHECK(hipDeviceSynchronize());
  };
  auto wait = [&] {
    count<<<1, 64>>>(100000000, out);
    CHECK(hipDeviceSynchronize());
  };
  std::printf("empty launch and synchronise: %.1f us\n", median_microseconds(5000, [&] { launch(1); }));
  std::printf("each of 1000 queued launches: %.2f us\n", median_microseconds(21, [&] { launch(1000); }) / 1000);
  std::printf("idle GPU: %.1f%% of a core\n", percent_of_a_core(CLOCK_PROCESS_CPUTIME_ID, [] { sleep(1); }));
  std::printf("waiting host thread: %.1f%% of a core\n", percent_of_a_core(CLOCK_THREAD_CPUTIME_ID, wait));
}
