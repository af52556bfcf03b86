//! `wavesmith run`.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::exec::ExecOptions;

/// Run an unmodified ROCm program on an emulated GPU
#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    exec: ExecOptions,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Run {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        anyhow::bail!("this build has no driver")
    }
}
