//! The options that watch kernels as they run, and what becomes of the observers' records.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use wavesmith_machine::{Interval, Selection, WorkgroupBox};
use wavesmith_observe::{Options, Record};
use wavesmith_output::Outputs;

use crate::checking::{CheckOptions, Findings};
use crate::inspection::{InspectOptions, Inspection};
use crate::terminal::say;

/// What is observed.
#[derive(clap::Args)]
#[command(next_help_heading = "Observation")]
pub struct ObserveOptions {
    /// Observe only this kernel: a symbol or a name in the source, with * for any text
    #[arg(long = "kernel", value_name = "NAME")]
    kernels: Vec<String>,

    /// Observe only these dispatches of the chosen kernels, counted from 1: 3, 3-7 or 3-
    #[arg(long = "dispatch", value_name = "RANGE")]
    dispatches: Vec<Interval>,

    /// Observe only these workgroups, such as 0-3,2. `launch` runs no others
    #[arg(long, value_name = "X[,Y,Z]")]
    workgroups: Vec<WorkgroupBox>,

    #[command(flatten)]
    pub checking: CheckOptions,

    #[command(flatten)]
    pub inspect: InspectOptions,
}

impl ObserveOptions {
    /// What the observers need to know, and what gathers their records. This refuses now what would
    /// otherwise fail only after the run.
    pub fn prepare(&self, outputs: &mut Outputs) -> Result<(Options, Collector)> {
        let selection = Selection {
            kernels: self.kernels.clone(),
            dispatches: self.dispatches.clone(),
            workgroups: self.workgroups.clone(),
        };
        let (inspect, inspection) = self.inspect.prepare(outputs)?;
        let collector = Collector { findings: self.checking.findings(outputs)?, inspection };
        Ok((Options { selection, check: self.checking.check, inspect }, collector))
    }
}

/// Gathers the records of all processes.
pub struct Collector {
    inspection: Inspection,
    findings: Option<Findings>,
}

impl Collector {
    /// Takes a record as it arrives.
    pub fn add(&mut self, record: Record) {
        match record {
            Record::Profile(record) => self.inspection.add_profile(record),
            Record::Trace(step) => self.inspection.add_step(step),
            Record::Captured(captured) => self.inspection.add_capture(captured),
            Record::Finding(finding) => _ = self.findings.as_mut().map(|all| all.add(*finding)),
            Record::Checked(totals) => _ = self.findings.as_mut().map(|all| all.count(totals)),
        }
    }

    /// Writes the reports, even if the run has failed. Returns the exit status that findings call
    /// for, which goes before any error's.
    pub fn finish(&mut self, run: Result<()>) -> Result<Option<ExitCode>> {
        let findings = self.findings.take();
        let verdict = findings.as_ref().and_then(Findings::status);
        let outcomes = [run, findings.map_or(Ok(()), Findings::finish)]
            .into_iter()
            .chain(std::mem::take(&mut self.inspection).finish());
        let errors = Vec::from_iter(outcomes.filter_map(|it| Some(format!("{:#}", it.err()?))));
        if let Some((last, others)) = errors.split_last() {
            others.iter().for_each(|error| say(error));
            ensure!(verdict.is_some(), "{last}");
            say(last);
        }
        Ok(verdict)
    }
}
