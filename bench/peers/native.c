// The benchmark kernels as one would write them for a CPU: vectorised by hand, with enough
// independent chains to hide latency. They give the same bits as the GPU kernels.
// NATIVE_THREADS says how many threads share a launch.
#include "harness.h"

#include <pthread.h>
#include <time.h>

// The columns of sgemm's tile, in vectors, fill the register file.
#ifdef __AVX512F__
enum { LANES = 16, TILE_COLUMNS = 4 };
#else
enum { LANES = 8, TILE_COLUMNS = 2 };
#endif

typedef float Floats __attribute__((ext_vector_type(LANES)));
typedef uint32_t Words __attribute__((ext_vector_type(LANES)));
#define FMA __builtin_elementwise_fma
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

static size_t threads = 1;
static _Thread_local size_t thread;

// Steps through this thread's part of a count.
#define SHARED(i, count, step)                                                                     \
  for (size_t i = (count) / threads * thread, end = i + (count) / threads; i < end; i += (step))

static Words lane_ids(void) {
  Words ids;
  UNROLLED(lane, LANES) ids[lane] = lane;
  return ids;
}

static void saxpy(const Argument *args) {
  Floats *restrict y = args[0].buffer, *restrict x = args[1].buffer, a = args[2].f32;
  SHARED(i, args[0].bytes / sizeof *y, 1)
    y[i] = FMA(a, x[i], y[i]);
}

static void fma_chain(const Argument *args) {
  enum { WAYS = LANES / 8 };
  Floats *out = args[0].buffer, *in = args[1].buffer, m = args[2].f32;
  SHARED(i, args[0].bytes / sizeof *out, WAYS) {
    Floats c[WAYS], a[WAYS][8];
    UNROLLED(w, WAYS) {
      c[w] = in[i + w];
      UNROLLED(j, 8) a[w][j] = c[w] + (float)j;
    }
    for (uint32_t k = 0; k < args[3].u32; k++)
      UNROLLED(u, 4) UNROLLED(w, WAYS) UNROLLED(j, 8) a[w][j] = FMA(a[w][j], m, c[w]);
    UNROLLED(w, WAYS) {
      Floats *s = a[w];
      out[i + w] = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
    }
  }
}

// A point that has left the circle never comes back, so it may iterate on uncounted.
static void mandelbrot(const Argument *args) {
  enum { ROWS = 4 };
  typedef _Bool Mask __attribute__((ext_vector_type(LANES)));
  Words *out = args[0].buffer;
  uint32_t width = args[1].u32, limit = args[3].u32;
  Floats step = args[2].f32;
  SHARED(y, width, ROWS)
    for (uint32_t x = 0; x < width; x += LANES) {
      Floats cr = FMA(__builtin_convertvector(lane_ids() + x, Floats), step, (Floats)-2.0f);
      Floats ci[ROWS], zr[ROWS] = {}, zi[ROWS] = {};
      Words n[ROWS] = {};
      UNROLLED(r, ROWS) ci[r] = FMA((Floats)(float)(y + r), step, (Floats)-1.25f);
      for (uint32_t k = 0; k < limit; k++) {
        Mask any = 0;
        UNROLLED(r, ROWS) {
          Floats square = zi[r] * zi[r], t = FMA(zr[r], zr[r], cr - square);
          __auto_type inside = FMA(zr[r], zr[r], square) <= 4.0f;
          n[r] = inside ? n[r] + 1 : n[r];
          any |= __builtin_convertvector(inside, Mask);
          zi[r] = FMA(zr[r] + zr[r], zi[r], ci[r]);
          zr[r] = t;
        }
        if (!__builtin_reduce_or(any))
          break;
      }
      UNROLLED(r, ROWS) out[((y + r) * width + x) / LANES] = n[r];
    }
}

