//! Each patch, with its corner cases and its harmless neighbours.

use wavesmith_object::CodeObject;
use wavesmith_rewrite::Patch::*;
use wavesmith_rewrite::{Options, Stepping};

use crate::support::{BUFFER_BYTES, Case, Kernel, headers, random_bytes, refusal, run, tame_bytes};

const B0: Options = Options { target: Stepping::B0, strict: false, entry_stubs: false };

/// Loads 64 dwords from the buffer's second KiB to LDS, with a mask that names two workgroups.
const TENSOR: &str = "s_mov_b32 s8, 1|s_mov_b32 s9, 0|s_add_nc_u64 s[10:11], s[2:3], 1024
    s_or_b32 s11, s11, 0x80000000|s_mov_b32 s12, 0x20003|s_mov_b32 s13, 0x400000
    s_mov_b32 s14, 0x10000|s_mov_b32 s15, 0x400000|s_mov_b32 s16, 1|s_mov_b32 s17, 64
    s_mov_b64 s[18:19], 0|s_mov_b64 s[20:21], 0|s_mov_b64 s[22:23], 0";

/// Makes whole numbers of v64 to v79, for C, and scales of 1/2 or 1 of v80 to v83.
const EXACT: &str = ".irp n,64,65,66,67,68,69,70,71,72,73,74,75,76,77,78,79
    v_bfe_i32 v\\n, v\\n, 0, 3|v_cvt_f32_i32 v\\n, v\\n|.endr
    .irp n,80,81,82,83|v_and_b32 v\\n, 0x01010101, v\\n|v_or_b32 v\\n, 0x7e7e7e7e, v\\n|.endr";

#[test]
fn clauses_go() {
    let loads = "global_load_b32 v4, v1, s[2:3] offset:8|global_load_b32 v5, v1, s[2:3]";
    Case::new(&format!("s_clause 1|{loads}"))
        .patches(&[Clause])
        .shows(&["s_nop 0", "global_load_b32 v4"])
        .agrees();
}

#[test]
fn cluster_loads_serve_one_workgroup() {
    let start = "s_mov_b32 m0, 0x10003|v_add_co_u32 v2, vcc_lo, s2, v1|v_add_co_ci_u32 v3, null, s3, 0, vcc_lo";
    let end = "s_wait_idle|v_mov_b32 v8, m0|ds_load_b128 v[12:15], v1";
    let loads = ["b32 v4", "b64 v[4:5]", "b128 v[4:7]"].map(String::from).into_iter();
    for load in
        loads.chain(["b8", "b32", "b64", "b128"].map(|size| format!("async_to_lds_{size} v1")))
    {
        let code = format!(
            "{start}|cluster_load_{load}, v[2:3], off offset:512 th:TH_LOAD_NT
            cluster_load_{load}, v1, s[2:3] offset:1024|{end}"
        );
        let global = format!("global_load_{load}, v[2:3], off offset:512 th:TH_LOAD_NT");
        Case::new(&code)
            .patches(&[ClusterLoad, ClusterMask])
            .shows(&[&global])
            .agrees()
            .cures("multicast");
    }
}

#[test]
fn only_the_clusters_barrier_loses_its_result() {
    let code = "s_barrier_signal_isfirst -3|s_barrier_wait -3|v_mov_b32 v4, 0";
    Case::new(code)
        .patches(&[ClusterBarrier])
        .shows(&["s_barrier_signal -3"])
        .agrees()
        .cures("first");
    Case::new("s_barrier_signal_isfirst -1|s_barrier_signal_isfirst m0").patches(&[]);
    let election = Kernel::new(&format!("{code}|s_cselect_b32 s4, 1, 0|v_mov_b32 v5, s4"));
    assert!(refusal(&election).contains("uses its SCC"));
}

