// Prints the GFLOP/s of one core's f32 multiply-add units. Build it with -O2 -march=native.
#include <stdio.h>
#include <time.h>

#ifdef __AVX512F__
typedef float vector __attribute__((vector_size(64)));
#else
typedef float vector __attribute__((vector_size(32)));
#endif

// Enough chains to fill two units, and few enough for AVX2's registers.
enum { CHAINS = 12, STEPS = 1 << 20, TURNS = 30 };

static volatile vector seed;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

int main(void) {
    double best = 1e9;
    for (int turn = 0; turn < TURNS; turn++) {
        double start = seconds();
        vector factor = seed, sums[CHAINS];
#pragma GCC unroll 12
        for (int chain = 0; chain < CHAINS; chain++) sums[chain] = seed;
        for (int step = 0; step < STEPS; step++)
#pragma GCC unroll 12
            for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * factor + factor;
#pragma GCC unroll 12
        for (int chain = 0; chain < CHAINS; chain++) seed = sums[chain];
        double taken = seconds() - start;
        if (taken < best) best = taken;
    }
    printf("%.1f\n", 2.0 * CHAINS * STEPS * sizeof(vector) / sizeof(float) / best / 1e9);
}
