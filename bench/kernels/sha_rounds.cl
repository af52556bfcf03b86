// Rotations and three-input logic: the rounds of SHA-256 over a rolling message.
#include "portable.h"

#define TURN(x, n) ((x) >> (n) | (x) << (32 - (n)))

KERNEL(256, 1) sha_rounds(__global uint *restrict out, __global const uint *restrict in, uint rounds) {
  uint i = GROUP_X * 256 + LOCAL_X, w = in[i];
  uint a = w, b = i, c = ~w, d = 3, e = w + i, f = 5, g = 6, h = 7;
  for (uint k = 0; k < rounds; k++) {
    w += (TURN(w, 7) ^ TURN(w, 18) ^ w >> 3) + k;
    uint t = h + (TURN(e, 6) ^ TURN(e, 11) ^ TURN(e, 25)) + ((e & f) ^ (~e & g)) + w;
    uint u = (TURN(a, 2) ^ TURN(a, 13) ^ TURN(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    h = g, g = f, f = e, e = d + t, d = c, c = b, b = a, a = t + u;
  }
  out[i] = a ^ e;
}
