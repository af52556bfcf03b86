// Many barriers, with ever fewer lanes at work: a tree sum in LDS.
#include "portable.h"

KERNEL(256, 1) reduce(__global float *restrict out, __global const float *restrict in) {
  __local float sums[256];
  uint l = LOCAL_X, i = GROUP_X * 512 + l;
  sums[l] = in[i] + in[i + 256];
  BARRIER();
  for (uint step = 128; step > 0; step /= 2) {
    if (l < step)
      sums[l] += sums[l + step];
    BARRIER();
  }
  if (l == 0)
    out[GROUP_X] = sums[0];
}
