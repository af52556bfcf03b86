//! `--matrix exact`, and the approximate instructions in `--stats`.

use serde_json::{Value, json};

use super::Folder;
use crate::support::engines;

/// The bits of a hash that are kept and those that are set, to make finite numbers of a format.
type Bits = (u32, u32);

const F16: Bits = (0xbfff_bfff, 0);
const BF16: Bits = (0x87ff_87ff, 0x3800_3800);
const XF32: Bits = (0x87ff_ffff, 0x3800_0000);
const FP8: Bits = (0xffff_ffff, 0x0101_0101);

/// A kernel that runs one instruction with 16 by 16 results on hashed factors of so many dwords.
fn product(target: &str, instruction: &str, dwords: u32, (kept, set): Bits) -> Folder {
    let factor = if dwords == 1 { "uint" } else { "uint2" };
    let source = format!(
        "uint hash(uint x) {{ x *= 0x9e3779b1; return (x ^ x >> 15) * 0x85ebca6b; }}
         kernel void k(global uint4 *d) {{
             union {{ uint each[2]; {factor} all; }} a, b;
             uint4 c;
             for (int i = 0; i < {dwords}; i++) {{
                 a.each[i] = hash(LOCAL(x) * {dwords} + i) & {kept}u | {set}u;
                 b.each[i] = hash(LOCAL(x) * {dwords} + i + 1000) & {kept}u | {set}u;
             }}
             for (int i = 0; i < 4; i++) c[i] = hash(LOCAL(x) * 4 + i + 2000) & 0x8fffffff | 0x30000000;
             __asm(\"{instruction} %0, %1, %2, %0\" : \"+a\"(c) : \"v\"(a.all), \"v\"(b.all));
             d[LOCAL(x)] = c;
         }}"
    );
    Folder::with_kernel(target, &source)
}

const LAUNCH: &str = "k.hsaco k --grid 1 --block 64 out:d:u32:256 --stats stats.json";

/// For each dispatch.
fn approximate(folder: &Folder) -> Value {
    let stats: Value = serde_json::from_slice(&folder.read("stats.json")).unwrap();
    stats["dispatches"].as_array().unwrap().iter().map(|it| it["approximate"].clone()).collect()
}

/// The sums are those of the bits that MMA-Sim gives for the same matrices.
#[test]
fn exact_products_are_those_of_mma_sim() {
    for (target, instruction, dwords, bits, sum) in [
        ("gfx908", "v_mfma_f32_16x16x16f16", 2, F16, 0xe165_e9ec),
        ("gfx908", "v_mfma_f32_16x16x8bf16", 1, BF16, 0xccdb_2738),
        ("gfx90a", "v_mfma_f32_16x16x16f16", 2, F16, 0xe166_9aec),
        ("gfx90a", "v_mfma_f32_16x16x16bf16_1k", 2, BF16, 0x74f8_ab28),
        ("gfx942", "v_mfma_f32_16x16x16_f16", 2, F16, 0xe165_ea35),
        ("gfx942", "v_mfma_f32_16x16x16_bf16", 2, BF16, 0x74f8_ab76),
        ("gfx942", "v_mfma_f32_16x16x8_xf32", 2, XF32, 0xc53b_a098),
        ("gfx942", "v_mfma_f32_16x16x32_fp8_bf8", 2, FP8, 0x9602_9dd2),
    ] {
        let folder = product(target, instruction, dwords, bits);
        let run = |options: &str| {
            folder.launch(&format!("{LAUNCH} {options}")).succeeds();
            (folder.words("d").into_iter().fold(0, u32::wrapping_add), approximate(&folder))
        };
        for engine in engines() {
            let found = run(&format!("--matrix exact --engine {engine}"));
            assert_eq!(found, (sum, json!([[]])), "{instruction} on {target}, {engine}");
        }
        let (fast_sum, listed) = run("");
        assert_ne!(fast_sum, sum, "the data do not tell the roundings of {instruction} apart");
        assert_eq!(listed, json!([[instruction]]));
    }
}

#[test]
fn exact_products_are_refused_where_nobody_has_measured_them() {
    product("gfx950", "v_mfma_f32_16x16x16_f16", 2, F16)
        .launch(&format!("{LAUNCH} --matrix exact"))
        .exits_with(1)
        .reports(&["v_mfma_f32_16x16x16_f16 with --matrix exact", "CDNA 1 to 3"]);
}

#[test]
fn stats_list_only_the_approximations_that_a_dispatch_ran() {
    let folder = Folder::with_kernel(
        "gfx1100",
        "kernel void k(global float *x) {
             if (x[0] == 0) __asm volatile(\"v_exp_f32 %0, %0\\n v_sin_f32 %0, %0\" : \"+v\"(x[1]));
             if (x[0] == 1) __asm volatile(\"v_log_f32 %0, %0\" : \"+v\"(x[1]));
             x[0] += 1;
         }",
    );
    for engine in engines() {
        let launch = "k.hsaco k --grid 1 --block 1 out:x:f32:2 --repeat 3 --stats stats.json";
        folder.launch(&format!("{launch} --engine {engine}")).succeeds();
        assert_eq!(approximate(&folder), json!([["v_exp_f32", "v_sin_f32"], ["v_log_f32"], []]));
    }
}
