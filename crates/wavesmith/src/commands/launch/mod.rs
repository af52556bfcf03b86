//! `wavesmith launch`.

mod buffers;
mod kernarg;
mod replay;

use std::num::{NonZeroU16, NonZeroU32};
use std::ops::ControlFlow;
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
use wavesmith_object::{CodeObject, LineTable};
use wavesmith_observe::Observers;
use wavesmith_observe::capture::{Replay, is_capture};
use wavesmith_observe::check::Heap;
use wavesmith_output::Outputs;
use wavesmith_tools::Console;
use wavesmith_tools::code::{self, Code, find_kernel};
use wavesmith_tools::input::Input;

use crate::exec::ExecOptions;
use crate::gpu::{GpuOptions, Requested};
use crate::observed::ObserveOptions;
use crate::terminal::{Terminal, with_progress};

const KERNARG_HELP: &str = "\
Kernel arguments:
  u32:7  i32:-1  f32:1.5 ...   a value: u8 to u64, i8 to i64, f16, bf16, f32 or f64
  in:A.npy                     a buffer, from a .npy file or else from raw bytes
  out:C.npy:f32:1024x1024      a zeroed buffer, saved afterwards
  inout:FROM.npy:TO.npy        a buffer that is loaded and saved
  [ in:A.npy u32:7 ]           a structure, laid out as in C
  bytes:0a0b0c                 any other value
  lds:1024                     LDS, for an OpenCL `local` pointer

Example:
  wavesmith launch saxpy.hsaco saxpy --grid 4 --block 256 inout:y.npy:out.npy in:x.npy f32:1.5";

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

/// A dispatch that is ready to run.
struct Prepared {
    runtime: Runtime,
    launch: packet::Launch,
    buffers: Buffers,
    metadata: Option<KernelMetadata>,
}

impl Launch {
    pub fn execute(self) -> Result<ExitCode> {
        let deadline = self.exec.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut outputs = Outputs::default();
        outputs.spare(&self.file)?;
        self.exec.check(&mut outputs)?;
        let (mut observe, collector) = self.observe.prepare(&mut outputs)?;
        let collector = Arc::new(Mutex::new(collector));
        let shared = collector.clone();
        let add = move |record| shared.lock().unwrap_or_else(PoisonError::into_inner).add(record);
        observe.inspect.skips_others = true;
        let observers = Observers::new(&observe, Arc::new(add));
        let prepared = self.prepare(&observe, &observers, &mut outputs)?;
        let outcome = self.run(prepared, &observers.heap, deadline)?;
        let verdict = collector.lock().unwrap_or_else(PoisonError::into_inner).finish(outcome)?;
        Ok(verdict.unwrap_or(ExitCode::SUCCESS))
    }

    fn prepare(
        &self,
        observe: &wavesmith_observe::Options,
        observers: &Observers,
        outputs: &mut Outputs,
    ) -> Result<Prepared> {
        let in_file = || self.file.display().to_string();
        let requested = self.gpu.requested(outputs)?;
        let target = requested.device.as_ref().map(|gpu| gpu.target);
        let (file, lines) = Input::read(&self.file)?.into_code_and_lines(target, &Terminal)?;
        file.included().iter().try_for_each(|path| outputs.spare(path))?;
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
        let prepared = if is_capture(&file) {
            ensure!(
                self.kernel.is_none(),
                "{} is a capture, which brings its own kernel",
                in_file()
            );
            let replay = Replay::open(&file).with_context(in_file)?;
            let mut device = requested.device.unwrap_or_else(|| replay.device.clone());
            self.gpu.amend(&mut device);
            replay::prepare(replay, device, &options, &self.saves, outputs).with_context(in_file)?
        } else {
            self.prepare_kernel(
                (&file, lines),
                requested,
                &options,
                observe.inspect.poison,
                outputs,
            )?
        };
        let launch = &prepared.launch;
        if !launch.workgroup.contains(&0) && !observe.selection.meets(launch.workgroups()) {
            let [x, y, z] = launch.workgroups();
            bail!("--workgroups names none of the grid's {x},{y},{z}");
        }
        Ok(prepared)
    }

