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
