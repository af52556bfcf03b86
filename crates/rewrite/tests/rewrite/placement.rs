//! Room for bodies, routes to them, and registers for both.

use wavesmith_object::CodeObject;
use wavesmith_rewrite::Placement::*;
use wavesmith_rewrite::{Options, rewrite};

use crate::support::{Case, Kernel, headers, link, refusal};

const SITE: &str = "ds_load_2addr_b32 v[4:5], v1 offset0:1 offset1:7";
const WORK: &str = "v_add_nc_u32 v8, v9, v8";
/// A site that can be entered, and be left, by branches only.
const HEMMED_IN: &str =
    "s_cbranch_execz 0|ds_load_2addr_b32 v[6:7], v1 offset1:2|s_cbranch_execz 0";

/// A function of so many KiB that has no padding.
fn filler(name: &str, kib: usize) -> String {
    format!(
        ".type {name},@function|{name}: .fill {}, 4, 0x7e000000|s_endpgm|.size {name}, .-{name}|",
        kib * 256
    )
}

fn far(code: &str) -> Kernel {
    Kernel { after: filler("rest", 200), ..Kernel::new(code) }
}

/// Code that keeps every SGPR live across `code`, and VCC too.
fn with_all_sgprs_live(code: &str) -> String {
    let reads: String = (0..106).map(|index| format!("v_add_nc_u32 v9, s{index}, v9|")).collect();
    let writes: String = (4..106).map(|index| format!("s_mov_b32 s{index}, {index}|")).collect();
    format!(
        "s_mov_b64 s[0:1], 1|s_mov_b64 vcc, 3|{writes}{code}|{reads}v_add3_u32 v9, vcc_lo, vcc_hi, v9"
    )
}

#[test]
fn sleds_are_padding_that_nothing_reaches() {
    let nops = ".rept 8|s_nop 0|.endr";
    let placement = |code: String| Case::new(&format!("{SITE}|{code}")).agrees().placements();
    assert_eq!(placement(format!("s_branch 1f|{nops}|1:")), [Sled]);
    assert_eq!(placement(nops.into()), [Pool]);
    assert_eq!(placement(format!("s_branch 1f|s_nop 0|1: {nops}")), [Pool]);
    let computed = "s_get_pc_i64 s[4:5]|s_mov_b64 s[6:7], 16|s_add_nc_u64 s[4:5], s[4:5], s[6:7]|s_set_pc_i64 s[4:5]";
    assert_eq!(placement(format!("{computed}|{nops}")), [Pool]);
}

#[test]
fn no_address_moves_and_only_sites_change() {
    let Case { original, rewritten } = Case::of(&far(&format!("s_clause 0|{SITE}|{SITE}")));
    let [old, new] = [&original, &rewritten.bytes].map(|bytes| CodeObject::parse(bytes).unwrap());
    assert_eq!(old.symbols().unwrap(), new.symbols().unwrap());
    let first = rewritten.sites[0].address;
    for (old, new) in old.sections().unwrap().iter().zip(new.sections().unwrap()) {
        assert_eq!((old.address, old.bytes.len()), (new.address, new.bytes.len()));
        let mut changes =
            (old.address..).zip(old.bytes.iter().zip(new.bytes)).filter(|(_, it)| it.0 != it.1);
        assert!(
            old.name == b".note"
                || changes.all(|(address, _)| (first..first + 20).contains(&address))
        );
    }
}

#[test]
fn far_sites_take_their_neighbours_along() {
    let case = Case::of(&far(&format!(
        "s_cmp_eq_u32 s2, s2|{SITE}|{WORK}|s_clause 0|s_cselect_b32 s4, 1, 2|v_mov_b32 v10, s4
        {SITE}|{SITE}|s_cbranch_execz 0|{WORK}|{WORK}|{SITE}|s_cbranch_execz 0"
    )));
    assert_eq!(case.placements(), [Far; 5]);
    case.shows(&["s_get_pc_i64 s[24:25]", "s_add_nc_u64 s[24:25]", "s_set_pc_i64 s[24:25]"])
        .agrees();
}

