//! Text and IR, in and out.

use wavesmith_asm::Options;
use wavesmith_opt::{Format, Level, Module, Style};

use crate::{brief, label, module, optimised, run};

const SOURCE: &str = "\u{feff}// A kernel.
.set vgprSum, 2   ; where it goes
.macro LOAD to
  ds_read_b32 v[\\to], v0
.endm

/* two
   lines */ start:  S_MOV_B32 s0, 2*8 /* first */ // then
\tLOAD 1
.if 0
  nonsense
.endif
    v_add_f32   v[vgprSum+0],v1, v1   // sum
1:  s_cbranch_scc0 1b
";

#[test]
fn only_what_changes_is_rewritten() {
    let options = Options { target: "gfx942".parse().ok(), ..Options::default() };
    for line_end in ["\n", "\r\n"] {
        let source = SOURCE.replace('\n', line_end);
        let module = Module::read(&source, Format::Assembly, &options).unwrap();
        assert_eq!(module.to_assembly().unwrap(), source);
        let expected = source
            .replace("    v_add_f32", &format!("    s_waitcnt lgkmcnt(0){line_end}    v_add_f32"));
        assert_eq!(optimised(&module, Level::O3).to_assembly().unwrap(), expected);
    }
}

#[test]
fn a_macro_is_expanded_only_to_insert_into_it() {
    let body = ".macro M ; ds_read_b32 v1, v0 ; v_mov_b32 v2, v1 ; .endm";
    let result = optimised(&module("gfx942", &format!("{body} ; M")), Level::O0);
    assert_eq!(
        brief(&result),
        format!("{body} ; ds_read_b32 v1, v0 ; s_waitcnt lgkmcnt(0) ; v_mov_b32 v2, v1")
    );
    let mut sealed =
        module("gfx942", &format!("{} ; M", body.replace(" ; v_mov", " ; .globl x ; v_mov")));
    assert_eq!(sealed.change(|it| it.optimise(Level::O0)).unwrap_err().line, Some(6));
}

#[test]
fn an_expanded_macro_keeps_its_labels_and_assignments() {
    let body = r".macro M r ; .if 1 ; top\@: ; ds_read_b32 v1, v0 ; .endif ; .set x, x+1 ; v_mov_b32 v2, \r ; s_cbranch_scc0 top\@ ; .endm ; x = 0";
    let call = |number, wait, register| {
        format!(
            "top{number}: ; ds_read_b32 v1, v0 ; .set x, x+1 ; {wait}v_mov_b32 v2, {register} ; s_cbranch_scc0 top{number}"
        )
    };
    let result = optimised(&module("gfx942", &format!("{body} ; M v1 ; M v3")), Level::O0);
    let calls = [call(0, "s_waitcnt lgkmcnt(0) ; ", "v1"), call(1, "", "v3")];
    assert_eq!(brief(&result), format!("{body} ; {}", calls.join(" ; ")));
    let untouched = format!("{body} ; M v3 ; M v3");
    assert_eq!(brief(&optimised(&module("gfx942", &untouched), Level::O0)), untouched);
}

#[test]
fn distances_follow_the_code() {
    let without_nops = |source| {
        let mut module = module("gfx942", source);
        run(&mut module, "RemoveNop").map(|_| brief(&module))
    };
    assert_eq!(
        without_nops("s_branch 2 ; s_nop 0 ; s_sleep 1 ; s_endpgm").unwrap(),
        "s_branch 1 ; s_sleep 1 ; s_endpgm"
    );
    assert_eq!(without_nops("s_nop 0 ; s_branch 100").unwrap_err().line, Some(2));
    let call = "v_mov_b32 v0, s0 ; s_getpc_b64 s[0:1] ; s_add_co_u32 s0, s0, f@rel32@lo+4";
    assert!(
        brief(&optimised(&module("gfx1201", call), Level::O0))
            .ends_with("sa_sdst(0) ; s_add_co_u32 s0, s0, f@rel32@lo+4+4")
    );
}

