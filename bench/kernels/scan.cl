// A prefix sum within each workgroup.
#include "portable.h"

KERNEL(256, 1) scan(__global uint *restrict out, __global const uint *restrict in) {
  __local uint sums[256];
  uint l = LOCAL_X, i = GROUP_X * 256 + l, sum = in[i];
  for (uint step = 1; step < 256; step *= 2) {
    sums[l] = sum;
    BARRIER();
    if (l >= step)
      sum += sums[l - step];
    BARRIER();
  }
  out[i] = sum;
}