// Packs a panel of b, then keeps a tile of c in registers.
static void sgemm(const Argument *args) {
  enum { TILE_ROWS = 4, MAX_SIZE = 2048 };
  static _Thread_local Floats panel[MAX_SIZE][TILE_COLUMNS];
  Floats *c = args[0].buffer, *b = args[2].buffer;
  const float *a = args[1].buffer;
  size_t n = args[3].u32, stride = n / LANES;
  if (n > MAX_SIZE)
    errx(1, "sgemm takes sizes up to %d", MAX_SIZE);
  SHARED(column, stride, TILE_COLUMNS) {
    for (size_t k = 0; k < n; k++)
      UNROLLED(j, TILE_COLUMNS) panel[k][j] = b[k * stride + column + j];
    for (size_t row = 0; row < n; row += TILE_ROWS) {
      Floats sum[TILE_ROWS][TILE_COLUMNS] = {};
      for (size_t k = 0; k < n; k++)
        UNROLLED(i, TILE_ROWS) UNROLLED(j, TILE_COLUMNS)
          sum[i][j] = FMA((Floats)a[(row + i) * n + k], panel[k][j], sum[i][j]);
      UNROLLED(i, TILE_ROWS) UNROLLED(j, TILE_COLUMNS)
        c[(row + i) * stride + column + j] = sum[i][j];
    }
  }
}

// Scalar increments beat gathers and scatters. Several tables keep them independent.
static void histogram(const Argument *args) {
  enum { TABLES = 8 };
  uint32_t *bins = args[0].buffer, counts[TABLES][256] = {};
  const uint32_t *in = args[1].buffer;
  SHARED(i, args[1].bytes / 4, TABLES / 4)
    UNROLLED(t, TABLES) counts[t][in[i + t / 4] >> (t % 4 * 8) & 255]++;
  for (int bin = 0; bin < 256; bin++) {
    uint32_t sum = 0;
    UNROLLED(t, TABLES) sum += counts[t][bin];
    __atomic_fetch_add(&bins[bin], sum, __ATOMIC_RELAXED);
  }
}

static void int_hash(const Argument *args) {
  enum { WAYS = 8 };
  Words *out = args[0].buffer, *in = args[1].buffer;
  SHARED(i, args[0].bytes / sizeof *out, WAYS) {
    Words h[WAYS], id[WAYS];
    UNROLLED(w, WAYS) h[w] = in[i + w], id[w] = lane_ids() + (uint32_t)(i + w) * LANES;
    for (uint32_t k = 0; k < args[2].u32; k++)
      UNROLLED(w, WAYS) {
        Words v = (h[w] ^ h[w] >> 15) * 0x6b43a9b5u;
        v = (v << 13 | v >> 19) + (id[w] ^ k);
        h[w] = (v ^ v >> 11) * 0x3d4d51cbu;
      }
    UNROLLED(w, WAYS) out[i + w] = h[w];
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static Launch launch;
static void (*kernel)(const Argument *);

// Threads spin, which is the best case for their scaling.
static void meet(size_t time) {
  static _Atomic size_t arrived;
  for (arrived++; arrived < (time + 1) * threads;)
    __builtin_ia32_pause();
}

static void *work(void *index) {
  thread = (size_t)index;
  for (int i = 0; i < launch.repeat; i++) {
    meet(2 * i);
    double start = now();
    kernel(launch.arguments);
    meet(2 * i + 1);
    if (thread == 0)
      printf("%.9f\n", now() - start);
  }
  return NULL;
}

int main(int argc, char **argv) {
#define KERNEL(name) {#name, name}
  static const struct {
    const char *name;
    void (*run)(const Argument *);
  } kernels[] = {KERNEL(saxpy), KERNEL(fma_chain), KERNEL(mandelbrot),
                 KERNEL(sgemm), KERNEL(histogram), KERNEL(int_hash)};
  launch = parse_launch(argc, argv);
  for (size_t k = 0; k < sizeof kernels / sizeof *kernels; k++)
    if (!strcmp(kernels[k].name, launch.kernel))
      kernel = kernels[k].run;
  if (!kernel)
    errx(1, "there is no kernel %s", launch.kernel);
  threads = atoi(getenv("NATIVE_THREADS") ?: "1");
  for (size_t index = 1; index < threads; index++)
    if (pthread_create(&(pthread_t){0}, NULL, work, (void *)index))
      errx(1, "cannot start a thread");
  work(0);
  save_outputs(&launch);
}
