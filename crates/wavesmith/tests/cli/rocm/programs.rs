//! Programs that check their own results.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::toolchain::{Rocm, SOURCES, scratch_folder};
use crate::support::{Outcome, engines};

/// Runs a program on every target and engine, and checks that the named kernels were dispatched.
fn passes_everywhere(
    rocm: Rocm,
    targets: &[&str],
    program: &Path,
    folder: &Path,
    kernels: &[&str],
) {
    for target in targets {
        for engine in engines() {
            let options =
                ["--gpu", target, "--engine", engine, "--threads", "2", "--stats", "stats.json"];
            let outcome = Outcome::of(rocm.run(&options).arg(program).current_dir(folder));
            let outcome = outcome.succeeds().prints(&["all passed"]);
            assert!(!outcome.stderr.contains("wavesmith:"), "{outcome}");

            let stats = read_stats(folder);
            assert_eq!(stats["engine"], *engine);
            for kernel in kernels {
                assert!(
                    dispatches_of(&stats, kernel) > 0,
                    "{kernel} was not dispatched\n{outcome}"
                );
            }
        }
    }
}

fn read_stats(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join("stats.json")).unwrap()).unwrap()
}

fn dispatches_of(stats: &Value, kernel: &str) -> usize {
    let did_work = |dispatch: &&Value| {
        dispatch["kernel"].as_str().unwrap().contains(kernel)
            && dispatch["wave_instructions"].as_u64().unwrap() > 0
    };
    stats["dispatches"].as_array().unwrap().iter().filter(did_work).count()
}

pub fn rocminfo_lists_the_gpus(rocm: Rocm) {
    for target in rocm.targets() {
        let outcome = Outcome::of(rocm.run(&["--gpu", target]).arg("rocminfo")).succeeds();
        outcome.prints(&[&format!("amdgcn-amd-amdhsa--{target}")]);
    }
    let outcome = Outcome::of(rocm.run(&["--gpus", "3"]).arg("rocminfo")).succeeds();
    let gpus = outcome
        .stdout
        .lines()
        .filter(|line| line.split_whitespace().eq(["Device", "Type:", "GPU"]));
    assert_eq!(gpus.count(), 3, "{outcome}");
    if rocm == Rocm::Recent {
        outcome.prints(&["amdgcn-amd-amdhsa--gfx942"]);
    }
}

const KERNELS: [&str; 16] = [
    "vector_add",
    "tiled_matmul",
    "shuffle_sum",
    "vote_and_scan",
    "histogram",
    "maths",
    "integers",
    "recursion",
    "scratch_arrays",
    "indirect_calls",
    "flat_pointers",
    "atomics",
    "lds_exchange",
    "reverse_ids_in_block",
    "store_buffering",
    "one_changing_word",
];

pub fn kernels_give_the_hosts_results(rocm: Rocm) {
    let program = rocm.build("kernels.hip", &[]);
    passes_everywhere(rocm, rocm.targets(), &program, scratch_folder().path(), &KERNELS);
}

pub fn textures_and_surfaces_work(rocm: Rocm) {
    let targets = rocm.targets_with_images();
    let program = rocm.build_for(&targets, "textures.hip", &[]);
    let kernels = ["fetch", "sample", "negate"];
    passes_everywhere(rocm, &targets, &program, scratch_folder().path(), &kernels);
}

pub fn wave64_kernels_give_the_hosts_results_on_rdna(rocm: Rocm) {
    let rdna: Vec<_> =
        rocm.targets().iter().copied().filter(|name| name.starts_with("gfx1")).collect();
    // ROCm 5.2's header refuses wave64 on a processor that it recognises as RDNA.
    let flags = ["-mwavefrontsize64", "-DWAVE_SIZE=64", "-U__gfx1030__"];
    let program = rocm.build_for(&rdna, "kernels.hip", &flags);
    passes_everywhere(rocm, &rdna, &program, scratch_folder().path(), &KERNELS);
}

pub fn runtime_features_work(rocm: Rocm) {
    let folder = scratch_folder();
    for id in [11, 22] {
        let module =
            rocm.build("module.hip", &["--genco", "-nogpuinc", "-nogpulib", &format!("-DID={id}")]);
        symlink(module, folder.path().join(format!("module-{id}"))).unwrap();
    }
    let kernels =
        ["greet", "scale_and_add", "weigh", "identify", "answer_host", "rotate_across_the_grid"];
    passes_everywhere(
        rocm,
        rocm.targets(),
        &rocm.build("runtime.hip", &[]),
        folder.path(),
        &kernels,
    );
}

