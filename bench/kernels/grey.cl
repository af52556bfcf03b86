// Bytes at a stride of three in, bytes out.
#include "portable.h"

KERNEL(256, 1) grey(__global uchar *restrict out, __global const uchar *restrict rgb) {
  uint i = GROUP_X * 256 + LOCAL_X;
  out[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}