#[test]
fn tensor_loads_lose_their_mask_and_the_program_keeps_it() {
    let read = "s_wait_tensorcnt 0|ds_load_b128 v[4:7], v1";
    for groups in ["", ", s[20:23], s[20:23]"] {
        let load = format!("tensor_load_to_lds s[8:11], s[12:19]{groups}");
        Case::new(&format!("{TENSOR}|{load}|{read}|v_mov_b32 v8, s12"))
            .patches(&[TensorMask])
            .shows(&[
                "s_mov_b32 s24, s12",
                "s_pack_hh_b32_b16 s12, 0, s12",
                &load,
                "s_mov_b32 s12, s24",
            ])
            .agrees()
            .cures("hangs");
        Case::new(&format!("{TENSOR}|{load}|s_mov_b32 s12, 0|{read}"))
            .shows(&[&load, "s_branch"])
            .agrees();
    }
    let (mask, load) = ("s_pack_hh_b32_b16 s12, 0, s12", "tensor_load_to_lds s[8:11], s[12:19]");
    Case::new(&format!("{mask}|{load}|tensor_store_from_lds s[8:11], s[12:19]")).patches(&[]);
    // A branch can skip the instruction that clears the mask.
    Case::new(&format!("{TENSOR}|s_branch 1f|{mask}|1: {load}|{read}"))
        .patches(&[TensorMask])
        .agrees();
    Case::new(".long 0xd0310000, 0x00200000, 0x7c7c0c08").shows(&[load]);
}

#[test]
fn strict_mode_keeps_the_mask_only_in_a_cluster() {
    let strict = Options { strict: true, ..B0 };
    let code = format!(
        "{TENSOR}|s_cmp_eq_u32 s8, 0|tensor_load_to_lds s[8:11], s[12:19]|s_cselect_b32 s4, 7, 9
        v_mov_b32 v8, s4|v_mov_b32 v9, s12|s_clause 0|ds_load_b128 v[4:7], v1"
    );
    // A0 shows the mask that the load sees, by faulting unless it is zero.
    Case::with(&Kernel::new(&code), &strict).patches(&[StrictTensorMask]).agrees();
    let clustered =
        Case::with(&Kernel::new(&format!("s_mov_b32 ttmp6, 0x1001000|{code}")), &strict);
    assert!(
        run(&clustered.rewritten.bytes, Stepping::A0, &tame_bytes()).unwrap_err().contains("hangs")
    );
}

#[test]
fn lds_pairs_split() {
    let read = "s_wait_dscnt 0|ds_load_b128 v[20:23], v1|ds_load_b128 v[24:27], v1 offset:512";
    for stride in ["", "_stride64"] {
        let code = format!(
            "v_add_nc_u32 v2, 1, v1
            ds_load_2addr{stride}_b32 v[4:5], v2 offset0:1 offset1:3
            ds_load_2addr{stride}_b64 v[6:9], v2 offset0:2 offset1:1
            ds_store_2addr{stride}_b32 v2, v40, v41 offset1:1
            ds_store_2addr{stride}_b64 v2, v[42:43], v[44:45] offset0:1
            ds_storexchg_2addr{stride}_rtn_b32 v[10:11], v1, v46, v47 offset0:1 offset1:2
            ds_storexchg_2addr{stride}_rtn_b64 v[12:15], v1, v[48:49], v[50:51] offset0:1|{read}"
        );
        Case::new(&code).patches(&[LdsPair; 6]).agrees().cures("not aligned");
    }
}

#[test]
fn lds_pairs_whose_results_overlap_their_inputs() {
    Case::new("v_mov_b32 v4, v1|ds_load_2addr_b32 v[4:5], v4 offset0:1 offset1:2")
        .shows(&["ds_load_b32 v5, v4 offset:8", "ds_load_b32 v4, v4 offset:4", "s_wait_dscnt 0"])
        .agrees();
    for exchange in
        ["v1, v6, v4 offset1:1", "v1, v5, v4 offset1:1", "v1, v6, v4", "v5, v6, v4 offset1:1"]
    {
        let code = format!("v_mov_b32 v5, v1|ds_storexchg_2addr_rtn_b32 v[4:5], {exchange}");
        Case::new(&format!("{code}|s_wait_dscnt 0|ds_load_b128 v[8:11], v1")).agrees();
    }
}

#[test]
fn lds_pairs_beyond_the_offset_field() {
    let code = "ds_store_2addr_stride64_b64 v1, v[8:9], v[10:11] offset0:128 offset1:255
        ds_load_2addr_stride64_b64 v[4:7], v1 offset0:255 offset1:128";
    Case::new(code).patches(&[LdsPair; 2]).agrees();
}

