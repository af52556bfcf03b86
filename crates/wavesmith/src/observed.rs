//! The options that watch kernels as they run, and what becomes of the observers' records.

use std::process::ExitCode;

use anyhow::Result;
use wavesmith_observe::{Options, Record};

/// What is observed.
#[derive(clap::Args)]
#[command(next_help_heading = "Observation")]
pub struct ObserveOptions {}

impl ObserveOptions {
    /// What the observers need to know.
    pub fn options(&self) -> Result<Options> {
        Ok(Options {})
    }

    /// Refuses now what would otherwise fail only after the run.
    pub fn collector(&self) -> Result<Collector> {
        Ok(Collector {})
    }
}

/// Gathers the records of all processes.
pub struct Collector {}

impl Collector {
    /// Takes a record as it arrives.
    pub fn add(&mut self, record: Record) {
        match record {}
    }

    /// Writes the reports, even after a fault. Returns the exit status that they call for, if any.
    pub fn finish(&mut self) -> Result<Option<ExitCode>> {
        Ok(None)
    }
}
