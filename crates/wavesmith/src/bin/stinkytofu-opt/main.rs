//! `wavesmith opt`, with StinkyTofu's command line and output.

mod arguments;

use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use arguments::{Arguments, USAGE};
use wavesmith_opt::passes::PASSES;
use wavesmith_opt::{Format, Function, Invocation, Module, verify};
use wavesmith_output::{OutputFile, note};
use wavesmith_tools::input::Input;

fn main() -> ExitCode {
    let words: Vec<String> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    let text = match words.first().map(String::as_str) {
        Some("--help" | "-h") => Ok(USAGE.into()),
        Some("--version") => {
            Ok(format!("stinkytofu-opt (wavesmith) {}\n", env!("CARGO_PKG_VERSION")))
        }
        Some("--list-passes") => Ok(PASSES
            .iter()
            .map(|it| format!("--{:38} {}\n", format!("{}Pass", it.name), it.summary))
            .collect()),
        _ => Arguments::parse(words.into_iter()).and_then(|arguments| run(&arguments)),
    };
    match text.and_then(|text| Ok(std::io::stdout().write_all(text.as_bytes())?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(format_args!("Error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Gives what is to go to standard output.
fn run(arguments: &Arguments) -> Result<String> {
    let path = arguments.file.as_ref().context("no input file; see --help")?;
    let name = || path.display().to_string();
    let source = Input::read(path)?;
    let format = Format::of(path).unwrap_or(Format::Ir);
    let source = String::from_utf8_lossy(&source);
    let default = (!source.contains(".amdgcn_target")).then(|| "gfx1250".parse()).transpose()?;
    let target = arguments.arch.as_ref().map(|it| it.1).or(default);
    let options = wavesmith_asm::Options { target, path: path.clone(), ..Default::default() };
    let mut module = Module::read(&source, format, &options).with_context(name)?;
    module
        .unknown_lines
        .iter()
        .for_each(|error| note(format_args!("Warning: {}: {error}; it is kept as it is", name())));
    if let Some((from, to)) = arguments.from_label.as_ref().zip(arguments.region_end.as_ref()) {
        module.restrict(from, to).with_context(name)?;
    }
    let before = (arguments.verify || arguments.remarks).then(|| module.clone());
    transform(&mut module, arguments).with_context(name)?;
    if let Some(before) = before.as_ref().filter(|_| arguments.remarks) {
        module.remarks(before).lines().for_each(note);
    }
    if let Some(before) = before.as_ref().filter(|_| arguments.verify) {
        let verdicts = verify(before, &module).context("verification failed")?;
        verdicts.iter().for_each(|(name, verdict)| note(format_args!("verify: {name}: {verdict}")));
    }

    // As a comment, the banner does not keep the output from assembling.
    let banner = arguments
        .arch
        .as_ref()
        .map(|it| format!("// Target architecture: {}\n", it.0))
        .unwrap_or_default();
    let text = if arguments.emit_asm || format == Format::Assembly && !arguments.print_output {
        if !arguments.without_banks
            && !arguments.passes.iter().any(|it| it.pass.name == "RaiseVgprMsb")
        {
            module.change(Function::select_banks).with_context(name)?;
        }
        module.to_upstream_assembly(arguments.style).with_context(name)?
    } else if arguments.print_output || arguments.output.is_some() {
        module.to_ir()
    } else {
        String::new()
    };
    let Some(output) = &arguments.output else { return Ok(banner + &text) };
    OutputFile::create(output)?.commit_bytes(text.as_bytes())?;
    Ok(banner)
}

fn transform(module: &mut Module, arguments: &Arguments) -> Result<()> {
    let mut dumps = [("before.txt", String::new()), ("after.txt", String::new())];
    let verifier: Invocation = "StinkyIRVerifier".parse()?;
    let mut stage =
        |module: &mut Module,
         name: &str,
         action: &dyn Fn(&mut Module, &mut String) -> wavesmith_opt::Result<()>| {
            let is_dumped = arguments.dump_all || arguments.dumped.contains(&name);
            let mut dump = |module: &Module, side: usize| {
                dumps[side].1.extend(is_dumped.then(|| format!("# {name}\n{}", module.to_ir())))
            };
            dump(module, 0);
            let (start, mut report) = (Instant::now(), String::new());
            let mut outcome = action(module, &mut report);
            if arguments.time_passes {
                report += &format!("{:10.3} ms  {name}\n", start.elapsed().as_secs_f64() * 1e3);
            }
            if arguments.verify_each {
                outcome =
                    outcome.and_then(|()| module.run(&verifier, &arguments.settings, &mut report));
            }
            report.lines().for_each(note);
            dump(module, 1);
            outcome
        };
    if let Some(level) = arguments.level {
        let tokens: Invocation = "MemTokenConsistencyCheck".parse()?;
        stage(module, tokens.pass.name, &|module, report| {
            module.run(&tokens, &arguments.settings, report)
        })?;
        stage(module, "Pipeline", &|module, _| module.change(|function| function.optimise(level)))?;
    }
    let is_wanted =
        |pass: &&Invocation| !(arguments.without_banks && pass.pass.name == "InsertVgprMsb");
    for pass in arguments.passes.iter().filter(is_wanted) {
        note(format_args!("Adding pass: {}Pass", pass.pass.name));
        pass.ignored().for_each(|it| note(format_args!("Warning: {it} has no effect here")));
        stage(module, pass.pass.name, &|module, report| {
            module.run(pass, &arguments.settings, report)
        })?;
    }
    let mut dumps = dumps.iter().filter(|it| !it.1.is_empty());
    dumps.try_for_each(|(name, text)| {
        OutputFile::create(name.as_ref())?.commit_bytes(text.as_bytes())
    })
}