#[test]
fn lds_pairs_across_banks() {
    let code = "s_set_vgpr_msb 0x40|v_mov_b32 v9, v30|s_set_vgpr_msb 0x4010
        ds_store_2addr_b32 v1, v8, v9 offset1:1|s_set_vgpr_msb 0x1000
        ds_load_2addr_b64 v[254:257], v1 offset1:1|s_wait_dscnt 0|v_mov_b32 v4, v255
        s_set_vgpr_msb 1|v_mov_b32 v5, v1|s_set_vgpr_msb 0x100";
    Case::of(&Kernel { vgprs: 272, ..Kernel::new(code) })
        .shows(&["ds_store_b32 v1, v8", "s_set_vgpr_msb 0x1014", "ds_store_b32 v1, v9 /*v265*/"])
        .agrees();
}

#[test]
fn addtid_uses_all_of_m0() {
    let code = "s_mov_b32 m0, 0x10040|s_mov_b32 exec_lo, 0xf0f0fffe|ds_store_addtid_b32 v8 offset:4
        s_mov_b32 exec_lo, -1|ds_load_addtid_b32 v4 offset:8";
    Case::new(code).patches(&[LdsAddTid; 2]).agrees().cures("16 bits");
    let banked =
        "s_mov_b32 m0, 0x20000|s_set_vgpr_msb 0x41|ds_store_addtid_b32 v8|ds_load_addtid_b32 v4
        s_wait_dscnt 0|s_set_vgpr_msb 0x4101|v_mov_b32 v4, v4|s_set_vgpr_msb 0x100";
    Case::of(&Kernel { vgprs: 272, ..Kernel::new(banked) }).agrees();
}

#[test]
fn deep_products_split() {
    let ones = ".irp n,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35
        v_and_b32 v\\n, 0xb8b8b8b8, v\\n|.endr|.irp n,64,65,66,67|v_and_b32 v\\n, 0xbc00bc00, v\\n|.endr";
    for formats in ["fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8"] {
        let (f32, f16) =
            (format!("v_wmma_f32_16x16x128_{formats}"), format!("v_wmma_f16_16x16x128_{formats}"));
        let code = format!(
            "{f32} v[40:47], v[4:19], v[20:35], v[48:55] matrix_a_reuse neg_lo:[0,0,1] neg_hi:[0,0,1]
            {f32} v[56:63], v[4:19], v[20:35], 1.0 neg_lo:[0,0,1]"
        );
        Case::new(&code).patches(&[SplitK; 2]).agrees().cures("lacks this matrix");
        let code = format!("{ones}|{f16} v[40:43], v[4:19], v[20:35], v[64:67] neg_lo:[0,0,1]");
        Case::new(&code).patches(&[SplitK]).agrees().cures("lacks this matrix");
    }
    let overlapping = Kernel::new("v_wmma_f32_16x16x128_fp8_fp8 v[12:19], v[4:19], v[20:35], 0");
    assert!(refusal(&overlapping).contains("overlaps a factor"));
}

#[test]
fn halves_in_other_banks() {
    let fill = ".irp n,250,251,252,253,254,255|v_mov_b32 v\\n, v5|.endr|s_set_vgpr_msb 0x40
        .irp n,0,1,2,3,4,5,6,7,8,9|v_mov_b32 v\\n, v1\\n|.endr|s_set_vgpr_msb 0x4000";
    let case =
        |code: &str| Case::of(&Kernel { vgprs: 320, ..Kernel::new(&format!("{fill}|{code}")) });
    case("v_wmma_f32_16x16x128_fp8_fp8 v[40:47], v[250:265], v[20:35], 0")
        .shows(&[
            "s_set_vgpr_msb 1",
            "v_wmma_f32_16x16x64_fp8_fp8 v[40:47], v[2:9]",
            "s_set_vgpr_msb 0x100",
        ])
        .agrees();
    // The second half adds to D, which is not in C's bank. A write to MODE selects banks too.
    case(
        "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 0x1001
        v_wmma_f32_16x16x128_fp8_fp8 v[40:47], v[4:19], v[20:35], v[40:47]
        s_set_vgpr_msb 0x4001|v_mov_b32 v4, v47|s_set_vgpr_msb 0x100",
    )
    .shows(&["s_set_vgpr_msb 0x4050"])
    .agrees();
}

