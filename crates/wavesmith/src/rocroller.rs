//! `rocroller-gemm`: the generator behind the command line of rocRoller's client.
//!
//! That line has chained subcommands and names in any letter case, so it is parsed here.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use wavesmith_gemm::{Limit, VerifyError};
use wavesmith_output::{OutputFile, Outputs, note};
use wavesmith_tools::input::Input;
use wavesmith_tools::rocroller::{self, COMPOUNDS, Group, SETTINGS, Settings, Unsupported, lookup};

use crate::terminal::{Terminal, with_progress};

const USAGE: &str = "\
Generate GEMM kernels. This is `wavesmith gemm` with rocRoller's command line.

Usage: rocroller-gemm [SETTING]... COMMAND [SETTING]... [COMMAND [SETTING]...]...

Commands:
  generate [--asm [FILE]] [--co [FILE]] [--config FILE]   Make a kernel, and a .yaml beside it
  validate [--load FILE]                                  Run it on the emulator and check it
  example FILE                                            Write the kernel's settings as YAML
  exampleProblem FILE                                     Write the problem's

Example:
  rocroller-gemm generate --arch gfx950 --hgemm --wgts=128x128x64 --co k.co

Exit status: 0 done, 1 failed, 2 wrong result, 3 not supported

Settings, as --NAME VALUE or --NAME=VALUE in any letter case, with their defaults:
";

const COMMANDS: [&str; 5] = ["generate", "validate", "benchmark", "example", "exampleProblem"];
const FILES: [&str; 4] = ["asm", "co", "config", "load"];
const MAX_YAML_BYTES: usize = 1 << 20;

