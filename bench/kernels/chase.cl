// Dependent loads: each lane walks down a binary tree.
#include "portable.h"

KERNEL(256, 1) chase(__global uint *restrict out, __global const uint *restrict tree, uint nodes) {
  uint i = GROUP_X * 256 + LOCAL_X, key = i * 2654435761u, node = 1;
  while (node < nodes)
    node = 2 * node + (tree[node] < key);
  out[i] = node;
}