#[test]
fn tall_products_split() {
    for c in ["v[40:55]", "v[64:79] neg_lo:[0,0,1] neg_hi:[0,0,1]", "2.0", "v[32:47]", "v[48:63]"] {
        let code = format!("v_wmma_f32_32x16x128_f4 v[40:55], v[4:19], v[20:27], {c}");
        Case::new(&code).patches(&[SplitM]).agrees().cures("lacks this matrix");
    }
    let scaled = "v_wmma_scale_f32_32x16x128_f4 v[40:55], v[4:19], v[20:27], v[64:79], v80, v81";
    Case::new(&format!("{EXACT}|{scaled} matrix_b_scale:MATRIX_SCALE_ROW1"))
        .patches(&[SplitM])
        .agrees();
}

#[test]
fn products_with_blocks_of_16() {
    let width = |format: &str| match format {
        "FP4" => 8,
        "FP6" | "BF6" => 12,
        _ => 16,
    };
    for (a, b) in [
        ("FP8", "FP8"),
        ("FP4", "BF8"),
        ("FP6", "FP4"),
        ("BF8", "FP6"),
        ("BF6", "FP4"),
        ("FP4", "FP4"),
    ] {
        let code = format!(
            "{EXACT}|v_wmma_scale16_f32_16x16x128_f8f6f4 v[40:47], v[4:{}], v[20:{}], v[64:71], \
            v[80:81], v[82:83] matrix_a_fmt:MATRIX_FMT_{a} matrix_b_fmt:MATRIX_FMT_{b} \
            matrix_a_scale:MATRIX_SCALE_ROW1 matrix_b_reuse neg_lo:[0,0,1]",
            3 + width(a),
            19 + width(b)
        );
        Case::new(&code).patches(&[Scale16]).agrees().cures("lacks this matrix");
    }
    for scales in ["v[80:81], v[82:83]", "v[80:81], v[80:81]", "0, s[4:5]"] {
        let product = "v_wmma_scale16_f32_32x16x128_f4 v[64:79], v[4:19], v[20:27], v[64:79]";
        let code = format!("{EXACT}|s_mov_b64 s[4:5], 0x7f80|{product}, {scales} neg_hi:[0,0,1]");
        Case::new(&code).patches(&[Scale16SplitM]).agrees().cures("lacks this matrix");
    }
}

#[test]
fn the_scale_prefix_names_no_sgpr() {
    let product = "v_wmma_scale_f32_16x16x128_f8f6f4 v[40:47], v[4:19], v[20:35], 0, v80, v81";
    Case::new(product).patches(&[]);
    let code = format!("{EXACT}|.long 0xcc350000, 0x0002a350, 0xcc330028, 0x02022904");
    Case::new(&code).patches(&[ScalePrefix]).shows(&[product]).agrees();
}

#[test]
fn e5m3_in_software() {
    for saturates in [0, 1] {
        let code = format!(
            "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 23, 1), {saturates}|s_mov_b32 s4, 0x3f880008
            .irp n,40,41|v_and_b32 v\\n, 0x8fffffff, v\\n|v_add_nc_u32 v\\n, 0x39000000, v\\n|.endr
            s_mov_b32 vcc_lo, 0x1234|s_cmp_eq_u32 s4, s4
            v_cvt_pk_fp8_f32 v4, v40, v41 clamp
            v_cvt_pk_fp8_f32 v5, -v40, abs(v41) op_sel:[0,0,1] clamp
            v_cvt_pk_fp8_f32 v6, s4, 0x47780000 clamp|v_cvt_pk_fp8_f32 v7, v7, v7 clamp
            .irp n,0,1,2,3|v_cvt_sr_fp8_f32 v1\\n, -v40, v42 byte_sel:\\n clamp
            v_cvt_f32_fp8 v2\\n, v2\\n byte_sel:\\n clamp|.endr
            v_mov_b32 v30, vcc_lo|s_cselect_b32 s4, 1, 2|v_mov_b32 v31, s4"
        );
        Case::new(&code).patches(&[E5m3; 12]).agrees_on(&random_bytes()).cures("E5M3");
    }
    Case::new("v_cvt_pk_fp8_f32 v4, v40, v41|v_cvt_f32_fp8 v5, v6").patches(&[]);
}

