//! The options of every command that executes GPU code.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use wavesmith_machine::{Device, EngineKind, Stats, Stepping};
use wavesmith_output::{OutputFile, Outputs};

/// How GPU code is executed, and what is reported about it.
#[derive(clap::Args)]
#[command(next_help_heading = "Execution")]
pub struct ExecOptions {
    /// Worker threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Run waves in an order that this decides, on one thread, and start kernels as late as is legal
    #[arg(long, value_name = "N", conflicts_with = "threads")]
    pub schedule_seed: Option<u64>,

    /// What executes the instructions
    #[arg(long, default_value_t, value_parser = engine_parser(), ignore_case = true)]
    pub engine: EngineKind,

    /// How matrix instructions round
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    matrix: MatrixRounding,

    /// Write each dispatch's counts and times to this JSON file
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,

    /// Stop after this many seconds, and show where the waves are
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,

    /// Fail if no kernel was dispatched
    #[arg(long)]
    pub require_dispatch: bool,

    /// On gfx1250-a0, patch code that was built for B0 as it loads
    #[arg(long)]
    pub rewrite: bool,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum MatrixRounding {
    /// In one fixed order, on the host's multiply-add units
    #[default]
    Fast,
    /// As the matrix cores of CDNA 1 to 3 do, which is far slower
    Exact,
}

impl ExecOptions {
    /// Whether `--matrix exact` was given.
    pub fn has_exact_matrices(&self) -> bool {
        self.matrix == MatrixRounding::Exact
    }

    /// Refuses now what would otherwise fail only after the run.
    pub fn check(&self, outputs: &mut Outputs) -> anyhow::Result<()> {
        self.engine.resolve()?;
        outputs.optional(self.stats.as_deref()).map(drop)
    }

    /// How many worker threads to have, given what a configuration file asks for.
    pub fn threads(&self, configured: Option<NonZeroUsize>) -> Option<NonZeroUsize> {
        self.threads.or(configured)
    }

    /// Whether code is to be rewritten for `device`.
    pub fn rewrites_for(&self, device: &Device) -> anyhow::Result<bool> {
        anyhow::ensure!(
            !self.rewrite || device.stepping == Stepping::A0,
            "--rewrite is for --gpu gfx1250-a0, but the GPU is {device}"
        );
        Ok(self.rewrite)
    }

    /// Writes the file of `--stats`, if there is one.
    pub fn write_stats(&self, stats: &Stats) -> anyhow::Result<()> {
        let Some(path) = &self.stats else { return Ok(()) };
        OutputFile::create(path)?
            .commit_bytes((serde_json::to_string_pretty(stats)? + "\n").as_bytes())
    }
}

fn engine_parser() -> impl TypedValueParser<Value = EngineKind> {
    PossibleValuesParser::new(EngineKind::ALL.map(EngineKind::name))
        .try_map(|name| name.to_lowercase().parse::<EngineKind>())
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}
