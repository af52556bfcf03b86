// Double precision: the logistic map, with a division every round.
#include "portable.h"

KERNEL(256, 1) logistic(__global double *restrict out, __global const float *restrict in,
                        uint rounds) {
  uint i = GROUP_X * 256 + LOCAL_X;
  double x = in[i], sum = 0.0;
  for (uint k = 0; k < rounds; k++) {
    x = 3.9 * x * (1.0 - x);
    sum += x / (1.0 + x);
  }
  out[i] = sum;
}