/// The expected codes come from the format's definition, not from the emulator.
#[test]
fn e5m3_rounds_once_to_nearest_even() {
    let value = |code: u32| match code {
        0..8 => code as f32 * 2f32.powi(-17),
        _ => (8 + code % 8) as f32 * 2f32.powi(code as i32 / 8 - 18),
    };
    let mut cases: Vec<(u32, u32)> =
        vec![(0x3f88_0008, 0x79), (0xbf80_0000, 0), (0x7fc0_0000, 0xff)];
    for code in 0..0xfe {
        let tie = value(code).midpoint(value(code + 1)).to_bits();
        cases.extend([(value(code).to_bits(), code), (tie - 1, code), (tie + 1, code + 1)]);
        cases.push((tie, code.next_multiple_of(2)));
    }
    let convert = |index| {
        format!("v_cvt_pk_fp8_f32 v{index}, v{index}, 0 clamp|v_and_b32 v{index}, 0xff, v{index}|")
    };
    let case = Case::new(&(4..36).map(convert).collect::<String>());
    let mut input: Vec<u8> = cases.iter().flat_map(|case| case.0.to_le_bytes()).collect();
    input.resize(BUFFER_BYTES, 0);
    let output = run(&case.rewritten.bytes, Stepping::A0, &input).unwrap();
    for (&code, (bits, expected)) in output.as_chunks().0.iter().zip(cases) {
        assert_eq!(u32::from_le_bytes(code), expected, "{bits:#x}");
    }
}

#[test]
fn integer_products_get_their_slots() {
    let product = "v_wmma_i32_16x16x64_iu8 v[40:47], v[4:11], v[12:19], v[48:55]";
    let after = |slots: usize, code: &str| {
        Case::new(&format!("{product}|{}{code}", "v_nop|s_nop 0|".repeat(slots)))
    };
    for conflict in ["v_mov_b32 v4, 0", "v_mov_b32 v19, 0", "v_mov_b32 v60, v47"] {
        after(5, conflict)
            .patches(&[IntegerHazard])
            .shows(&[product, "v_nop", "v_nop", "v_nop", "s_branch"])
            .agrees()
            .cures("8 vector instructions");
    }
    let behind_branch = "s_cmp_eq_u32 s2, s2|s_cbranch_scc1 1f|s_endpgm|1: v_mov_b32 v40, 0";
    after(4, behind_branch).patches(&[IntegerHazard]).agrees().cures("8 vector instructions");
    after(8, "v_mov_b32 v4, 0").patches(&[]).agrees();
    after(0, "v_mov_b32 v60, v4").patches(&[]).agrees();
    let sparse =
        "v_swmmac_i32_16x16x128_iu8 v[40:47], v[4:11], v[12:27], v[28:29]|v_mov_b32 v40, 0";
    Case::new(sparse).patches(&[IntegerHazard]).agrees().cures("8 vector instructions");
}

#[test]
fn kernels_start_at_their_stubs() {
    let kernel = Kernel::new("ds_load_2addr_b32 v[4:5], v1 offset1:3");
    for (target, patches) in
        [(Stepping::B0, &[EntryStub][..]), (Stepping::A0, &[LdsPair, EntryStub])]
    {
        let case = Case::with(&kernel, &Options { target, entry_stubs: true, ..B0 })
            .patches(patches)
            .shows(&["global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE", "v_nop", "s_get_pc_i64"])
            .agrees();
        let kernel = CodeObject::parse(&case.rewritten.bytes).unwrap().kernels().unwrap().remove(0);
        let stub = format!("{:016x}   256 FUNC    GLOBAL DEFAULT", kernel.entry());
        let symbols = headers(&case.rewritten.bytes);
        assert!(
            symbols.lines().any(|line| line.contains(&stub) && line.ends_with(" k.stub")),
            "{symbols}"
        );
        let prefetched_lines = kernel.descriptor.to_bytes()[44] >> 4;
        assert_eq!((kernel.entry() % 256, prefetched_lines), (0, 2));
    }
}
