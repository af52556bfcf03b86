//! Broken rewrites must not pass.

use wavesmith_object::CodeObject;
use wavesmith_rewrite::{Rewritten, verify};

use crate::support::{Case, Kernel, link};

/// The encoding of some instructions, by LLVM.
fn encode(code: &str) -> Vec<u8> {
    let object = link(code);
    let sections = CodeObject::parse(&object).unwrap().sections().unwrap();
    sections.iter().find(|section| section.executable).unwrap().bytes.to_vec()
}

/// Why verification fails once the last `right` in the result is `wrong` instead.
#[track_caller]
fn complaint(Case { original, mut rewritten }: Case, right: &str, wrong: &str) -> String {
    let (right, wrong, Rewritten { bytes, .. }) = (encode(right), encode(wrong), &mut rewritten);
    let at =
        bytes.windows(right.len()).rposition(|bytes| bytes == right).expect("it is in the result");
    bytes[at..][..right.len()].copy_from_slice(&wrong);
    verify(&original, &rewritten, 16).map(drop).unwrap_err().to_string()
}

#[test]
fn each_kind_of_mistake_is_caught() {
    let store = "ds_store_2addr_b32 v1, v4, v5 offset1:3";
    let tensor = "tensor_load_to_lds s[8:11], s[12:19]|v_mov_b32 v4, s12";
    let scaled = "v_wmma_scale16_f32_32x16x128_f4 v[40:55], v[4:19], v[20:27], v[64:79], v[80:81], v[82:83] neg_lo:[0,0,1]";
    let second_pass = "v_wmma_scale_f32_16x16x128_f8f6f4 v[40:47], v[100:107], v[20:27], v[40:47], v81, v83 \
        matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4";
    let half = "v_wmma_f16_16x16x64_fp8_fp8 v[40:43], v[12:19], v[28:35]";
    let mistakes: [(&str, &str, &str, &str); 10] = [
        (store, "ds_store_b32 v1, v5 offset:12", "ds_store_b32 v1, v5 offset:3", "of LDS"),
        (store, "s_wait_dscnt 0", "v_mov_b32 v90, 0", "v90 in lane"),
        (store, "s_wait_dscnt 0", "s_set_vgpr_msb 1", "MODE"),
        (store, "s_wait_dscnt 0", "s_branch -1", "does not come back"),
        (tensor, "s_mov_b32 s12, s24", "s_nop 0", "s12 is"),
        (tensor, "s_pack_hh_b32_b16 s12, 0, s12", "s_nop 0", "hangs"),
        (
            "v_cvt_pk_fp8_f32 v4, v5, v6 clamp",
            "v_bfe_u32 v3, v101, v2, 1",
            "v_bfe_u32 v3, 1, 0, 1",
            "v4 in lane",
        ),
        (scaled, second_pass, &format!("{second_pass} neg_lo:[0,0,1]"), "rounding cannot explain"),
        (
            "v_wmma_f16_16x16x128_fp8_fp8 v[40:43], v[4:19], v[20:35], 1.0",
            &format!("{half}, v[40:43]"),
            &format!("{half}, 1.0"),
            "rounding cannot explain",
        ),
        (
            "v_wmma_i32_16x16x64_iu8 v[40:47], v[4:11], v[12:19], 0|v_mov_b32 v4, 0",
            "v_nop",
            "s_nop 0",
            "still needs the patch wmma-hazard",
        ),
    ];
    for (code, right, wrong, expected) in mistakes {
        let complaint = complaint(Case::new(code), right, wrong);
        assert!(
            complaint.contains("verification failed") && complaint.contains(expected),
            "{complaint}"
        );
    }
}

#[test]
fn jumps_and_moved_instructions_are_checked() {
    let code = "ds_load_2addr_b32 v[4:5], v1 offset1:3|v_not_b32 v8, v9|v_not_b32 v10, v9";
    let far = || {
        Case::of(&Kernel {
            after: ".fill 50000, 4, 0x7e000000|s_endpgm".into(),
            ..Kernel::new(code)
        })
    };
    assert!(complaint(far(), "v_not_b32 v10, v9", "v_not_b32 v10, v8").contains("when it moved"));
    assert!(
        complaint(far(), "s_get_pc_i64 s[24:25]", "s_get_pc_i64 s[26:27]")
            .contains("the wave faults")
    );
}

#[test]
fn a_borrowed_register_must_be_dead() {
    let Case { original, mut rewritten } =
        Case::new("tensor_load_to_lds s[8:11], s[12:19]|v_mov_b32 v4, s12");
    rewritten.sites[0].scratch[0].index = 12;
    assert!(verify(&original, &rewritten, 1).unwrap_err().to_string().contains("which is live"));
}
