//! `wavesmith completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::CommandLine;
use crate::terminal::to_stdout;

/// Print the script that lets a shell complete our commands and options
#[derive(clap::Args)]
#[command(after_help = "Example:
  source <(wavesmith completions bash)")]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut CommandLine::command(), "wavesmith", &mut script);
        to_stdout(|out| Ok(out.write_all(&script)?)).map(|()| ExitCode::SUCCESS)
    }
}
