//! `--trace`, and source lines in assembly.

use super::Folder;
use crate::support::engines;

const SOURCE: &str = "\
.amdgcn_target \"amdgcn-amd-amdhsa--gfx1100\"
.macro poke
    global_store_b32 v[4:5], v3, off
.endm
.globl k
.p2align 8
k:  s_add_u32 s1, s0, 5
    v_mad_i32_i24 v1, v0, -4, s1
    v_cmpx_gt_u32 35, v0
    v_mul_u32_u24 v2, v0, v0
    v_cvt_f32_u32 v3, s1
    ds_store_b32 v2, v3 offset:16
    v_cvt_f64_f32 v[4:5], v3
    s_cmp_eq_u32 s0, 2
    s_cbranch_scc0 done
    poke
done:
    s_endpgm
.rodata
.amdhsa_kernel k
    .amdhsa_next_free_vgpr 8
    .amdhsa_next_free_sgpr 8
    .amdhsa_wavefront_size32 1
.end_amdhsa_kernel";

const EXPECTED: &str = "\
dispatch 1 of k, workgroup (1, 0, 0), wave 1
; k.s:7
    +0x0  s_add_u32 s1, s0, 5                           s1 = 6, scc = 0
; k.s:8
    +0x4  v_mad_i32_i24 v1, v0, -4, s1                  v1 = -122 - 4 * lane
; k.s:9
    +0xc  v_cmpx_gt_u32_e32 35, v0                      exec_lo = 0x7
; k.s:10
   +0x10  v_mul_u32_u24_e32 v2, v0, v0                  v2 =
               0:  1024  1089  1156     -     -     -     -     -
; k.s:11
   +0x14  v_cvt_f32_u32_e32 v3, s1                      v3 = 6.0 in lanes 0-2
; k.s:12
   +0x18  ds_store_b32 v2, v3 offset:16                 LDS address =
               0:  0x410  0x451  0x494      -      -      -      -      -
                                                        data = 6.0 in lanes 0-2
; k.s:13
   +0x20  v_cvt_f64_f32_e32 v[4:5], v3                  v[4:5] = 6.0 in lanes 0-2
; k.s:14
   +0x24  s_cmp_eq_u32 s0, 2                            scc = 0
; k.s:15
   +0x28  s_cbranch_scc0 2
; k.s:18
   +0x34  s_endpgm
";

#[test]
fn a_trace_has_the_chosen_waves_values() {
    let folder = Folder::new();
    folder.write("k.s", SOURCE);
    for engine in engines() {
        let choice = "--workgroups 1 --wave 1 --dispatch 1 --repeat 2";
        let line = format!("k.s k --grid 2 --block 64 --engine {engine} {choice} --trace");
        assert_eq!(folder.launch(&line).succeeds().stderr, EXPECTED);
    }
    folder.launch("k.s k --grid 1 --block 1 --trace --wave 5").succeeds().reports(&["empty"]);
}

#[test]
fn a_trace_goes_up_to_a_fault_which_names_its_lines() {
    let folder = Folder::new();
    folder.write("k.s", SOURCE);
    let outcome = folder.launch("k.s k --grid 3 --block 1 --workgroups 2 --trace-file t.txt");
    outcome.exits_with(1).reports(&["global_store_b32 v[4:5], v3, off (k.s:3, from k.s:16)"]);
    assert!(folder.read("t.txt").ends_with(b"s_cbranch_scc0 2\n"));
}
