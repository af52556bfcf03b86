//! Tests of the optimiser and the static checker.

mod compiled;
mod formats;
mod passes;
mod pipeline;
mod rules;

use wavesmith_asm::Options;
use wavesmith_opt::{Format, Level, Module, RegionEnd, Result, Settings};

/// Reads assembly, in which ` ; ` stands for a line end.
fn module(target: &str, source: &str) -> Module {
    let options = Options { target: Some(target.parse().unwrap()), ..Options::default() };
    let module = Module::read(&source.replace(" ; ", "\n"), Format::Assembly, &options).unwrap();
    assert_eq!(module.unknown_lines, [], "in {source}");
    module
}

/// The module's code on one line, in the notation that [`module`] reads.
fn brief(module: &Module) -> String {
    let text = module.to_assembly().unwrap();
    text.lines().map(|line| line.trim().replace("_e32", "")).collect::<Vec<_>>().join(" ; ")
}

fn label(name: &str) -> RegionEnd {
    RegionEnd::Label(name.into())
}

/// Runs passes, whose names are separated by spaces, and gives their report.
fn run(module: &mut Module, passes: &str) -> Result<String> {
    let mut report = String::new();
    for pass in passes.split(' ') {
        module.run(&pass.parse()?, &Settings::default(), &mut report)?;
    }
    Ok(report)
}

fn optimised(module: &Module, level: Level) -> Module {
    let mut module = module.clone();
    module.change(|function| function.optimise(level)).unwrap();
    module
}

/// The names of the rules that the module breaks.
fn broken_rules(module: &Module) -> Vec<&'static str> {
    module.functions.iter().flat_map(|function| function.check()).map(|it| it.rule).collect()
}

/// Parts a case into its input and its output. `+` starts a line that is added, `-` one that is removed.
fn sides(case: &str) -> [String; 2] {
    [['+', '-'], ['-', '+']].map(|[absent, present]| {
        let lines = case.split(" ; ").filter(|line| !line.starts_with(absent));
        lines.map(|line| line.strip_prefix(present).unwrap_or(line)).collect::<Vec<_>>().join(" ; ")
    })
}
