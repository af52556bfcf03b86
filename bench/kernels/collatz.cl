// 64-bit integers in a loop whose length differs widely between lanes.
#include "portable.h"

KERNEL(256, 1) collatz(__global uint *restrict out) {
  uint i = GROUP_X * 256 + LOCAL_X, steps = 0;
  for (ulong n = i + 1; n != 1; steps++)
    n = n & 1 ? 3 * n + 1 : n / 2;
  out[i] = steps;
}
