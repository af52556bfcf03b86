// Kernels of four waves for gfx1250. Each gives wrong numbers or hangs unless its barriers work.

#define ITEM __builtin_amdgcn_workitem_id_x()
#define WAVE __builtin_amdgcn_readfirstlane(ITEM / 32)
#define ROUNDS 50
#define FENCE(scope) __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, scope)
#define ARGUMENTS __global const unsigned long *in, __global unsigned long *out
#define BARRIER __local __amdgpu_named_workgroup_barrier_t

static void synchronise(void) {
  FENCE("workgroup");
  __builtin_amdgcn_s_barrier();
  FENCE("workgroup");
}

// Each wave joins `mine`, which `members` signals complete.
static void join(BARRIER *mine, unsigned members) {
  __builtin_amdgcn_s_barrier_init(mine, members);
  __builtin_amdgcn_s_barrier_join(mine);
  synchronise();
}

static void signal(BARRIER *barrier) {
  FENCE("workgroup");
  __builtin_amdgcn_s_barrier_signal_var(barrier, 0);
}

static void wait(void) {
  __builtin_amdgcn_s_barrier_wait(1);
  FENCE("workgroup");
}

// The last two waves fill a buffer, and the first two empty it.
__kernel void pipeline(ARGUMENTS) {
  BARRIER full, empty;
  __local unsigned buffer[64];
  unsigned long sum = 0;
  if (WAVE < 2) __builtin_amdgcn_s_barrier_join(&full);
  else __builtin_amdgcn_s_barrier_join(&empty);
  __builtin_amdgcn_s_barrier_init(&full, 2);
  __builtin_amdgcn_s_barrier_init(&empty, 2);
  synchronise();
  for (unsigned round = 0; round < ROUNDS; round++)
    if (WAVE < 2) {
      wait();
      sum += buffer[63 - ITEM];
      signal(&empty);
    } else {
      buffer[ITEM - 64] = round * ITEM;
      signal(&full);
      wait();
    }
  out[__builtin_amdgcn_workgroup_id_x() * 128 + ITEM] = sum;
}

// Wave n takes part in n + 1 rounds, and notes how many members each had.
__kernel void leaving(ARGUMENTS) {
  BARRIER barrier;
  unsigned long members = 0;
  join(&barrier, 4);
  for (unsigned round = 0; round <= WAVE; round++) {
    signal(&barrier), wait();
    members = members << 4 | __builtin_amdgcn_s_get_named_barrier_state(&barrier) >> 4 & 15;
    signal(&barrier), wait();
  }
  __builtin_amdgcn_s_barrier_leave(0);
  out[__builtin_amdgcn_workgroup_id_x() * 128 + ITEM] = members;
}

// Wave 0 waits for a named barrier between its signal and its wait at the workgroup's, and the
// others signal the named one only after that.
__kernel void nested(ARGUMENTS) {
  BARRIER barrier;
  __local unsigned count;
  unsigned long sum = 0;
  count = 0;
  if (WAVE == 0) __builtin_amdgcn_s_barrier_join(&barrier);
  __builtin_amdgcn_s_barrier_init(&barrier, 3);
  synchronise();
  for (unsigned round = 0; round < ROUNDS; round++) {
    __builtin_amdgcn_s_barrier_signal(-1);
    if (WAVE == 0) wait(), sum += count;
    __builtin_amdgcn_s_barrier_wait(-1);
    if (WAVE != 0) __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED), signal(&barrier);
  }
  out[__builtin_amdgcn_workgroup_id_x() * 128 + ITEM] = sum;
}

// The first waves sleep until the last has written.
__kernel void sleeping(ARGUMENTS) {
  __local volatile unsigned value;
  value = 0;
  synchronise();
  if (WAVE == 3) {
    for (unsigned round = 0; round < 3; round++) __builtin_amdgcn_s_sleep(1);
    value = 7;
    __asm volatile("s_wakeup" ::: "memory");
  } else {
    __asm volatile("s_sleep 0x8000" ::: "memory");
  }
  out[__builtin_amdgcn_workgroup_id_x() * 128 + ITEM] = value;
}

__kernel void starved(ARGUMENTS) {
  BARRIER barrier;
  join(&barrier, 5);
  signal(&barrier), wait();
}

static void synchronise_cluster(void) {
  FENCE("cluster");
  __builtin_amdgcn_s_cluster_barrier();
  FENCE("cluster");
}

// In each round, a workgroup takes over the next one's value and adds one. The last workgroup of
// the cluster ends at once.
__kernel void rotating(ARGUMENTS) {
  unsigned member = __builtin_amdgcn_cluster_workgroup_id_x();
  unsigned others = __builtin_amdgcn_cluster_workgroup_max_id_x();
  __global unsigned long *first = out + __builtin_amdgcn_cluster_id_x() * (others + 1) * 128 + ITEM;
  if (member == others) return;
  unsigned long value = __builtin_amdgcn_cluster_id_x() * 1000 + member * 100;
  for (unsigned round = 0; round < ROUNDS; round++) {
    first[member * 128] = value;
    synchronise_cluster();
    value = first[(member + 1) % others * 128] + 1;
    synchronise_cluster();
  }
  first[member * 128] = value;
}

// All clusters but the last go round their barrier until that one has started.
__kernel void impatient(ARGUMENTS) {
  __global volatile unsigned long *seen = out + 128 * (__builtin_amdgcn_cluster_id_x() + 1);
  if (__builtin_amdgcn_cluster_id_x() == 2) *(__global volatile unsigned long *)out = 1;
  for (unsigned long is_done = 0; !is_done; synchronise_cluster()) {
    if (__builtin_amdgcn_cluster_workgroup_id_x() == 0 && ITEM == 0) *seen = *(__global volatile unsigned long *)out;
    synchronise_cluster();
    is_done = *seen;
  }
}

__kernel void unsignalled(ARGUMENTS) { __builtin_amdgcn_s_barrier_wait(-3); }
