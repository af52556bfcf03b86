#include "prelude.h"

// case store_one_past --grid 5 --block 256
KERNEL(store_one_past) {
    int i = G * 256 + T, last = n;
    last = n - 1; // fix
    if (i <= last)
        out[i] = i; // finds out-of-bounds
}

// case load_before_start --grid 4 --block 256
KERNEL(load_before_start) {
    int i = G * 256 + T;
    if (i > 0) // fix
        out[i] = in[i - 1]; // finds out-of-bounds
}

// case last_byte_of_a_vector --grid 1 --block 256
KERNEL(last_byte_of_a_vector) {
    typedef int4 __attribute__((aligned(1))) Unaligned;
    int offset = 4 * n - 15 - 16 * T;
    offset -= 1; // fix
    int4 four = *(global Unaligned *)((global char *)in + offset); // finds out-of-bounds
    out[T] = four.x + four.y + four.z + four.w;
}

// case scalar_load_past --grid 2 --block 64
KERNEL(scalar_load_past) {
    int i = n - 1 + G;
    i -= 1; // fix
    int shared = ((constant int *)(ulong)in)[i]; // finds out-of-bounds
    out[G * 64 + T] = shared;
}

// case atomic_bin_past --grid 4 --block 256
KERNEL(atomic_bin_past) {
    int bin = in[G * 256 + T];
    bin -= 1; // fix
    ADD(&out[bin], 1, DEVICE); // finds out-of-bounds
}

// case lds_store_past --grid 1 --block 128
KERNEL(lds_store_past) {
    local int tile[100];
    if (T < 100) // fix
        tile[T] = T; // finds lds-overrun
    BARRIER();
    out[T] = tile[T % 100];
}

// case lds_load_before --grid 1 --block 128
KERNEL(lds_load_before) {
    local int tile[128];
    tile[T] = T;
    BARRIER();
    int left = T - 1;
    left &= 127; // fix
    out[T] = tile[left]; // finds lds-overrun
}

// case generic_pointer_past_lds --grid 1 --block 64
KERNEL(generic_pointer_past_lds) {
    local int tile[63];
    int *either = in[T] & 1 ? (int *)out : (int *)tile;
    OPAQUE(either);
    if (T < 63) // fix
        either[T] = T; // finds lds-overrun
}

// case scratch_store_past --grid 1 --block 64
KERNEL(scratch_store_past) {
    volatile int own[40];
    int i = in[T] - 1;
    i %= 40; // fix
    own[i] = T; // finds scratch-overrun
    out[T] = own[i];
}
