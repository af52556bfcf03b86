//! Build, test and debug AMD GPU code with no GPU.

mod checking;
mod commands;
mod exec;
mod gpu;
mod inspection;
mod observed;
pub mod rocroller;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// Build, test and debug AMD GPU code with no GPU.
#[derive(Parser)]
#[command(name = "wavesmith", version)]
#[command(after_help = "Example:
  wavesmith run -- ./app")]
struct CommandLine {
    #[command(subcommand)]
    command: commands::Command,
}

/// Runs the command line. The exit status is 0 when done, 1 for bad input or a fault in the
/// guest, 2 for wrong usage, and 66 for findings.
pub fn main() -> ExitCode {
    CommandLine::parse().command.execute().unwrap_or_else(|error| {
        terminal::say(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}
