//! The defaults, and the order in which smaller choices are tried when they do not fit.

use wavesmith_isa::{Feature, Generation};
use wavesmith_machine::Device;

use crate::emit::{self, Emitted};
use crate::plan::{MatrixInstruction, Plan, has_instruction};
use crate::{Error, Kernel, Limit, LoadPath, Options, arguments, nearest};

/// Makes a kernel.
pub fn generate(options: &Options) -> Result<Kernel, Error> {
    match attempt(options) {
        Ok((plan, emitted)) => Ok(Kernel::new(plan, emitted)),
        Err(limit) => Err(Error {
            nearest: nearest::find(options, |options| attempt(options).is_ok()).map(Box::new),
            asked: Box::new(options.clone()),
            limit,
        }),
    }
}

fn attempt(options: &Options) -> Result<(Plan, Emitted), Limit> {
    let instruction = MatrixInstruction::choose(options)?;
    let xccs = options.xccs.or_else(|| Some(Device::for_target(options.target).xccs));
    let with_tile = |tile| {
        first_success(pipelines(options), |(prefetch, loads)| {
            let (tile, prefetch, loads) = (Some(tile), Some(prefetch), loads.map(Some));
            let plan = Plan::new(
                &Options { tile, prefetch, loads, xccs, ..options.clone() },
                &instruction,
            )?;
            let arguments = arguments::list(&plan);
            let emitted = first_success([2, 1], |sets| emit::emit(&plan, &arguments, sets))?;
            Ok((plan, emitted))
        })
    };
    match options.tile {
        Some(tile) => with_tile(tile),
        None => first_success(tiles(options, &instruction), with_tile),
    }
}

/// The first result that is no error, or else the error of the last and most modest choice.
fn first_success<C, T>(
    choices: impl IntoIterator<Item = C>,
    attempt: impl Fn(C) -> Result<T, Limit>,
) -> Result<T, Limit> {
    let mut choices = choices.into_iter();
    let first = attempt(choices.next().expect("there is a choice"));
    choices.fold(first, |result, choice| result.or_else(|_| attempt(choice)))
}

/// The usual tile for the target and the types, and then smaller ones.
fn tiles(options: &Options, instruction: &MatrixInstruction) -> impl Iterator<Item = [u32; 3]> {
    let (target, shape) = (options.target, instruction.shape());
    let bits = options.inputs[0].bits().max(options.inputs[1].bits()).next_power_of_two();
    let is_rdna = matches!(target.generation(), Generation::Gfx11 | Generation::Gfx12);
    // Fast matrix units need large tiles to keep ahead of memory.
    let is_fast = bits <= 16 && (target.has(Feature::Cdna3) || target.has(Feature::VgprBanks));
    let side = if is_fast { 256 } else { 128 };
    let line_bits = if is_rdna { 512 } else { 1024 };
    let mut first = [side, side, (line_bits / bits).next_multiple_of(shape[2])];
    for (axis, waves) in options.waves.into_iter().flatten().enumerate() {
        first[axis] = first[axis].next_multiple_of(waves.clamp(1, 64) * shape[axis]);
    }
    std::iter::successors(Some(first), move |&tile| nearest::halved(tile, shape))
}

/// The prefetch and the load paths to try, the fastest first.
fn pipelines(options: &Options) -> Vec<(u32, [LoadPath; 2])> {
    // Loads to LDS pay where they are as wide as others, and have a second buffer to go to.
    let skipping =
        [("tensor_load_to_lds", LoadPath::Tensor), ("ds_read_b64_tr_b16", LoadPath::Direct)];
    let skipping = skipping.iter().find(|it| has_instruction(options.target, it.0)).map(|it| it.1);
    let loads = |fast: Option<LoadPath>| {
        [0, 1].map(|side| {
            // Elsewhere the layouts that such loads can make leave conflicts.
            let is_simple = match (options.inputs[side].bits(), fast) {
                (16.., _) | (8, Some(LoadPath::Direct)) => true,
                (6, Some(LoadPath::Tensor)) => false,
                _ => options.layout.is_k_contiguous()[side],
            };
            options.loads[side].or(fast.filter(|_| is_simple)).unwrap_or(LoadPath::Lds)
        })
    };
    let mut all = vec![(2, loads(skipping)), (2, loads(None)), (1, loads(None)), (0, loads(None))];
    all.dedup();
    match options.prefetch {
        Some(prefetch) if prefetch != 2 => vec![(prefetch, loads(None))],
        Some(_) => all.into_iter().filter(|it| it.0 == 2).collect(),
        None => all,
    }
}
