//! Random configurations over all targets, types and options, each run on the emulator.

use std::num::NonZeroUsize;
use std::ops::Range;

use fastrand::Rng;
use wavesmith_gemm::{
    DataType, Kernel, Layout, LoadPath, Mapping, Options, Padding, Problem, Scale, StreamK,
    Swizzle, generate,
};
use wavesmith_isa::{Generation, Target};

const TARGETS: [&str; 8] =
    ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1151", "gfx1201", "gfx1250"];

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// The pairs of input types that a target has, with whether they can have scales.
fn inputs(random: &mut Rng, target: Target) -> ([DataType; 2], bool) {
    use DataType::*;
    let (wide, small): (&[_], &[_]) = match target.name() {
        "gfx908" => (&[F32, F16, Bf16, Int8], &[]),
        "gfx90a" => (&[F64, F32, F16, Bf16, Int8], &[]),
        "gfx942" => (&[F64, F32, F16, Bf16, Int8], &[Fp8, Bf8]),
        "gfx950" => (&[F64, F32, F16, Bf16, Int8], &[Fp8, Bf8, Fp6, Bf6, Fp4]),
        "gfx1201" => (&[F16, Bf16, Int8], &[Fp8, Bf8]),
        "gfx1250" => (&[F32, F16, Bf16, Int8], &[Fp8, Bf8, Fp6, Bf6, Fp4]),
        _ => (&[F16, Bf16, Int8], &[]),
    };
    match random.usize(..wide.len() + small.len()) < wide.len() {
        true => ([pick(random, wide); 2], false),
        false => ([pick(random, small), pick(random, small)], small.contains(&Fp4)),
    }
}

fn options(random: &mut Rng, target: Target) -> Options {
    let (inputs, has_scales) = inputs(random, target);
    let mut options = Options { inputs, ..Options::new(target, inputs[0]) };
    options.results = [(); 2].map(|()| pick(random, inputs[0].results()));
    options.layout = pick(random, Layout::ALL);
    if has_scales && random.bool() {
        options.scales = [(); 2].map(|()| pick(random, Scale::ALL));
    }
    let shapes = options.instruction_shapes();
    let [m, n, k] = pick(random, &shapes);
    if random.u32(..20) != 0 {
        let waves = [(); 2].map(|()| pick(random, &[1, 1, 2, 2, 2, 3, 4]));
        let [rows, columns] = [(); 2].map(|()| pick(random, &[1, 1, 2, 2, 3, 4]));
        let steps = pick(random, if k <= 8 { &[1, 2, 4, 6, 8] } else { &[1, 1, 2, 3, 4] });
        options.instruction = Some([m, n, k]);
        options.tile = Some([m * waves[0] * rows, n * waves[1] * columns, k * steps]);
        options.waves = Some(waves).filter(|_| random.u32(..4) != 0);
    }
    let fast = match target.generation() {
        Generation::Gfx9 => LoadPath::Direct,
        Generation::Gfx1250 => LoadPath::Tensor,
        _ => LoadPath::Lds,
    };
    let paths = [None, Some(LoadPath::Lds), Some(LoadPath::Registers), Some(fast)];
    options.loads = [(); 2].map(|()| pick(random, &paths));
    options.padding = [(); 2].map(|()| {
        let (every, bytes) = (pick(random, &[64, 100, 256, 1024]), pick(random, &[4, 8, 16, 32]));
        let fixed = Some(Padding::Fixed { every, bytes });
        pick(random, &[None, None, Some(Padding::None), Some(Padding::Auto), fixed])
    });
    options.swizzle = pick(random, &[Swizzle::Auto, Swizzle::Auto, Swizzle::None]);
    options.prefetch = pick(random, &[None, Some(0), Some(1), Some(2)]);
    options.store_via_lds = random.u32(..4) == 0;
    let band = random.u32(1..6);
    options.mapping = pick(random, &[Mapping::None, Mapping::M(band), Mapping::N(band)]);
    options.xccs = pick(random, &[None, Some(1), Some(3), Some(8)]);
    options.stream_k = if random.bool() { pick(random, StreamK::ALL) } else { StreamK::None };
    options
}

fn problem(random: &mut Rng, kernel: &Kernel) -> Problem {
    let tile = kernel.options().tile.unwrap();
    let mut size = tile.map(|side| {
        let (any, whole) = (random.u32(1..4 * side), side * random.u32(1..5));
        pick(random, &[1, 17, any, any, whole, whole + 1])
    });
    match random.u32(..24) {
        axis @ 0..6 => size[axis as usize % 3] = 1000,
        6 => size[2] = 0,
        _ => {}
    }
    Problem {
        batch: pick(random, &[1, 1, 1, 2, 3]),
        alpha: pick(random, &[1.0, 2.0, -0.3]),
        beta: pick(random, &[0.0, 1.0, 0.5, -1.7]),
        slack: pick(random, &[0, 0, 1, 3, 8]),
        workgroups: Some(pick(random, &[1, 2, 3, 7, 20])),
        seed: random.u64(..),
        ..Problem::new(size)
    }
}

fn check(seed: u64) -> Result<(), String> {
    let random = &mut Rng::with_seed(seed);
    let asked = options(random, TARGETS[seed as usize % TARGETS.len()].parse().unwrap());
    // An impossible choice has to come with one that works.
    let kernel = generate(&asked).or_else(|error| match error.nearest {
        Some(nearest) => generate(&nearest),
        None => Err(error),
    });
    let kernel = kernel.map_err(|error| format!("{asked}\n  {error}"))?;
    let (object, problem) = (kernel.code_object(), problem(random, &kernel));
    let threads = NonZeroUsize::new(1 + seed as usize / TARGETS.len() % 2);
    let outcome = kernel
        .verify(&object, &problem, &wavesmith_machine::Options { threads, ..Default::default() })
        .and_then(|()| kernel.verify_lds_model(&object));
    let faults: Vec<_> =
        outcome.err().iter().map(ToString::to_string).chain(kernel.complaints()).collect();
    match faults.first() {
        Some(fault) => Err(format!("{}\n  {problem:?}\n  {fault}", kernel.options())),
        None => Ok(()),
    }
}

fn check_all(seeds: Range<u64>) {
    let failures: Vec<_> =
        seeds.filter_map(|seed| Some(format!("seed {seed}: {}", check(seed).err()?))).collect();
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn a_few_configurations_verify() {
    check_all(0..96);
}

/// `WAVESMITH_GEMM_SEEDS=FIRST..END` picks others.
#[test]
#[ignore = "takes minutes"]
fn many_configurations_verify() {
    let seeds = std::env::var("WAVESMITH_GEMM_SEEDS").unwrap_or("0..2000".into());
    let (first, end) = seeds.split_once("..").expect("a range");
    check_all(first.parse().unwrap()..end.parse().unwrap());
}
