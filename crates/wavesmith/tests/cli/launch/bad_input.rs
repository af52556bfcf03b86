//! Mistakes get a clear error, and leave no output behind.

use super::{Folder, TARGETS};
use crate::support::engines;

#[test]
fn a_store_past_the_end_names_everything() {
    let source = "kernel void fill(global uint *out) { out[GROUP(y) * 128 + LOCAL(x)] = 1; }";
    for target in TARGETS {
        let folder = Folder::with_kernel(target, source);
        folder.write("out", "precious");
        let place = if target == "gfx942" { "wave 1, lane 36" } else { "wave 3, lane 4" };
        for engine in engines() {
            let line =
                format!("k.hsaco fill --grid 1,3 --block 128 out:out:u32:356 --engine {engine}");
            folder.launch(&line).exits_with(1).reports(&[
                "in kernel fill",
                "at fill+0x",
                "global_store_",
                "workgroup (0, 2, 0)",
                place,
                "is not mapped",
                "offset 1424 of argument 1 (out), which has 1424 bytes",
            ]);
        }
        assert_eq!(folder.read("out"), b"precious");
        assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 3);
    }
}

#[test]
fn wild_pointers_and_stores_to_constants() {
    let source = "
        constant uint table[] = {1, 2, 3};
        kernel void wild(global uint *p) { p[0] = p[LOCAL(x) + 1]; }
        kernel void hostcall(void) { ((global uint *constant *)__builtin_amdgcn_implicitarg_ptr())[10][6] = 1; }
        kernel void overwrite(ulong offset) { *(global uint *)((ulong)table + offset) = 0; }";
    let folder = Folder::with_kernel("gfx942", source);
    for engine in engines() {
        let launch =
            |rest| folder.launch(&format!("k.hsaco --grid 1 --block 1 --engine {engine} {rest}"));
        launch("wild u64:0")
            .exits_with(1)
            .reports(&["address 0x4 is not mapped", "global_load_dword"]);
        launch("wild u64:0xdeadbeef0000").exits_with(1).reports(&["address 0xdeadbeef0004"]);
        launch("hostcall").exits_with(1).reports(&["address 0x18", "need a hostcall buffer"]);
        launch("overwrite u64:4").exits_with(1).reports(&["is read-only"]);
    }
}

#[test]
fn instructions_that_cannot_run() {
    let source = r#"
        kernel void garbage(void) { __asm volatile("s_nop 0\n.long 0xffffffff"); }
        kernel void graphics(void) { __asm volatile("exp mrt0 v0, v0, v0, v0 done"); }
        kernel void trap(void) { if (GROUP(x) == 2) __builtin_trap(); }
        __attribute__((noinline)) uint deep(uint n) { return n ? deep(n + 1) * 3 ^ n : 1; }
        kernel void overflow(void) { if (deep(1 + LOCAL(x)) == 7) __builtin_trap(); }"#;
    let folder = Folder::with_kernel("gfx1030", source);
    for engine in engines() {
        let launch = |kernel| {
            folder
                .launch(&format!("k.hsaco {kernel} --grid 3 --block 1 --engine {engine}"))
                .exits_with(1)
        };
        launch("garbage").reports(&["0xffffffff is not an instruction", "at garbage+0x4"]);
        launch("graphics").reports(&["does not model", "at graphics+0x0: exp"]);
        launch("trap").reports(&["trap 2", "s_trap", "workgroup (2, 0, 0)"]);
        launch("overflow").reports(&["stack overflow", "in kernel overflow"]);
    }
}

#[test]
fn a_timeout_shows_where_the_waves_are() {
    let source = "
        kernel void stuck(global uint *flag) {
            if (LOCAL(x) < 64) while (!LOAD(flag)) {}
            BARRIER();
            flag[1] = 1;
        }";
    let folder = Folder::with_kernel("gfx942", source);
    for engine in engines() {
        let line = format!(
            "k.hsaco stuck --grid 1 --block 256 out:out:u32:2 --timeout 1 --engine {engine}"
        );
        folder.launch(&line).exits_with(1).reports(&[
            "timed out after 1 s",
            "kernel stuck",
            "1 wave at stuck+0x",
            "3 waves at the barrier before stuck+0x",
        ]);
        assert!(!folder.path("out").exists());
    }
}

