// A 5 x 5 filter with clamped edges.
#include "portable.h"

KERNEL(16, 16) convolve(__global float *restrict out, __global const float *restrict in,
                        __global const float *restrict weights, int n) {
  int x = GROUP_X * 16 + LOCAL_X, y = GROUP_Y * 16 + LOCAL_Y;
  float sum = 0.0f;
  for (int dy = 0; dy < 5; dy++) {
    for (int dx = 0; dx < 5; dx++) {
      int u = x + dx < n ? x + dx : n - 1, v = y + dy < n ? y + dy : n - 1;
      sum = FMA(in[v * n + u], weights[dy * 5 + dx], sum);
    }
  }
  out[y * n + x] = sum;
}
