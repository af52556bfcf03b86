// Needs no ROCm. NAME names the kernel, so that a program can hold several bundles.
#include <stddef.h>

struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, size_t, struct Stream *);

typedef unsigned pair __attribute__((vector_size(8)));

// Each lane adds two dwords of LDS, which it reads at an address that is not aligned.
extern "C" __attribute__((global)) void NAME(unsigned *out) {
#ifdef __gfx1250__
    __attribute__((shared)) unsigned char bytes[64];
    unsigned lane = __builtin_amdgcn_workitem_id_x();
    bytes[lane] = lane, bytes[lane + 32] = lane + 32;
    pair both;
    asm volatile("ds_load_2addr_b32 %0, %1 offset1:2\ns_wait_dscnt 0"
                 : "=v"(both) : "v"((unsigned)(size_t)bytes + lane) : "memory");
    out[lane] = both[0] + both[1];
#endif
}