#[test]
fn bad_files_and_arguments() {
    let source = "kernel void scale(global float *a, float by) { a[LOCAL(x)] *= by; }";
    let folder = Folder::with_kernel("gfx1100", source);
    let object = folder.read("k.hsaco");
    folder.write("cut.hsaco", &object[..object.len() / 2]);
    folder.write("empty", "");
    let npy = |name, descr: &str, fortran: &str, bytes| {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': (2, 2), }}\n");
        let prefix = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..]].concat();
        folder.write(name, [prefix, header.into(), vec![0; bytes]].concat());
    };
    npy("short.npy", "<f4", "False", 15);
    npy("deep.npy", "<f4", &format!("{}1{}", "(1,".repeat(40), ")".repeat(40)), 16);
    npy("big.npy", ">f4", "False", 16);
    npy("fortran.npy", "<f4", "True", 16);

    let refused = |line: &str, status, texts: &[&str]| {
        let block = if line.contains("--block") { "" } else { "--block 4" };
        folder.launch(&format!("{line} --grid 1 {block}")).exits_with(status).reports(texts);
        assert!(!folder.path("o").exists());
    };
    refused("cut.hsaco scale", 1, &["cut.hsaco", "truncated or corrupt"]);
    refused("empty scale", 1, &["empty", "not a code object"]);
    refused("missing scale", 1, &["missing", "No such file"]);
    refused("/bin/sh scale", 1, &["holds no GPU code"]);
    refused("k.hsaco scale --gpu gfx942", 1, &["no code for gfx942", "holds gfx1100"]);
    refused("k.hsaco scale --gpu h100", 2, &["unknown GPU", "mi300x"]);
    refused("k.hsaco scal", 1, &["no kernel \"scal\"", "\"scale\""]);
    for (arguments, status, text) in [
        ("out:o:f32:4", 1, "takes 2 arguments"),
        ("out:o:f32:4 f64:2", 1, "argument 2 is a value of 4 bytes `float`, but a float of 8"),
        ("out:o:f32:4 u32:2", 1, "but an integer of 4"),
        ("f32:2 out:o:f32:4", 1, "argument 1 is a pointer"),
        ("out:o:f32:4 f32:two", 2, "not a value of type f32"),
        ("out:o:f32:4 [ f32:2", 1, "has no `]`"),
        ("out:o:f32:4 out:./o:f32:4", 1, "named for two results"),
        ("out:o:f32:4 f32:2 --stats o", 1, "named for two results"),
        ("out:o:f32:4 f32:2 --profile p.json --check --report p.json", 1, "named for two results"),
        ("out:k.hsaco:f32:4 f32:2", 1, "would replace the source"),
        ("in:empty f32:2 --trace-file empty", 1, "would replace the source"),
        ("out:o2:f32:4 --trace-file o", 1, "takes 2 arguments"),
        ("out:nowhere/o:f32:4 f32:2", 1, "cannot write nowhere/o"),
        ("out:o:f32:99999999x99999999 f32:2", 1, "cannot allocate"),
        ("in:short.npy f32:2", 1, "promises 16 bytes of data, but it has 15"),
        ("in:deep.npy f32:2", 1, "nests more than"),
        ("in:k.cl.npy f32:2", 1, "cannot read k.cl.npy"),
        ("in:big.npy f32:2", 1, "big-endian"),
        ("in:fortran.npy f32:2", 1, "Fortran order"),
        ("out:o:f32:4 f32:2 --block 512", 1, "up to 256 work-items, not 512"),
        ("out:o:f32:4 f32:2 --block 0", 2, "zero"),
        ("out:o:f32:4 f32:2 --lds 200000", 1, "200000 bytes of LDS"),
        ("out:o2:f32:4 f32:2 --lds 200000 --check --report o", 1, "200000 bytes of LDS"),
    ] {
        refused(&format!("k.hsaco scale {arguments}"), status, &[text]);
    }
}

#[test]
fn a_deadlock_shows_where_each_wave_waits() {
    let source = r#"
        kernel void forgetful(void) {
            __asm volatile("s_barrier_signal -1\ns_barrier_wait -1");
            if (__builtin_amdgcn_readfirstlane(LOCAL(x)) != 32) __asm volatile("s_barrier_signal -1");
            __asm volatile("s_barrier_wait -1");
        }
        kernel void lonely(void) { __asm volatile("s_barrier_wait -1"); }"#;
    let folder = Folder::with_kernel("gfx1201", source);
    for engine in engines() {
        let launch = |kernel, block: u32| {
            folder.launch(&format!("k.hsaco {kernel} --grid 2 --block {block} --engine {engine}"))
        };
        launch("forgetful", 32).succeeds();
        launch("lonely", 32).succeeds();
        let waits = [0, 1, 2].map(|wave| format!("wave {wave} waits at forgetful+0x"));
        let outcome = launch("forgetful", 96).exits_with(1);
        outcome.reports(&["deadlock", "), wave 1\n", &waits[0], &waits[1], &waits[2]]);
    }
}
