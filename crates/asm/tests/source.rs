//! How source is read: as people save it, with mistakes in it, and statement by statement.

use wavesmith_asm::{Diagnostic, Options, StatementKind, assemble, read};
use wavesmith_isa::WaveSize;
use wavesmith_object::CodeObject;

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data");

fn options(target: &str) -> Options {
    Options {
        target: target.parse().ok(),
        path: "k.s".into(),
        include_directories: vec![DATA.into()],
        ..Options::default()
    }
}

fn object(source: &str, target: &str) -> Vec<u8> {
    assemble(source, &options(target)).unwrap_or_else(|errors| panic!("{errors}")).object
}

fn errors(source: &str, target: &str) -> Vec<Diagnostic> {
    assemble(source, &options(target)).expect_err(source).0
}

/// Checks that `source` has one error, which says `message` where `culprit` last occurs.
#[track_caller]
fn refuses(target: &str, source: &str, culprit: &str, message: &str) {
    let errors = errors(source, target);
    let before = &source[..source.rfind(culprit).unwrap()];
    let place =
        (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap().chars().count() + 1);
    assert!(errors.len() == 1 && errors[0].message.contains(message), "{source}: {errors:#?}");
    assert_eq!((errors[0].line as usize, errors[0].column as usize), place, "{}", errors[0]);
}

#[test]
fn files_mean_the_same_however_they_are_saved() {
    let clean = std::fs::read_to_string(format!("{DATA}/syntax.s")).unwrap();
    let expected = object(&clean, "");
    let variants = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{clean}"),
        clean.replace('\t', "    "),
        clean.replace('\n', " \t\n\n"),
        clean.trim_end().to_owned(),
    ];
    for variant in variants {
        assert!(object(&variant, "") == expected, "{variant:?}");
    }
}

#[test]
fn only_symbols_heed_letter_case() {
    let lower = ".text\n.p2align 2\nglobal_load_dword v1, v[2:3], off offset:4 sc1\ns_waitcnt vmcnt(0)\n\
                 v_cmp_lt_f32_e64 vcc, -abs(v1), s2 clamp\nv_mov_b32_dpp v0, v1 row_shr:1 bank_mask:0xf\ns_getreg_b32 s0, hwreg(hw_reg_mode)";
    assert_eq!(object(&lower.to_uppercase(), "gfx942"), object(lower, "gfx942"));
    assert_eq!(
        object("V1 = 5\nv1_ = 6\ns_mov_b32 s0, V1", "gfx942"),
        object("s_mov_b32 s0, 5", "gfx942")
    );
}

#[test]
fn tensile_joins_counters_with_bars() {
    assert_eq!(
        object("s_wait_alu depctr_va_vdst(0) | depctr_vm_vsrc(0)", "gfx1250"),
        object("s_wait_alu 0x0f83", "gfx1250")
    );
}

#[test]
fn a_message_shows_the_place() {
    let shown = errors("s_nop 0\n\tv_add_f32 v0, v1, v256 ; too high\n", "gfx942")[0].to_string();
    let expected = "k.s:2:20: error: gfx942 has no such register\n\tv_add_f32 v0, v1, v256 ; too high\n\t                  ^";
    assert_eq!(shown, expected);
}

#[test]
fn all_errors_come_at_once_and_in_order() {
    let source =
        "s_branch nowhere\nv_bogus\n.macro m\ns_mov_b32 v0, 1\n.endm\nm\n.byte 256\n.if 1\n";
    let errors = errors(source, "gfx1100");
    assert_eq!(errors.iter().map(|error| error.line).collect::<Vec<_>>(), [1, 2, 4, 7, 8]);
    assert_eq!(errors[2].reached_from, ["k.s:6"]);
}

