//! `--check` on HIP programs.

use std::path::Path;
use std::process::Command;

use super::toolchain::{Rocm, SOURCES, scratch_folder};
use crate::checker::findings;
use crate::support::Outcome;

const SOURCE: &str = "checked.hip";

/// Each case, its rule, and the comments on the lines of the finding's sides.
const CASES: [(&str, &str, &[&str]); 13] = [
    ("one_byte_past", "out-of-bounds", &["the byte store"]),
    ("into_the_next_allocation", "out-of-bounds", &["the byte store"]),
    ("past_pinned_memory", "out-of-bounds", &["the byte store"]),
    ("far_past", "out-of-bounds", &["the far store"]),
    ("freed_and_reused", "use-after-free", &["the byte store"]),
    ("past_stream_ordered_memory", "out-of-bounds", &["the byte store"]),
    ("past_a_declared_block", "out-of-bounds", &["the byte store"]),
    ("withdrawn_block", "use-after-free", &["the byte store"]),
    ("copied_in_part", "uninitialised", &["the doubling", "the doubling"]),
    ("counter_not_cleared", "uninitialised", &["the count"]),
    ("streams_without_an_event", "queue-race", &["the fill", "the doubling"]),
    ("the_wrong_stream_awaited", "queue-race", &["the fill", "the doubling"]),
    ("copy_without_an_event", "queue-race", &["the doubling"]),
];

fn line_of(comment: &str) -> u64 {
    let source = std::fs::read_to_string(Path::new(SOURCES).join(SOURCE)).unwrap();
    source.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap() as u64 + 1
}

fn place_of(comment: &str) -> String {
    format!("{SOURCE}:{}", line_of(comment))
}

fn run(rocm: Rocm, options: &[&str]) -> Command {
    let mut command = rocm.run(options);
    command.arg(rocm.build_for(&rocm.targets()[rocm.targets().len() - 1..], SOURCE, &["-g"]));
    command
}

pub fn mistakes_of_the_host_are_found_and_their_twins_are_not(rocm: Rocm) {
    let folder = scratch_folder();
    let report = folder.path().join("report.sarif");
    let options = ["--check", "--report", report.to_str().unwrap()];
    // The stream-ordered allocator of ROCm 5.2 crashes.
    let cases =
        CASES.into_iter().filter(|it| rocm == Rocm::Recent || !it.0.contains("stream_ordered"));
    for (case, rule, comments) in cases.clone() {
        let outcome = Outcome::of(run(rocm, &options).arg(case)).exits_with(66);
        let mut found = findings(&report);
        found.iter_mut().for_each(|(_, lines)| lines.sort_unstable());
        assert!(
            found == [(rule.into(), comments.iter().map(|it| line_of(it)).collect())],
            "{outcome}"
        );
    }
    Outcome::of(run(rocm, &options).args(cases.map(|it| it.0)).env("FIXED", "1"))
        .succeeds()
        .reports(&["no findings"]);
}

pub fn a_finding_names_the_argument_and_the_hosts_calls(rocm: Rocm) {
    Outcome::of(run(rocm, &["--check"]).arg("freed_and_reused")).exits_with(66).reports(&[
        "in kernel fill_bytes(int, char*)",
        "global_store_b",
        "workgroup (0, 0, 0), wave 0, lane 0",
        "offset 0 of argument 2, which has 256 bytes",
        &place_of("the allocation"),
        &place_of("the free"),
        &place_of("the launch"),
        "1 finding, seen 256 times",
    ]);
}

pub fn a_plain_fault_names_the_argument_and_its_allocation(rocm: Rocm) {
    Outcome::of(run(rocm, &[]).arg("far_past")).exits_with(1).reports(&[
        "GPU fault",
        &place_of("the far store"),
        "offset 7516192768 of argument 2, which has 100 bytes",
        &place_of("the allocation"),
    ]);
}

pub fn correct_programs_have_no_findings(rocm: Rocm) {
    let textures = rocm.build_for(&rocm.targets_with_images(), "textures.hip", &[]);
    for program in [rocm.build("kernels.hip", &[]), textures] {
        let mut command = rocm.run(&["--check", "--gpu", rocm.targets()[rocm.targets().len() - 1]]);
        Outcome::of(command.arg(program)).succeeds().reports(&["no findings"]);
    }
}
