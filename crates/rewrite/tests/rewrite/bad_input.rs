//! What is refused, and how.

use wavesmith_rewrite::hotswap::{self, Status};
use wavesmith_rewrite::{Options, rewrite, rewrite_file, verify};

use crate::support::{Kernel, link, refusal};

const SITE: &str = "ds_store_2addr_b32 v1, v4, v5 offset1:1";

#[test]
fn a_refusal_names_the_place_and_the_reason() {
    let source =
        format!(".type _Z1fi,@function|_Z1fi: s_cbranch_scc0 1|s_set_vgpr_msb 4|{SITE}|s_endpgm");
    assert_eq!(
        rewrite(&link(&source), &Options::default()).map(drop).unwrap_err().to_string(),
        format!(
            "cannot patch f(int)+0x8: `{SITE}`: the VGPR banks here depend on the path taken, or on a value"
        )
    );
    for (code, reason) in [
        (&*format!("s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s0|{SITE}"), "VGPR banks"),
        (".long 0xffffffff", "`.long 0xffffffff`: it is no known instruction"),
        (&format!("s_cbranch_scc0 1|{SITE}"), "middle of an instruction"),
        ("v_cvt_pk_fp8_f32_e64_dpp v4, v5, v6 clamp row_shl:1", "DPP"),
        ("tensor_load_to_lds s[8:11], s[8:15]", "another group"),
    ] {
        let refusal = refusal(&Kernel::new(code));
        assert!(refusal.starts_with("cannot patch k+0x") && refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn banks_survive_calls_only_if_every_function_restores_them() {
    let kernel = |callee: &str| Kernel {
        after: format!(".type f,@function|f: s_set_vgpr_msb 4|{callee}|s_set_pc_i64 s[30:31]"),
        ..Kernel::new(&format!("s_call_i64 s[30:31], f|{SITE}"))
    };
    assert_eq!(
        rewrite(&kernel("s_set_vgpr_msb 0x400").link(), &Options::default()).unwrap().sites.len(),
        1
    );
    assert!(refusal(&kernel("")).contains("VGPR banks"));
}

#[test]
fn damaged_files_never_panic() {
    let code = format!(
        "{SITE}|s_clause 0|v_cvt_f32_fp8 v4, v5 clamp|tensor_load_to_lds s[8:11], s[12:19]"
    );
    let (whole, mut rng) = (Kernel::new(&code).link(), fastrand::Rng::with_seed(3));
    let options = Options { entry_stubs: true, ..Options::default() };
    let mut successes = 0;
    for round in 0..4000 {
        let mut damaged = whole.clone();
        for _ in 0..rng.usize(1..4) {
            damaged[rng.usize(..whole.len())] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
        }
        damaged.truncate(if round % 16 == 0 { rng.usize(..whole.len()) } else { whole.len() });
        let outcome = rewrite_file(&damaged, &options, |original, rewritten| match round % 20 {
            1 => verify(original, rewritten, 1).map(drop),
            _ => Ok(()),
        });
        successes += usize::from(outcome.is_ok());
    }
    assert!((1000..3800).contains(&successes), "{successes}");
}

#[test]
fn comgrs_requests() {
    let input = Kernel::new(SITE).link();
    let request = |source: &str, target: &str, flags| {
        let [source, target] = [source, target].map(|name| {
            format!("amdgcn-amd-amdhsa--{}", name.replace(":B", ":gfx1250-b0-specific"))
        });
        hotswap::rewrite(&input, &source, &target, flags).map(|output| output != input)
    };
    assert_eq!(request("gfx1250", "gfx1250", 0), Ok(true));
    assert_eq!(request("gfx1250:xnack-:B+", "gfx1250:B-", 0), Ok(true));
    assert_eq!(request("gfx1250", "gfx1250:B+", hotswap::ENTRY_TRAMPOLINES), Ok(true));
    for (source, target) in
        [("gfx1250", "gfx1250:B+"), ("gfx1250:B-", "gfx1250"), ("gfx1251", "gfx1251")]
    {
        assert_eq!(request(source, target, 0), Ok(false));
    }
    for source in ["gfx942", "gfx1251", "gfx1250:B+:B+", "gfx1250:B", "gfx1250:", ""] {
        assert_eq!(request(source, "gfx1250", 0), Err(Status::InvalidArgument), "{source}");
    }
    assert_eq!(request("gfx1250", "gfx1250", 4), Err(Status::InvalidArgument));

    let name = "amdgcn-amd-amdhsa--gfx1250";
    let status =
        |input: &[u8]| hotswap::rewrite(input, name, name, 0).map(|output| output == input);
    assert_eq!(status(b"not an object"), Err(Status::InvalidArgument));
    assert_eq!(status(&link(".text|.globl here|here:|.data|.long 1")), Ok(true));
    assert_eq!(status(&link(".text|.globl f|.type f,@function|f:")), Err(Status::InvalidArgument));
    assert_eq!(status(&Kernel::new(".long 0xffffffff").link()), Err(Status::Error));
}
