// Correctly rounded division: Newton's iteration for a cube root.
#include "portable.h"

KERNEL(256, 1) newton(__global float *restrict out, __global const float *restrict in, uint steps) {
  uint i = GROUP_X * 256 + LOCAL_X;
  float cube = in[i] + 1.0f, root = cube;
  for (uint k = 0; k < steps; k++)
    root = (2.0f * root + cube / (root * root)) / 3.0f;
  out[i] = root;
}