#[test]
fn far_sites_without_room_use_gateways() {
    let padded = Kernel {
        after: format!(".fill 8, 4, 0xbf9f0000|{}", filler("rest", 200)),
        ..Kernel::new(HEMMED_IN)
    };
    assert_eq!(Case::of(&padded).agrees().placements(), [Gateway]);
    // With no padding, other instructions make way.
    assert_eq!(Case::of(&far(&[HEMMED_IN; 5].join("|"))).agrees().placements(), [Gateway; 5]);
    let delayed = format!("s_delay_alu instid0(VALU_DEP_1)|{SITE}|{WORK}|{WORK}|s_cbranch_execz 0");
    assert_eq!(Case::of(&far(&delayed)).agrees().placements(), [Gateway]);
}

#[test]
fn delays_are_disturbed_only_as_a_last_resort() {
    let delayed = format!("s_delay_alu instid0(VALU_DEP_1)|{SITE}|{WORK}|{WORK}");
    let helper = format!(".type f,@function|f: {delayed}|s_set_pc_i64 s[30:31]|");
    let after = helper + &filler("rest", 200);
    let kernel = Kernel { sgprs: 32, after, ..Kernel::new("s_call_i64 s[30:31], f") };
    assert_eq!(Case::of(&kernel).agrees().placements(), [Far]);
}

#[test]
fn a_loop_keeps_its_landing() {
    let code =
        format!("s_mov_b32 s4, 3|{SITE}|1: {WORK}|s_sub_co_u32 s4, s4, 1|{SITE}|s_cbranch_scc0 1b");
    Case::of(&far(&code)).agrees();
}

#[test]
fn far_sites_borrow_dead_sgprs_or_use_none() {
    let live = with_all_sgprs_live(&format!("{SITE}|{}", [WORK; 4].join("|")));
    let one_dead =
        live.replace(SITE, &format!("{SITE}|{}|s_mov_b64 s[40:41], 5", [WORK; 4].join("|")));
    let case = Case::of(&Kernel { sgprs: 106, ..far(&one_dead) });
    assert_eq!(case.placements(), [Far]);
    case.shows(&["s_wait_kmcnt 0", "s_wait_xcnt 0", "s_get_pc_i64 s[40:41]"]).agrees();

    let padding = ".fill 2, 4, 0xbf9f0000|";
    let after = [filler("a", 100), filler("b", 100), filler("c", 100)].join(padding);
    assert_eq!(
        Case::of(&Kernel { sgprs: 106, after, ..Kernel::new(&live) }).agrees().placements(),
        [Islands]
    );
    assert!(refusal(&Kernel { sgprs: 106, ..far(&live) }).contains("out of a branch's reach"));
}

#[test]
fn device_functions_spare_their_callers_registers() {
    let call = "s_mov_b32 s24, 77|s_get_pc_i64 s[4:5]|1: s_add_nc_u64 s[4:5], s[4:5], helper-1b
        s_swap_pc_i64 s[30:31], s[4:5]|v_mov_b32 v10, s24";
    let helper = format!(".type helper,@function|helper: {SITE}|{SITE}|s_set_pc_i64 s[30:31]|");
    let kernel = Kernel { sgprs: 32, after: helper + &filler("rest", 200), ..Kernel::new(call) };
    let case = Case::of(&kernel).shows(&["s_get_pc_i64 s[32:33]"]).agrees();
    assert!(headers(&case.rewritten.bytes).contains(".sgpr_count:     36"));
}

/// Code that names the first 128 VGPRs, and keeps them live across `code`.
fn with_128_vgprs_live(code: &str) -> String {
    let all = || (2..4).chain(100..128);
    let writes: String = all().map(|index| format!("v_mov_b32 v{index}, {index}|")).collect();
    let reads: String =
        all().chain([0]).map(|index| format!("v_add_nc_u32 v9, v{index}, v9|")).collect();
    format!("{writes}s_mov_b32 m0, 0|{code}|{reads}")
}

