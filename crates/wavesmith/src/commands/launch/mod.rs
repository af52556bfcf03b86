//! `wavesmith launch`.

mod buffers;
mod code;
mod kernarg;
mod replay;

use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use buffers::Buffers;
use kernarg::Kernarg;
use replay::Save;
use wavesmith_machine::runtime::{Config, Error, Runtime};
use wavesmith_machine::{Options, Schedule, Stats, packet};
use wavesmith_object::metadata::KernelMetadata;
use wavesmith_object::{CodeObject, DebugInfo, LineTable, demangle};
use wavesmith_observe::Observers;
use wavesmith_observe::capture::{Replay, is_capture};
use wavesmith_observe::check::Heap;

use crate::exec::ExecOptions;
use crate::gpu::{GpuOptions, Requested};
use crate::input::Contents;
use crate::observed::ObserveOptions;
use crate::output::say;

const KERNARG_HELP: &str = "\
Kernel arguments:
  u32:7  i32:-1  f32:1.5 ...   a value: u8 to u64, i8 to i64, f16, bf16, f32 or f64
  in:A.npy                     a buffer, from a .npy file or else from raw bytes
  out:C.npy:f32:1024x1024      a zeroed buffer, saved afterwards
  inout:FROM.npy:TO.npy        a buffer that is loaded and saved
  [ in:A.npy u32:7 ]           a structure, laid out as in C
  bytes:0a0b0c                 any other value
  lds:1024                     LDS, for an OpenCL `local` pointer";

/// Run one kernel on data from files, with no ROCm
#[derive(clap::Args)]
#[command(after_help = KERNARG_HELP)]
pub struct Launch {
    /// A code object, an offload bundle, a program or library that holds GPU code, or assembly (.s).
    /// Or a file from --capture, which brings its kernel, arguments and sizes
    file: PathBuf,

    /// The kernel's symbol, or its name in the source
    #[arg(requires_all = ["grid", "block"])]
    kernel: Option<String>,

    /// The kernel's arguments, without the hidden ones
    #[arg(value_name = "KERNARG")]
    arguments: Vec<Kernarg>,

    /// Workgroups in the grid
    #[arg(long, value_name = "X[,Y,Z]", value_parser = parse_size::<NonZeroU32>, requires = "kernel")]
    grid: Option<[NonZeroU32; 3]>,

    /// Work-items in a workgroup
    #[arg(long, value_name = "X[,Y,Z]", value_parser = parse_size::<NonZeroU16>, requires = "kernel")]
    block: Option<[NonZeroU16; 3]>,

    /// Dynamic LDS for each workgroup
    #[arg(long, value_name = "BYTES", default_value_t, requires = "kernel")]
    lds: u32,

    /// After a replay, save what a pointer argument points to, as in 3:C.npy:f32:64x64
    #[arg(long = "save", value_name = "N:FILE:TYPE:SHAPE", conflicts_with = "kernel")]
    saves: Vec<Save>,

    /// Launch this many times, on the same buffers
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,

    #[command(flatten)]
    gpu: GpuOptions,

    #[command(flatten)]
    exec: ExecOptions,

    #[command(flatten)]
    observe: ObserveOptions,
}

fn parse_size<T: FromStr<Err: ToString>>(text: &str) -> Result<[T; 3], String> {
    let mut parts = text.split([',', 'x', 'X']);
    let mut next =
        || parts.next().unwrap_or("1").trim().parse().map_err(|error: T::Err| error.to_string());
    let size = [next()?, next()?, next()?];
    parts.next().map_or(Ok(size), |_| Err("there are at most three dimensions".into()))
}

/// A hint for an access near null by a kernel that was given null for a runtime's services.
fn missing_service(address: u64, metadata: &KernelMetadata) -> Option<String> {
    const SERVICES: [&str; 3] =
        ["hidden_hostcall_buffer", "hidden_printf_buffer", "hidden_heap_v1"];
    const NEAR_NULL: u64 = 1 << 20;
    let wants_one =
        metadata.arguments.iter().flatten().any(|a| SERVICES.contains(&a.kind.as_str()));
    let hint =
        "printf, assert and malloc need a hostcall buffer, which only `wavesmith run` provides";
    (wants_one && address < NEAR_NULL).then(|| hint.into())
}

/// A dispatch that is ready to run.
struct Prepared {
    runtime: Runtime,
    launch: packet::Launch,
    buffers: Buffers,
    metadata: Option<KernelMetadata>,
}

