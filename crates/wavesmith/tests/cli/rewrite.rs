//! `wavesmith rewrite`, `hotswap-rewrite` and `--rewrite`.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Outcome, wavesmith_path};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rewrite");
const HIP: &str = "clang-22 -x hip -nogpuinc -nogpulib -O2 --offload-arch=gfx1250 $S/kernel.hip";
const ISA: &str = "amdgcn-amd-amdhsa--gfx1250";

/// A folder that holds `in.co`, whose kernel `k` has one site.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder
            .run(&format!("{HIP} -DNAME=k --offload-device-only --no-gpu-bundle-output -o in.co"))
            .succeeds();
        folder
    }

    /// Runs a line of shell, with the commands under test on the path.
    #[track_caller]
    fn run(&self, line: &str) -> Outcome {
        let commands = wavesmith_path().parent().unwrap().to_owned();
        let path = format!("{}:{}", commands.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        Outcome::of(
            shell.args(["-ec", line]).env("PATH", path).env("S", SOURCES).current_dir(&self.0),
        )
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn launch(&self, arguments: &str) -> Outcome {
        self.run(&format!("wavesmith launch {arguments} --grid 1 --block 32 out:sums:u32:32"))
    }

    #[track_caller]
    fn works_on_a0(&self, arguments: &str) {
        self.launch(&format!("--gpu gfx1250-a0 {arguments}")).succeeds();
        let dword = |at: u8| u32::from_le_bytes([at, at + 1, at + 2, at + 3]);
        let sums: Vec<u8> =
            (0..32).flat_map(|lane| (dword(lane) + dword(lane + 8)).to_le_bytes()).collect();
        assert_eq!(self.read("sums"), sums);
    }
}

#[test]
fn a0_runs_only_rewritten_code() {
    let folder = Folder::new();
    folder
        .launch("in.co k --gpu gfx1250-a0")
        .exits_with(1)
        .reports(&["gfx1250 A0 corrupts LDS", "--rewrite"]);
    folder
        .launch("in.co k --rewrite")
        .exits_with(1)
        .reports(&["--rewrite is for --gpu gfx1250-a0"]);
    folder.works_on_a0("in.co k --rewrite");
    folder.run("wavesmith rewrite in.co -o out.co --verify").succeeds().prints(&[
        "k\n  +0x",
        "lds-pair",
        "ds_load_2addr_b32",
        "verified: 1 site exact, 2 jumps",
    ]);
    folder.works_on_a0("out.co k");
    folder
        .run("wavesmith rewrite in.co -o in.co; wavesmith rewrite out.co -o again.co")
        .succeeds()
        .prints(&["0 sites"]);
    assert!(
        folder.read("in.co") == folder.read("out.co")
            && folder.read("out.co") == folder.read("again.co")
    );
}

#[test]
fn a_dry_run_reports_in_json_and_writes_nothing() {
    let folder = Folder::new();
    let outcome = folder
        .run("wavesmith rewrite in.co -o out.co --dry-run --json --verify; test ! -e out.co")
        .succeeds();
    let report: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(report["totals"], serde_json::json!({ "lds-pair": 1 }));
    assert_eq!(
        (&report["sites"][0]["function"], &report["verification"]["exact"]),
        (&"k".into(), &1.into())
    );
}

#[test]
fn programs_find_their_rewritten_bundles() {
    let folder = Folder::new();
    for (compression, linking) in [("", "-pie"), ("", "-no-pie"), ("--offload-compress", "-pie")] {
        let build = format!(
            "for name in j k; do {HIP} --offload-arch=gfx942 {compression} -DNAME=$name -fPIC -c -o $name.o; done
            clang-22 {linking} j.o k.o $S/hip_runtime.c -o app; rm -f new"
        );
        folder.run(&build).succeeds();
        folder
            .run("wavesmith rewrite app -o new --verify")
            .succeeds()
            .prints(&["2 sites in 2 code objects"]);
        folder.run("./app > old.bundle; ./new > new.bundle; llvm-readelf-22 --all new 2>&1 >/dev/null | (! grep .)").succeeds();
        ["new j", "new k", "new.bundle k"].into_iter().for_each(|it| folder.works_on_a0(it));
        let unbundle =
            "clang-offload-bundler-22 --unbundle --type=o --targets=hipv4-amdgcn-amd-amdhsa-";
        let compare = format!(
            "wavesmith rewrite old.bundle -o direct.bundle; cmp direct.bundle new.bundle
            wavesmith rewrite new -o again; cmp new again
            for it in old new; do for gpu in gfx942 gfx1250; do
                {unbundle}-$gpu --input=$it.bundle --output=$it.$gpu
            done; done
            cmp old.gfx942 new.gfx942; wavesmith rewrite old.gfx1250 -o alone; cmp alone new.gfx1250"
        );
        folder.run(&compare).succeeds();
    }
}

#[test]
fn failures_leave_the_output_alone() {
    let folder = Folder::new();
    let source =
        ".type f,@function\\nf: s_clause 0\\ns_barrier_signal_isfirst -3\\ns_cbranch_scc0 f";
    let build = format!(
        "printf '{source}' > bad.s; wavesmith asm bad.s --gpu gfx1250 -o bad.co; cp bad.co copy
        echo s_endpgm | wavesmith asm - --gpu gfx942 -o other.co; head -c 900 in.co > short.co"
    );
    folder.run(&build).succeeds();
    let reason = "bad.co: cannot patch f+0x4: `s_barrier_signal_isfirst -3`: the code uses its SCC";
    folder.run("wavesmith rewrite bad.co -o bad.co").exits_with(1).reports(&[reason]);
    assert_eq!(folder.read("bad.co"), folder.read("copy"));
    for (arguments, reason) in [
        ("other.co", "no code for gfx1250, only for gfx942"),
        ("short.co", "truncated"),
        ("missing.co", "cannot read missing.co"),
        ("in.co --to gfx1250", "give --to gfx1250-a0"),
    ] {
        folder
            .run(&format!("wavesmith rewrite {arguments} -o out"))
            .exits_with(1)
            .reports(&[reason]);
        assert!(!folder.0.path().join("out").exists());
    }
}

#[test]
fn run_rewrites_what_the_runtime_loads() {
    let folder = Folder::new();
    let build = "clang-22 -shared -fPIC -DLIBRARY $S/hsa_runtime.c -o libhsa-runtime64.so
        clang-22 $S/hsa_runtime.c ./libhsa-runtime64.so -o app; wavesmith rewrite in.co -o out.co";
    folder.run(build).succeeds();
    for load in ["./app in.co", "./app in.co from-memory"] {
        let run = "wavesmith run --gpu gfx1250-a0";
        folder
            .run(&format!("{run} -- {load} | cmp in.co; {run} --rewrite -- {load} | cmp out.co"))
            .succeeds();
    }
    let wrong = "wavesmith run --gpu gfx1250-a0 --rewrite -- ./app app";
    folder.run(wrong).exits_with(1).reports(&["cannot rewrite a code object for A0"]);
}

#[test]
fn hotswap_rewrite_speaks_as_upstream() {
    let folder = Folder::new();
    let (to_a0, to_b0) =
        (format!("in.co {ISA} {ISA}"), format!("in.co {ISA} {ISA}:gfx1250-b0-specific+"));
    let invalid = "RESULT: INVALID_ARGUMENT\n";
    for (arguments, status, output) in [
        (String::new(), 0, "NULL_ARGS: INVALID_ARGUMENT\n"),
        ("in.co".into(), 1, "FAILED: usage: hotswap-rewrite"),
        (format!("none {ISA} {ISA}"), 1, "FAILED: fopen : none\n"),
        (to_b0.clone(), 0, "RESULT: SUCCESS\n"),
        (to_a0.clone(), 1, "FAILED: output size "),
        (format!("{to_a0} --zero-size"), 0, invalid),
        (format!("{to_a0} --bad-options-size"), 0, invalid),
        (format!("{to_a0} --bad-options-flags"), 0, invalid),
        (
            format!("{to_a0} --expect-status ERROR"),
            1,
            "RESULT: SUCCESS\nFAILED: expected status ERROR, saw SUCCESS\n",
        ),
        (
            format!("{to_b0} --entry-trampolines --strict-mode --check-idempotent"),
            0,
            "REWRITE: SUCCESS\nIDEMPOTENT: YES\n",
        ),
        (format!("{to_a0} --output out.co --dump unused"), 0, "RESULT: SUCCESS\n"),
    ] {
        let outcome = folder.run(&format!("hotswap-rewrite {arguments}")).exits_with(status);
        assert!(outcome.stdout.starts_with(output) && outcome.stderr.is_empty(), "{outcome}");
    }
    folder.works_on_a0("out.co k");
    folder
        .run(&format!("hotswap-rewrite {to_a0} --output"))
        .exits_with(1)
        .reports(&["unknown argument: --output"]);
}

#[test]
fn rewritten_code_survives_a_listing_and_no_listing_replaces_its_input() {
    let folder = Folder::new();
    // With no padding to borrow, the patch goes to a pool in a section of its own.
    folder
        .run("wavesmith disasm in.co | grep -v '[.]fill' >k.s; wavesmith asm k.s -o tight.co")
        .succeeds();
    folder.run("wavesmith rewrite tight.co -o out.co").succeeds();
    for only in ["", "--kernel k"] {
        let line = format!("wavesmith disasm out.co {only} -o out.s; grep -c '\"ax\"' out.s");
        folder.run(&line).succeeds().prints(&["2"]);
        folder.run("wavesmith asm out.s -o again.co").succeeds();
        folder.works_on_a0("again.co k");
    }
    let (object, source) = (folder.read("out.co"), folder.read("k.s"));
    for line in ["disasm out.co -o out.co", "asm <(echo '.include \"k.s\"') -o k.s"] {
        folder.run(&format!("wavesmith {line}")).exits_with(1).reports(&["would replace"]);
    }
    assert!(folder.read("out.co") == object && folder.read("k.s") == source);
}
