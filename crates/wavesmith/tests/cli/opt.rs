//! `wavesmith opt`, `wavesmith check` and `stinkytofu-opt`.

use std::process::Command;

use crate::support::{Outcome, wavesmith, wavesmith_path};

const SOURCE: &str = "ds_read_b32 v1, v0\nv_mul_f32 v2, v1, v1 // square\n";

/// Runs a command line, whose words have no spaces, in a directory that holds `k.s`.
fn outcomes(source: &str, lines: &[&str]) -> Vec<Outcome> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("k.s"), source).unwrap();
    let run = |line: &&str| {
        let (mut command, words) = match line.strip_prefix("stinkytofu-opt ") {
            Some(words) => (Command::new(wavesmith_path().with_file_name("stinkytofu-opt")), words),
            None => (wavesmith(), *line),
        };
        Outcome::of(command.current_dir(&directory).args(words.split(' ')))
    };
    lines.iter().map(run).collect()
}

#[test]
fn opt_repairs_what_check_finds() {
    let lines = [
        "check k.s --gpu gfx942",
        "opt k.s --gpu gfx942 --verify --remarks -o fixed.s",
        "check fixed.s --gpu gfx942",
    ];
    let mut all = outcomes(SOURCE, &lines).into_iter();
    all.next()
        .unwrap()
        .exits_with(66)
        .prints(&["k.s:2: missing-wait", "needs  s_waitcnt lgkmcnt(0)"]);
    all.next()
        .unwrap()
        .succeeds()
        .reports(&["estimated cycles", "same results from 3 seeded states"]);
    all.next().unwrap().succeeds().prints(&["3 instructions: 0 findings"]);
}

#[test]
fn check_reads_code_objects() {
    let source = format!(".type f,@function\nf:\n{SOURCE}s_setpc_b64 s[30:31]\n");
    let outcome =
        outcomes(&source, &["asm k.s --gpu gfx1030 -o k.hsaco", "check k.hsaco"]).pop().unwrap();
    outcome.exits_with(66).prints(&["f+0x8: missing-wait"]);
}

#[test]
fn check_follows_a_short_computed_jump_in_text_and_in_code() {
    let source = ".type f,@function\nf: ds_read_b32 v1, v0\ns_getpc_b64 s[0:1]\n\
        s_add_u32 s0, s0, 16\ns_addc_u32 s1, s1, 0\ns_setpc_b64 s[0:1]\ns_endpgm\n\
        v_mul_f32 v2, v1, v1\ns_endpgm\n";
    let lines = ["asm k.s --gpu gfx942 -o k.co", "check k.co", "check k.s --gpu gfx942"];
    for outcome in outcomes(source, &lines).into_iter().skip(1) {
        outcome.exits_with(66).prints(&["missing-wait: 1 in 1"]);
    }
}

#[test]
fn check_adds_up_a_computed_jump() {
    // The first addition alone leads to the first `s_endpgm`.
    let source = ".type f,@function\nf: ds_read_b32 v1, v0\ns_getpc_b64 s[0:1]\n\
        s_add_u32 s0, s0, 20\ns_addc_u32 s1, s1, 0\ns_add_u32 s0, s0, 4\ns_addc_u32 s1, s1, 0\n\
        s_setpc_b64 s[0:1]\ns_endpgm\nv_mul_f32 v2, v1, v1\ns_endpgm\n";
    let outcome = outcomes(source, &["asm k.s --gpu gfx942 -o k.co", "check k.co"]).remove(1);
    outcome.exits_with(66).prints(&["missing-wait: 1 in 1"]);
}

#[test]
fn no_output_replaces_an_included_file() {
    let directory = tempfile::tempdir().unwrap();
    let source = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1250\"\n.include \"end.inc\"\n";
    std::fs::write(directory.path().join("k.s"), source).unwrap();
    std::fs::write(directory.path().join("end.inc"), "s_endpgm\n").unwrap();
    for line in ["asm k.s -o", "disasm k.s -o", "rewrite k.s -o", "launch k.s --trace-file"] {
        let mut command = wavesmith();
        command.current_dir(&directory).args(line.split(' ')).arg("end.inc");
        Outcome::of(&mut command).exits_with(1).reports(&["would replace the source"]);
    }
}

#[test]
fn a_mistyped_name_or_an_output_over_the_source_is_refused() {
    let lines = [
        ("check k.s --gpu gfx942 --kernel f --kernel typo", 1, "\"typo\""),
        ("check k.s --gpu gfx942 --allow missing-waits", 2, "missing-wait"),
        ("rewrite k.s -o k.s", 1, "would replace the source"),
    ];
    let all = outcomes(".type f,@function\nf: s_endpgm\n", &lines.map(|it| it.0));
    for (outcome, (_, status, text)) in all.into_iter().zip(lines) {
        outcome.exits_with(status).reports(&[text]);
    }
}

#[test]
fn check_reports_in_order_on_any_number_of_threads() {
    let function = |n| format!(".type f{n},@function\nf{n}:\n{SOURCE}s_setpc_b64 s[30:31]\n");
    let source: String = (0..3).map(function).collect();
    let finding = |n| format!("lgkmcnt(0)\nk.hsaco: gfx1030 f{n}+0x8: missing-wait");
    let lines = [
        "asm k.s --gpu gfx1030 -o k.hsaco",
        "check k.hsaco --threads 1",
        "check k.hsaco --threads 4",
    ];
    for outcome in outcomes(&source, &lines).into_iter().skip(1) {
        outcome.exits_with(66).prints(&[
            &finding(1),
            &finding(2),
            "missing-wait: 3 in 3 functions",
        ]);
    }
}

#[test]
fn a_pass_that_breaks_the_code_writes_nothing() {
    let lines = [
        "opt k.s --gpu gfx942 --pass wait-cnt-insertion --pass remove-instruction=v_mul_f32 --verify -o out.s",
        "check out.s",
    ];
    let mut all = outcomes(SOURCE, &lines).into_iter();
    all.next().unwrap().exits_with(1).reports(&["verification failed", "of v2"]);
    all.next().unwrap().exits_with(1).reports(&["cannot read out.s"]);
}

#[test]
fn bad_input_is_named() {
    let lines = [
        "opt k.s --gpu gfx942",
        "opt k.s --pass remove-nob",
        "stinkytofu-opt k.s --RemoveWaitAlooPass",
    ];
    let mut all = outcomes("s_nop 0\nv_nonsense v0\n", &lines).into_iter();
    all.next().unwrap().exits_with(1).reports(&["k.s:2:"]);
    all.next().unwrap().exits_with(2).reports(&["did you mean 'StinkyRemoveNopPass'"]);
    all.next().unwrap().exits_with(1).reports(&["did you mean 'RemoveWaitAluPass'"]);
}

#[test]
fn the_output_of_stinkytofu_opt_is_assembly() {
    let line = "stinkytofu-opt --arch gfx1250 k.s --StinkyWaitCntInsertionPass --NumWaves 4";
    let outcome = outcomes(SOURCE, &[line]).pop().unwrap().succeeds();
    outcome
        .reports(&["Adding pass: StinkyWaitCntInsertionPass"])
        .prints(&["// Target architecture: gfx1250\n", "s_wait_dscnt 0\nv_mul_f32 v2, v1, v1\n"]);
}
