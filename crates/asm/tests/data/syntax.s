// Each feature of the assembler's syntax, for comparison with LLVM.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-"
	.amdhsa_code_object_version 5
# A comment in the first column.
	.include "registers.inc"

.macro load_row dst:req, offset=0, flags:vararg
	buffer_load_dwordx4 v[\dst:\dst+3], v[vgprAddress], s[sgprSrd:sgprSrd+3], 0 offen offset:\offset*16 \flags
.endm

.macro count_down n
	.if \n == 0
		.exitm
	.endif
	s_nop \n
	count_down (\n - 1)
.endm

.macro spin register
.Lspin\@:
	s_sub_u32 \register, \register, 1
	s_cbranch_scc0 .Lspin\@
.endm

.macro typed op, type, a b
	v_\op\()_\type \a, \a, \b
.endm

	.text
	.globl everything
	.p2align 8
	.type everything,@function
everything:
	s_load_dwordx4 s[sgprSrd:sgprSrd+3], s[0:1], 2*8   ; an expression
	s_waitcnt vmcnt(0) & lgkmcnt(TILE/32)
	load_row vgprValue
	load_row vgprValue+4, 1, sc0 nt
	load_row offset=2, dst=vgprValue + 8
	count_down 3
	spin s8
	spin s9
	typed add, f32, v1 v2
	typed max, i32, v[vgprValue+1], -7
	.set index, 0
	.rept 3
		v_mov_b32 v[vgprValue+index], index << 4 | 1
		.set index, index + 1
	.endr
	.irp register, s10, s11, vcc_lo
		s_mov_b32 \register, /* inside */ ~0x0f & 0xff
	.endr
	.irpc digit, 257
		v_mov_b32 v\digit, 0\digit
	.endr
	/* A comment
	   of several lines. */ s_mov_b32 s0, 'A'
	.ifdef TILE
		.if TILE > 64
			s_nop 1
		.elseif TILE >= 64 && !(TILE % 8)
			s_nop 2
		.else
			this is never read
		.endif
	.else
		.if 1
			s_nop 3
		.endif
	.endif
	.ifndef NOWHERE
		s_mov_b32 s1, (1 < 2) + (3 == 3) * 2 - (7 >> 1) + 100 / 7 % 4 ^ 0b101
	.endif
	.ifc left,left
		s_movk_i32 s2, -1
	.endif
	.ifeq TILE - 64
		v_mul_f32 v0, -1.5e3, v1
	.endif
	.ifnb x
		V_ADD_F32 v0, 0.15915494, v0
	.endif
1:	s_cbranch_vccz 1f
	s_branch 1b
1:	s_getpc_b64 s[4:5]
	s_add_u32 s4, s4, helper@rel32@lo+4
	s_addc_u32 s5, s5, helper@rel32@hi+12
	s_swappc_b64 s[30:31], s[4:5]
	s_getpc_b64 s[4:5]
	s_add_i32 s6, .Lfar, 4
.Lafter:
	s_add_u32 s4, s4, (.Lfar-.Lafter)&4294967295
	s_addc_u32 s5, s5, (.Lfar-.Lafter)>>32
	s_movk_i32 s3, TILE
	s_setreg_IMM32_b32 hwreg(HW_REG_MODE, 4, 2), 3
	v_mfma_f32_32x32x8f16 acc[0:15], v[0:1], v[2:3], acc[0:15]
	.p2align 5
.Lfar:
	s_endpgm
.Lend:
	.size everything, .Lend-everything

	.balign 16
	.type helper,@function
helper: s_setpc_b64 s[30:31]
	.long 0xbf800001, .Lend - .Lfar

	.section .rodata,"a",@progbits
	.p2align 6
	.amdhsa_kernel everything
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_group_segment_fixed_size TILE * 4
		.amdhsa_private_segment_fixed_size stack_bytes
		.amdhsa_enable_private_segment stack_bytes > 0 && 1
		.amdhsa_next_free_vgpr max(totalnumvgprs(16, .amdgcn.next_free_vgpr), 1, 0)
		.amdhsa_next_free_sgpr .amdgcn.next_free_sgpr
		.amdhsa_accum_offset alignto(.amdgcn.next_free_vgpr, 4)
		.amdhsa_float_denorm_mode_32 3
	.end_amdhsa_kernel
	.set stack_bytes, 16 + or(0, 32)

	.pushsection .data
	.globl table
table:
	.byte 1, -1, 255
	.balign 4, 0xee
	.short 0x1234, -2
	.int .amdgcn.gfx_generation_number
	.quad -1 >> 1
	.float 1.5, -2
	.double 1e-3
	.ascii "a;b//c", "\x41\101\n"
	.asciz "/* not a comment */"
	.zero 3
	.fill 2, 2, 0xabcd
	.uleb128 624485
	.sleb128 -123456
	.p2alignw 4, 0x0102
	.org table + 100, 7
	.popsection

	.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: everything   // The assembler's comments work here too.
    .symbol: 'everything.kd'
    .args:
      - { .name: !str n, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global, .is_const: true }
      - .name: "scale"
        .type_name: 'float*'
        .offset: 8
        .size: 4
        .value_kind: by_value
    .kernarg_segment_size: 0x20
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 256
    .private_segment_fixed_size: 48
    .wavefront_size: 64
    .sgpr_count: 40
    .vgpr_count: 300
    .max_flat_workgroup_size: 256
...
	.end_amdgpu_metadata
