// LDS with a padded tile: rows in, columns out.
#include "portable.h"

KERNEL(32, 8) transpose(__global float *restrict out, __global const float *restrict in, uint n) {
  __local float tile[32][33];
  uint x = LOCAL_X, y = LOCAL_Y;
  for (uint j = 0; j < 32; j += 8)
    tile[y + j][x] = in[(GROUP_Y * 32 + y + j) * n + GROUP_X * 32 + x];
  BARRIER();
  for (uint j = 0; j < 32; j += 8)
    out[(GROUP_X * 32 + y + j) * n + GROUP_Y * 32 + x] = tile[x][y + j];
}
