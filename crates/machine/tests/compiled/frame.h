// What surrounds generated programs: as OpenCL C each is a kernel, and as C they are one command.

typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned u32;
typedef int i32;
typedef unsigned long u64;
typedef long i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
typedef u8 u8x4 __attribute__((ext_vector_type(4)));
typedef u16 u16x2 __attribute__((ext_vector_type(2)));
typedef i16 i16x2 __attribute__((ext_vector_type(2)));
typedef f16 f16x2 __attribute__((ext_vector_type(2)));
typedef f32 f32x2 __attribute__((ext_vector_type(2)));
typedef u32 u32x8 __attribute__((ext_vector_type(8)));

#define GROUP 128
#define INPUTS 16
#define OUTPUTS 64
#define INLINE static inline __attribute__((always_inline))
#define CALLED static __attribute__((noinline))

#ifdef __AMDGCN__
#define GLOBAL __global
#define LOCAL __local
#define fma_f16 __builtin_fmaf16
#define ldexp_f16 __builtin_ldexpf16
#else
#define GLOBAL
#define LOCAL
#define fma_f16(a, b, c) (f16) __builtin_fma(a, b, c)
#define ldexp_f16(a, b) (f16) __builtin_ldexp(a, b)
#endif
#define fma_f32 __builtin_fmaf
#define fma_f64 __builtin_fma
#define ldexp_f32 __builtin_ldexpf
#define ldexp_f64 __builtin_ldexp

// Hosts differ in the NaNs that they make, so there is only one wherever its bits could show.
#define FLOAT(T, BITS, INFINITY, NAN)                                              \
  INLINE BITS bits_##T(T x) { return x != x ? NAN : __builtin_bit_cast(BITS, x); } \
  INLINE T from_bits_##T(BITS x) {                                                 \
    if ((BITS)(x << 1) > INFINITY << 1) x = NAN;                                   \
    return __builtin_bit_cast(T, x);                                               \
  }
FLOAT(f16, u16, 0x7c00u, 0x7e00u)
FLOAT(f32, u32, 0x7f800000u, 0x7fc00000u)
FLOAT(f64, u64, 0x7ff0000000000000ul, 0x7ff8000000000000ul)

// Clang 22 narrows a product with `v_fma_mixlo_f16 a, b, 0`, and so turns -0 into +0.
#define NARROW INLINE __attribute__((overloadable)) f16 to_f16
NARROW(f32 x) { return x == 0 ? __builtin_bit_cast(f16, (u16)(bits_f32(x) >> 16)) : (f16)x; }
NARROW(f16 x) { return x; }
NARROW(f64 x) { return x; }
INLINE f16x2 to_f16x2(f32x2 x) { return (f16x2){to_f16(x.x), to_f16(x.y)}; }
#define to_f32x2

// What a work-item can reach. `in` and `out` are its own rows; the others are the workgroup's.
typedef struct {
  u32 id;
  GLOBAL const u64 *uniform, *in;
  GLOBAL u64 *out, *totals;
  LOCAL u64 *exchange, *counters;
} Place;
#define PLACE {id, in, in + id * INPUTS, out + id * OUTPUTS, out + GROUP * OUTPUTS, exchange, counters}

#define RELAXED(operation, pointer, value) __atomic_fetch_##operation(pointer, value, __ATOMIC_RELAXED)

#ifdef __AMDGCN__

static void synchronise(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

#define PROGRAM(n)                                                         \
  __kernel void program##n(__global const u64 *in, __global u64 *out) {    \
    __local u64 exchange[GROUP], counters[GROUP];                          \
    u32 id = __builtin_amdgcn_workitem_id_x();                             \
    Place p = PLACE;                                                       \
    State##n s;                                                            \
    first##n(&s, p), synchronise();                                        \
    second##n(&s, p), synchronise();                                       \
    last##n(&s, p);                                                        \
  }

#else

#include <stdio.h>
#include <stdlib.h>

// The programs run in the order of their definitions, each on its own part of the two streams.
#define PROGRAM(n)                                                                           \
  __attribute__((constructor)) static void program##n(void) {                                \
    static u64 in[GROUP * INPUTS], out[(GROUP + 1) * OUTPUTS];                               \
    static u64 exchange[GROUP], counters[GROUP];                                             \
    static State##n states[GROUP];                                                           \
    void (*const phases[])(State##n *, Place) = {first##n, second##n, last##n};              \
    if (fread(in, sizeof in, 1, stdin) != 1) exit(1);                                        \
    for (int phase = 0; phase < 3; phase++)                                                  \
      for (u32 id = 0; id < GROUP; id++) phases[phase](&states[id], (Place)PLACE);           \
    if (fwrite(out, sizeof out, 1, stdout) != 1) exit(1);                                    \
  }

int main(void) {}

#endif
