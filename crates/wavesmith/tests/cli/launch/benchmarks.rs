//! The benchmark kernels give their checksums on every engine, and a profile counts what they do.

use std::path::Path;

use serde_json::Value;

use super::{Folder, TARGETS};
use crate::support::{Outcome, engines, wavesmith};

/// The input streams that `bench/peers/generate.c` describes.
fn stream(name: &str, count: u32) -> Vec<u8> {
    let seed: u32 = name[1..].parse().unwrap();
    let mix = |u: u32| u.wrapping_mul(2654435761) ^ u.wrapping_mul(2654435761) >> 15;
    let as_float = |u: u32| ((u >> 8) as f32 / (1 << 24) as f32).to_bits();
    let words = (0..count).map(|i| mix(mix(i + (seed << 24))));
    words.flat_map(|u| if name.starts_with('F') { as_float(u) } else { u }.to_le_bytes()).collect()
}

fn check(kernel: &str) {
    let bench = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../bench");
    let table: Value =
        serde_json::from_slice(&std::fs::read(bench.join("kernels.json")).unwrap()).unwrap();
    let (case, folder) = (&table[kernel]["small"], Folder::new());
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let argument = |word: String| match word.split(':').collect::<Vec<_>>()[..] {
        [kind @ ("in" | "inout"), name, count] => {
            folder.write(name, stream(name, count.parse().unwrap()));
            format!("{kind}:{name}{}", if kind == "inout" { ":out" } else { "" })
        }
        ["out", count] => format!("out:out:u32:{count}"),
        _ => word,
    };
    let arguments: Vec<_> =
        case["arguments"].as_array().unwrap().iter().map(text).map(argument).collect();
    let (grid, block) = (text(&case["grid"]), text(&table[kernel]["block"]));
    let line = format!("k.hsaco {kernel} --grid {grid} --block {block} {}", arguments.join(" "));
    for target in TARGETS.into_iter().chain(["gfx90a", "gfx1030", "gfx1100 -mwavefrontsize64"]) {
        folder.compile(&bench.join(format!("kernels/{kernel}.cl")), target);
        for engine in engines() {
            folder.launch(&format!("{line} --engine {engine} --threads 2")).succeeds();
            let crc = format!("{:08x}", crc32fast::hash(&folder.read("out")));
            assert_eq!(crc, text(&case["crc"]), "{kernel} for {target} on {engine}");
            std::fs::remove_file(folder.path("out")).unwrap();
        }
        if target == TARGETS[0] {
            let [general, specialised] = [1 << 20, 2].map(|after| profile(&folder, &line, after));
            assert_eq!(general, specialised, "{kernel} for {target}");
            assert_eq!(format!("{:08x}", crc32fast::hash(&folder.read("out"))), text(&case["crc"]));
        }
    }
}

/// The totals of a launch whose code is specialised after so many waves.
fn profile(folder: &Folder, line: &str, after: u32) -> Value {
    let mut command = wavesmith();
    command.arg("launch").args(line.split(' '));
    command.args(["--profile=p.json", "--profile-exact", "--stats=s.json"]);
    command.env("WAVESMITH_SPECIALISE_AFTER", after.to_string()).current_dir(folder.path(""));
    Outcome::of(&mut command).succeeds();
    let [mut profile, stats] =
        ["p.json", "s.json"].map(|name| folder.json(name)["dispatches"][0].take());
    for count in ["waves", "wave_instructions"] {
        assert_eq!(profile[count], stats[count], "{line}");
    }
    profile["process"].take();
    profile
}

macro_rules! checks {
    ($($kernel:ident)*) => {$(
        #[test]
        fn $kernel() {
            check(stringify!($kernel));
        }
    )*};
}

checks!(saxpy fma_chain mandelbrot sgemm histogram int_hash);
checks!(transpose reduce stencil spmv nbody logistic grey triad4);
checks!(scan bitonic convolve chase shuffle_deck modpow sgemm4x4);
