#include "prelude.h"

// case lds_reaches_a_store --grid 1 --block 128
KERNEL(lds_reaches_a_store) {
    local int tile[128];
    int count = n / 8 - 1;
    count += 1; // fix
    if (T < count)
        tile[T] = T;
    BARRIER();
    int value = tile[127 - T] * 3 + 1;
    out[T] = value; // finds uninitialised
}

// case lds_reaches_an_address --grid 1 --block 64
KERNEL(lds_reaches_an_address) {
    local int index[65];
    index[T] = T;
    if (T == 0) index[64] = 0; // fix
    BARRIER();
    int i = index[T + 1] & 1023;
    (void)((volatile global int *)in)[i]; // finds uninitialised
}

// case lds_reaches_a_branch --grid 1 --block 64
KERNEL(lds_reaches_a_branch) {
    local int flags[128];
    flags[T] = 1;
    flags[T + 64] = 1; // fix
    BARRIER();
    if (flags[2 * T] != 7) // finds uninitialised
        out[T] = 1;
}

// case lds_counter_not_cleared --grid 2 --block 128
KERNEL(lds_counter_not_cleared) {
    local int sum;
    if (T == 0) sum = 0; // fix
    BARRIER();
    ADD(&sum, in[T], WRKGRP);
    BARRIER();
    if (T == 0)
        out[G] = sum; // finds uninitialised
}

// The twin stores only the bytes that it has written.
// case one_byte_of_a_word --grid 1 --block 64
KERNEL(one_byte_of_a_word) {
    local uint words[64];
    ((local uchar *)words)[4 * T] = T;
    BARRIER();
    uint word = ((volatile local uint *)words)[T];
    OPAQUE(word);
    word &= 0xff; // fix
    out[T] = word >> 4; // finds uninitialised
}

// The twin carries uninitialised data through LDS, and then leaves it out.
// case carried_through_lds --grid 1 --block 128
KERNEL(carried_through_lds) {
    local float first[128], second[128];
    if (T < 100)
        first[T] = T;
    BARRIER();
    second[127 - T] = first[T] * 2.0f;
    BARRIER();
    float value = second[T];
    OPAQUE(value);
    value = T < 28 ? 0.0f : value; // fix
    out[T] = as_int(value + 1.0f); // finds uninitialised
}

// case scratch_reaches_a_store --grid 1 --block 64
KERNEL(scratch_reaches_a_store) {
    volatile int own[16];
    int first = 1;
    first = 0; // fix
    for (int i = first; i < 16; i++)
        own[i] = i;
    int value = own[in[T] & 15];
    out[T] = value; // finds uninitialised
}

// case shuffled_from_another_lane --grid 1 --block 32
KERNEL(shuffled_from_another_lane) {
    local int tile[32];
    if (T < 16)
        tile[T] = T;
    BARRIER();
    int value = tile[T], source = T + 1;
    source &= 15; // fix
    value = __builtin_amdgcn_ds_bpermute(4 * source, value);
    if (T < 16)
        out[T] = value; // finds uninitialised
}
