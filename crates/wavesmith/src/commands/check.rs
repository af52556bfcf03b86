//! `wavesmith check`.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use wavesmith_object::{CodeObject, demangle};
use wavesmith_opt::{Format, Function, Node, functions_in};

use super::asm::SourceOptions;
use super::opt::{locate, read_module};
use crate::input::{Contents, is_spelt};

const FINDINGS: u8 = 66;

/// Find missing waits, hazards and undeclared registers, without running anything
///
/// The exit status is 66 if there are findings.
#[derive(clap::Args)]
pub struct Check {
    /// Assembly (*.s), IR (*.stir), code objects, offload bundles, programs or libraries
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Check only this kernel or function; repeat for more
    #[arg(long = "kernel", value_name = "NAME")]
    kernels: Vec<String>,

    /// Do not report this rule; repeat for more
    #[arg(long = "allow", value_name = "RULE")]
    allowed: Vec<String>,

    /// Show at most this many findings of each rule in each function
    #[arg(long, value_name = "N", default_value_t = 5)]
    limit: usize,

    #[command(flatten)]
    source: SourceOptions,
}

struct Report<W> {
    out: W,
    functions: usize,
    instructions: usize,
    /// For each rule, its findings and the functions that have any.
    counts: BTreeMap<&'static str, (usize, usize)>,
}

impl Check {
    pub fn execute(self) -> Result<ExitCode> {
        let out = BufWriter::new(std::io::stdout().lock());
        let mut report = Report { out, functions: 0, instructions: 0, counts: BTreeMap::new() };
        for path in &self.files {
            self.check_file(path, &mut report)
                .with_context(|| format!("cannot check {}", path.display()))?;
        }
        let Report { mut out, functions, instructions, counts } = report;
        if functions == 0 {
            bail!(
                "there is no {} to check",
                if self.kernels.is_empty() { "code" } else { "such kernel" }
            );
        }
        let findings: usize = counts.values().map(|it| it.0).sum();
        writeln!(
            out,
            "checked {functions} functions, {instructions} instructions: {findings} findings"
        )?;
        for (rule, (findings, functions)) in &counts {
            writeln!(out, "  {rule}: {findings} in {functions} functions")?;
        }
        out.flush()?;
        Ok(if counts.is_empty() { ExitCode::SUCCESS } else { FINDINGS.into() })
    }

    fn is_wanted(&self, symbol: &str) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|name| is_spelt(symbol, name))
    }

    fn check_file(&self, path: &Path, report: &mut Report<impl Write>) -> Result<()> {
        let contents = Contents::read(path)?;
        if Format::of(path).is_some() {
            let module = read_module(path, &contents, &self.source)?;
            if !module.unknown_lines.is_empty() {
                module
                    .unknown_lines
                    .iter()
                    .for_each(|error| eprintln!("error: {}", locate(path, error)));
                bail!("it has errors");
            }
            let place = |node: &Node| format!("{}:{}", path.display(), node.line().unwrap_or(0));
            let mut functions = module.functions.iter().filter(|it| self.is_wanted(&it.name));
            return functions
                .try_for_each(|it| self.check(it, place, |node| module.text_of(node), report));
        }
        for entry in contents.objects(self.source.for_file(path).target)? {
            for function in
                functions_in(&CodeObject::parse(&entry.bytes)?, |name| self.is_wanted(name))?
            {
                let name = || demangle(&function.name).escape_debug().to_string();
                let place = |node: &Node| {
                    format!(
                        "{}: {} {}+{:#x}",
                        path.display(),
                        entry.id,
                        name(),
                        node.line().unwrap_or(0)
                    )
                };
                let text = |node: &Node| {
                    node.as_op()
                        .and_then(|op| op.instruction())
                        .map_or(".long".into(), wavesmith_asm::print)
                };
                self.check(&function, place, text, report)?;
            }
        }
        Ok(())
    }

    fn check(
        &self,
        function: &Function,
        place: impl Fn(&Node) -> String,
        text: impl Fn(&Node) -> String,
        report: &mut Report<impl Write>,
    ) -> Result<()> {
        let instructions = function.ops().count();
        report.functions += usize::from(instructions > 0);
        report.instructions += instructions;
        let mut seen = BTreeMap::new();
        for complaint in
            function.check().iter().filter(|it| !self.allowed.iter().any(|rule| rule == it.rule))
        {
            let (total, earlier) = (
                report.counts.entry(complaint.rule).or_default(),
                seen.entry(complaint.rule).or_insert(0),
            );
            *total = (total.0 + 1, total.1 + usize::from(*earlier == 0));
            *earlier += 1;
            if *earlier > self.limit {
                continue;
            }
            let (out, node) = (&mut report.out, &function.nodes[complaint.node]);
            writeln!(
                out,
                "{}: {}: {}\n    at     {}",
                place(node),
                complaint.rule,
                complaint.message,
                text(node)
            )?;
            if let Some(cause) = complaint.cause.map(|index| &function.nodes[index]) {
                let place = place(cause);
                let short = place.rfind("+0x").map_or_else(
                    || format!("line {}", cause.line().unwrap_or(0)),
                    |at| place[at..].to_owned(),
                );
                writeln!(out, "    after  {} ({short})", text(cause))?;
            }
            if !complaint.repair.is_empty() {
                writeln!(out, "    needs  {}", complaint.repair.join("; "))?;
            }
        }
        Ok(())
    }
}
