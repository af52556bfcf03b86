// 64-bit products and remainders.
#include "portable.h"

KERNEL(256, 1) modpow(__global uint *restrict out, __global const uint *restrict in,
                      uint exponent) {
  uint i = GROUP_X * 256 + LOCAL_X;
  ulong base = in[i], power = 1;
  for (; exponent != 0; exponent /= 2) {
    if (exponent & 1)
      power = power * base % 4294967291ul;
    base = base * base % 4294967291ul;
  }
  out[i] = power;
}
