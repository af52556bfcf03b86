//! Random programs, on every target. The engines take turns.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use wavesmith_isa::{Target, WaveSize};
use wavesmith_machine::EngineKind;

use crate::generate;
use crate::toolchain::{
    Build, GROUP, TARGETS, clang, effort, engines, from_bytes, output, to_bytes,
};

/// As in `frame.h`.
const INPUTS: usize = 16;
const OUTPUTS: usize = 64;

/// Starting clang and its linker costs as much as compiling a program, so this many share a file.
const BATCH: usize = 10;

/// Clang compiles the ten programs from here on correctly.
const FIRST_SEED: u64 = 130;

struct Program {
    seed: u64,
    input: Vec<u64>,
    expected: Vec<u64>,
}

fn write_source(directory: &Path, seeds: impl Iterator<Item = u64>) -> PathBuf {
    let (path, programs) = (directory.join("programs.cl"), seeds.map(generate::program));
    fs::write(&path, include_str!("frame.h").to_owned() + &programs.collect::<String>()).unwrap();
    path
}

fn run_on_cpu(directory: &Path, seeds: &[u64]) -> Vec<Program> {
    let input = |&seed: &u64| {
        let mut rng = Rng::with_seed(seed);
        (0..GROUP * INPUTS).map(|_| generate::input(&mut rng)).collect()
    };
    let inputs: Vec<Vec<u64>> = seeds.iter().map(input).collect();
    let (command, input) = (directory.join("cpu"), directory.join("input"));
    fs::write(&input, to_bytes(&inputs.concat())).unwrap();
    let source = write_source(directory, seeds.iter().copied());
    let flags = ["-O0", "-Xclang", "-ffloat16-excess-precision=none", "-lm", "-x", "c"];
    output(clang().args(flags).arg(source).arg("-o").arg(&command));
    let outputs = from_bytes(&output(Command::new(command).stdin(File::open(input).unwrap())));
    assert_eq!(outputs.len(), seeds.len() * (GROUP + 1) * OUTPUTS);
    let programs = seeds.iter().zip(inputs).zip(outputs.chunks((GROUP + 1) * OUTPUTS));
    programs
        .map(|((&seed, input), output)| Program { seed, input, expected: output.into() })
        .collect()
}

/// Says how each program's build differs from the CPU's.
fn differences(
    directory: &Path,
    programs: &[Program],
    target: usize,
    flags: &[&str],
) -> Vec<String> {
    let source = write_source(directory, programs.iter().map(|program| program.seed));
    let build = match (Build::new(&source, TARGETS[target], flags), programs) {
        (Ok(build), _) => build,
        (Err(message), [Program { seed, .. }]) => {
            let (target, message) = (TARGETS[target], message.lines().next().unwrap_or(""));
            return vec![format!(
                "seed {seed}, {target} {}: clang fails: {message}",
                flags.join(" ")
            )];
        }
        (Err(_), _) => {
            let alone = programs.chunks(1);
            return alone.flat_map(|one| differences(directory, one, target, flags)).collect();
        }
    };
    let difference = |Program { seed, input, expected }: &Program| {
        // Unoptimised code is long, and takes the JIT longer than clang. It gets fewer turns.
        let turns = if flags[0] == "-O0" { 12 } else { 3 };
        let engine =
            engines().nth((*seed as usize / 2 + target) % turns).unwrap_or(EngineKind::Interpreter);
        let what = match build.run(engine, &format!("program{seed}"), GROUP, input, expected.len())
        {
            Ok(actual) => {
                let at = (0..expected.len()).find(|&at| actual[at] != expected[at])?;
                let (item, index) = (at / OUTPUTS, at % OUTPUTS);
                format!(
                    "output {index} of work-item {item} is {:#x}, not {:#x}",
                    actual[at], expected[at]
                )
            }
            Err(fault) => fault,
        };
        Some(format!("seed {seed}, {build}, {engine}: {what}"))
    };
    programs.iter().filter_map(difference).collect()
}

/// Odd seeds run in waves of 64 where the target has a choice. The files stay if anything differs.
fn check(seeds: &[u64]) -> usize {
    let directory = tempfile::tempdir().unwrap();
    let programs = run_on_cpu(directory.path(), seeds);
    let mut found = Vec::new();
    for (index, name) in TARGETS.into_iter().enumerate() {
        let is_wide =
            seeds[0] % 2 == 1 && name.parse::<Target>().unwrap().supports(WaveSize::Wave64);
        for level in ["-O0", "-O3"] {
            let flags = &[level, "-mwavefrontsize64"][..1 + usize::from(is_wide)];
            found.extend(differences(directory.path(), &programs, index, flags));
        }
    }
    found.iter().for_each(|line| eprintln!("{line}"));
    eprintln!("seeds {seeds:?}: {} differences", found.len());
    if !found.is_empty() {
        write_source(directory.path(), seeds.iter().copied());
        eprintln!("the files are in {}", directory.keep().display());
    }
    found.len()
}

#[test]
fn random_programs_match_their_cpu_build() {
    let first = std::env::var("WAVESMITH_SEED").map_or(FIRST_SEED, |seed| seed.parse().unwrap());
    let seeds: Vec<u64> = (first..first + effort(10)).collect();
    let batches = seeds.chunks(2 * BATCH).flat_map(|seeds| {
        [0, 1].map(|parity| Vec::from_iter(seeds.iter().copied().filter(|seed| seed % 2 == parity)))
    });
    assert_eq!(batches.map(|seeds| check(&seeds)).sum::<usize>(), 0, "see the lines above");
}
