// Scratch: a private array that each lane indexes in its own way.
#include "portable.h"

KERNEL(256, 1) shuffle_deck(__global uint *restrict out, __global const uint *restrict in) {
  uint i = GROUP_X * 256 + LOCAL_X, random = in[i], deck[96], hash = 0;
  for (uint k = 0; k < 96; k++)
    deck[k] = k;
  for (uint k = 95; k > 0; k--) {
    random = random * 1664525u + 1013904223u;
    uint other = (random >> 16) * k >> 16, card = deck[other];
    deck[other] = deck[k];
    hash = hash * 31 + card;
  }
  out[i] = hash;
}
