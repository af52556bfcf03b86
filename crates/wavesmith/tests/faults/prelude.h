#define T __builtin_amdgcn_workitem_id_x()
#define G __builtin_amdgcn_workgroup_id_x()
#define FENCE(order, scope) __builtin_amdgcn_fence(__ATOMIC_##order, scope)
#define BARRIER() \
    (FENCE(RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), FENCE(ACQUIRE, "workgroup"))
#define ADD(p, value, scope) \
    __scoped_atomic_fetch_add(p, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_##scope)
#define LOAD(p) __scoped_atomic_load_n(p, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)
#define STORE(p, value) __scoped_atomic_store_n(p, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)
// Keeps the compiler from reasoning about a value, or from moving an access across this point.
#define OPAQUE(x) __asm__ volatile("" : "+v"(x) : : "memory")
// Each buffer has 1024 ints; `in` counts from 1, and `n` is 1024.
#define KERNEL(name) kernel void name(global int *out, global int *in, int n)
