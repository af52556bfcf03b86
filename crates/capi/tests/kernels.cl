// Leaves a running sum of each workgroup's values, with state in registers, LDS and scratch.
kernel void scan(global uint *values, uint rotation) {
  local uint sums[128];
  volatile uint kept[4];
  uint l = __builtin_amdgcn_workitem_id_x(), i = __builtin_amdgcn_workgroup_id_x() * 128 + l;
  kept[rotation % 4] = values[i];
  uint sum = kept[rotation % 4];
#pragma nounroll
  for (uint step = 1; step < 128; step *= 2) {
    sums[l] = sum;
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    __builtin_amdgcn_s_barrier();
    sum += l >= step ? sums[l - step] : 0;
    __builtin_amdgcn_s_sleep(1);
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  }
  values[i] = sum + kept[rotation % 4];
}