#[test]
fn passes_stay_in_their_region() {
    let mut module = module("gfx1250", "s_nop 1 ; a: ; s_nop 2 ; b: ; s_nop 3");
    assert!(
        module.restrict("b", &label("a")).is_err() && module.restrict("a", &label("c")).is_err()
    );
    module.restrict("a", &label("b")).unwrap();
    run(&mut module, "RemoveNop").unwrap();
    assert_eq!(brief(&module), "s_nop 1 ; a: ; b: ; s_nop 3");
}

#[test]
fn a_region_keeps_what_the_code_after_it_needs() {
    let source = "a: ; v_mov_b32 v0, 0 ; s_nop 1 ; b: ; v_mov_b32_dpp v1, v0 row_shr:1";
    let mut module = module("gfx942", &format!("s_mov_b32 s0, 0 ; {source}"));
    module.restrict("a", &label("b")).unwrap();
    assert!(brief(&optimised(&module, Level::O2)).ends_with(source));
}

#[test]
fn upstream_form_has_numbers_and_no_comments() {
    let module = module(
        "gfx1250",
        ".set x, 4 ;   v_mov_b32 v[x+1], x*2 // why ; s_setreg_IMM32_b32 hwreg(HW_REG_WAVE_MODE, 0, 2), 3",
    );
    let text = |style| module.to_upstream_assembly(style).unwrap();
    assert_eq!(
        text(Style::default()),
        ".set x, 4\nv_mov_b32 v5, x*2\ns_setreg_IMM32_b32 hwreg(1,0,2), 3\n"
    );
    assert!(
        text(Style { symbolic_registers: true, comments: true })
            .contains("v_mov_b32 v[x+1], x*2 // why\n")
    );
}

fn ir(source: &str) -> wavesmith_opt::Result<Module> {
    Module::read(source, Format::Ir, &Options::default())
}

#[test]
fn ir_keeps_every_bit_of_assembly() {
    let before = module(
        "gfx1250",
        "top: ; ds_load_b64 v[8:9], v3 offset:32 ; s_wait_dscnt 0 ; v_mul_f32 v10, v8, -v9 clamp ; v_mov_b32_dpp v1, v2 row_shr:1 ; \
         buffer_store_b32 v1, v0, s[0:3], null offen offset:8 scope:SCOPE_DEV ; s_wait_alu depctr_va_vdst(2) ; \
         s_delay_alu instid0(VALU_DEP_1) ; s_add_co_u32 s0, s0, 1000 ; v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v3, v2 ; s_cbranch_scc1 top",
    );
    let after = ir(&before.to_ir()).unwrap();
    assert_eq!(after.functions[0].encode(), before.functions[0].encode(), "{}", before.to_ir());
    assert_eq!(after.to_ir(), ir(&after.to_ir()).unwrap().to_ir());
}

#[test]
fn ir_may_have_any_line_ends() {
    let source = "# A comment\nst.func @f() {\n^entry:\nv0 = \"st.v_mov_b32\"(v1)\n}\n";
    for end in ["\r\n", "\r"] {
        assert_eq!(ir(&source.replace('\n', end)).unwrap().to_ir(), ir(source).unwrap().to_ir());
        let broken = source.replace("v0 =", "v0").replace('\n', end);
        assert_eq!(ir(&broken).unwrap_err().line, Some(4));
    }
}

#[test]
fn ir_may_have_operands_that_no_encoding_has() {
    let mut module = ir("v1 = \"st.buffer_load_b32\"(v0)\nv300 = \"st.v_mov_b32\"(v1)\n").unwrap();
    run(&mut module, "WaitCntInsertion InsertVgprMsb").unwrap();
    assert!(
        module.to_ir().contains("\"st.s_wait_loadcnt\"(0)")
            && module.to_ir().contains("\"st.s_set_vgpr_msb\"(64)")
    );
    assert!(run(&mut module, "IRVerifier").is_err());
    assert_eq!(module.to_assembly().unwrap_err().line, Some(1));
    assert_eq!(ir("st.func @f() {\nv0 = st.v_nop\n}").unwrap_err().line, Some(2));
}
