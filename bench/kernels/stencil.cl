// Unaligned neighbours behind a bounds test: a five-point stencil.
#include "portable.h"

KERNEL(64, 4) stencil(__global float *restrict out, __global const float *restrict in, uint n) {
  uint x = GROUP_X * 64 + LOCAL_X, y = GROUP_Y * 4 + LOCAL_Y, i = y * n + x;
  if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
    out[i] = FMA(-4.0f, in[i], (in[i - 1] + in[i + 1]) + (in[i - n] + in[i + n]));
}
