//! The options of `--check`, and what becomes of its findings.

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow};
use wavesmith_observe::check::{Finding, Log, Suppressions, Totals};
use wavesmith_output::{OutputFile, Outputs};
use wavesmith_tools::input::Input;

use crate::terminal::say;

pub const FINDINGS_STATUS: u8 = 66;

/// The variables that make a program easier to check.
const ENVIRONMENT: [(&str, &str); 5] = [
    // Without the pools of frameworks, each tensor is an allocation.
    ("PYTORCH_NO_HIP_MEMORY_CACHING", "1"),
    ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1"),
    ("XLA_PYTHON_CLIENT_ALLOCATOR", "platform"),
    // Streams that share a queue are in order here, and would hide their races.
    ("GPU_MAX_HW_QUEUES", "16"),
    // HIP would make small copies with the host's own stores, which go unseen.
    ("ROC_ENABLE_LARGE_BAR", "0"),
];

#[derive(clap::Args)]
pub struct CheckOptions {
    /// Find bad accesses, uninitialised data, races, missing waits and divergent barriers
    #[arg(long)]
    pub check: bool,

    /// Write the findings of --check to this file, as SARIF
    #[arg(long, value_name = "FILE", requires = "check")]
    report: Option<PathBuf>,

    /// Silence the findings that this file lists, as RULE:PATTERN lines
    #[arg(long, value_name = "FILE", requires = "check")]
    suppressions: Option<PathBuf>,
}

impl CheckOptions {
    /// Refuses now what would otherwise fail only after the run.
    pub fn findings(&self, outputs: &mut Outputs) -> Result<Option<Findings>> {
        let report = outputs.optional(self.report.as_deref())?;
        let mut suppressions = Suppressions::default();
        if let Some(path) = &self.suppressions {
            outputs.spare(path)?;
            let input = Input::read(path)?;
            let read = || str::from_utf8(&input)?.parse().map_err(|cause| anyhow!("{cause}"));
            suppressions = read().with_context(|| path.display().to_string())?;
        }
        Ok(self.check.then(|| Findings { log: Log::new(suppressions), report }))
    }

    /// Sets those of [`ENVIRONMENT`] that the user has not.
    pub fn prepare(&self, program: &mut Command) {
        let is_unset = |(name, _): &(&str, &str)| self.check && std::env::var_os(name).is_none();
        program.envs(ENVIRONMENT.into_iter().filter(is_unset));
    }
}

/// The findings of a run, which are shown as they arrive.
pub struct Findings {
    log: Log,
    report: Option<OutputFile>,
}

impl Findings {
    pub fn add(&mut self, finding: Finding) {
        let has_room = self.log.has_room();
        self.log.add(finding).filter(|_| has_room).inspect(|finding| say(&finding.to_string()));
    }

    pub fn count(&mut self, totals: Totals) {
        self.log.count(totals);
    }

    /// The exit status that they call for, if any.
    pub fn status(&self) -> Option<ExitCode> {
        self.log.has_findings().then_some(FINDINGS_STATUS.into())
    }

    /// Sums them up.
    pub fn finish(self) -> Result<()> {
        say(&format!("check: {}", self.log));
        self.report.map_or(Ok(()), |report| report.commit_bytes(self.log.sarif().as_bytes()))
    }
}