impl Launch {
    pub fn execute(self) -> Result<ExitCode> {
        self.exec.check()?;
        let collector = Arc::new(Mutex::new(self.observe.collector()?));
        let shared = collector.clone();
        let add = move |record| shared.lock().unwrap_or_else(PoisonError::into_inner).add(record);
        let mut observe = self.observe.options()?;
        observe.inspect.skips_others = true;
        let outcome = self.run(&observe, &Observers::new(&observe, Arc::new(add)));
        let verdict = collector.lock().unwrap_or_else(PoisonError::into_inner).finish();
        match (outcome, verdict) {
            (Err(error), Ok(Some(status))) => {
                say(&format!("{error:#}"));
                Ok(status)
            }
            (outcome, verdict) => Ok(outcome.and(verdict)?.unwrap_or(ExitCode::SUCCESS)),
        }
    }

    fn run(&self, observe: &wavesmith_observe::Options, observers: &Observers) -> Result<()> {
        let deadline = self.exec.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let in_file = || self.file.display().to_string();
        let requested = self.gpu.requested()?;
        let target = requested.device.as_ref().map(|gpu| gpu.target);
        let (file, lines) = Contents::read_code_and_lines(&self.file, target, true)?;
        let (threads, engine) = (self.exec.threads(requested.threads), self.exec.engine);
        let options = Options {
            threads,
            engine,
            schedule: self.exec.schedule_seed.map(Schedule::new),
            exact_matrices: self.exec.has_exact_matrices(),
            statistics: self.exec.stats.is_some(),
            observers: observers.all(),
            ..Options::default()
        };
        let Prepared { mut runtime, launch, buffers, metadata } = if is_capture(&file) {
            ensure!(
                self.kernel.is_none(),
                "{} is a capture, which brings its own kernel",
                in_file()
            );
            let replay = Replay::open(&file).with_context(in_file)?;
            let mut device = requested.device.unwrap_or_else(|| replay.device.clone());
            self.gpu.amend(&mut device);
            replay::prepare(replay, device, &options, &self.saves).with_context(in_file)?
        } else {
            self.prepare((&file, lines), requested, &options, observe.inspect.poison)?
        };
        if !launch.workgroup.contains(&0) && !observe.selection.meets(launch.workgroups()) {
            let [x, y, z] = launch.workgroups();
            bail!("--workgroups names none of the grid's {x},{y},{z}");
        }
        buffers.declare(&observers.heap);
        for _ in 0..self.repeat.get() {
            runtime
                .run(&launch, deadline)
                .map_err(|error| self.explain(error, &observers.heap, metadata.as_ref()))?;
        }
        buffers.save(&runtime)?;
        let engine = runtime.machine().engine().to_string();
        self.exec.write_stats(&Stats { engine, dispatches: runtime.take_statistics() })
    }

    fn prepare(
        &self,
        (file, lines): (&[u8], Option<LineTable>),
        requested: Requested,
        options: &Options,
        poison: bool,
    ) -> Result<Prepared> {
        let in_file = || self.file.display().to_string();
        let (Some(kernel), Some(grid), Some(block)) = (&self.kernel, self.grid, self.block) else {
            let message = "KERNEL, --grid and --block are required, unless FILE is a capture\n";
            clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, message).exit()
        };
        let mut code = code::find(file, kernel, requested.device).with_context(in_file)?;
        self.gpu.amend(&mut code.device);
        if self.exec.rewrites_for(&code.device)? {
            let rewritten = wavesmith_rewrite::rewrite(&code.object, &Default::default());
            code.object = rewritten.with_context(in_file)?.bytes.into();
        }

        let mut runtime = Runtime::new(code.device, options)?;
        let object = CodeObject::parse(&code.object)?;
        let module = runtime.load(&object).with_context(in_file)?;
        if let Some(info) = lines.and_then(|lines| DebugInfo::assembled(&object, lines)) {
            runtime.machine().add_debug_info(info);
        }
        let (buffers, values) = Buffers::create(&mut runtime, &self.arguments, poison)?;
        let (grid, block) = (grid.map(u32::from), block.map(u16::from));
        let config = Config { grid, block, dynamic_lds_bytes: self.lds };
        let launch = runtime
            .prepare(&module, &code.kernel, &config, &values)
            .with_context(|| format!("cannot launch {}", demangle(&code.kernel).escape_debug()))?;

        let metadata = module.metadata.kernel(&code.kernel).cloned();
        Ok(Prepared { runtime, launch, buffers, metadata })
    }

    fn explain(
        &self,
        error: Error,
        heap: &Heap,
        metadata: Option<&KernelMetadata>,
    ) -> anyhow::Error {
        let hint = |address| missing_service(address, metadata?);
        match (&error, self.exec.timeout) {
            (Error::Timeout(waves), Some(timeout)) => {
                anyhow!("timed out after {} s\n{waves}", timeout.as_secs_f64())
            }
            (Error::Fault(fault), _) => match fault.address().and_then(hint) {
                Some(hint) => anyhow!("{fault}\n  {hint}"),
                None => anyhow!(heap.explain(fault)),
            },
            _ => error.into(),
        }
    }
}
