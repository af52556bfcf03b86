// targets gfx1201 gfx1250
.include "prelude.s"

// case load_not_awaited --grid 1 --block 32
kernel load_not_awaited
    arguments
    global_load_b32 v2, v1, s[6:7] // finds missing-wait
    s_wait_dscnt 0
    s_wait_loadcnt 0 // fix
    global_store_b32 v1, v2, s[4:5] // finds missing-wait
    s_endpgm

// case store_after_the_signal --grid 1 --block 64
kernel store_after_the_signal, 256
    arguments
    v_xor_b32 v2, 128, v1
    s_barrier_signal -1 // bug
    ds_store_b32 v1, v0 // finds lds-race
    s_wait_dscnt 0
    s_barrier_signal -1 // fix
    s_barrier_wait -1
    ds_load_b32 v3, v2 // finds lds-race
    s_wait_dscnt 0
    s_endpgm

// case load_before_the_wait --grid 1 --block 64
kernel load_before_the_wait, 256
    arguments
    v_xor_b32 v2, 128, v1
    ds_store_b32 v1, v0 // finds lds-race
    s_wait_dscnt 0
    s_barrier_signal -1
    s_barrier_wait -1 // fix
    ds_load_b32 v3, v2 // finds lds-race
    s_wait_dscnt 0
    s_barrier_wait -1 // bug
    s_endpgm

// case awaited_after_the_signal --grid 1 --block 64
kernel awaited_after_the_signal, 256
    arguments
    v_xor_b32 v2, 128, v1
    ds_store_b32 v1, v0 // finds lds-race
    s_wait_dscnt 0 // fix
    s_barrier_signal -1
    s_wait_dscnt 0
    s_barrier_wait -1
    ds_load_b32 v3, v2 // finds lds-race
    s_wait_dscnt 0
    s_endpgm
