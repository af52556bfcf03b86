//! Programs that go wrong, and programs that cannot run.

use std::fs;

use super::programs::program_with_a_library;
use super::toolchain::{Rocm, scratch_folder};
use crate::support::{Outcome, engines};

fn run_case(rocm: Rocm, options: &[&str], case: &str) -> Outcome {
    Outcome::of(rocm.run(options).arg(rocm.build("faults.hip", &[])).arg(case))
}

pub fn a_wild_pointer_is_reported_with_its_lane(rocm: Rocm) {
    for target in rocm.targets() {
        for engine in engines() {
            run_case(rocm, &["--gpu", target, "--engine", engine], "wild_pointer")
                .exits_with(1)
                .reports(&[
                    "store_through",
                    "+0x",
                    "global_store_",
                    "(2, 0, 0)",
                    "lane 5",
                    "0x1234567000",
                ]);
        }
    }
}

pub fn host_memory_is_out_of_reach(rocm: Rocm) {
    let folder = scratch_folder();
    let canary = folder.path().join("canary");
    fs::write(&canary, [7; 4096]).unwrap();
    for engine in engines() {
        let mut command = rocm.run(&["--engine", engine]);
        command.arg(rocm.build("faults.hip", &[])).arg("host_pointer").current_dir(&folder);
        Outcome::of(&mut command).exits_with(1).reports(&["store_through", "not mapped"]);
        assert_eq!(fs::read(&canary).unwrap(), [7; 4096]);
    }
}

pub fn memory_that_is_gone_is_a_fault(rocm: Rocm) {
    for engine in engines() {
        let options = ["--engine", engine];
        for case in ["freed_memory", "freed_managed_memory", "host_memory_after_a_copy"] {
            run_case(rocm, &options, case).exits_with(1).reports(&["store_through", "not mapped"]);
        }
        run_case(rocm, &options, "vanished_host_memory")
            .exits_with(1)
            .reports(&["store_through", "freed or protected"]);
    }
}

pub fn traps_and_garbage_are_reported(rocm: Rocm) {
    for engine in engines() {
        let options = ["--engine", engine];
        run_case(rocm, &options, "trap")
            .exits_with(1)
            .reports(&["give_up", "s_trap"])
            .prints(&["before the trap"]);
        run_case(rocm, &options, "undecodable_instruction")
            .exits_with(1)
            .reports(&["run_garbage", "ffffffff"]);
    }
}

pub fn a_script_cannot_hide_a_fault(rocm: Rocm) {
    let mut command = rocm.run(&["--gpu", "gfx90a"]);
    command
        .args(["sh", "-c", r#""$0" wild_pointer 2>/dev/null; echo went on"#])
        .arg(rocm.build("faults.hip", &[]));
    Outcome::of(&mut command).exits_with(1).reports(&["store_through"]).prints(&["went on"]);
}

pub fn a_timeout_shows_where_the_waves_are(rocm: Rocm) {
    // On a busy host the kernel may not have started in time, so the limit grows.
    let mut outcomes = ["1", "5", "30"].into_iter().map(|seconds| {
        run_case(rocm, &["--timeout", seconds], "endless_kernel")
            .exits_with(1)
            .reports(&["timed out"])
    });
    assert!(outcomes.any(|outcome| outcome.stderr.contains("wait_forever")));
}

pub fn a_run_without_kernels_fails_if_a_dispatch_is_required(rocm: Rocm) {
    run_case(rocm, &[], "no_kernel").succeeds();
    run_case(rocm, &["--require-dispatch"], "no_kernel")
        .exits_with(1)
        .reports(&["dispatched no kernel"]);
}

pub fn missing_code_is_named_with_the_targets_held(rocm: Rocm) {
    run_case(rocm, &["--gpu", "gfx908"], "trap").exits_with(1).reports(&[
        "faults has no code",
        "gfx908",
        "gfx90a",
        "gfx1030",
    ]);

    let folder = scratch_folder();
    let program = program_with_a_library(rocm, folder.path());
    let outcome = Outcome::of(rocm.run(&["--gpu", "gfx90a"]).arg(program));
    assert!(!outcome.status.success(), "{outcome}");
    outcome.reports(&["libname_gpu.so has no code", "gfx90a", "gfx1030"]);
}

pub fn a_damaged_program_gets_a_plain_error(rocm: Rocm) {
    let folder = scratch_folder();
    let damaged = folder.path().join("damaged");
    fs::copy(rocm.build("faults.hip", &[]), &damaged).unwrap();
    let mut bytes = fs::read(&damaged).unwrap();

    // The size in a bundle's entry precedes the name and its length.
    let name = b"hipv4-amdgcn";
    let entry = bytes.windows(name.len()).position(|window| window == name).unwrap();
    bytes[entry - 16..entry - 8].copy_from_slice(&(1u64 << 30).to_le_bytes());
    for length in [bytes.len(), bytes.len() / 2] {
        fs::write(&damaged, &bytes[..length]).unwrap();
        Outcome::of(rocm.run(&[]).arg(&damaged)).exits_with(1).reports(&["damaged", "truncated"]);
    }
}

/// ROCm 5.2 knows neither gfx1250 nor the GPU that it passes for.
pub fn a_runtime_that_does_not_know_the_gpu_is_named(rocm: Rocm) {
    Outcome::of(rocm.run(&["--gpu", "gfx1250"]).args(["env", "rocminfo"])).reports(&[
        "libhsa-runtime64",
        "does not know gfx1250",
        "gfx90a",
    ]);
}
