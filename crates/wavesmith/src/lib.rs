//! Build, test and debug AMD GPU code with no GPU.

mod checking;
mod commands;
mod exec;
mod gpu;
mod input;
mod inspection;
mod observed;
mod output;
pub mod rocroller;

use std::process::ExitCode;

use clap::Parser;

/// Build, test and debug AMD GPU code with no GPU.
#[derive(Parser)]
#[command(name = "wavesmith", version)]
struct CommandLine {
    #[command(subcommand)]
    command: commands::Command,
}

/// Runs the command line. The exit status is 0 when done, 1 for bad input or a fault in the
/// guest, and 2 for wrong usage.
pub fn main() -> ExitCode {
    CommandLine::parse().command.execute().unwrap_or_else(|error| {
        eprintln!("wavesmith: {error:#}");
        ExitCode::FAILURE
    })
}