pub fn one_worker_thread_is_enough(rocm: Rocm) {
    let cases = [
        "device_printf",
        "two_streams_with_events",
        "kernel_waits_for_the_host",
        "kernel_waits_for_another_stream",
        "spin_lock_across_workgroups",
        "cooperative_grid_sync",
    ];
    let mut command = rocm.run(&["--threads", "1", "--require-dispatch"]);
    Outcome::of(command.arg(rocm.build("runtime.hip", &[])).args(cases)).succeeds().prints(&cases);
}

pub fn lockstep_hides_a_missing_barrier_and_dispatches_show_in_order(rocm: Rocm) {
    let program = rocm.build_for(&["gfx90a"], "missing_barrier.hip", &[]);
    let mut command = rocm.run(&["--gpu", "gfx90a", "--lockstep", "--show-dispatches"]);
    Outcome::of(command.args(["sh", "-c", "exec $0 2>&1"]).arg(program))
        .succeeds()
        .prints(&["before\nwavesmith: ran rotate_twice(unsigned int*)\nok rotation\n"]);
}

pub fn the_gpu_comes_from_the_programs_code(rocm: Rocm) {
    let best = if rocm == Rocm::Recent { "gfx942" } else { "gfx90a" };
    for (targets, expected) in
        [(rocm.targets(), best), (&["gfx1030"], "gfx1030"), (&["gfx90a:xnack+"], "xnack+")]
    {
        let program = rocm.build_for(targets, "name_gpu.hip", &[]);
        Outcome::of(rocm.run(&["--require-dispatch"]).arg(program)).succeeds().prints(&[expected]);
    }
}

/// A program with no code of its own, whose `main` is in a library with code for gfx1030.
pub fn program_with_a_library(rocm: Rocm, folder: &Path) -> PathBuf {
    let library = rocm.build_for(&["gfx1030"], "name_gpu.hip", &["-shared", "-fPIC"]);
    symlink(library, folder.join("libname_gpu.so")).unwrap();
    let flags = ["-L.", "-lname_gpu", "-Wl,-rpath,$ORIGIN", "-o", "program"];
    Outcome::of(rocm.command("g++").args(flags).current_dir(folder)).succeeds();
    folder.join("program")
}

pub fn the_gpu_comes_from_a_librarys_code(rocm: Rocm) {
    let folder = scratch_folder();
    let program = program_with_a_library(rocm, folder.path());
    Outcome::of(rocm.run(&["--require-dispatch"]).arg(program)).succeeds().prints(&["gfx1030"]);
}

pub fn statistics_are_merged_over_child_processes(rocm: Rocm) {
    let folder = scratch_folder();
    let script = r#""$0" histogram & "$0" histogram recursion && wait $!"#;
    let mut command = rocm.run(&["--gpu", "gfx90a", "--stats", "stats.json"]);
    command.args(["sh", "-c", script]).arg(rocm.build("kernels.hip", &[])).current_dir(&folder);
    Outcome::of(&mut command).succeeds();
    let stats = read_stats(folder.path());
    assert_eq!([dispatches_of(&stats, "histogram"), dispatches_of(&stats, "recursion")], [2, 1]);
}

pub fn memory_is_shared_between_gpus_and_processes(rocm: Rocm) {
    // ROCr has two ways to pass memory to another process.
    for legacy in ["1", "0"] {
        let mut command = rocm.run(&["--gpus", "2", "--require-dispatch"]);
        command
            .arg(rocm.build_for(&["gfx90a"], "sharing.hip", &[]))
            .env("HSA_ENABLE_IPC_MODE_LEGACY", legacy);
        let outcome = Outcome::of(&mut command).succeeds().prints(&["all passed"]);
        assert!(!outcome.stderr.contains("wavesmith:"), "{outcome}");
    }
}

