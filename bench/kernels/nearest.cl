// The assignment step of k-means, with the centres read by every lane alike.
#include "portable.h"

KERNEL(256, 1) nearest(__global uint *restrict out, __global const float *restrict points,
                       __global const float *restrict centres, uint count) {
  uint i = GROUP_X * 256 + LOCAL_X, choice = 0;
  float least = 1e30f;
  for (uint c = 0; c < count; c++) {
    float distance = 0.0f;
    for (uint axis = 0; axis < 8; axis++) {
      float difference = points[i * 8 + axis] - centres[c * 8 + axis];
      distance = FMA(difference, difference, distance);
    }
    if (distance < least)
      least = distance, choice = c;
  }
  out[i] = choice;
}
