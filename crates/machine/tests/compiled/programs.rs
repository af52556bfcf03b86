//! Random programs, on every target and engine.

use std::fs::{self, File};
use std::process::Command;

use fastrand::Rng;

use crate::generate;
use crate::toolchain::{Build, GROUP, TARGETS, clang, effort, from_bytes, output, to_bytes};

/// As in `frame.h`.
const INPUTS: usize = 16;
const OUTPUTS: usize = 64;

/// Says how each build differs from the CPU's. The files stay if any does.
fn differences(seed: u64) -> Vec<String> {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    let mut rng = Rng::with_seed(seed);
    let input: Vec<_> = (0..GROUP * INPUTS).map(|_| generate::input(&mut rng)).collect();
    fs::write(path("frame.cl"), include_str!("frame.h")).unwrap();
    fs::write(path("program.h"), generate::program(seed)).unwrap();
    fs::write(path("input"), to_bytes(&input)).unwrap();
    let on_cpu = ["-O0", "-Xclang", "-ffloat16-excess-precision=none", "-lm", "-x", "c"];
    output(clang().args(on_cpu).arg(path("frame.cl")).arg("-o").arg(path("cpu")));
    let expected =
        from_bytes(&output(Command::new(path("cpu")).stdin(File::open(path("input")).unwrap())));

    let mut found = Vec::new();
    for (target, level) in TARGETS.into_iter().flat_map(|target| [(target, "-O0"), (target, "-O3")])
    {
        let build = match Build::new(&path("frame.cl"), target, &[level]) {
            Ok(build) => build,
            Err(message) => {
                found.push(format!(
                    "seed {seed}, {target:?} {level}: clang fails: {}",
                    message.lines().next().unwrap_or("")
                ));
                continue;
            }
        };
        for (engine, actual) in build.run("program", GROUP, &input, expected.len()) {
            if let Some(at) = (0..expected.len()).find(|&at| actual[at] != expected[at]) {
                let (item, index) = (at / OUTPUTS, at % OUTPUTS);
                found.push(format!("seed {seed}, {build}, {engine}: output {index} of work-item {item} is {:#x}, not {:#x}", actual[at], expected[at]));
            }
        }
    }
    if !found.is_empty() {
        found.push(format!("seed {seed}: the files are in {}", directory.keep().display()));
    }
    found
}

#[test]
fn random_programs_match_their_cpu_build() {
    let first = std::env::var("WAVESMITH_SEED").map_or(0, |seed| seed.parse().unwrap());
    let found =
        (first..first + effort(4)).flat_map(differences).inspect(|line| eprintln!("{line}"));
    assert_eq!(found.count(), 0, "see the lines above");
}
