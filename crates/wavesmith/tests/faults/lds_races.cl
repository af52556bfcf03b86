#include "prelude.h"

// case read_after_write --grid 2 --block 128
KERNEL(read_after_write) {
    local int tile[128];
    tile[T] = in[T]; // finds lds-race
    BARRIER(); // fix
    out[G * 128 + T] = tile[127 - T]; // finds lds-race
}

// case write_after_read --grid 1 --block 128
KERNEL(write_after_read) {
    local int tile[128];
    int sum = 0;
#pragma nounroll
    for (int i = T; i < n; i += 128) {
        tile[T] = in[i]; // finds lds-race
        BARRIER();
        sum += tile[127 - T]; // finds lds-race
        BARRIER(); // fix
    }
    out[T] = sum;
}

// The twin's waves all write the same value.
// case write_after_write --grid 1 --block 128
KERNEL(write_after_write) {
    local int chosen;
    int value = T / 64 + n;
    value = n; // fix
    chosen = value; // finds lds-race
    BARRIER();
    out[T] = chosen;
}

// The last step within 64 lanes is safe only in waves of 64.
// case assumes_waves_of_64 --grid 1 --block 64 on gfx1030 gfx1100 gfx1201 gfx1250
KERNEL(assumes_waves_of_64) {
    volatile local int sums[64];
    sums[T] = in[T]; // finds lds-race
    BARRIER(); // fix
    if (T < 32)
        out[T] = sums[T + 32]; // finds lds-race
}

// case bins_cleared_too_late --grid 1 --block 256
KERNEL(bins_cleared_too_late) {
    local int bins[256];
    bins[T] = 0; // finds lds-race
    BARRIER(); // fix
    ADD(&bins[in[T] * 7 & 255], 1, WRKGRP); // finds lds-race
    BARRIER();
    out[T] = bins[T];
}

// case bins_read_too_early --grid 1 --block 256
KERNEL(bins_read_too_early) {
    local int bins[256];
    bins[T] = 0;
    BARRIER();
    ADD(&bins[in[T] * 7 & 255], 1, WRKGRP); // finds lds-race
    BARRIER(); // fix
    out[T] = bins[T]; // finds lds-race
}

// The twin's waves share dwords, but no byte.
// case neighbouring_bytes --grid 1 --block 128
KERNEL(neighbouring_bytes) {
    local uchar bytes[128];
    int place = T % 64 * 2;
    place += T / 64; // fix
    bytes[place] = T; // finds lds-race
    BARRIER();
    out[T] = bytes[T & ~1];
}

// case barrier_in_a_branch --grid 1 --block 128
KERNEL(barrier_in_a_branch) {
    int limit = n / 16;
    limit = n; // fix
    if (T < limit)
        BARRIER(); // finds barrier
    out[T] = T;
}

// case barrier_in_an_uneven_loop --grid 1 --block 128
KERNEL(barrier_in_an_uneven_loop) {
    int end = n - 64;
    end = n; // fix
#pragma nounroll
    for (int i = T; i < end; i += 128) {
        BARRIER(); // finds barrier
        out[i] = i;
    }
    in[T] = 0;
}

// In the twin, the waves with nothing to do leave at once.
// case extra_barrier --grid 1 --block 256
KERNEL(extra_barrier) {
    if (T >= 192)
        return;
    int limit = n / 16;
    limit = n; // fix
    if (T < limit)
        BARRIER(); // finds barrier
    out[T] = T;
    BARRIER();
    out[T + 256] = T;
}
