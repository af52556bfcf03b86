//! Each rule of waits and hazards, beside its harmless neighbour. The counts are those of the ISA
//! manuals and of LLVM.

use wavesmith_opt::Level;

use crate::{brief, broken_rules, module, optimised, sides};

/// `check` must find exactly the lines with a `+` missing, and `-O0` must add just those.
fn holds(cases: &[(&str, &str)]) {
    let mut failures = Vec::new();
    for (target, case) in cases {
        let [input, output] = sides(case);
        let before = module(target, &input);
        let got = brief(&optimised(&before, Level::O0));
        let (found, left) = (broken_rules(&before), broken_rules(&module(target, &output)));
        if got != output || found.is_empty() != (input == output) || !left.is_empty() {
            failures
                .push(format!("{target}: {case}\n  gave {got}\n  found {found:?}, left {left:?}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn waits_are_as_weak_as_they_can_be() {
    holds(&[
        (
            "gfx942",
            "ds_read_b32 v1, v0 ; ds_read_b32 v2, v0 ; +s_waitcnt lgkmcnt(1) ; v_mov_b32 v3, v1",
        ),
        ("gfx942", "ds_read_b32 v1, v0 ; v_mov_b32 v3, v2"),
        ("gfx942", "ds_read_b32 v1, v0 ; +s_waitcnt lgkmcnt(0) ; v_mov_b32 v1, v2"),
        ("gfx942", "ds_read_b32 v1, v0 ; ds_read_b32 v1, v0 offset:4"),
        (
            "gfx1030",
            "s_load_dword s4, s[0:1], 0 ; s_load_dword s5, s[0:1], 4 ; +s_waitcnt lgkmcnt(0) ; s_mov_b32 s6, s4",
        ),
        (
            "gfx1030",
            "ds_read_b32 v1, v0 ; s_load_dword s5, s[0:1], 4 ; +s_waitcnt lgkmcnt(0) ; v_mov_b32 v3, v1",
        ),
        (
            "gfx1030",
            "global_load_dword v1, v0, s[0:1] ; global_store_dword v0, v2, s[0:1] ; +s_waitcnt vmcnt(0) ; v_mov_b32 v3, v1",
        ),
        (
            "gfx942",
            "global_load_dword v1, v0, s[0:1] ; s_mov_b32 s4, 0 ; global_store_dword v0, v2, s[0:1] ; +s_waitcnt vmcnt(1) ; v_mov_b32 v3, v1",
        ),
        ("gfx1100", "flat_load_b32 v2, v[0:1] ; +s_waitcnt vmcnt(0) lgkmcnt(0) ; v_mov_b32 v3, v2"),
        ("gfx1100", "global_load_b32 v1, v0, s[0:1] ; global_load_b32 v1, v2, s[0:1]"),
        (
            "gfx1201",
            "global_load_b32 v1, v0, s[0:1] ; +s_wait_loadcnt 0x0 ; global_load_b32 v1, v2, s[0:1]",
        ),
        (
            "gfx1201",
            "global_load_b32 v1, v0, s[0:1] ; ds_load_b32 v2, v0 ; +s_wait_loadcnt_dscnt 0x0 ; v_add_f32 v3, v1, v2",
        ),
        ("gfx1250", "global_store_b32 v0, v1, s[0:1] ; +s_wait_xcnt 0x0 ; v_mov_b32 v0, 0"),
        ("gfx1201", "global_store_b32 v0, v1, s[0:1] ; v_mov_b32 v0, 0"),
    ]);
}

#[test]
fn waits_hold_on_every_path() {
    holds(&[
        (
            "gfx942",
            "ds_read_b32 v1, v0 ; s_cbranch_scc0 join ; ds_read_b32 v2, v0 ; join: ; +s_waitcnt lgkmcnt(0) ; v_mov_b32 v3, v1",
        ),
        (
            "gfx942",
            "top: ; +s_waitcnt lgkmcnt(1) ; v_mov_b32 v3, v1 ; ds_read_b32 v1, v0 ; ds_read_b32 v2, v0 ; s_cbranch_scc0 top",
        ),
        (
            "gfx942",
            "s_cmp_eq_u32 s0, 0 ; s_cbranch_scc1 a ; ds_read_b32 v1, v0 ; a: ; s_cmp_lg_u32 s0, 0 ; s_cbranch_scc1 b ; v_mov_b32 v1, 0 ; b: ; s_endpgm",
        ),
        (
            "gfx942",
            "s_cmp_eq_u32 s0, 0 ; s_cbranch_scc1 a ; ds_read_b32 v1, v0 ; a: ; s_mov_b32 s0, s1 ; s_cmp_lg_u32 s0, 0 ; s_cbranch_scc1 b ; +s_waitcnt lgkmcnt(0) ; v_mov_b32 v1, 0 ; b: ; s_endpgm",
        ),
        ("gfx942", "ds_read_b32 v1, v0 ; s_endpgm ; other: ; v_mov_b32 v3, v1"),
    ]);
}

#[test]
fn paths_that_no_value_takes_need_no_wait() {
    const LOAD: &str = "ds_read_b32 v1, v0";
    const USE: &str = "v_mov_b32 v1, 0 ; b: ; s_endpgm";
    const WAIT: &str = "+s_waitcnt lgkmcnt(0)";
    // The load runs if s0 is above 2.
    let start =
        format!("s_cmp_le_u32 s0, 2 ; s_cbranch_scc1 a ; {LOAD} ; a: ; s_sub_u32 s0, s0, 1");
    // It runs in the last trip if the count that s1 keeps was odd.
    let trips = format!(
        "s_mov_b32 s1, s0 ; top: ; s_sub_u32 s0, s0, 1 ; s_cmp_eq_u32 s0, 0 ; s_cbranch_scc1 odd ; \
         s_sub_u32 s0, s0, 1 ; s_cmp_eq_u32 s0, 0 ; s_cbranch_scc0 top ; s_branch a ; odd: ; {LOAD} ; \
         a: ; s_and_b32 s2, s1, 1"
    );
    holds(&[
        (
            "gfx942",
            &format!("{start} ; s_cmp_eq_u32 s0, 1 ; s_setprio 0 ; s_cbranch_scc0 b ; {USE}"),
        ),
        ("gfx942", &format!("{start} ; s_cmp_eq_u32 s0, 2 ; s_cbranch_scc0 b ; {WAIT} ; {USE}")),
        ("gfx942", &format!("{start} ; s_cmp_lt_i32 s0, 0 ; s_cbranch_scc0 b ; {WAIT} ; {USE}")),
        (
            "gfx942",
            &format!("s_mov_b32 s0, 5 ; {start} ; s_cmp_eq_u32 s0, 4 ; s_cbranch_scc1 b ; {USE}"),
        ),
        ("gfx942", &format!("s_mov_b32 s0, 1 ; {start} ; {USE}")),
        ("gfx942", &format!("{trips} ; s_cbranch_scc1 b ; {USE}")),
        ("gfx942", &format!("{trips} ; s_cbranch_scc0 b ; {WAIT} ; {USE}")),
    ]);
}

#[test]
fn disputed_hazards_are_filled_but_not_reported() {
    const MFMA: &str = "v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[0:3]";
    for case in [
        &format!(
            "v_mov_b32 v0, 0 ; v_mfma_f32_16x16x16f16 a[4:7], v[4:5], v[2:3], 0 ; +s_nop 0 ; {MFMA}"
        ),
        "s_mov_b32 m0, 0 ; +s_nop 0 ; buffer_load_dword v0, s[0:3], 0 offen lds",
        "v_cmp_eq_u32 vcc, v0, v1 ; +s_nop 4 ; v_mov_b32 v2, src_vccz",
    ] {
        let [input, output] = sides(case);
        let before = module("gfx90a", &input);
        assert!(broken_rules(&before).is_empty(), "{case}");
        assert_eq!(brief(&optimised(&before, Level::O0)), output);
    }
    holds(&[
        ("gfx90a", &format!("v_mov_b32 v0, 0 ; s_mov_b32 s0, 0 ; +s_nop 0 ; {MFMA}")),
        ("gfx942", "s_mov_b32 m0, 0 ; +s_nop 0 ; global_load_lds_dword v0, s[0:1]"),
    ]);
}

#[test]
fn what_recent_compilers_leave_out_on_gfx1250_is_not_reported() {
    const FP8: &str = "v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], v[16:23], v[0:7]";
    const EXPERT: &str = "s_setreg_imm32_b32 hwreg(26,0,2), 2 ; v_rcp_f32 v1, v0 ; v_mov_b32 v2, 0";
    let rules = |code: &str| broken_rules(&module("gfx1250", code));
    assert_eq!(rules(&format!("{FP8} ; v_mov_b32 v8, 0")), ["wmma-valu"]);
    let spaced = format!("{FP8} ; v_nop ; v_mov_b32 v8, 0");
    assert!(rules(&spaced).is_empty());
    assert_eq!(
        brief(&optimised(&module("gfx1250", &spaced), Level::O0)).matches("v_nop").count(),
        4
    );
    for (count, found) in [(1, 0), (2, 1)] {
        let code = format!("{EXPERT} ; s_wait_alu depctr_va_vdst({count}) ; ds_store_b32 v0, v1");
        assert_eq!(rules(&code).len(), found);
    }
    let transfer = "global_load_async_to_lds_b32 v1, v0, s[0:1] ; v_mov_b32 v1, 0";
    assert!(rules(transfer).is_empty());
    // Its first operand is an address, so what sets that is not dead.
    let kept = optimised(&module("gfx1250", &format!("v_mov_b32 v1, 4 ; {transfer}")), Level::O2);
    assert!(brief(&kept).starts_with("v_mov_b32 v1, 4") && brief(&kept).contains("s_wait_xcnt"));
}

#[test]
fn a_full_counter_is_a_wait() {
    let after = |count, wait| {
        format!(
            "ds_read_b32 v1, v0 ; {}{wait}v_mov_b32 v3, v1",
            "ds_read_b32 v2, v0 ; ".repeat(count)
        )
    };
    holds(&[
        ("gfx942", &after(14, "+s_waitcnt lgkmcnt(14) ; ")),
        ("gfx942", &after(15, "")),
        ("gfx1030", &after(15, "+s_waitcnt lgkmcnt(15) ; ")),
        ("gfx1030", &after(63, "")),
    ]);
}

#[test]
fn hazards_of_cdna() {
    const MFMA: &str = "v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[0:3]";
    holds(&[
        ("gfx90a", "v_readfirstlane_b32 s0, v0 ; +s_nop 4 ; global_load_dword v1, v0, s[0:1]"),
        ("gfx90a", "s_mov_b32 s0, 0 ; global_load_dword v1, v0, s[0:1]"),
        ("gfx1030", "v_readfirstlane_b32 s0, v0 ; global_load_dword v1, v0, s[0:1]"),
        ("gfx908", "v_mov_b32 v0, 0 ; +s_nop 1 ; v_mov_b32_dpp v1, v0 row_shr:1"),
        ("gfx908", "v_mov_b32 v0, 0 ; s_mov_b32 s0, 0 ; +s_nop 0 ; v_mov_b32_dpp v1, v0 row_shr:1"),
        ("gfx908", "v_cmp_eq_u32 vcc, v0, v1 ; +s_nop 3 ; v_div_fmas_f32 v0, v1, v2, v3"),
        ("gfx90a", "global_store_dwordx4 v0, v[2:5], s[0:1] ; +s_nop 0 ; v_mov_b32 v2, 0"),
        ("gfx942", "global_store_dwordx4 v0, v[2:5], s[0:1] ; +s_nop 1 ; v_mov_b32 v2, 0"),
        ("gfx942", "global_store_dwordx2 v0, v[2:3], s[0:1] ; v_mov_b32 v2, 0"),
        ("gfx942", "v_rcp_f32 v0, v1 ; +s_nop 0 ; v_add_f32 v2, v0, v0"),
        ("gfx90a", "v_rcp_f32 v0, v1 ; v_add_f32 v2, v0, v0"),
        ("gfx908", &format!("{MFMA} ; +s_nop 7 ; +s_nop 1 ; v_accvgpr_read_b32 v4, a0")),
        ("gfx90a", &format!("{MFMA} ; +s_nop 7 ; +s_nop 2 ; v_accvgpr_read_b32 v4, a0")),
        ("gfx942", &format!("{MFMA} ; +s_nop 6 ; v_accvgpr_read_b32 v4, a0")),
        ("gfx950", &format!("{MFMA} ; +s_nop 7 ; v_accvgpr_read_b32 v4, a0")),
        ("gfx942", &format!("{MFMA} ; {MFMA} ; v_accvgpr_read_b32 v4, a4")),
        ("gfx942", &format!("v_mov_b32 v0, 0 ; +s_nop 1 ; {MFMA}")),
    ]);
}

#[test]
fn hazards_of_rdna_and_gfx1250() {
    const WMMA: &str = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]";
    holds(&[
        (
            "gfx1010",
            "global_load_dword v1, v0, s[0:1] ; +s_waitcnt_depctr depctr_vm_vsrc(0) ; s_mov_b32 s0, 0",
        ),
        ("gfx1010", "global_load_dword v1, v0, s[0:1] ; v_mov_b32 v2, 0 ; s_mov_b32 s0, 0"),
        (
            "gfx1010",
            "ds_write_b32 v0, v1 ; s_branch on ; on: ; +s_waitcnt_vscnt null, 0x0 ; global_load_dword v2, v0, s[0:1]",
        ),
        ("gfx1100", "v_cmpx_eq_u32 v0, v1 ; +v_mov_b32 v3, v3 ; v_permlane16_b32 v2, v3, s0, s1"),
        (
            "gfx1100",
            "v_rcp_f32 v0, v1 ; +s_waitcnt_depctr depctr_va_vdst(0) ; v_add_f32 v2, v0, v0",
        ),
        ("gfx1151", "v_rcp_f32 v0, v1 ; v_add_f32 v2, v0, v0"),
        (
            "gfx1100",
            "v_cndmask_b32 v0, v1, v2, s[2:3] ; s_mov_b32 s2, 0 ; +s_waitcnt_depctr depctr_sa_sdst(0) ; s_mov_b32 s4, s2",
        ),
        ("gfx1100", "v_cndmask_b32 v0, v1, v2, s2 ; s_mov_b32 s2, 0 ; s_mov_b32 s4, s2"),
        (
            "gfx1201",
            "v_mov_b32 v0, s3 ; s_mov_b32 s2, 0 ; +s_wait_alu depctr_sa_sdst(0) ; v_mov_b32 v0, s2",
        ),
        ("gfx1201", "v_mov_b32 v0, s4 ; s_mov_b32 s2, 0 ; v_mov_b32 v0, s2"),
        (
            "gfx1201",
            "v_mov_b32 v0, s3 ; s_mov_b32 s2, 0 ; image_load v1, v2, s[8:15] dmask:0x1 dim:SQ_RSRC_IMG_1D ; v_mov_b32 v0, s2",
        ),
        (
            "gfx1250",
            &format!(
                "{WMMA} ; s_mov_b32 s0, 0 ; v_mov_b32 v30, 0 ; +v_nop ; +v_nop ; +v_nop ; v_mov_b32 v31, v0"
            ),
        ),
        ("gfx1250", &format!("{WMMA} ; {WMMA} ; v_mov_b32 v30, v31")),
        ("gfx1250", "v_rcp_f32 v0, v1 ; +v_nop ; v_mov_b32 v1, 0"),
    ]);
}

#[test]
fn code_without_waits_is_ordered_at_barriers() {
    for (target, case) in [
        ("gfx942", "ds_write_b32 v0, v1 ; +s_waitcnt lgkmcnt(0) ; s_barrier"),
        ("gfx1100", "global_store_b32 v0, v1, s[0:1] ; +s_waitcnt_vscnt null, 0x0 ; s_barrier"),
        ("gfx942", "global_load_lds_dword v0, s[0:1] ; +s_waitcnt vmcnt(0) ; ds_read_b32 v1, v0"),
        (
            "gfx1250",
            "ds_store_b32 v0, v1 // st.token:0 ; ds_store_b32 v0, v1 // st.token:1 ; +s_wait_dscnt 0x1 ; s_barrier_signal -1 // st.token:0",
        ),
        ("gfx1250", "global_load_b32 v1, v0, s[0:1] ; s_barrier_signal -1 // st.token:0"),
        ("gfx1201", "global_inv scope:SCOPE_SE ; global_load_b32 v1, v0, s[0:1]"),
        (
            "gfx1201",
            "global_wb scope:SCOPE_SYS ; +s_wait_storecnt 0x0 ; global_store_b32 v0, v1, s[0:1]",
        ),
        (
            "gfx942",
            "s_store_dword s2, s[0:1], 0 ; +s_waitcnt lgkmcnt(0) ; global_load_dword v1, v0, s[0:1]",
        ),
        (
            "gfx1250",
            "tensor_load_to_lds s[0:3], s[4:11] // st.token:0 ; ds_load_b32 v1, v0 // st.token:1",
        ),
        (
            "gfx1250",
            "tensor_load_to_lds s[0:3], s[4:11] // st.token:0 ; +s_wait_tensorcnt 0x0 ; ds_load_b32 v1, v0",
        ),
    ] {
        let [input, output] = sides(case);
        assert_eq!(brief(&optimised(&module(target, &input), Level::O0)), output);
    }
}

#[test]
fn the_halves_of_a_register_arrive_apart() {
    let rules = |store| {
        let loads =
            "ds_read_u16_d16 v1, v0 ; ds_read_u16_d16_hi v1, v0 offset:8 ; s_waitcnt lgkmcnt(1)";
        broken_rules(&module("gfx1100", &format!("{loads} ; {store} v0, v1")))
    };
    assert!(rules("ds_write_b16").is_empty());
    assert_eq!(rules("ds_write_b32"), ["missing-wait"]);
    let after_flat = |load| {
        broken_rules(&module(
            "gfx1100",
            &format!("flat_load_d16_b16 v1, v[2:3] ; {load} v1, off, off"),
        ))
    };
    assert!(after_flat("scratch_load_d16_hi_b16").is_empty());
    assert_eq!(after_flat("scratch_load_b32"), ["missing-wait"]);
    let high = |target| {
        broken_rules(&module(target, "ds_read_u16_d16 v1, v0 ; ds_write_b16_d16_hi v0, v1"))
    };
    assert!(high("gfx1100").is_empty());
    assert_eq!(high("gfx942"), ["missing-wait"]);
}

#[test]
fn descriptors_must_cover_the_registers() {
    let kernel = |register| {
        let descriptor =
            ".amdhsa_next_free_vgpr 8 ; .amdhsa_next_free_sgpr 8 ; .amdhsa_accum_offset 8";
        module(
            "gfx942",
            &format!(
                "k: ; v_mov_b32 {register}, 0 ; s_endpgm ; .rodata ; .amdhsa_kernel k ; {descriptor} ; .end_amdhsa_kernel"
            ),
        )
    };
    assert_eq!(broken_rules(&kernel("v8")), ["descriptor"]);
    assert!(broken_rules(&kernel("v7")).is_empty());
}