#[test]
fn wrong_instructions_are_explained() {
    refuses("gfx942", "v_ad_f32 v0, v1, v2", "v_ad", "did you mean `v_add_f32`?");
    refuses(
        "gfx1100",
        "v_mfma_f32_16x16x8_xf32 a[0:3], v[0:1], v[2:3], 0",
        "v_mfma",
        "it exists on gfx942",
    );
    refuses(
        "gfx942",
        "global_load_b32 v0, v[0:1], off",
        "global",
        "here it is called `global_load_dword`",
    );
    refuses("gfx1100", "v_add_f32_sdwa v0, v1, v2", "v_add", "has no _sdwa form");
    refuses("gfx942", "v_add_f32 v0, s1, s2", "s2", "constant bus");
    refuses("gfx942", "v_add_f64 v[1:2], v[2:3], v[4:5]", "v[1:2]", "even register");
    refuses("gfx942", "s_load_dwordx4 s[2:5], s[0:1], 0", "s[2:5]", "multiple of 4");
    refuses("gfx942", "s_load_dwordx2 s[0:3], s[0:1], 0", "s[0:3]", "expected 2 registers");
    refuses("gfx942", "v_fma_f32 v0, v1, 1.25, v3", "1.25", "only inline constants");
    refuses("gfx1100", "v_fma_f32 v0, 1.25, 1.5, v3", "1.5", "only one literal");
    refuses("gfx942", "ds_read_b32 v0, v1 offset:65536", "offset", "16 unsigned bits");
    refuses("gfx942", "global_load_dword v0, v[0:1], off glc", "glc", "`sc0`");
    refuses("gfx942", "global_load_dword v0, v[0:1], off ofset:4", "ofset", "unknown modifier");
    refuses("gfx942", "s_mov_b32 s0, s1, s2", "s2", "too many operands");
    refuses("gfx942", "s_mov_b32\u{a0}s0, 1", "\u{a0}", "U+00A0");
    refuses(
        "gfx1100",
        "v_dual_mul_f32 v0, v1, v2 :: v_dual_mov_b32 v3, v5",
        "v5",
        "different VGPR banks",
    );
    refuses("gfx1100", "s_waitcnt vmcnt(64)", "64", "from 0 to 63");
}

#[test]
fn wrong_directives_are_explained() {
    refuses("", "s_nop 0\ns_nop 0", "s_nop 0\n", "no GPU is named");
    refuses(
        "gfx90a",
        ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"\nv_bogus",
        "\"amdgcn",
        "for gfx942, but the GPU is gfx90a",
    );
    refuses("gfx942", ".p2algin 2", ".p2", "did you mean `.p2align`?");
    refuses("gfx942", "a: s_nop 0\na: s_nop 0", "a:", "already defined");
    refuses("gfx942", "s_branch far\n.fill 40000, 4\nfar:", "far\n", "within 128 KiB");
    refuses("gfx942", "s_mov_b32 s0, typo", "typo", "`typo` is not defined");
    refuses("gfx942", ".long 1/0", "/", "division by zero");
    refuses("gfx942", "a = b\nb = a\n.long a", "a", "depends on itself");
    refuses("gfx942", "s_nop 0 /* open", "/*", "never closed");
    refuses("gfx942", ".rept 2\ns_nop 0", ".rept", "no .endr");
    refuses("gfx942", ".include \"absent.inc\"", "\"absent", "cannot find");
    refuses("gfx942", ".bss\ns_nop 0", "s_nop", "only zeros");
    refuses(
        "gfx942",
        ".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels:\n  - .name: k\n.end_amdgpu_metadata",
        ".name",
        "needs `.symbol`",
    );
    assert!(errors("s\0_\0n\0o\0p\0", "gfx942")[0].message.contains("UTF-16"));
}

#[test]
fn descriptors_are_checked() {
    let kernel = |code: &str, settings: &str| {
        format!(
            ".globl k\n.p2align 8\nk: {code}\n.rodata\n.amdhsa_kernel k\n.amdhsa_next_free_sgpr 8\n{settings}\n.end_amdhsa_kernel"
        )
    };
    refuses("gfx1100", &kernel("", ""), "k\n.amdhsa_next", "needs .amdhsa_next_free_vgpr");
    refuses("gfx1100", &kernel("", ".amdhsa_next_free_vgpr 300"), "300", "from 0 to 256");
    refuses(
        "gfx1100",
        &kernel("", ".amdhsa_next_free_vgpr 4\n.amdhsa_accum_offset 4"),
        ".amdhsa_accum",
        "gfx1100 has no",
    );
    refuses(
        "gfx1100",
        &format!("s_nop 0\n{}", kernel("", ".amdhsa_next_free_vgpr 4").replace(".p2align 8", "")),
        "k\n.amdhsa_next",
        ".p2align 8",
    );

    // Operands decide the wave size, which the descriptor must then have.
    let compare = "v_cmp_eq_u32 s[0:1], v0, v1";
    refuses("gfx1100", &kernel(compare, ".amdhsa_next_free_vgpr 4"), "v_cmp", "for wave64");
    let wave64 = kernel(compare, ".amdhsa_next_free_vgpr 4\n.amdhsa_wavefront_size32 0");
    let assembled = object(&wave64, "gfx1100");
    let assembled = CodeObject::parse(&assembled).unwrap();
    assert_eq!(
        assembled.kernels().unwrap()[0].descriptor.wave_size(assembled.target()),
        WaveSize::Wave64
    );
    assert!(
        assemble(&wave64, &Options { wave_size: Some(WaveSize::Wave32), ..options("gfx1100") })
            .is_err()
    );
}

