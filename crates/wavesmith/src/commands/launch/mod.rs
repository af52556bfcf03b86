//! `wavesmith launch`.

mod buffers;
mod code;
mod kernarg;

use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use buffers::Buffers;
use kernarg::Kernarg;
use wavesmith_machine::runtime::{Config, Error, Runtime};
use wavesmith_machine::{Options, Stats};
use wavesmith_object::metadata::KernelMetadata;
use wavesmith_object::{CodeObject, DebugInfo, demangle};
use wavesmith_observe::Observers;

use crate::exec::ExecOptions;
use crate::gpu::GpuOptions;
use crate::input::Contents;
use crate::observed::ObserveOptions;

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
    /// A code object, an offload bundle, a program or library that holds GPU code, or assembly (.s)
    file: PathBuf,

    /// The kernel's symbol, or its name in the source
    kernel: String,

    /// The kernel's arguments, without the hidden ones
    #[arg(value_name = "KERNARG")]
    arguments: Vec<Kernarg>,

    /// Workgroups in the grid
    #[arg(long, value_name = "X[,Y,Z]", value_parser = parse_size::<NonZeroU32>)]
    grid: [NonZeroU32; 3],

    /// Work-items in a workgroup
    #[arg(long, value_name = "X[,Y,Z]", value_parser = parse_size::<NonZeroU16>)]
    block: [NonZeroU16; 3],

    /// Dynamic LDS for each workgroup
    #[arg(long, value_name = "BYTES", default_value_t)]
    lds: u32,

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

impl Launch {
    pub fn execute(self) -> Result<ExitCode> {
        self.exec.check()?;
        let collector = Arc::new(Mutex::new(self.observe.collector()?));
        let shared = collector.clone();
        let add = move |record| shared.lock().unwrap_or_else(PoisonError::into_inner).add(record);
        let outcome = self.run(&Observers::new(&self.observe.options()?, Arc::new(add)));
        let verdict = collector.lock().unwrap_or_else(PoisonError::into_inner).finish();
        outcome.and(verdict).map(|verdict| verdict.unwrap_or(ExitCode::SUCCESS))
    }

    fn run(&self, observers: &Observers) -> Result<()> {
        let deadline = self.exec.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let in_file = || self.file.display().to_string();
        let requested = self.gpu.requested()?;
        let target = requested.device.as_ref().map(|gpu| gpu.target);
        let (file, lines) = Contents::read_code_and_lines(&self.file, target, true)?;
        let mut code = code::find(&file, &self.kernel, requested.device).with_context(in_file)?;
        self.gpu.amend(&mut code.device);
        if self.exec.rewrites_for(&code.device)? {
            let rewritten = wavesmith_rewrite::rewrite(&code.object, &Default::default());
            code.object = rewritten.with_context(in_file)?.bytes.into();
        }

        let (threads, engine) = (self.exec.threads.or(requested.threads), self.exec.engine);
        let options = Options {
            threads,
            engine,
            exact_matrices: self.exec.has_exact_matrices(),
            statistics: self.exec.stats.is_some(),
            observers: observers.all(),
            ..Options::default()
        };
        let mut runtime = Runtime::new(code.device, &options)?;
        let object = CodeObject::parse(&code.object)?;
        let module = runtime.load(&object).with_context(in_file)?;
        if let Some(info) = lines.and_then(|lines| DebugInfo::assembled(&object, lines)) {
            runtime.machine().add_debug_info(info);
        }
        let (buffers, values) = Buffers::create(&mut runtime, &self.arguments)?;
        let (grid, block) = (self.grid.map(u32::from), self.block.map(u16::from));
        let config = Config { grid, block, dynamic_lds_bytes: self.lds };
        let launch = runtime
            .prepare(&module, &code.kernel, &config, &values)
            .with_context(|| format!("cannot launch {}", demangle(&code.kernel).escape_debug()))?;

        let metadata = module.metadata.kernel(&code.kernel);
        for _ in 0..self.repeat.get() {
            runtime
                .run(&launch, deadline)
                .map_err(|error| self.explain(error, &buffers, metadata))?;
        }
        buffers.save(&runtime)?;
        let engine = runtime.machine().engine().to_string();
        self.exec.write_stats(&Stats { engine, dispatches: runtime.take_statistics() })
    }

    fn explain(
        &self,
        error: Error,
        buffers: &Buffers,
        metadata: Option<&KernelMetadata>,
    ) -> anyhow::Error {
        let hint =
            |address| buffers.locate(address).or_else(|| missing_service(address, metadata?));
        match (&error, self.exec.timeout) {
            (Error::Timeout(waves), Some(timeout)) => {
                anyhow!("timed out after {} s\n{waves}", timeout.as_secs_f64())
            }
            (Error::Fault(fault), _) => match fault.address().and_then(hint) {
                Some(place) => anyhow!("{fault}\n  {place}"),
                None => error.into(),
            },
            _ => error.into(),
        }
    }
}
