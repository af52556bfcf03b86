//! `wavesmith run`, with rocjitsu's command line.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use clap::Parser;
use wavesmith_output::note;

/// Run a ROCm program on an emulated GPU. This is `wavesmith run` with rocjitsu's options.
#[derive(Parser)]
#[command(name = "rocjitsu", version)]
#[command(after_help = "Example:
  rocjitsu --profile mi210 -- ./app")]
struct CommandLine {
    /// A JSON file that describes the GPU
    #[arg(long, value_name = "FILE")]
    config: Option<OsString>,

    /// A product, such as mi350x
    #[arg(long, conflicts_with = "config")]
    profile: Option<OsString>,

    /// Worker threads; 0 is one for each core
    #[arg(long, value_name = "N")]
    cpu_thread_budget: Option<usize>,

    /// Accepted and not needed: every process under PROGRAM gets the GPU
    #[arg(long)]
    daemon: bool,

    /// Only "off": `wavesmith check` is what checks waits
    #[arg(long, value_name = "MODE", value_parser = ["off"])]
    wait_checking: Option<String>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    let CommandLine { config, profile, cpu_thread_budget, command, .. } = CommandLine::parse();
    let threads =
        cpu_thread_budget.filter(|&threads| threads > 0).map(|threads| threads.to_string().into());
    // Only the real command can preload itself.
    let wavesmith = std::env::current_exe().unwrap_or_default().with_file_name("wavesmith");
    let mut run = Command::new(&wavesmith);
    run.arg("run");
    for (option, value) in [("--config", config), ("--gpu", profile), ("--threads", threads)] {
        run.args(value.into_iter().flat_map(|value| [option.into(), value]));
    }
    note(format_args!(
        "rocjitsu: cannot run {}: {}",
        wavesmith.display(),
        run.arg("--").args(command).exec()
    ));
    ExitCode::FAILURE
}