pub fn hip_can_be_opened_privately_by_a_program_with_its_own_fault_handler(rocm: Rocm) {
    let folder = scratch_folder();
    let library = rocm.build_for(&["gfx1030"], "name_gpu.hip", &["-shared", "-fPIC"]);
    let source = Path::new(SOURCES).join("late_loading.cpp");
    Outcome::of(rocm.command("g++").arg(source).args(["-o", "program"]).current_dir(&folder))
        .succeeds();
    let mut command = rocm.run(&["--gpu", "gfx1030", "--require-dispatch"]);
    Outcome::of(command.arg(folder.path().join("program")).arg(library))
        .succeeds()
        .prints(&["all passed", "own handler"]);
}

pub fn kernels_can_be_compiled_at_run_time(rocm: Rocm) {
    let targets = ["gfx942", "gfx1201"];
    let program = rocm.build_for(&targets, "run_time_compilation.hip", &["-lhiprtc", "-lOpenCL"]);
    passes_everywhere(rocm, &targets, &program, scratch_folder().path(), &["scan"]);
}

pub fn rocprim_scans_and_sorts(rocm: Rocm) {
    let targets = ["gfx942", "gfx1100"];
    let program = rocm.build_for(&targets, "primitives.hip", &[]);
    passes_everywhere(rocm, &targets, &program, scratch_folder().path(), &["rocprim"]);
}

pub fn the_runtime_can_be_told_to_take_the_gpu_for_another(rocm: Rocm) {
    for options in [&["--require-dispatch"][..], &["--require-dispatch", "--gpu", "gfx1031"]] {
        let mut command = rocm.run(options);
        command.arg(rocm.build("name_gpu.hip", &[])).env("HSA_OVERRIDE_GFX_VERSION", "10.3.0");
        Outcome::of(&mut command).succeeds().prints(&["gfx1030"]);
    }
}

pub fn the_runtime_can_start_again_after_a_shutdown_or_a_reset(rocm: Rocm) {
    let program = rocm.build_for(&["gfx90a"], "name_gpu.hip", &["-DRESTART", "-lhsa-runtime64"]);
    Outcome::of(rocm.run(&["--require-dispatch"]).arg(program)).succeeds().prints(&["gfx90a"]);
}

pub fn gfx1250_modules_load_in_disguise(rocm: Rocm) {
    let program = rocm.build_for(&["gfx1250"], "modules.hip", &["-lhiprtc"]);
    let forms: [(&[&str], _); 3] = [
        (&["gfx1250"], "--no-gpu-bundle-output"),
        (&["gfx1201", "gfx1250"], "--no-offload-compress"),
        (&["gfx1250"], "--offload-compress"),
    ];
    for (targets, form) in forms {
        let module = rocm.build_for(targets, "modules.hip", &["--genco", form]);
        let mut run = rocm.run(&["--gpu", "gfx1250-a0", "--rewrite"]);
        Outcome::of(run.env("MODULE", module).arg(&program)).succeeds().prints(&["all passed"]);
    }
}

pub fn gfx1250_code_runs_in_disguise(rocm: Rocm) {
    let program = rocm.build_for(&["gfx1250"], "kernels.hip", &["--offload-compress"]);
    for engine in engines() {
        let outcome =
            Outcome::of(rocm.run(&["--engine", engine, "--require-dispatch"]).arg(&program));
        outcome.succeeds().prints(&["all passed"]).reports(&["shown a gfx1201"]);
    }
    let options = ["--gpu", "gfx1250-a0", "--rewrite", "--require-dispatch"];
    Outcome::of(rocm.run(&options).arg(&program)).succeeds().prints(&["all passed"]);

    let mut twice_in_a_shell = rocm.run(&["--gpu", "gfx1250", "--require-dispatch"]);
    twice_in_a_shell.args(["sh", "-c", r#""$0" && "$0""#]).arg(&program);
    let outcome = Outcome::of(&mut twice_in_a_shell).succeeds().prints(&["all passed"]);
    assert_eq!(outcome.stderr.matches("shown a gfx1201").count(), 1, "{outcome}");

    // A process without a runtime sees the true GPU, and lists those that are in disguise.
    let script = r#"own=$LD_PRELOAD; LD_PRELOAD=$own:libhsa-runtime64.so.1 bash -c '
        exec 3<>/dev/kfd; LD_PRELOAD=$0 cat /sys/class/kfd/kfd/proc/$$/vram_1001; true' "$own""#;
    let outcome = Outcome::of(rocm.run(&["--gpu", "gfx1250"]).args(["sh", "-c", script]));
    assert_eq!(outcome.succeeds().reports(&["shown a gfx1201"]).stdout, "0\n");
}
