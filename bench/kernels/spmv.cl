// Gathers in a loop whose length differs by lane: a sparse matrix times a vector.
#include "portable.h"

KERNEL(256, 1) spmv(__global float *restrict out, __global const uint *restrict columns,
                    __global const float *restrict values, uint rows) {
  uint row = GROUP_X * 256 + LOCAL_X, length = 8 + columns[row] % 24;
  float sum = 0.0f;
  for (uint k = 0; k < length; k++)
    sum = FMA(values[k * rows + row], values[columns[k * rows + row] & (rows - 1)], sum);
  out[row] = sum;
}
