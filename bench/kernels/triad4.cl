// Sixteen bytes a lane, in a grid-stride loop.
#include "portable.h"

KERNEL(256, 1) triad4(__global float4 *restrict out, __global const float4 *restrict a,
                      __global const float4 *restrict b, uint count, uint stride) {
  for (uint i = GROUP_X * 256 + LOCAL_X; i < count; i += stride)
    out[i] = a[i] + 1.5f * b[i];
}
