//! What instructions read and write, and how they are built. The expectations follow the ISA
//! manuals' descriptions of each instruction.

use wavesmith_asm::{Parser, print};
use wavesmith_isa::{
    BuildError, Builder, DecodeError, Field, Half, Instruction, Kind, Operation, Register,
    RegisterFile, Role, Target, Template, Value, decode,
};

fn parse(target: &str, text: &str) -> Instruction {
    let target: Target = target.parse().unwrap();
    Parser::new(target)
        .parse(text, target.default_wave_size())
        .unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// Sorted names such as `v2x4`, `v1h` and `vcc`.
fn names(registers: &[Register]) -> String {
    let name = |register: &Register| {
        let count =
            if register.dwords > 1 { format!("x{}", register.dwords) } else { String::new() };
        let half = register.half.map_or("", |half| if half == Half::High { "h" } else { "l" });
        match register.file {
            RegisterFile::Special(special) => format!("{special:?}{count}").to_lowercase(),
            file => format!(
                "{}{}{count}{half}",
                format!("{file:?}")[..1].to_lowercase(),
                register.index
            ),
        }
    };
    let mut names: Vec<_> = registers.iter().map(name).collect();
    names.sort();
    names.join(" ")
}

#[test]
fn reads_and_writes_include_the_implicit() {
    let cases = [
        ("gfx942", "s_addc_u32 s0, s1, 5", "s1 scc", "s0 scc"),
        ("gfx942", "s_cmov_b32 s0, s1", "s0 s1 scc", "s0"),
        ("gfx942", "s_bitset1_b32 s0, 3", "s0", "s0"),
        ("gfx942", "s_addk_i32 s3, 1", "s3", "s3 scc"),
        ("gfx942", "s_cmpk_eq_u32 s3, 1", "s3", "scc"),
        ("gfx942", "s_cbranch_vccnz 1", "vccx2", ""),
        ("gfx942", "s_and_saveexec_b64 s[0:1], vcc", "execx2 vccx2", "execx2 s0x2 scc"),
        ("gfx942", "s_mov_b32 s0, src_execz", "execx2", "s0"),
        ("gfx942", "s_load_dwordx4 s[4:7], s[0:1], s2", "s0x2 s2", "s4x4"),
        ("gfx942", "s_store_dword s4, s[0:1], 0", "s0x2 s4", ""),
        ("gfx942", "v_addc_co_u32 v0, vcc, v1, v2, vcc", "execx2 v1 v2 vccx2", "v0 vccx2"),
        ("gfx942", "v_cmpx_eq_u32 vcc, v1, v2", "execx2 v1 v2", "execx2 vccx2"),
        ("gfx942", "v_fmac_f32 v0, v1, v2", "execx2 mode v0 v1 v2", "v0"),
        ("gfx942", "v_div_fmas_f32 v0, v1, v2, v3", "execx2 mode v1 v2 v3 vccx2", "v0"),
        (
            "gfx942",
            "v_mov_b32_sdwa v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE",
            "execx2 v0 v1",
            "v0",
        ),
        ("gfx942", "v_mov_b32_sdwa v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PAD", "execx2 v1", "v0"),
        ("gfx942", "v_mov_b32_dpp v0, v1 row_shr:1", "execx2 v0 v1", "v0"),
        ("gfx942", "v_fma_f16 v0, v1, v2, v3 op_sel:[0,0,0,1]", "execx2 mode v0 v1 v2 v3", "v0"),
        ("gfx942", "v_fma_mixlo_f16 v0, v1, v2, v3", "execx2 mode v0 v1 v2 v3", "v0"),
        ("gfx942", "v_add_u16 v0, v1, v2", "execx2 v1 v2", "v0"),
        ("gfx942", "v_cvt_pk_fp8_f32 v0, v1, v2", "execx2 mode v0 v1 v2", "v0"),
        ("gfx942", "v_writelane_b32 v0, s1, 3", "s1 v0", "v0"),
        ("gfx942", "v_swap_b32 v0, v1", "execx2 v0 v1", "v0 v1"),
        (
            "gfx942",
            "v_smfmac_f32_16x16x32_f16 a[0:3], v[0:1], v[2:5], v6",
            "a0x4 execx2 mode v0x2 v2x4 v6",
            "a0x4",
        ),
        ("gfx942", "ds_read_b64 v[0:1], v2", "execx2 v2", "v0x2"),
        ("gfx942", "ds_read_u16_d16_hi v0, v2", "execx2 v0 v2", "v0"),
        ("gfx942", "ds_append v0", "execx2 m0", "v0"),
        ("gfx942", "buffer_load_dword v1, s[0:3], 0 offen lds", "execx2 m0 s0x4 v1", ""),
        ("gfx942", "buffer_atomic_cmpswap v[0:1], off, s[0:3], 0 sc0", "execx2 s0x4 v0x2", "v0"),
        ("gfx942", "global_atomic_add v0, v1, v2, s[0:1] sc0", "execx2 s0x2 v1 v2", "v0"),
        ("gfx942", "scratch_store_dword off, v1, s0", "execx2 flatscratchx2 s0 v1", ""),
        (
            "gfx950",
            "v_mfma_f32_16x16x128_f8f6f4 v[0:3], v[4:7], v[8:13], 0 cbsz:4 blgp:2",
            "execx2 mode v4x4 v8x6",
            "v0x4",
        ),
        ("gfx1030", "v_add_f16 v0, v1, v2", "exec mode v0 v1 v2", "v0"),
        ("gfx1030", "v_cmpx_eq_u32 v1, v2", "exec v1 v2", "exec"),
        ("gfx1030", "ds_add_u32 v0, v1 gds", "exec m0 v0 v1", ""),
        (
            "gfx1030",
            "image_load v[0:2], [v8, v4], s[0:7] dmask:7 dim:2D",
            "exec s0x8 v4 v8",
            "v0x3",
        ),
        ("gfx1030", "s_or_saveexec_b64 s[0:1], 1", "execx2", "execx2 s0x2 scc"),
        ("gfx1100", "v_add_f16 v0.h, v1.l, v2.h", "exec mode v1l v2h", "v0h"),
        ("gfx1100", "v_add_co_u32 v0, null, s1, v2", "exec s1 v2", "v0"),
        ("gfx1100", "v_pk_fmac_f16 v0, v1, v2", "exec mode v0 v1 v2", "v0"),
        (
            "gfx1100",
            "v_dual_cndmask_b32 v0, v1, v2 :: v_dual_fmac_f32 v3, s4, v5",
            "exec mode s4 v1 v2 v3 v5 vcc",
            "v0 v3",
        ),
    ];
    let wrong = cases.into_iter().filter_map(|(target, text, reads, writes)| {
        let effects = parse(target, text).effects();
        let found = (names(&effects.reads), names(&effects.writes));
        (found != (reads.into(), writes.into())).then(|| format!("{text}: {found:?}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
    let indexed = |text| {
        (
            parse("gfx1100", text).effects().reads_indexed,
            parse("gfx1100", text).effects().writes_indexed,
        )
    };
    assert_eq!(
        ["v_movrels_b32 v0, v1", "s_movreld_b32 s0, s1", "v_mov_b32 v0, v1"].map(indexed),
        [(true, false), (false, true), (false, false)]
    );
}

#[test]
fn banks_extend_register_numbers_by_role() {
    // Source 0 is in bank 1, source 1 in bank 2, source 2 in bank 0 and the destination in bank 3.
    let banked = |text| parse("gfx1250", text).with_vgpr_banks(0b11_00_10_01);
    assert_eq!(
        print(&banked("v_fma_f32 v1, v2, v3, v4")),
        "v_fma_f32 v1 /*v769*/, v2 /*v258*/, v3 /*v515*/, v4"
    );
    assert_eq!(
        names(&banked("global_store_b32 v2, v3, s[0:1]").effects().reads),
        "exec s0x2 v258 v515"
    );
    assert_eq!(
        names(&banked("buffer_store_b32 v3, v2, s[0:3], null offen").effects().reads),
        "exec s0x4 v258 v771"
    );
}

#[test]
fn every_row_has_effects_and_a_truncated_form() {
    for target in Target::all() {
        for template in
            Template::all(target).filter(|template| template.supports(target.default_wave_size()))
        {
            let instruction = Instruction::new(template, target, target.default_wave_size());
            let effects = instruction.effects();
            let is_shown = |role| {
                template
                    .slot(Kind::Operand(role))
                    .is_some_and(|slot| slot.syntax == wavesmith_isa::Syntax::Operand)
            };
            if is_shown(Role::Vdst) && instruction.operand(Role::Vdst).is_some() {
                let is_address = template.mnemonic().contains("_load_async_to_lds_");
                assert_eq!(effects.writes.is_empty(), is_address, "{template:?}");
            }
            let mut bytes = Vec::new();
            instruction.encode(&mut bytes);
            // The 32-bit `v_nop` ignores the bits that announce its longer forms.
            if decode(target, target.default_wave_size(), &bytes)
                .is_ok_and(|decoded| decoded.size() == bytes.len() && decoded.mnemonic() != "v_nop")
            {
                assert_eq!(
                    decode(target, target.default_wave_size(), &bytes[..bytes.len() - 1]),
                    Err(DecodeError::Truncated),
                    "{template:?}"
                );
            }
        }
    }
}

#[test]
fn the_builder_picks_the_shortest_form_on_each_target() {
    let vgpr = |index| Value::Register(Register::new(RegisterFile::Vgpr, index, 1));
    let sgprs = |index, dwords| Value::Register(Register::new(RegisterFile::Sgpr, index, dwords));
    let start = |name| Builder::new(Operation::from_name(name).unwrap());
    let built = |builder: &Builder, target: &str| {
        let target: Target = target.parse().unwrap();
        builder.build(target, target.default_wave_size()).map(|instruction| print(&instruction))
    };
    let add = |a, b| {
        start("v_add_u32")
            .operand(Role::Vdst, vgpr(0))
            .operand(Role::Src0, a)
            .operand(Role::Src1, b)
            .clone()
    };
    assert_eq!(built(&add(sgprs(1, 1), vgpr(2)), "gfx942").unwrap(), "v_add_u32_e32 v0, s1, v2");
    assert_eq!(
        built(&add(vgpr(2), sgprs(1, 1)), "gfx1201").unwrap(),
        "v_add_nc_u32_e64 v0, v2, s1"
    );
    assert!(matches!(
        built(&add(sgprs(2, 1), sgprs(1, 1)), "gfx942"),
        Err(BuildError::Illegal(..))
    ));

    let mut load = start("buffer_load_dword");
    load.operand(Role::Vdst, vgpr(0))
        .operand(Role::Vaddr, vgpr(1))
        .operand(Role::Srsrc, sgprs(4, 4))
        .operand(Role::Soffset, sgprs(2, 1));
    load.field(Field::Offen, 1).field(Field::Offset, 16);
    assert_eq!(
        built(&load, "gfx90a").unwrap(),
        "buffer_load_dword v0, v1, s[4:7], s2 offen offset:16"
    );
    assert_eq!(
        built(&load, "gfx1250").unwrap(),
        "buffer_load_b32 v0, v1, s[4:7], s2 offen offset:16"
    );
    assert!(matches!(
        built(&start("v_accvgpr_read_b32"), "gfx1100"),
        Err(BuildError::Unsupported(..))
    ));
}

#[test]
fn permlane16_ignores_the_stray_modifiers_of_old_compilers() {
    let target: Target = "gfx1030".parse().unwrap();
    let bytes = 0x4201_010c_d778_120d_u64.to_le_bytes();
    let instruction = decode(target, target.default_wave_size(), &bytes).unwrap();
    assert_eq!(print(&instruction), "v_permlanex16_b32 v13, v12, 0, 0 op_sel:[0,1]");
}
