// targets gfx1030 gfx1100
.include "prelude.s"

// case awaited_on_the_wrong_counter --grid 1 --block 32
kernel awaited_on_the_wrong_counter
    arguments
    global_load_dword v2, v1, s[6:7] // finds missing-wait
    s_waitcnt_vscnt null, 0
    s_waitcnt vmcnt(0) // fix
    global_store_dword v1, v2, s[4:5] // finds missing-wait
    s_endpgm

// case scalar_loads_overtake --grid 1 --block 32
kernel scalar_loads_overtake
    s_load_dword s4, s[0:1], 16 // finds missing-wait
    s_load_dword s5, s[0:1], 8
    s_waitcnt lgkmcnt(1)
    s_waitcnt lgkmcnt(0) // fix
    v_mov_b32 v1, s4 // finds missing-wait
    s_endpgm

// case loaded_for_the_next_round --grid 1 --block 32
kernel loaded_for_the_next_round
    arguments
    v_mov_b32 v2, 0
    s_mov_b32 s8, 3
1:  s_sub_u32 s8, s8, 1
    s_waitcnt vmcnt(0) // fix
    v_add_nc_u32 v0, v0, v2 // finds missing-wait
    global_load_dword v2, v1, s[6:7] // finds missing-wait
    s_cbranch_scc0 1b
    s_endpgm

// case counter_never_set --grid 1 --block 32
kernel counter_never_set
    s_mov_b32 s8, 5 // fix
    s_cmp_eq_u32 s8, 5
    s_cbranch_scc1 1f // finds uninitialised
    s_nop 0
1:  s_endpgm

// case matrix_result_as_a_factor --grid 1 --block 32 on gfx1100
kernel matrix_result_as_a_factor
    v_wmma_f32_16x16x16_f16 v[16:23], v[8:15], v[8:15], 0 // finds hazard
    v_nop // fix
    v_wmma_f32_16x16x16_f16 v[24:31], v[16:23], v[8:15], 0 // finds hazard
    s_endpgm
