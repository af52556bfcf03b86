// Many live registers: each lane holds a 4 x 4 tile of the product.
#include "portable.h"

KERNEL(16, 16) sgemm4x4(__global float4 *restrict c, __global const float4 *restrict a_transposed,
                        __global const float4 *restrict b, uint n) {
  __local float4 ta[16][16], tb[16][16];
  uint x = LOCAL_X, y = LOCAL_Y, width = n / 4;
  float4 sums[4] = {0.0f, 0.0f, 0.0f, 0.0f};
  for (uint t = 0; t < n; t += 16) {
    ta[y][x] = a_transposed[(t + y) * width + GROUP_Y * 16 + x];
    tb[y][x] = b[(t + y) * width + GROUP_X * 16 + x];
    BARRIER();
    for (uint k = 0; k < 16; k++) {
      float4 left = ta[k][y], right = tb[k][x];
      for (uint r = 0; r < 4; r++)
        for (uint s = 0; s < 4; s++)
          sums[r][s] = FMA(left[r], right[s], sums[r][s]);
    }
    BARRIER();
  }
  for (uint r = 0; r < 4; r++)
    c[((GROUP_Y * 16 + y) * 4 + r) * width + GROUP_X * 16 + x] = sums[r];
}
