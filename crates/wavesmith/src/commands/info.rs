//! `wavesmith info`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use wavesmith_tools::info::InfoOptions;
use wavesmith_tools::input::Input;

use crate::terminal::{Terminal, to_stdout};

/// List the targets and kernels in a file, with their arguments, resources and occupancy
#[derive(clap::Args)]
#[command(after_help = "Example:
  wavesmith info ./app --kernel saxpy")]
pub struct Info {
    /// A code object, an offload bundle, a program or library that holds GPU code, or assembly
    file: PathBuf,

    #[command(flatten)]
    options: InfoOptions,

    /// Write JSON
    #[arg(long)]
    json: bool,
}

impl Info {
    pub fn execute(self) -> Result<ExitCode> {
        let report = self.options.describe(Input::read(&self.file)?, &Terminal)?;
        to_stdout(|out| match self.json {
            true => {
                serde_json::to_writer_pretty(&mut *out, &report).map_err(io::Error::from)?;
                Ok(writeln!(out)?)
            }
            false => Ok(report.write(out)?),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
