//! Profiles, traces, captures and source lines under `run`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::toolchain::{Rocm, SOURCES, scratch_folder};
use crate::support::{Outcome, wavesmith};

/// Runs a shell script in which `$0` is the program.
fn run(rocm: Rocm, options: &str, script: &str, folder: &Path) -> Outcome {
    let program = rocm.build_for(&["gfx90a"], "inspected.hip", &["-g"]);
    let mut command = rocm
        .run(&Vec::from_iter(["--gpu", "gfx90a"].into_iter().chain(options.split_whitespace())));
    Outcome::of(command.args(["sh", "-c", script]).arg(program).current_dir(folder))
}

fn place(comment: &str) -> String {
    let source = fs::read_to_string(Path::new(SOURCES).join("inspected.hip")).unwrap();
    format!("inspected.hip:{}", source.lines().position(|it| it.ends_with(comment)).unwrap() + 1)
}

pub fn faults_and_traces_name_the_programs_own_lines(rocm: Rocm) {
    let folder = scratch_folder();
    run(rocm, "", "$0 fault", folder.path()).exits_with(1).reports(&[&place("// bumping")]);
    let options = "--trace --kernel scale --dispatch 2 --workgroups 1 --wave 3";
    let heading = "dispatch 2 of scale(float*, float), workgroup (1, 0, 0), wave 3";
    let outcome = run(rocm, options, "$0 scale list", folder.path()).succeeds();
    let outcome = outcome.reports(&[heading, &place("// scaling"), "= 448 + lane", "data = 12.0"]);
    assert_eq!(outcome.stderr.matches("dispatch").count(), 1);
}

pub fn profiles_are_merged_over_child_processes(rocm: Rocm) {
    let folder = scratch_folder();
    let script = "$0 scale & $0 list scale && wait $!";
    run(rocm, "--profile p.json", script, folder.path())
        .succeeds()
        .reports(&["7 dispatches of 2 kernels"]);
    let profile: Value =
        serde_json::from_slice(&fs::read(folder.path().join("p.json")).unwrap()).unwrap();
    let counts = ["dispatches", "flops", "read_bytes"].map(|field| &profile["kernels"][0][field]);
    assert_eq!(counts, [6, 6 * 512, 6 * 2048]);
    run(rocm, "--profile p.json --kernel *_list", script, folder.path())
        .succeeds()
        .reports(&["1 dispatch of 1 kernel"]);
}

pub fn a_capture_has_what_pointers_lead_to_and_replays_without_rocm(rocm: Rocm) {
    let folder = scratch_folder();
    let outcome = run(
        rocm,
        "--capture c --kernel sum_list",
        "cd / && $0 scale list && $0 list",
        folder.path(),
    );
    let outcome = outcome.succeeds().reports(&["captured dispatch 1 of sum_list"]);
    let mebibytes = outcome.stderr.split_once("with ").unwrap().1.split(' ').next().unwrap();
    assert!((8..64).contains(&mebibytes.parse::<u32>().unwrap()), "{outcome}");
    Outcome::of(wavesmith().args(["launch", "c", "--save", "2:sums:i32:4"]).current_dir(&folder))
        .succeeds();
    assert_eq!(fs::read(folder.path().join("sums")).unwrap(), [221, 0, 0, 0].repeat(4));
}

pub fn poison_fills_every_allocation(rocm: Rocm) {
    let folder = scratch_folder();
    run(rocm, "--poison", "$0 scale list fresh", folder.path()).succeeds().prints(&["NaN NaN"]);
}

pub fn correct_programs_pass_in_another_order(rocm: Rocm) {
    let mut command = rocm.run(&["--gpu", "gfx90a", "--schedule-seed", "7", "--poison"]);
    let cases = ["device_printf", "two_streams_with_events", "large_copies", "managed_memory"];
    Outcome::of(command.arg(rocm.build("runtime.hip", &[])).args(cases))
        .succeeds()
        .prints(&["all passed"]);
}
