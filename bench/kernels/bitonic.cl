// A sorting network in LDS, whose pattern changes at every step.
#include "portable.h"

KERNEL(256, 1) bitonic(__global uint *restrict out, __global const uint *restrict in) {
  __local uint keys[512];
  uint l = LOCAL_X, base = GROUP_X * 512 + l;
  keys[l] = in[base];
  keys[l + 256] = in[base + 256];
  for (uint size = 2; size <= 512; size *= 2) {
    for (uint step = size / 2; step > 0; step /= 2) {
      BARRIER();
      uint at = 2 * l - (l & (step - 1)), a = keys[at], b = keys[at + step];
      if ((a > b) == ((at & size) == 0)) {
        keys[at] = b;
        keys[at + step] = a;
      }
    }
  }
  BARRIER();
  out[base] = keys[l];
  out[base + 256] = keys[l + 256];
}