#[test]
fn a_double_that_loses_bits_gets_a_warning() {
    let warnings = |number| {
        assemble(&format!("v_ceil_f64 v[0:1], {number}"), &options("gfx942"))
            .unwrap()
            .warnings
            .len()
    };
    assert_eq!([warnings("0.1"), warnings("1.5"), warnings("0.15915494309189532")], [1, 0, 0]);
}

#[test]
fn runaway_input_meets_a_limit() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("self.s");
    std::fs::write(&path, format!(".include {path:?}")).unwrap();
    let cases = [
        (".macro m\nm\n.endm\nm".to_owned(), "nest more than 100 deep"),
        (format!(".include {path:?}"), "nest more than 100 deep"),
        (".include \"/dev/zero\"".to_owned(), "not a regular file"),
        (".rept 1 << 40\n.endr".to_owned(), "more than 256 MiB"),
        (".rept 60000\n.rept 60000\n.endr\n.endr".to_owned(), "more than 256 MiB"),
        (".macro m a\nm \\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\n.endm\nm x".to_owned(), "more than 256 MiB"),
        (".fill 1 << 50, 8".to_owned(), "limit of 1024 MiB"),
        (format!(".long {}1", "(".repeat(100_000)), "nested more than 200 deep"),
        (format!(".long later{}\nlater = 1", "+1".repeat(100_000)), "chain of over 1000"),
        (format!(".amdgpu_metadata\n{}\n.end_amdgpu_metadata", "- ".repeat(100_000)), "nested more than 32 deep"),
        ("oops\n".repeat(20_000), "giving up after 10000"),
    ];
    for (source, message) in cases {
        let last = errors(&source, "gfx942").pop().unwrap();
        assert!(last.message.contains(message), "{last}");
    }
}

/// No damage to a file makes the assembler panic.
#[test]
fn damaged_source_is_only_an_error() {
    let clean = std::fs::read_to_string(format!("{DATA}/syntax.s")).unwrap();
    let pieces = [
        "-",
        "(",
        ")",
        "[",
        "]",
        ",",
        ":",
        "::",
        "|",
        "\"",
        "'",
        "\\",
        "/*",
        "\n",
        " ",
        "é",
        "@",
        ".",
        "=",
        "v",
        "0x",
        "-9223372036854775808",
        "4294967296",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..3000 {
        let mut source = clean.clone();
        for _ in 0..random.usize(1..4) {
            let start = source.floor_char_boundary(random.usize(..source.len()));
            source.replace_range(
                start..source.floor_char_boundary(start + random.usize(..4)),
                random.choice(pieces).unwrap(),
            );
        }
        refused += usize::from(assemble(&source, &options("")).is_err());
        read(&source, &options("")).statements.iter().for_each(|statement| {
            assert!(statement.span.start <= statement.span.end, "{statement:?}")
        });
    }
    assert!((1500..3000).contains(&refused), "{refused}");
}

#[test]
fn statements_know_their_text() {
    let source = ".set n, 2\ntop: s_nop n // wait\n.rept n\ns_sleep 1\n.endr\nv_bogus v0\ns_branch  elsewhere\n.long 7\ns_mov_b32 s0, top@abs32@lo\n";
    let program = read(source, &options("gfx942"));
    let seen = program.statements.iter().map(|statement| {
        let kind = match &statement.kind {
            StatementKind::Instruction { instruction, destination, is_relocated } => {
                format!("{} {destination:?} {is_relocated}", instruction.mnemonic())
            }
            StatementKind::Error(_) => "Error".into(),
            other => format!("{other:?}"),
        };
        format!(
            "{} {:?} {} {kind}",
            statement.line,
            &source[statement.span.clone()],
            statement.is_expanded
        )
    });
    let expected = [
        r#"1 ".set n, 2" false Directive"#,
        r#"2 "top:" false Label("top")"#,
        r#"2 "s_nop n" false s_nop None false"#,
        r#"3 ".rept n\ns_sleep 1\n.endr" true s_sleep None false"#,
        r#"3 ".rept n\ns_sleep 1\n.endr" true s_sleep None false"#,
        r#"6 "v_bogus v0" false Error"#,
        r#"7 "s_branch  elsewhere" false s_branch Some("elsewhere") false"#,
        r#"8 ".long 7" false Data(4)"#,
        r#"9 "s_mov_b32 s0, top@abs32@lo" false s_mov_b32 None true"#,
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
}

#[test]
fn a_late_negative_value_is_not_cut_to_half_an_operand() {
    refuses("gfx942", "s_and_b64 exec, exec, x\n.set x, -1", "x\n", "lose the sign");
    object("s_and_b32 s0, s0, x\n.set x, -1", "gfx942");
}
