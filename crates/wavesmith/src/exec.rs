//! The options of every command that executes GPU code.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

/// How GPU code is executed, and what is reported about it.
#[derive(clap::Args)]
#[command(next_help_heading = "Execution")]
pub struct ExecOptions {
    /// Worker threads [default: one per core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,

    /// What executes the instructions
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub engine: EngineChoice,

    /// Write each dispatch's counts and times to this JSON file
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,

    /// Stop after this many seconds, and show where the waves are
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,

    /// Fail if no kernel was dispatched
    #[arg(long)]
    pub require_dispatch: bool,
}

/// The values of `--engine`.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum EngineChoice {
    /// The fastest that this host can run
    #[default]
    Auto,
    /// The JIT, with AVX-512
    Avx512,
    /// The JIT, with AVX2
    Avx2,
    /// The reference interpreter
    Interpreter,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}
