//! `wavesmith opt`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use wavesmith_opt::passes::PASSES;
use wavesmith_opt::{Format, Invocation, Level, Module, RegionEnd, Settings, Verdict, verify};

use super::asm::SourceOptions;
use crate::input::Contents;
use crate::output::OutputFile;

/// Optimise assembly, and add the waits and NOPs that it lacks
#[derive(clap::Args)]
pub struct Opt {
    /// Assembly, StinkyTofu's IR (*.stir), or `-` for assembly on standard input
    #[arg(required_unless_present = "list_passes")]
    file: Option<PathBuf>,

    /// Where to write it; *.s and *.stir choose the format [default: standard output]
    #[arg(short, long, value_name = "OUT.s")]
    output: Option<PathBuf>,

    /// 0 only adds what is missing, 1 also removes, 2 also schedules, 3 never makes the estimate worse
    #[arg(short = 'O', value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(..=3))]
    level: u8,

    /// Run this pass instead of a level; repeat for more
    #[arg(long = "pass", value_name = "NAME[=ARG,...]", conflicts_with = "level")]
    passes: Vec<Invocation>,

    /// List the passes
    #[arg(long, exclusive = true)]
    list_passes: bool,

    /// Change nothing before this label
    #[arg(long, value_name = "LABEL", requires = "to_label")]
    from_label: Option<String>,

    /// Change nothing after this label
    #[arg(long, value_name = "LABEL", requires = "from_label")]
    to_label: Option<String>,

    /// Check waits and hazards, and compare runs before and after on the emulator
    #[arg(long)]
    verify: bool,

    /// Show estimated cycles before and after, for each block and loop
    #[arg(long)]
    remarks: bool,

    /// Keep lines that are not understood, and move nothing across them, instead of failing
    #[arg(long)]
    keep_unknown: bool,

    #[command(flatten)]
    source: SourceOptions,
}

/// An error in the form that editors follow.
pub fn locate(path: &Path, error: &wavesmith_opt::Error) -> String {
    let line = error.line.map(|line| format!(":{line}")).unwrap_or_default();
    format!("{}{line}: {}", path.display(), error.message)
}

/// Reads a file of text as a module.
pub fn read_module(path: &Path, contents: &[u8], source: &SourceOptions) -> Result<Module> {
    let format = Format::of(path).unwrap_or(Format::Assembly);
    let text = String::from_utf8_lossy(contents);
    Module::read(&text, format, &source.for_file(path))
        .map_err(|error| anyhow!(locate(path, &error)))
}

impl Opt {
    pub fn execute(self) -> Result<ExitCode> {
        let Some(path) = &self.file else {
            let list: String =
                PASSES.iter().map(|pass| format!("{:32} {}\n", pass.name, pass.summary)).collect();
            std::io::stdout().write_all(list.as_bytes())?;
            return Ok(ExitCode::SUCCESS);
        };
        let output = self.output.as_deref().map(OutputFile::create).transpose()?;
        let mut module = read_module(path, &Contents::read(path)?, &self.source)?;
        let severity = if self.keep_unknown { "warning" } else { "error" };
        module
            .unknown_lines
            .iter()
            .for_each(|error| eprintln!("{severity}: {}", locate(path, error)));
        if !module.unknown_lines.is_empty() && !self.keep_unknown {
            bail!("{} has errors (--keep-unknown leaves such lines as they are)", path.display());
        }
        let located = |error| anyhow!(locate(path, &error));
        if let Some((from, to)) = self.from_label.as_ref().zip(self.to_label.as_ref()) {
            module.restrict(from, &RegionEnd::Label(to.clone())).map_err(located)?;
        }
        let before = (self.verify || self.remarks).then(|| module.clone());
        self.transform(&mut module).map_err(located)?;
        let text = match self.output.as_deref().and_then(Format::of).unwrap_or(module.format) {
            Format::Assembly => module.to_assembly().map_err(located)?,
            Format::Ir => module.to_ir(),
        };
        if let Some(before) = before.as_ref().filter(|_| self.remarks) {
            eprint!("{}", module.remarks(before));
        }
        if let Some(before) = before.as_ref().filter(|_| self.verify) {
            let verdicts = verify(before, &module).context("verification failed")?;
            verdicts.iter().for_each(|(name, verdict)| {
                eprintln!("verify: {}: {verdict}", name.escape_debug())
            });
            if !verdicts.iter().any(|it| matches!(it.1, Verdict::Agrees { .. })) {
                bail!("verification failed: nothing in {} could be run", path.display());
            }
        }
        match output {
            Some(mut output) => {
                output
                    .write_all(text.as_bytes())
                    .with_context(|| format!("cannot write {}", output.path().display()))?;
                output.commit()?;
            }
            None => std::io::stdout().write_all(text.as_bytes())?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn transform(&self, module: &mut Module) -> wavesmith_opt::Result<()> {
        if self.passes.is_empty() {
            let level = [Level::O0, Level::O1, Level::O2, Level::O3][usize::from(self.level)];
            return module.change(|function| function.optimise(level));
        }
        let faults =
            |module: &Module| module.functions.iter().map(|it| it.check().len()).sum::<usize>();
        let faults_before = faults(module);
        for pass in &self.passes {
            pass.ignored()
                .for_each(|it| eprintln!("warning: {it} has no effect on {}", pass.pass.name));
            let mut report = String::new();
            let outcome = module.run(pass, &Settings::default(), &mut report);
            eprint!("{report}");
            outcome?;
        }
        if faults(module) > faults_before {
            eprintln!("warning: the result lacks waits or NOPs; `wavesmith opt -O0` adds them");
        }
        Ok(())
    }
}