#[test]
fn allocations_grow_and_the_metadata_with_them() {
    // The count needs another byte from 128 on.
    let code = with_128_vgprs_live("ds_store_addtid_b32 v8").replace("v127", "v126");
    let case = Case::of(&Kernel { vgprs: 127, ..Kernel::new(&code) }).agrees();
    let notes = headers(&case.rewritten.bytes);
    assert!(
        notes.contains(".vgpr_count:     128") && notes.contains(".gfx1250_revision: A0"),
        "{notes}"
    );

    let code = with_128_vgprs_live("ds_store_addtid_b32 v8");
    let case = Case::of(&Kernel { vgprs: 128, ..Kernel::new(&code) }).agrees();
    let object = CodeObject::parse(&case.rewritten.bytes).unwrap();
    assert_eq!(object.kernels().unwrap()[0].descriptor.vgprs(object.target()), 144);
    assert!(headers(&case.rewritten.bytes).contains(".vgpr_count:     129"));
}

#[test]
fn a_full_workgroup_borrows_dead_vgprs_or_fails() {
    let kernel = |code: &str| Kernel {
        vgprs: 128,
        workgroup: 1024,
        ..Kernel::new(&with_128_vgprs_live(code))
    };
    assert!(refusal(&kernel("ds_store_addtid_b32 v8")).contains("too few VGPRs"));
    let case = Case::of(&kernel("ds_store_addtid_b32 v8|v_mov_b32 v110, 0"));
    case.shows(&["v_bfe_u32 v110, m0"]).agrees();
    // Lanes that are active at the site keep their old value here.
    let partial =
        "ds_store_addtid_b32 v8|s_mov_b32 exec_lo, 1|v_mov_b32 v110, 0|s_mov_b32 exec_lo, -1";
    assert!(refusal(&kernel(partial)).contains("too few VGPRs"));
}

#[test]
fn code_without_symbols_is_patched_and_data_is_not() {
    let source = format!(
        "{SITE}|s_endpgm|.type table,@object|table: {SITE}|.size table, 8|.type f,@function|f: {SITE}|s_endpgm"
    );
    let sites = rewrite(&link(&source), &Options::default()).unwrap().sites;
    let places: Vec<_> = sites.iter().map(|site| (&*site.function, site.offset)).collect();
    assert_eq!(places, [(".text", 0), ("f", 0)]);
}

/// Sites among branches, bank switches and delays, near the pool and far from it.
#[test]
fn random_programs_agree() {
    let mut rng = fastrand::Rng::with_seed(6);
    for round in 0..12 {
        let mut piece = |_| {
            let [a, b] = [(); 2].map(|()| 4 + 2 * rng.usize(..20));
            match rng.u8(..11) {
                0 => format!("ds_load_2addr_b32 v[{a}:{}], v1 offset0:{a} offset1:{b}|", a + 1),
                1 => format!("ds_store_2addr_b32 v1, v{a}, v{b} offset0:{a} offset1:1|"),
                2 => format!("v_cvt_pk_fp8_f32 v{a}, v{b}, v{a} clamp|"),
                3 => format!("s_bitcmp1_b32 s4, {}|s_cbranch_scc1 1f|", a / 2),
                4 => "1:|".into(),
                5 => format!("s_mov_b32 m0, {}|ds_load_addtid_b32 v{a}|", 4 * b),
                6 => format!("s_delay_alu instid0(VALU_DEP_1)|v_xor_b32 v{a}, v{b}, v{a}|"),
                7 => format!(
                    "v_wmma_i32_16x16x64_iu8 v[60:67], v[{a}:{}], v[70:77], v[60:67]|",
                    a + 7
                ),
                8 => format!(
                    "s_set_vgpr_msb 0x40|ds_load_2addr_b32 v[4:5], v1|s_set_vgpr_msb 0x4001|v_add_nc_u32 v{a}, v5, v{a}|s_set_vgpr_msb 0x100|"
                ),
                9 => format!("s_addk_co_i32 s4, {}|s_clause 0|", 977 * a),
                _ => format!("v_add3_u32 v{a}, s4, v{b}, v{a}|"),
            }
        };
        let code = format!(
            "s_mov_b32 s4, 0x5a5a5a|{} 1: v_mov_b32 v99, s4",
            (0..40).map(&mut piece).collect::<String>()
        );
        let after = filler("rest", [1, 125, 200][round % 3]);
        Case::of(&Kernel { vgprs: 272, after, ..Kernel::new(&code) }).agrees();
    }
}
