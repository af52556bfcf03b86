// A matrix of 4-bit weights times a vector. A workgroup takes a row, and sums it through LDS.
#include "portable.h"

KERNEL(64, 1) quantised_dot(__global float *restrict out, __global const uint *restrict weights,
                            __global const float *restrict x, uint words) {
  __local float sums[64];
  float sum = 0.0f;
  for (uint at = LOCAL_X; at < words; at += 64) {
    uint packed = weights[GROUP_X * words + at];
    for (uint j = 0; j < 8; j++)
      sum = FMA((float)((int)(packed >> 4 * j & 15) - 8), x[at * 8 + j], sum);
  }
  sums[LOCAL_X] = sum;
  for (uint half_size = 32; half_size > 0; half_size /= 2) {
    BARRIER();
    if (LOCAL_X < half_size)
      sums[LOCAL_X] += sums[LOCAL_X + half_size];
  }
  if (LOCAL_X == 0)
    out[GROUP_X] = sums[0];
}
