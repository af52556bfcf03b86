//! Assembly and `.stir`, after one byte that chooses the GPU.

use wavesmith_asm::{Options, assemble, print};
use wavesmith_isa::{Instruction, Target, Template};
use wavesmith_opt::passes::PASSES;
use wavesmith_opt::{Format, Level, Module, Settings};

use crate::{GPUS, gpu, objects};

fn split(bytes: &[u8]) -> Option<(std::borrow::Cow<'_, str>, Options)> {
    let (&first, text) = bytes.split_first()?;
    Some((
        String::from_utf8_lossy(text),
        Options { target: Some(gpu(first)), lines: true, ..Options::default() },
    ))
}

/// The first byte also chooses a level or a pass.
fn optimise(mut module: Module, choice: u8) {
    module.functions.iter().for_each(|function| drop(function.check()));
    let choice = usize::from(choice) / GPUS.len();
    let outcome = match [Level::O0, Level::O1, Level::O2, Level::O3].get(choice) {
        Some(&level) => module.change(|function| function.optimise(level)),
        None => {
            let pass = &PASSES[(choice
                + module.functions.iter().map(|it| it.nodes.len()).sum::<usize>())
                % PASSES.len()];
            module.run(
                &pass.name.parse().expect("it is listed"),
                &Settings::default(),
                &mut String::new(),
            )
        }
    };
    if outcome.is_ok() {
        drop((module.to_assembly(), module.to_ir()));
    }
}

pub fn assembly(bytes: &[u8]) -> bool {
    let Some((text, options)) = split(bytes) else { return false };
    let Ok(assembled) = assemble(&text, &options).inspect_err(|errors| drop(errors.to_string()))
    else {
        return false;
    };
    // A short source can rightly make a huge object.
    if assembled.object.len() < 1 << 16 {
        objects::run(&assembled.object);
        Module::read(&text, Format::Assembly, &options)
            .into_iter()
            .for_each(|it| optimise(it, bytes[0]));
    }
    true
}

pub fn stir(bytes: &[u8]) -> bool {
    let Some((text, options)) = split(bytes) else { return false };
    Module::read(&text, Format::Ir, &options).map(|module| optimise(module, bytes[0])).is_ok()
}

/// The plainest instruction of every row of a target's tables.
pub fn every_instruction(target: Target) -> Vec<Instruction> {
    let rows = Template::all(target).filter(|row| row.supports(target.default_wave_size()));
    rows.map(|row| Instruction::new(row, target, target.default_wave_size())).collect()
}

/// Whole kernels, each with the byte of its GPU.
pub fn kernels() -> Vec<(u8, String)> {
    let generated = (0..GPUS.len() as u8).filter_map(|byte| {
        let mut options = wavesmith_gemm::Options::new(gpu(byte), wavesmith_gemm::DataType::F16);
        (options.tile, options.waves) = (Some([16, 16, 32]), Some([1, 1]));
        Some((byte, wavesmith_gemm::generate(&options).ok()?.assembly()))
    });
    generated.chain([(1, include_str!("../../examples/saxpy.s").into())]).collect()
}

fn sources() -> Vec<(u8, String)> {
    let mut sources = kernels();
    let syntax = include_str!("../../crates/asm/tests/data/syntax.s");
    sources.extend(syntax.split("\n\n").map(|part| (2, part.into())));
    for byte in 0..GPUS.len() as u8 {
        let lines = every_instruction(gpu(byte)).into_iter().skip(byte.into()).step_by(7);
        let lines = Vec::from_iter(lines.map(|it| print(&it) + "\n"));
        sources.extend(lines.chunks(12).map(|lines| (byte, lines.concat())));
    }
    let pieces = kernels().into_iter().flat_map(|(byte, text)| {
        let lines = Vec::from_iter(text.split_inclusive('\n'));
        Vec::from_iter(lines.chunks(30).map(|lines| (byte, lines.concat())))
    });
    sources.into_iter().chain(pieces).collect()
}

fn with_byte(byte: u8, text: &str) -> Vec<u8> {
    [&[byte], text.as_bytes()].concat()
}

pub fn assembly_seeds() -> Vec<Vec<u8>> {
    sources().iter().map(|(byte, text)| with_byte(*byte, text)).collect()
}

pub fn stir_seeds() -> Vec<Vec<u8>> {
    let convert = |(byte, text): (u8, String)| {
        let options = Options { target: Some(gpu(byte)), ..Options::default() };
        Some(with_byte(byte, &Module::read(&text, Format::Assembly, &options).ok()?.to_ir()))
    };
    sources().into_iter().filter_map(convert).collect()
}
