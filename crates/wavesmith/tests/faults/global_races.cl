#include "prelude.h"

// case sum_without_an_atomic --grid 4 --block 64
KERNEL(sum_without_an_atomic) {
    if (T == 0)
        *out += in[G]; // bug, finds global-race
    ADD(out, in[G], DEVICE); // fix
}

// case stencil_in_place --grid 3 --block 32
KERNEL(stencil_in_place) {
    global int *to = in;
    to = out; // fix
    int i = G * 32 + T;
    int sum = in[i + 1]; // finds global-race
    to[i] = sum; // finds global-race
}

// case tiles_overlap --grid 2 --block 64
KERNEL(tiles_overlap) {
    int stride = 63;
    stride = 64; // fix
    out[G * stride + T] = T + 1; // finds global-race
}

// case waves_exchange_through_memory --grid 1 --block 128
KERNEL(waves_exchange_through_memory) {
    out[T] = T + 1; // finds global-race
    BARRIER(); // fix
    OPAQUE(n);
    int value = out[127 - T]; // finds global-race
    in[T] = value;
}

// case barrier_without_fences --grid 1 --block 128 on gfx1030 gfx1100 gfx1201
KERNEL(barrier_without_fences) {
    out[T] = T + 1; // finds global-race
    FENCE(RELEASE, "workgroup"); // fix
    __builtin_amdgcn_s_barrier();
    FENCE(ACQUIRE, "workgroup");
    int value = out[127 - T]; // finds global-race
    in[T] = value;
}

// case barrier_is_not_for_the_grid --grid 2 --block 64
KERNEL(barrier_is_not_for_the_grid) {
    int other = 1 - G;
    other = G; // fix
    out[G * 64 + T] = T + 1; // finds global-race
    BARRIER();
    int value = out[other * 64 + 63 - T]; // finds global-race
    in[G * 64 + T] = value;
}

// case flag_without_release --grid 2 --block 32
KERNEL(flag_without_release) {
    if (G == 0) {
        out[T] = T + 1; // finds global-race
        FENCE(RELEASE, "agent"); // fix
        OPAQUE(n);
        STORE(&out[512], 1);
    } else {
        while (LOAD(&out[512]) == 0) {}
        FENCE(ACQUIRE, "agent");
        int value = out[T]; // finds global-race
        in[T] = value;
    }
}

// case flag_without_acquire --grid 2 --block 32
KERNEL(flag_without_acquire) {
    if (G == 1) {
        out[T] = T + 1; // finds global-race
        FENCE(RELEASE, "agent");
        STORE(&out[512], 1);
    } else {
        while (LOAD(&out[512]) == 0) {}
        FENCE(ACQUIRE, "agent"); // fix
        OPAQUE(n);
        int value = out[T]; // finds global-race
        in[T] = value;
    }
}

// Elsewhere, both scopes of release fence are the same code.
// case release_for_the_workgroup_only --grid 4 --block 128 on gfx942 gfx950 gfx1250
KERNEL(release_for_the_workgroup_only) {
    local int is_last;
    out[G * 128 + T] = in[T]; // finds global-race
    BARRIER();
    if (T == 0) {
        FENCE(RELEASE, "workgroup");
        FENCE(RELEASE, "agent"); // fix
        is_last = ADD(&out[1023], 1, DEVICE) == 3;
        FENCE(ACQUIRE, "agent");
    }
    BARRIER();
    if (is_last) {
        int value = out[T * 4]; // finds global-race
        out[512 + T] = value;
    }
}

// case acquire_for_the_workgroup_only --grid 4 --block 128
KERNEL(acquire_for_the_workgroup_only) {
    local int is_last;
    out[G * 128 + T] = in[T]; // finds global-race
    BARRIER();
    if (T == 0) {
        FENCE(RELEASE, "agent");
        is_last = ADD(&out[1023], 1, DEVICE) == 3;
        FENCE(ACQUIRE, "workgroup");
        FENCE(ACQUIRE, "agent"); // fix
    }
    BARRIER();
    if (is_last) {
        int value = out[T * 4]; // finds global-race
        out[512 + T] = value;
    }
}

// case atomic_for_the_workgroup_only --grid 2 --block 64 on gfx1201 gfx1250
KERNEL(atomic_for_the_workgroup_only) {
    ADD(&out[T], 1, WRKGRP); // bug, finds global-race
    ADD(&out[T], 1, DEVICE); // fix
}

// The twin takes a lock, which starts as zero.
// case update_without_a_lock --grid 6 --block 64
KERNEL(update_without_a_lock) {
    if (T != 0)
        return;
    while (__atomic_exchange_n(&out[512], 1, __ATOMIC_ACQUIRE)) {} // fix
    *out += in[G]; // finds global-race
    __atomic_store_n(&out[512], 0, __ATOMIC_RELEASE); // fix
}

// The twin has a plain flag between full fences, as rocBLAS does.
// case plain_flag_without_fences --grid 2 --block 32
KERNEL(plain_flag_without_fences) {
    if (G == 1) {
        out[T] = T + 1; // finds global-race
        FENCE(SEQ_CST, "agent"); // fix
        OPAQUE(n);
        if (T == 0)
            out[512] = 1;
        FENCE(SEQ_CST, "agent");
    } else {
        int flag = 512;
        OPAQUE(flag);
        while (out[flag] == 0)
            FENCE(SEQ_CST, "agent");
        FENCE(SEQ_CST, "agent");
        int value = out[T]; // finds global-race
        in[T] = value;
    }
}
