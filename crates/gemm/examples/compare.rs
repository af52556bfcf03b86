//! Compares main loops with those in the libraries of rocBLAS and hipBLASLt, by estimated cycles.
//!
//! `cargo run -p wavesmith-gemm --example compare -- [--all] TensileLibrary_*.co`
//!
//! For each tile, instruction and workgroup in a file, it takes the library's fastest kernel and
//! generates one with the same three choices.

use std::collections::BTreeMap;
use std::error::Error;

use wavesmith_analysis::{Class, Decoder, Estimate, Routine};
use wavesmith_gemm::{DataType, Layout, Options, generate, parse_numbers};
use wavesmith_isa::Target;
use wavesmith_object::{CodeObject, code_objects};
use wavesmith_opt::functions_in;
use wavesmith_semantics::lift::matrix::Matrix;

/// A tile, the shape of an instruction, and the size of a workgroup.
type Shape = ([u32; 3], [u32; 3], u32);

/// The options that a name such as `Cijk_Alik_Bljk_HHS_BH_MT128x128x16_...` states.
fn named_options(name: &str, target: Target) -> Option<Options> {
    let words: Vec<_> = name.split('_').collect();
    let layout = match (*words.get(1)?, *words.get(2)?) {
        ("Alik", "Bljk") => Layout::Tn,
        ("Ailk", "Bljk") => Layout::Nn,
        ("Ailk", "Bjlk") => Layout::Nt,
        _ => Layout::Tt,
    };
    let types = [("I8", "int8"), ("H", "f16"), ("B", "bf16"), ("S", "f32"), ("D", "f64")];
    let input: DataType = types.iter().find(|it| words[3].starts_with(it.0))?.1.parse().ok()?;
    let tile = words.iter().find_map(|word| parse_numbers(word.strip_prefix("MT")?).ok());
    Some(Options { layout, tile: Some(tile?), ..Options::new(target, input) })
}

/// The instruction of the main loop, and the loop's cycles for each of them. That loop is the
/// innermost that both multiplies and loads.
fn main_loop(function: &Routine) -> Option<(Matrix, f64)> {
    let estimate = Estimate::new(function);
    let of_class = |steps: &std::ops::Range<usize>, class| {
        function.steps[steps.clone()].iter().filter(move |step| step.is(class))
    };
    let trip = estimate.loops.iter().find(|trip| {
        let has = |class| of_class(&trip.steps, class).next().is_some();
        has(Class::MATRIX) && has(Class::VMEM) && !has(Class::SMEM | Class::END)
    })?;
    let operation = of_class(&trip.steps, Class::MATRIX).next()?.instruction?.operation();
    let matrix = Matrix::of(operation, function.platform.target, function.platform.wave_size)?;
    Some((matrix, trip.cycles as f64 / of_class(&trip.steps, Class::MATRIX).count() as f64))
}

fn compare(object: &CodeObject, lists_all: bool) -> Result<(), Box<dyn Error>> {
    let (target, metadata) = (object.target(), object.metadata()?);
    let mut fastest: BTreeMap<Shape, (f64, Options)> = BTreeMap::new();
    let mut decoder = Decoder::default();
    for code in functions_in(object)?.iter().filter(|it| it.name.starts_with("Cijk_")) {
        let listing = code.decode(&mut decoder);
        let function = listing.routine();
        let size = metadata.kernel(&code.name).and_then(|kernel| kernel.max_workgroup_size);
        let (Some(options), Some((matrix, cycles)), Some(size)) =
            (named_options(&code.name, target), main_loop(&function), size)
        else {
            continue;
        };
        let shape = (options.tile.unwrap_or_default(), [matrix.m, matrix.n, matrix.k], size);
        let is_comparable =
            matrix.blocks == 1 && function.platform.wave_size == target.default_wave_size();
        if is_comparable && fastest.get(&shape).is_none_or(|best| cycles < best.0) {
            let (instruction, workgroup) = (Some(shape.1), Some(size));
            fastest.insert(shape, (cycles, Options { instruction, workgroup, ..options }));
        }
    }
    let mut ratios = Vec::new();
    for (shape, (theirs, options)) in &fastest {
        let Ok(kernel) = generate(options) else { continue };
        let ours = kernel.main_loop();
        let theirs = theirs * f64::from(ours.matrix_instructions);
        ratios.push(ours.cycles as f64 / theirs);
        if lists_all {
            let (cycles, ratio) = (ours.cycles, ratios[ratios.len() - 1]);
            println!(
                "  {shape:?}: {cycles} against {theirs:.0} cycles, {ratio:.2}; {} in conflicts",
                ours.conflict_cycles
            );
        }
    }
    ratios.sort_by(f64::total_cmp);
    if let (Some(worst), Some((_, options))) = (ratios.last(), fastest.values().next()) {
        println!(
            "{target} {} {}: {} of {} shapes generated, {} within 10%; ours over theirs: median {:.2}, worst {worst:.2}",
            options.inputs[0],
            options.layout,
            ratios.len(),
            fastest.len(),
            ratios.iter().filter(|&&ratio| ratio <= 1.1).count(),
            ratios[ratios.len() / 2],
        );
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let (flags, files): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|it| it == "--all");
    for file in files {
        let bytes = std::fs::read(&file).map_err(|error| format!("cannot read {file}: {error}"))?;
        for entry in code_objects(&bytes, |id| id.target().is_some())? {
            compare(&CodeObject::parse(&entry.bytes)?, !flags.is_empty())?;
        }
    }
    Ok(())
}
