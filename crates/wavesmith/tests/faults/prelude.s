// Starts a kernel: s[0:1] points at its arguments, which are those of prelude.h.
.macro kernel name, lds=0
    .if .amdgcn.gfx_generation_number == 9
        describe \name, \lds, ".amdhsa_accum_offset 32"
    .else
        describe \name, \lds, ".amdhsa_wavefront_size32 1"
    .endif
    .text
    .globl \name
    .p2align 8
    .type \name,@function
\name:
.endm

.macro describe name, lds, setting
    .rodata
    .p2align 6
    .amdhsa_kernel \name
        .amdhsa_user_sgpr_kernarg_segment_ptr 1
        .amdhsa_kernarg_size 24
        .amdhsa_group_segment_fixed_size \lds
        .amdhsa_next_free_vgpr 32
        .amdhsa_next_free_sgpr 32
        \setting
    .end_amdhsa_kernel
.endm

// Leaves `out` in s[4:5], `in` in s[6:7] and four times the work-item's id in v1.
.macro arguments
    s_load_dwordx4 s[4:7], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    .if .amdgcn.gfx_generation_number < 12
        s_waitcnt lgkmcnt(0)
    .else
        s_wait_kmcnt 0
    .endif
.endm
