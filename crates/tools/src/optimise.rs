//! Optimising assembly, and verifying the result.

use anyhow::{Context, Result, anyhow, bail};
use wavesmith_opt::{Format, Invocation, Level, Module, RegionEnd, Settings, Verdict, verify};

use crate::input::{Input, SourceOptions};
use crate::{Console, Unverified};

/// What to do to the code.
#[derive(clap::Args)]
pub struct OptimiseOptions {
    /// 0 only adds what is missing, 1 also removes, 2 also schedules, 3 never makes the estimate worse
    #[arg(short = 'O', value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(..=3))]
    level: u8,

    /// Run this pass instead of a level; repeat for more
    #[arg(long = "pass", value_name = "NAME[=ARG,...]", conflicts_with = "level")]
    passes: Vec<Invocation>,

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

impl OptimiseOptions {
    /// The new text, in `format` or else in that of the input.
    pub fn optimise(
        &self,
        input: &Input,
        format: Option<Format>,
        console: &dyn Console,
    ) -> Result<String> {
        let (mut module, name) = (input.module(&self.source)?, input.name());
        let severity = if self.keep_unknown { "warning" } else { "error" };
        for error in &module.unknown_lines {
            console.say(&format!("{severity}: {}\n", input.locate(error)));
        }
        if !module.unknown_lines.is_empty() && !self.keep_unknown {
            bail!("{name} has errors (--keep-unknown leaves such lines as they are)");
        }
        let located = |error| anyhow!(input.locate(&error));
        if let Some((from, to)) = self.from_label.as_ref().zip(self.to_label.as_ref()) {
            module.restrict(from, &RegionEnd::Label(to.clone())).map_err(located)?;
        }
        let before = (self.verify || self.remarks).then(|| module.clone());
        self.transform(&mut module, console).map_err(located)?;
        let text = match format.unwrap_or(module.format) {
            Format::Assembly => module.to_assembly().map_err(located)?,
            Format::Ir => module.to_ir(),
        };
        if let Some(before) = before.as_ref().filter(|_| self.remarks) {
            console.say(&module.remarks(before));
        }
        if let Some(before) = before.as_ref().filter(|_| self.verify) {
            let verdicts = verify(before, &module).context(Unverified)?;
            for (function, verdict) in &verdicts {
                console.say(&format!("verify: {}: {verdict}\n", function.escape_debug()));
            }
            if !verdicts.iter().any(|it| matches!(it.1, Verdict::Agrees { .. })) {
                return Err(anyhow!("nothing in {name} could be run").context(Unverified));
            }
        }
        Ok(text)
    }

    fn transform(&self, module: &mut Module, console: &dyn Console) -> wavesmith_opt::Result<()> {
        if self.passes.is_empty() {
            let level = [Level::O0, Level::O1, Level::O2, Level::O3][usize::from(self.level)];
            let (total, mut done) =
                (module.functions.iter().map(|it| it.nodes.len() as u64).sum(), 0);
            return module.change(|function| {
                console.progress(done, total);
                done += function.nodes.len() as u64;
                function.optimise(level)
            });
        }
        let faults =
            |module: &Module| module.functions.iter().map(|it| it.check().len()).sum::<usize>();
        let faults_before = faults(module);
        for pass in &self.passes {
            for ignored in pass.ignored() {
                console.say(&format!("warning: {ignored} has no effect on {}\n", pass.pass.name));
            }
            let mut report = String::new();
            let outcome = module.run(pass, &Settings::default(), &mut report);
            console.say(&report);
            outcome?;
        }
        if faults(module) > faults_before {
            console.say("warning: the result lacks waits or NOPs; `wavesmith opt -O0` adds them\n");
        }
        Ok(())
    }
}
