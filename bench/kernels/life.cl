// Byte loads and stores: a step of Conway's game on a torus whose side is a power of two.
#include "portable.h"

KERNEL(64, 4) life(__global uchar *restrict out, __global const uchar *restrict in, uint n) {
  uint x = GROUP_X * 64 + LOCAL_X, y = GROUP_Y * 4 + LOCAL_Y, alive = 0;
  for (int dy = -1; dy <= 1; dy++)
    for (int dx = -1; dx <= 1; dx++)
      alive += in[((y + dy) & (n - 1)) * n + ((x + dx) & (n - 1))] & 1;
  out[y * n + x] = alive == 3 || (alive == 4 && (in[y * n + x] & 1));
}
