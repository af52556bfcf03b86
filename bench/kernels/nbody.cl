// Correctly rounded square roots and divisions, with uniform loads.
#include "portable.h"

KERNEL(256, 1) nbody(__global float4 *restrict out, __global const float4 *restrict bodies,
                     uint count) {
  uint i = GROUP_X * 256 + LOCAL_X;
  float4 self = bodies[i], force = 0.0f;
  for (uint j = 0; j < count; j++) {
    float4 other = bodies[j];
    float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
    float square = FMA(dx, dx, FMA(dy, dy, FMA(dz, dz, 0.01f)));
    float pull = other.w / (square * SQRT(square));
    force = (float4)(FMA(dx, pull, force.x), FMA(dy, pull, force.y), FMA(dz, pull, force.z), 0.0f);
  }
  out[i] = force;
}
