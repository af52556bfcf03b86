//! The levels, on seeded random programs that have no waits at all.

use wavesmith_opt::{Level, Verdict, verify};

use crate::{brief, module, optimised};

pub const TARGETS: [&str; 10] = [
    "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1201",
    "gfx1250",
];

/// `V` and `S` stand for any of a few registers, `M` for VCC and `E` for the low half of EXEC.
const LINES: [&str; 16] = [
    "v_mov_b32 V, V",
    "v_mov_b32 V, S",
    "s_mov_b32 S, S",
    "v_xor_b32 V, V, V",
    "v_mul_lo_u32 V, V, V",
    "v_rcp_f32 V, V",
    "s_add_u32 S, S, S",
    "s_cselect_b32 S, S, S",
    "v_cmp_lt_u32 M, V, V",
    "v_cndmask_b32 V, V, V, M",
    "v_readfirstlane_b32 S, V",
    "ds_read_b32 V, v20",
    "ds_write_b32 v20, V",
    "v_mov_b32_dpp V, V row_shr:1",
    "s_or_b32 E, S, 1",
    "v_cvt_f16_f32 V, V",
];

fn program(target: &str, random: &mut fastrand::Rng) -> String {
    let mut text = "v_mbcnt_lo_u32_b32 v20, -1, 0 ; v_mbcnt_hi_u32_b32 v20, -1, v20 ; v_lshlrev_b32 v20, 2, v20".to_owned();
    for _ in 0..120 {
        text += " ; ";
        for character in LINES[random.usize(..LINES.len())].chars() {
            match character {
                'V' => text += &format!("v{}", random.u8(..8)),
                'S' => text += &format!("s{}", random.u8(..6)),
                'M' => text += if target.starts_with("gfx9") { "vcc" } else { "vcc_lo" },
                'E' => text += "exec_lo",
                _ => text.push(character),
            }
        }
    }
    text
}

#[test]
fn random_programs_keep_their_meaning_and_get_faster() {
    let mut random = fastrand::Rng::with_seed(1);
    for target in TARGETS.repeat(2) {
        let before = module(target, &program(target, &mut random));
        let after = module(target, &optimised(&before, Level::O3).to_assembly().unwrap());
        let verdicts = verify(&before, &after)
            .unwrap_or_else(|error| panic!("{target}: {error}\n{}", brief(&before)));
        assert!(
            matches!(verdicts[..], [(_, Verdict::Agrees { runs: 3, .. })]),
            "{target}: {verdicts:?}"
        );
        assert!(
            after.functions[0].estimate().total()
                < optimised(&before, Level::O0).functions[0].estimate().total()
        );
    }
}

#[test]
fn waits_that_may_order_memory_stay() {
    let kernel = |code| {
        let descriptor = ".amdhsa_kernel k ; .amdhsa_next_free_vgpr 8 ; .amdhsa_next_free_sgpr 8 ; .end_amdhsa_kernel";
        let text = format!(
            "k: ; global_store_dword v0, v1, s[0:1] ; s_waitcnt_vscnt null, 0 ; {code} ; s_endpgm ; .rodata ; {descriptor}"
        );
        brief(&optimised(&module("gfx1030", &text), Level::O3)).contains("s_waitcnt_vscnt")
    };
    assert!(kernel("global_atomic_add v0, v1, s[2:3]"));
    assert!(!kernel("global_store_dword v0, v1, s[2:3]"));
}

#[test]
fn the_estimate_waits_for_latencies() {
    let estimate = |source| module("gfx942", source).functions[0].estimate();
    assert_eq!(estimate("s_nop 3 ; v_mov_b32 v0, 0").total(), 5);
    assert_eq!(estimate("global_load_dword v1, v0, s[0:1] ; s_waitcnt vmcnt(0)").total(), 81);
    assert_eq!(
        estimate("top: ; v_mfma_f32_32x32x8_f16 a[0:15], v[0:1], v[2:3], a[0:15] ; s_branch top")
            .loops[0]
            .cycles,
        8
    );
}

/// `-O2` must leave each case with just the changes that it shows.
fn optimises_to(cases: &[&str]) {
    for case in cases {
        let [input, output] = crate::sides(case);
        assert_eq!(brief(&optimised(&module("gfx942", &input), Level::O2)), output);
    }
}

#[test]
fn code_that_is_reached_by_arithmetic_keeps_its_layout() {
    const ADD: &str = "s_getpc_b64 s[0:1] ; s_add_u32 s0, s0";
    const JUMP: &str = "s_addc_u32 s1, s1, 0 ; s_setpc_b64 s[0:1]";
    const DEAD: &str = "v_mov_b32 v1, 1 ; v_mov_b32 v1, 2";
    optimises_to(&[
        &format!(
            "ds_read_b32 v1, v0 ; +s_waitcnt lgkmcnt(0) ; {ADD}, s2 ; {JUMP} ; {DEAD} ; s_branch end ; end: ; -{DEAD}"
        ),
        &format!("{ADD}, 20 ; {JUMP} ; {DEAD} ; -{DEAD}"),
        &format!(
            "{ADD}, table@rel32@lo+4 ; s_add_u32 s0, s0, s2 ; {JUMP} ; -{DEAD} ; table: ; {DEAD}"
        ),
        "v_mov_b32 v1, v2 ; s_getpc_b64 s[0:1] ; v_add_u32 v2, v1, v3 ; s_setpc_b64 s[0:1]",
    ]);
}

#[test]
fn an_indexed_move_is_not_a_copy() {
    optimises_to(&[
        "s_set_gpr_idx_on s0, gpr_idx(DST) ; v_mov_b32 v2, v2 ; s_set_gpr_idx_off",
        "-v_mov_b32 v2, v2 ; s_endpgm",
    ]);
}

#[test]
fn a_permutation_may_leave_its_result_alone() {
    let code = "v_mov_b32 v1, 0 ; v_permlane64_b32 v1, v2";
    assert!(brief(&optimised(&module("gfx1100", code), Level::O2)).starts_with("v_mov_b32 v1, 0"));
}

#[test]
fn what_a_failed_load_keeps_or_a_debugger_sees_is_not_dead() {
    for (gpu, code) in [
        ("gfx1100", "v_mov_b32 v1, 0 ; buffer_load_b32 v[0:1], off, s[0:3], 0 tfe"),
        ("gfx1030", "v_mov_b32 v1, 0 ; image_load v[0:1], v4, s[0:7] dmask:1 dim:1D tfe"),
        ("gfx942", "v_mov_b32 v1, 0 ; s_trap 2 ; v_mov_b32 v1, 1"),
    ] {
        let optimised = brief(&optimised(&module(gpu, code), Level::O2));
        assert!(optimised.starts_with("v_mov_b32 v1, 0"), "{optimised}");
    }
}

#[test]
fn a_wait_between_a_store_and_a_scalar_load_stays() {
    let descriptor = ".amdhsa_next_free_vgpr 8 ; .amdhsa_next_free_sgpr 8 ; .amdhsa_accum_offset 8";
    let kernel = |code| {
        format!(
            "k: ; {code} ; s_endpgm ; .rodata ; .amdhsa_kernel k ; {descriptor} ; .end_amdhsa_kernel"
        )
    };
    optimises_to(&[
        &kernel(
            "global_store_dword v0, v1, s[0:1] ; s_waitcnt vmcnt(0) ; s_load_dword s2, s[0:1], 0",
        ),
        &kernel("global_store_dword v0, v1, s[0:1] ; -s_waitcnt vmcnt(0) ; s_mov_b32 s2, 0"),
    ]);
}