    /// The outer error means that no wave could start, so that there is nothing to report on.
    fn run(
        &self,
        prepared: Prepared,
        heap: &Heap,
        deadline: Option<Instant>,
    ) -> Result<Result<()>> {
        let Prepared { mut runtime, launch, buffers, metadata } = prepared;
        buffers.declare(heap);
        let mut run = || self.run_repeatedly(&mut runtime, &launch, deadline);
        let outcome = if self.observe.inspect.traces_to_terminal() {
            run()
        } else {
            with_progress("running", run)
        };
        let is_refusal = matches!(&outcome, Err(Error::Fault(fault)) if fault.is_refusal());
        match outcome.map_err(|error| self.explain(error, heap, metadata.as_ref())) {
            Err(error) if is_refusal => Err(error),
            outcome => Ok(outcome.and_then(|()| {
                buffers.save(&runtime)?;
                let engine = runtime.machine().engine().to_string();
                self.exec.write_stats(&Stats { engine, dispatches: runtime.take_statistics() })
            })),
        }
    }

    fn run_repeatedly(
        &self,
        runtime: &mut Runtime,
        launch: &packet::Launch,
        deadline: Option<Instant>,
    ) -> Result<(), Error> {
        let each =
            launch.workgroups().into_iter().fold(1u64, |all, it| all.saturating_mul(it.into()));
        let repeat = u64::from(self.repeat.get());
        for done in 0..repeat {
            let mut report = |started| {
                let before = done.saturating_mul(each);
                Terminal.progress(before.saturating_add(started), repeat.saturating_mul(each));
                ControlFlow::Continue(())
            };
            runtime.run_watched(launch, deadline, &mut report)?;
            _ = report(each);
        }
        Ok(())
    }

    fn prepare_kernel(
        &self,
        (file, lines): (&[u8], Option<LineTable>),
        requested: Requested,
        options: &Options,
        poison: bool,
        outputs: &mut Outputs,
    ) -> Result<Prepared> {
        let in_file = || self.file.display().to_string();
        let (Some(kernel), Some(grid), Some(block)) = (&self.kernel, self.grid, self.block) else {
            let message = "KERNEL, --grid and --block are required, unless FILE is a capture\n";
            clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, message).exit()
        };
        let Code { mut device, mut objects, kernels } =
            Code::of(file, requested.device).with_context(in_file)?;
        let (symbol, place) = find_kernel(&kernels, kernel).with_context(in_file)?;
        let mut object = objects.swap_remove(*place);
        self.gpu.amend(&mut device);
        if self.exec.rewrites_for(&device)? {
            let rewritten = wavesmith_rewrite::rewrite(&object, &Default::default());
            object = rewritten.with_context(in_file)?.bytes.into();
        }

        let mut runtime = Runtime::assisted(device, options)?;
        let object = CodeObject::parse(&object)?;
        let module = runtime.load_with(&object, lines).with_context(in_file)?;
        let (buffers, values) = Buffers::create(&mut runtime, &self.arguments, poison, outputs)?;
        let (grid, block) = (grid.map(u32::from), block.map(u16::from));
        let config = Config { grid, block, dynamic_lds_bytes: self.lds };
        let launch = runtime
            .prepare(&module, symbol, &config, &values)
            .with_context(|| code::cannot_launch(symbol))?;

        let metadata = module.metadata.kernel(symbol).cloned();
        Ok(Prepared { runtime, launch, buffers, metadata })
    }

    fn explain(
        &self,
        error: Error,
        heap: &Heap,
        metadata: Option<&KernelMetadata>,
    ) -> anyhow::Error {
        match (&error, self.exec.timeout) {
            (Error::Timeout(waves), Some(timeout)) => {
                anyhow!("timed out after {} s\n{waves}", timeout.as_secs_f64())
            }
            (Error::Fault(fault), _) => anyhow!(code::explain(fault, heap, metadata)),
            _ => error.into(),
        }
    }
}
