//! `wavesmith run`.

mod folder;
mod gpu_choice;
mod process;
mod supervisor;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, bail};
use wavesmith_machine::Stats;
use wavesmith_machine::config::MAX_GPUS;
use wavesmith_output::Outputs;
use wavesmith_preload::session::{self, Config};

use self::folder::SessionFolder;
use self::process::Signals;
use self::supervisor::{Outcome, Supervisor};
use crate::exec::ExecOptions;
use crate::gpu::{GpuOptions, Requested};
use crate::observed::{Collector, ObserveOptions};

/// Run an unmodified ROCm program on an emulated GPU
#[derive(clap::Args)]
#[command(after_help = "Example:
  wavesmith run --gpu mi210 --require-dispatch -- ./app")]
pub struct Run {
    #[command(flatten)]
    gpu: GpuOptions,

    /// How many GPUs the program sees [default: 1]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_GPUS)))]
    gpus: Option<u32>,

    /// Advance a workgroup's waves one instruction at a time: slow, but as close together as on a GPU
    #[arg(long)]
    lockstep: bool,

    /// Name each of the program's kernels on its standard error as it finishes
    #[arg(long)]
    show_dispatches: bool,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,

    #[command(flatten)]
    exec: ExecOptions,

    #[command(flatten)]
    observe: ObserveOptions,
}

impl Run {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let mut outputs = Outputs::default();
        outputs.spare(self.command[0].as_ref())?;
        self.exec.check(&mut outputs)?;
        let (observe, mut collector) = self.observe.prepare(&mut outputs)?;
        let config = self.config(self.gpu.requested(&mut outputs)?, observe)?;
        let Outcome { status, failed, used_gpu, dispatches } =
            self.supervise(&config, &mut collector)?;
        let stats = Stats { engine: config.engine.resolve()?.to_string(), dispatches };
        if let Some(verdict) = collector.finish(self.exec.write_stats(&stats))? {
            return Ok(verdict);
        }
        if failed {
            return Ok(ExitCode::FAILURE);
        }
        if self.exec.require_dispatch && !used_gpu && status.success() {
            bail!("the program dispatched no kernel of its own, and --require-dispatch was given");
        }
        Ok(process::exit_like(status))
    }

    fn config(
        &self,
        requested: Requested,
        observe: wavesmith_observe::Options,
    ) -> anyhow::Result<Config> {
        let (exec, count) = (&self.exec, self.gpus.or(requested.count).unwrap_or(1));
        let mut gpus = gpu_choice::choose(requested.device, count, &self.command[0])?;
        let rewrite = exec.rewrites_for(&gpus.device)?;
        let mut disguise = gpu_choice::disguise(&gpus);
        disguise.iter_mut().chain([&mut gpus]).for_each(|gpus| self.gpu.amend(&mut gpus.device));
        Ok(Config {
            rewrite,
            gpus,
            disguise,
            threads: exec.threads(requested.threads),
            schedule_seed: exec.schedule_seed,
            engine: exec.engine,
            exact_matrices: exec.has_exact_matrices(),
            lockstep: self.lockstep,
            statistics: exec.stats.is_some(),
            require_dispatch: exec.require_dispatch,
            observe,
            show_dispatches: self.show_dispatches,
            may_time_out: exec.timeout.is_some(),
        })
    }

    fn supervise(&self, config: &Config, collector: &mut Collector) -> anyhow::Result<Outcome> {
        let signals = Signals::take_over()?;
        let context = "cannot make the GPU's files";
        let folder = SessionFolder::create().context(context)?;
        let listener = config.create_session(folder.path()).context(context)?;

        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).env(session::FOLDER_VARIABLE, folder.path());
        append(&mut command, "LD_PRELOAD", preload_path()?.into());
        // AddressSanitizer refuses to start behind another preload.
        append(&mut command, "ASAN_OPTIONS", "verify_asan_link_order=0".into());
        self.observe.checking.prepare(&mut command);
        let program = signals
            .spawn(&mut command, self.exec.timeout.is_some())
            .with_context(|| format!("cannot run {}", self.command[0].display()))?;
        Ok(Supervisor::new(listener, signals, program, folder.cleaner(), collector)?
            .run(self.exec.timeout)?)
    }
}

/// Adds to a list in the environment, after whatever the user has there.
fn append(command: &mut Command, variable: &str, item: OsString) {
    let items: Vec<_> = std::env::var_os(variable).into_iter().chain([item]).collect();
    command.env(variable, items.join(":".as_ref()));
}

/// This very file, by a path that the loader will not split or expand.
fn preload_path() -> anyhow::Result<PathBuf> {
    let path = std::env::current_exe().context("cannot find wavesmith's own file")?;
    let is_plain = !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte));
    Ok(if is_plain {
        path
    } else {
        Path::new("/proc").join(std::process::id().to_string()).join("exe")
    })
}