/// Commands and file options with their files, and settings with their values, in order.
#[derive(Default)]
struct CommandLine {
    items: Vec<(&'static str, Option<PathBuf>)>,
    settings: Vec<(&'static str, String)>,
}

fn known(names: &[&'static str], word: &str) -> Option<&'static str> {
    names.iter().copied().find(|name| name.eq_ignore_ascii_case(word))
}

impl CommandLine {
    fn parse(words: Vec<String>) -> Result<Self> {
        let (mut line, mut words) = (Self::default(), words.into_iter().peekable());
        while let Some(word) = words.next() {
            let mut operand =
                || words.next_if(|it| !it.starts_with("--") && known(&COMMANDS, it).is_none());
            let Some(option) = word.strip_prefix("--") else {
                let command = known(&COMMANDS, &word)
                    .with_context(|| format!("there is no command {word:?}"))?;
                let file = command
                    .starts_with("example")
                    .then(|| operand().context(format!("{command} needs a file")));
                line.items.push((command, file.transpose()?.map(PathBuf::from)));
                continue;
            };
            let (name, value) = match option.split_once('=') {
                Some((name, value)) => (name, Some(value.to_owned())),
                None => (option, operand()),
            };
            if let Some(name) = known(&FILES, name) {
                ensure!(value.is_some() || ["asm", "co"].contains(&name), "--{name} needs a file");
                line.items.push((name, value.map(PathBuf::from)));
                continue;
            }
            let (name, default) =
                lookup(name).with_context(|| format!("there is no option --{name}"))?;
            let is_switch = ["true", "false"].contains(&default)
                || ["streamK", "scaleSkipPermlane"].contains(&name);
            let value = value.or(is_switch.then(|| "true".into()));
            line.settings.push((name, value.with_context(|| format!("--{name} needs a value"))?));
        }
        for (compound, parts) in COMPOUNDS {
            let is_given = |name: &&&str| line.settings.iter().any(|it| it.0 == **name);
            if let Some(part) = parts.iter().find(is_given).filter(|_| is_given(&&compound)) {
                bail!("--{compound} and --{part} set the same thing");
            }
        }
        ensure!(COMMANDS.iter().any(|it| line.has(it)), "expected a command; see --help");
        Ok(line)
    }

    fn has(&self, name: &str) -> bool {
        self.items.iter().any(|item| item.0 == name)
    }

    fn file(&self, name: &str) -> Option<&Path> {
        self.items.iter().rfind(|item| item.0 == name)?.1.as_deref()
    }

    /// The command line's settings over those of the files that it names.
    fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        let beside = self.file("load").map(|path| path.with_extension("yaml"));
        for path in self.file("config").into_iter().chain(beside.as_deref()) {
            let (contents, name) = (Input::read(path)?, || path.display().to_string());
            ensure!(contents.len() <= MAX_YAML_BYTES, "{} is larger than 1 MiB", name());
            settings.read(str::from_utf8(&contents).with_context(name)?).with_context(name)?;
        }
        self.settings.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(settings)
    }
}

/// The files of one command line. All are written before any is put in place.
#[derive(Default)]
struct Drafts {
    outputs: Outputs,
    files: Vec<OutputFile>,
}

impl Drafts {
    fn add(&mut self, path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
        let mut file = self.outputs.create(path)?;
        file.write_all(contents.as_ref()).with_context(|| file.trouble())?;
        self.files.push(file);
        Ok(())
    }

    fn commit(self) -> Result<()> {
        self.files.into_iter().try_for_each(|file| {
            let path = file.path().to_owned();
            file.commit()?;
            Ok(writeln!(std::io::stdout(), "Wrote: {}", path.display())?)
        })
    }
}

fn help() -> Result<()> {
    let settings =
        SETTINGS.iter().filter(|it| it.0 != Group::Within("swizzleTileSize")).flat_map(|it| it.1);
    let lines: String =
        settings.map(|(name, default)| format!("  --{name:26} {default}\n")).collect();
    Ok(write!(std::io::stdout(), "{USAGE}{lines}")?)
}

fn run() -> Result<()> {
    let words: Result<Vec<_>, _> = std::env::args_os().skip(1).map(|it| it.into_string()).collect();
    let words = words.ok().context("the arguments must be UTF-8")?;
    if words.iter().any(|word| word == "--help" || word == "-h") {
        return help();
    }
    let line = CommandLine::parse(words)?;
    ensure!(
        !line.has("benchmark"),
        Unsupported("an emulator's times say nothing about a GPU's".into())
    );
    let mut settings = line.settings()?;
    let mut drafts = Drafts::default();
    line.file("config").map_or(Ok(()), |config| drafts.outputs.spare(config))?;
    let is_solution = |group| matches!(group, Group::Solution | Group::Within(_));
    if let Some(path) = line.file("example") {
        drafts.add(path, settings.write(is_solution))?;
    }
    if let Some(path) = line.file("exampleProblem") {
        let is_problem = |group| [Group::Problem, Group::Within("types")].contains(&group);
        drafts.add(path, settings.write(is_problem))?;
    }
    if !line.has("generate") && !line.has("validate") {
        return drafts.commit();
    }

    let (options, problem) = (rocroller::options(&settings)?, rocroller::problem(&settings)?);
    let kernel = wavesmith_gemm::generate(&options)?;
    settings.set("arch", options.target.name())?;
    let (object, mut described) = (kernel.code_object(), None);
    for (option, extension) in [("asm", "s"), ("co", "co")].into_iter().filter(|it| line.has(it.0))
    {
        let [a, b] = options.inputs;
        let usual =
            format!("GEMM_{}_{a}_{b}_{}_{extension}.{extension}", options.layout, options.target);
        let path = line.file(option).unwrap_or(Path::new(&usual));
        let beside = path.with_extension("yaml");
        ensure!(beside != path, "{} would be replaced by its settings", path.display());
        // Assembly and code of one name share their settings.
        if described.replace(beside.clone()).as_ref() != Some(&beside) {
            drafts.add(&beside, settings.write(is_solution))?;
        }
        drafts
            .add(path, if option == "asm" { kernel.assembly().into() } else { object.clone() })?;
    }
    drafts.commit()?;
    if line.has("validate") && !settings.is_on("no-check") {
        let loaded = line
            .file("load")
            .map(|path| Input::read(path)?.into_code(Some(options.target), &Terminal))
            .transpose()?;
        let object = loaded.as_deref().unwrap_or(&object);
        with_progress("validating", || kernel.verify(object, &problem, &Default::default()))?;
        writeln!(std::io::stdout(), "Result: Correct")?;
    }
    Ok(())
}

/// Runs the command line. The exit status is 0 when done, 1 for a failure, 2 for a wrong result,
/// and 3 for a kernel that the target, or the generator, does not support.
pub fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    note(format_args!("rocroller-gemm: {error:#}"));
    let limit = error.downcast_ref::<wavesmith_gemm::Error>().map(|error| &error.limit);
    ExitCode::from(match (limit, error.downcast_ref()) {
        (_, Some(VerifyError::Wrong { .. } | VerifyError::Overwritten(_))) => 2,
        (Some(Limit::Instruction(_)), _) => 3,
        _ if error.is::<Unsupported>() => 3,
        _ => 1,
    })
}
