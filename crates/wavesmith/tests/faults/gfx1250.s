// targets gfx1250
.include "prelude.s"

// case address_overwritten --grid 1 --block 32
kernel address_overwritten
    arguments
    global_load_b32 v2, v1, s[6:7] // finds missing-wait
    s_wait_xcnt 0 // fix
    v_mov_b32 v1, 0 // finds missing-wait
    s_endpgm

// case copy_open_at_the_barrier --grid 1 --block 64
kernel copy_open_at_the_barrier, 512
    arguments
    v_xor_b32 v2, 128, v1
    v_mov_b32 v4, v1
    v_mov_b32 v5, v1
    global_load_async_to_lds_b32 v4, v1, s[6:7] // finds lds-race
    global_load_async_to_lds_b32 v5, v1, s[6:7] offset:256
    s_wait_asynccnt 1 // fix
    s_barrier_signal -1
    s_barrier_wait -1
    ds_load_b32 v3, v2 // finds lds-race
    s_wait_dscnt 0
    s_endpgm

// case source_of_a_copy_overwritten --grid 1 --block 32
kernel source_of_a_copy_overwritten, 128
    arguments
    ds_store_b32 v1, v0
    s_wait_dscnt 0
    global_store_async_from_lds_b32 v1, v1, s[4:5] // finds missing-wait
    s_wait_asynccnt 0 // fix
    ds_store_b32 v1, v1 // finds missing-wait
    s_endpgm

// A tile of 4 rows of 40 dwords.
// case tensor_not_awaited --grid 1 --block 32
kernel tensor_not_awaited, 640
    arguments
    s_mov_b64 s[8:9], 1
    s_mov_b32 s10, s6
    s_or_b32 s11, s7, 0x80000000
    s_mov_b32 s12, 2 << 16
    s_mov_b32 s13, 40 << 16
    s_mov_b32 s14, 4 << 16
    s_mov_b32 s15, 40 << 16
    s_mov_b32 s16, 4
    s_mov_b32 s17, 40
    s_mov_b64 s[18:19], 0
    tensor_load_to_lds s[8:11], s[12:19] // finds missing-wait
    s_wait_tensorcnt 1
    s_wait_tensorcnt 0 // fix
    ds_load_b32 v2, v1 // finds missing-wait
    s_wait_dscnt 0
    global_store_b32 v1, v2, s[4:5]
    s_endpgm
