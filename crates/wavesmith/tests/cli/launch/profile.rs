//! `--profile`, on kernels whose counts follow from their source.

use serde_json::{Value, json};

use super::{Folder, TARGETS};
use crate::support::{Outcome, engines, wavesmith};

pub const WASTEFUL: &str = "
    kernel void k(global float *out, volatile global float *in, uint n) {
        local float tile[64 * 32];
        uint i = LOCAL(x);
        float a = in[i]; // dense
        float b = in[32 * i + 64]; // strided
        tile[32 * i] = a; // conflicting
        BARRIER();
        float c = tile[i];
        if (i % 4 == 0)
            out[i] = __builtin_fmaf(a, b, c); // quarter
        if (i == n)
            __atomic_fetch_add((global uint *)out, 5, __ATOMIC_RELAXED); // never
    }";
pub const WASTEFUL_ARGUMENTS: &str = "--block 64 out:out:f32:64 out:in:f32:4096 u32:99";

impl Folder {
    pub(super) fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    /// The number of the line of `k.cl` that has this comment.
    pub(super) fn line(&self, comment: &str) -> usize {
        let source = String::from_utf8(self.read("k.cl")).unwrap();
        source.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap() + 1
    }

    fn profile(&self, line: &str) -> Value {
        self.launch(&format!("{line} --profile p.json")).succeeds();
        self.json("p.json")
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn fields<const N: usize>(counts: &Value, names: [&str; N]) -> [u64; N] {
    names.map(|name| counts[name].as_u64().unwrap_or(0))
}

#[test]
fn counts_follow_from_the_source() {
    const GRID: u64 = 1000;
    for target in TARGETS {
        let folder = Folder::with_kernel(&format!("{target} -g"), WASTEFUL);
        for engine in engines().iter().chain(&["auto"]) {
            let options = format!("--grid {GRID} --engine {engine} --stats s.json");
            let profile = folder.profile(&format!("k.hsaco k {WASTEFUL_ARGUMENTS} {options}"));
            let (kernel, stats) = (&profile["kernels"][0], &folder.json("s.json")["dispatches"][0]);
            for counts in [kernel, &profile["dispatches"][0]] {
                let names = ["waves", "wave_instructions"];
                assert_eq!(fields(counts, names), fields(stats, names), "{target} {engine}");
            }
            let access = |comment: &str| {
                let is_it = |it: &&Value| {
                    it["source"][0][1] == folder.line(comment) && it["accesses"].is_u64()
                };
                items(&kernel["instructions"]).find(is_it).unwrap()
            };
            let lines = ["read_bytes", "cache_lines", "ideal_cache_lines"];
            assert_eq!(fields(access("dense"), lines), [256, 2, 2].map(|it| it * GRID));
            assert_eq!(fields(access("strided"), lines), [256, 64, 2].map(|it| it * GRID));
            // Every lane has a dword of its own in bank 0, where 32 lanes could share a cycle.
            let cycles = fields(access("conflicting"), ["lds_cycles", "lds_conflict_cycles"]);
            assert_eq!(cycles, [64 * GRID, 62 * GRID]);
            let quarter = fields(access("quarter"), ["active_lanes", "written_bytes"]);
            assert_eq!(quarter, [16 * GRID, 64 * GRID]);
            assert_eq!(kernel["flops_by_kind"], json!({"f32": 32 * GRID}));
            assert_eq!(profile["files"][0]["never_executed"], json!([([folder.line("never"); 2])]));
        }
    }
}

#[test]
fn the_summary_names_the_wasteful_lines() {
    let folder = Folder::with_kernel("gfx942 -gline-tables-only", WASTEFUL);
    let at = |comment, text| format!("k.cl:{}{text}", folder.line(comment));
    folder
        .launch(&format!("k.hsaco k {WASTEFUL_ARGUMENTS} --grid 3 --repeat 2 --profile p.html"))
        .succeeds()
        .reports(&[
            "profile of 2 dispatches of 1 kernel",
            &at("strided", ": a wave's access touches 64 cache lines where 2 would do"),
            &at("conflicting", ": bank conflicts make LDS accesses take 32 times as many cycles"),
            &at("never", "\n"),
        ]);
}

#[test]
fn a_generated_gemm_has_its_products_operations_and_the_generators_conflicts() {
    let folder = Folder::new();
    for (swizzle, has_conflicts) in [("auto", false), ("none", true)] {
        let gemm = format!(
            "gemm --gpu gfx942 --type f16 --tile 64,64,64 --workgroup 256 -o k.s --swizzle {swizzle}"
        );
        Outcome::of(wavesmith().args(gemm.split(' ')).current_dir(folder.path(""))).succeeds();
        let [a, b, c, d] =
            ["a", "b", "c", "d"].map(|name| format!("out:{name}:f16:128x128 u32:128 u64:0"));
        let arguments = format!("u32:128 u32:128 u32:128 u32:1 f32:1 f32:0 {a} {b} {c} {d}");
        let kernel =
            &folder.profile(&format!("k.s gemm --grid 4 --block 256 {arguments}"))["kernels"][0];
        assert_eq!(kernel["flops_by_kind"]["matrix_16_bit"], 2 * 128 * 128 * 128);
        assert_eq!(kernel["written_bytes"], 2 * 128 * 128);
        assert_eq!(kernel["lds_conflict_cycles"].is_u64(), has_conflicts);
        assert_eq!(items(&kernel["notes"]).any(|it| it["kind"] == "bank_conflicts"), has_conflicts);
    }
}

#[test]
fn a_sample_of_irregular_accesses_is_near_the_whole() {
    let source = "
        kernel void k(global uint *out, global const uint *in) {
            uint state = GROUP(x) * 64 + LOCAL(x), sum = 0;
            _Pragma(\"nounroll\") for (uint round = 0; round < 512; round++) {
                state = (state ^ state >> 15) * 2654435761u + 1;
                // The pattern has a period, and changes from the first workgroup to the last.
                sum += in[state >> (round % 4 == 0 ? 16 : 24 - GROUP(x) / 32)];
            }
            out[LOCAL(x)] = sum;
        }";
    let folder = Folder::with_kernel("gfx942", source);
    let [sampled, exact] = ["", "--profile-exact"].map(|option| {
        let arguments = "--grid 128 --block 64 --threads 1 out:out:u32:64 out:in:u32:65536";
        let profile = folder.profile(&format!("k.hsaco k {arguments} {option}"));
        fields(&profile["kernels"][0], ["accesses", "examined", "read_bytes", "cache_lines"])
    });
    assert_eq!(exact[..3], [128 * 513, 128 * 513, 128 * 512 * 256]);
    assert!(sampled[1] < exact[1] / 20 && sampled[2] == exact[2], "{sampled:?}");
    assert!(sampled[3].abs_diff(exact[3]) < exact[3] / 30, "{sampled:?} {exact:?}");
}

#[test]
fn called_functions_flat_accesses_and_scratch_are_counted() {
    let source = "
        __attribute__((noinline)) void bump(uint *p) { *p += 1; }
        kernel void k(global uint *out) {
            local uint shared[64];
            uint own = 0, i = LOCAL(x);
            bump(i < 8 ? (uint *)&shared[i] : i < 24 ? (uint *)&own : (uint *)&out[i]);
        }";
    let folder = Folder::with_kernel("gfx942 -g", source);
    let profile = folder.profile("k.hsaco k --grid 1 --block 64 out:out:u32:64");
    let listed = Vec::from_iter(items(&profile["kernels"][0]["instructions"]));
    assert!(listed.iter().any(|it| it["function"] == "bump"), "{profile}");
    let load = listed.iter().find(|it| it["text"].as_str().unwrap().starts_with("flat_load"));
    assert_eq!(fields(load.unwrap(), ["lds_bytes", "scratch_bytes", "read_bytes"]), [32, 64, 160]);
}

#[test]
fn only_the_chosen_dispatches_and_workgroups_count_and_only_those_workgroups_run() {
    let source = "kernel void k(global uint *out) { out[GROUP(y) * 4 + GROUP(x)] += 1; }";
    let folder = Folder::with_kernel("gfx1201", source);
    let launch = "k.hsaco k --grid 4,3 --block 1 out:out:u32:12 --repeat 4";
    let choice = "--workgroups 1-2,1- --workgroups 0 --dispatch 2-3 --stats s.json";
    let profile = folder.profile(&format!("{launch} {choice}"));
    assert_eq!(folder.words("out"), [4, 0, 0, 0, 0, 4, 4, 0, 0, 4, 4, 0]);
    let dispatches = items(&profile["dispatches"]).map(|it| fields(it, ["number", "waves"]));
    assert_eq!(Vec::from_iter(dispatches), [[2, 5], [3, 5]]);
    assert_eq!(folder.json("s.json")["dispatches"][0]["waves"], 5);

    folder
        .launch(&format!("{launch} --kernel other --profile p.html"))
        .succeeds()
        .reports(&["empty"]);
    folder.launch(&format!("{launch} --workgroups 4")).exits_with(1).reports(&["4,3,1"]);
    folder.launch(&format!("{launch} --workgroups 2-1")).exits_with(2).reports(&["backwards"]);
    folder.launch(&format!("{launch} --profile k.hsaco")).exits_with(2).reports(&[".html"]);
    folder
        .launch(&format!("{launch} --profile absent/p.html"))
        .exits_with(1)
        .reports(&["absent/p.html"]);
}
