// targets gfx90a gfx942 gfx950
.include "prelude.s"

// case scalar_load_not_awaited --grid 1 --block 64
kernel scalar_load_not_awaited
    s_load_dwordx2 s[4:5], s[0:1], 0 // finds missing-wait
    v_lshlrev_b32 v1, 2, v0
    s_waitcnt lgkmcnt(0) // fix
    global_store_dword v1, v0, s[4:5] // finds missing-wait
    s_endpgm

// case count_too_high --grid 1 --block 64
kernel count_too_high
    arguments
    global_load_dword v2, v1, s[6:7]
    global_load_dword v3, v1, s[6:7] offset:256 // finds missing-wait
    s_waitcnt vmcnt(1)
    v_add_u32 v2, 1, v2
    s_waitcnt vmcnt(0) // fix
    v_add_u32 v2, v2, v3 // finds missing-wait
    global_store_dword v1, v2, s[4:5]
    s_endpgm

// case result_overwritten --grid 1 --block 64
kernel result_overwritten, 256
    arguments
    ds_write_b32 v1, v0
    ds_read_b32 v2, v1 // finds missing-wait
    s_waitcnt lgkmcnt(0) // fix
    v_mov_b32 v2, 0 // finds missing-wait
    s_endpgm

// The twin skips the load and its wait together, which only the path that is taken can show.
// case awaited_on_one_path --grid 2 --block 64
kernel awaited_on_one_path
    arguments
    s_and_b32 s8, s2, 1
    s_cbranch_scc0 1f
    global_load_dword v2, v1, s[6:7] // finds missing-wait
1:  s_lshl_b32 s9, s2, 31
    s_xor_b32 s9, s9, 0x80000000 // bug
    s_cbranch_scc0 2f
    s_waitcnt vmcnt(0)
2:  v_mov_b32 v2, 0 // finds missing-wait
    s_endpgm

// case matrix_result_too_early --grid 1 --block 64
kernel matrix_result_too_early
    arguments
    v_cvt_f32_u32 v2, v0
    s_nop 1
    v_mfma_f32_16x16x4f32 v[4:7], v2, v2, 0 // finds hazard
    s_nop 3
    s_nop 7 // fix
    v_add_f32 v4, v4, v5 // finds hazard
    global_store_dword v1, v4, s[4:5]
    s_endpgm

// case lane_select_too_early --grid 1 --block 64
kernel lane_select_too_early
    v_readfirstlane_b32 s8, v0 // finds hazard
    s_nop 3 // fix
    v_readlane_b32 s9, v0, s8 // finds hazard
    s_endpgm

// case store_open_at_the_barrier --grid 1 --block 128
kernel store_open_at_the_barrier, 512
    arguments
    v_xor_b32 v2, 256, v1
    ds_write_b32 v1, v0 // finds lds-race
    s_waitcnt lgkmcnt(0) // fix
    s_barrier
    ds_read_b32 v3, v2 // finds lds-race
    s_waitcnt lgkmcnt(0)
    s_endpgm

// In the twin, a later read of other bytes is still open.
// case read_open_at_the_barrier --grid 1 --block 128
kernel read_open_at_the_barrier, 1024
    arguments
    v_xor_b32 v2, 256, v1
    ds_write2st64_b32 v1, v0, v0 offset1:2
    s_waitcnt lgkmcnt(0)
    s_barrier
    ds_read_b32 v3, v2 // finds lds-race
    ds_read_b32 v4, v2 offset:512
    s_waitcnt lgkmcnt(1) // fix
    s_barrier
    ds_write_b32 v1, v2 // finds lds-race
    s_endpgm

// case copy_to_lds_not_awaited --grid 1 --block 64 on gfx942 gfx950
kernel copy_to_lds_not_awaited, 256
    arguments
    s_mov_b32 m0, 0
    s_nop 0
    global_load_lds_dword v1, s[6:7] // finds missing-wait
    s_waitcnt vmcnt(0) // fix
    ds_read_b32 v2, v1 // finds missing-wait
    s_waitcnt lgkmcnt(0)
    global_store_dword v1, v2, s[4:5]
    s_endpgm

// case register_never_written --grid 1 --block 64
kernel register_never_written
    arguments
    v_mov_b32 v2, 0 // fix
    v_add_u32 v2, v2, v0
    global_store_dword v1, v2, s[4:5] // finds uninitialised
    s_endpgm

// case written_in_some_lanes --grid 1 --block 64
kernel written_in_some_lanes
    arguments
    s_bfm_b64 exec, 63, 0
    v_mov_b32 v2, 0
    s_mov_b64 exec, -1 // bug
    global_store_dword v1, v2, s[4:5] // finds uninitialised
    s_endpgm

// case accumulator_not_cleared --grid 1 --block 64
kernel accumulator_not_cleared
    arguments
    v_cvt_f32_u32 v2, v0
    v_mov_b32 v4, 0
    v_mov_b32 v5, 0 // fix
    s_nop 1
    v_mfma_f32_16x16x4f32 v[4:7], v2, v2, v[4:7]
    s_nop 7
    s_nop 3
    global_store_dword v1, v4, s[4:5]
    global_store_dword v1, v5, s[6:7] // finds uninitialised
    s_endpgm

// The twin's descriptor drops the lanes past the end, and so does its far LDS address.
// case descriptor_too_large --grid 1 --block 64
kernel descriptor_too_large, 256
    arguments
    s_mov_b32 s6, 4100
    s_mov_b32 s6, 4096 // fix
    s_mov_b32 s7, 0x20000
    v_add_u32 v2, 0xf00000, v1
    ds_write_b32 v2, v0
    buffer_store_dword v0, v1, s[4:7], 0 offen offset:4000 // finds out-of-bounds
    s_endpgm

// Every wave has read these bytes before, which must not hide the latest read.
// case read_again_after_the_barrier --grid 1 --block 256
kernel read_again_after_the_barrier
    arguments
    v_readfirstlane_b32 s8, v0
    v_and_b32 v1, 255, v1
    global_load_dword v2, v1, s[6:7]
    s_waitcnt vmcnt(0)
    s_barrier
    s_mov_b64 exec, 0xffff
    s_cmp_eq_u32 s8, 128
    s_cbranch_scc0 1f
    global_load_dword v2, v1, s[6:7] // finds global-race
    s_waitcnt vmcnt(0)
1:
    s_barrier // fix
    s_cmp_eq_u32 s8, 192
    s_cbranch_scc0 2f
    global_store_dword v1, v0, s[6:7] // finds global-race
2:  s_endpgm

// case written_again_after_the_flag --grid 1 --block 128
kernel written_again_after_the_flag, 1024
    arguments
    v_readfirstlane_b32 s8, v0
    v_and_b32 v1, 255, v1
    v_mov_b32 v3, 0
    ds_write_b32 v3, v3 offset:512
    s_waitcnt lgkmcnt(0)
    s_barrier
    s_cmp_eq_u32 s8, 0
    s_cbranch_scc0 1f
    ds_write_b32 v1, v0
    ds_add_u32 v3, v0 offset:512
    ds_write_b32 v1, v3 // finds lds-race
    ds_add_u32 v3, v0 offset:512 // fix
    s_endpgm
1:  ds_add_rtn_u32 v5, v3, v3 offset:512
    s_waitcnt lgkmcnt(0)
    ds_read_b32 v2, v1 // finds lds-race
    s_waitcnt lgkmcnt(0)
    s_endpgm
