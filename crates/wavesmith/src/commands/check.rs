//! `wavesmith check`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use wavesmith_tools::check::{CheckOptions, Checker};
use wavesmith_tools::input::Input;

use crate::checking::FINDINGS_STATUS;
use crate::terminal::{Terminal, print, with_progress};

/// Find missing waits, hazards and undeclared registers, without running anything
///
/// The exit status is 66 if there are findings.
#[derive(clap::Args)]
#[command(after_help = "Example:
  wavesmith check saxpy.s ./app")]
pub struct Check {
    /// Assembly (*.s), IR (*.stir), code objects, offload bundles, programs or libraries
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    options: CheckOptions,
}

impl Check {
    pub fn execute(self) -> Result<ExitCode> {
        let mut checker = Checker::new(&self.options, &Terminal);
        for path in &self.files {
            let input = Input::read(path)?;
            let findings = with_progress(&input.name(), || checker.check(&input))?;
            print(&findings.iter().map(ToString::to_string).collect::<String>())?;
        }
        let tally = checker.finish()?;
        print(&tally.to_string())?;
        Ok(if tally.findings() == 0 { ExitCode::SUCCESS } else { FINDINGS_STATUS.into() })
    }
}
