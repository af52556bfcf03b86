//! The emulated GPUs that kernels run on, and what their observers have seen.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use parking_lot::{Mutex, MutexGuard};
use pyo3::prelude::*;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use wavesmith_machine::runtime::{self, Config, Error, Module, Runtime, Span, merged};
use wavesmith_machine::{Device, DispatchStats, Options, Schedule};
use wavesmith_object::CodeObject;
use wavesmith_observe::check::{Heap, Log};
use wavesmith_observe::profile::Gatherer;
use wavesmith_observe::{Inspect, Observers, Record};
use wavesmith_tools::code::{cannot_launch, explain};

use crate::errors;
use crate::kernel::{Kernel, Object};

/// How often a thread that waits for its turn looks for signals.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Job<'a> {
    pub kernel: &'a Kernel,
    pub config: Config,
    pub values: &'a [runtime::Value],
    pub spans: &'a [Span],
}

struct Gpu {
    runtime: Runtime,
    heap: Arc<Heap>,
    /// By the object's address, which the weak reference keeps from being reused.
    modules: FxHashMap<usize, (Weak<Object>, Module)>,
}

struct Gathered {
    log: Log,
    findings: Vec<Value>,
    profile: Gatherer,
    dispatches: Vec<DispatchStats>,
}

impl Gathered {
    fn add(&mut self, record: Record) {
        match record {
            Record::Finding(finding) => {
                self.findings.extend(self.log.add(*finding).map(errors::finding))
            }
            Record::Checked(totals) => self.log.count(totals),
            Record::Profile(record) => self.profile.add(record),
            Record::Trace(_) | Record::Captured(_) => unreachable!("no session asks for those"),
        }
    }
}

#[pyclass(frozen)]
pub struct Session {
    /// The only process that has the workers' threads.
    process: u32,
    options: Options,
    observe: wavesmith_observe::Options,
    timeout: Option<Duration>,
    gathered: Arc<Mutex<Gathered>>,
    /// Locked only without the GIL, which the holder takes to look for signals.
    gpus: Mutex<Vec<Gpu>>,
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(std::mem::take(self.gpus.get_mut()));
        }
    }
}

/// The attributes of a `wavesmith.Session`.
#[derive(FromPyObject)]
struct Settings {
    threads: Option<NonZeroUsize>,
    engine: String,
    exact_matrices: bool,
    schedule_seed: Option<u64>,
    timeout: Option<f64>,
    statistics: bool,
    check: bool,
    suppressions: String,
    poison: bool,
    profile: bool,
}

impl Session {
    fn with(settings: &Settings) -> anyhow::Result<Self> {
        let &Settings { schedule_seed, exact_matrices, statistics, check, poison, profile, .. } =
            settings;
        let options = Options {
            threads: settings.threads,
            engine: settings.engine.parse::<wavesmith_machine::EngineKind>()?,
            schedule: schedule_seed.map(Schedule::new),
            exact_matrices,
            statistics,
            ..Options::default()
        };
        options.engine.resolve()?;
        let inspect = Inspect { profile, poison, ..Inspect::default() };
        let suppressions =
            settings.suppressions.parse().map_err(|cause| anyhow!("suppressions: {cause}"))?;
        let (findings, profile, dispatches) = Default::default();
        Ok(Self {
            process: std::process::id(),
            options,
            observe: wavesmith_observe::Options { check, inspect, ..Default::default() },
            timeout: settings
                .timeout
                .map(Duration::try_from_secs_f64)
                .transpose()
                .context("timeout")?,
            gathered: Arc::new(Mutex::new(Gathered {
                log: Log::new(suppressions),
                findings,
                profile,
                dispatches,
            })),
            gpus: Mutex::default(),
        })
    }

    fn start_gpu(&self, device: &Device) -> Result<Gpu, Error> {
        let gathered = self.gathered.clone();
        let observers = Observers::new(&self.observe, Arc::new(move |it| gathered.lock().add(it)));
        let options = Options { observers: observers.all(), ..self.options.clone() };
        let runtime = Runtime::assisted(device.clone(), &options)?;
        Ok(Gpu { runtime, heap: observers.heap, modules: FxHashMap::default() })
    }

    fn take_turn(&self) -> PyResult<MutexGuard<'_, Vec<Gpu>>> {
        if self.process != std::process::id() {
            return Err(errors::of_input(anyhow!(
                "this session is the parent process's; start another"
            )));
        }
        loop {
            match self.gpus.try_lock_for(SIGNAL_INTERVAL) {
                Some(gpus) => return Ok(gpus),
                None => Python::attach(|py| py.check_signals())?,
            }
        }
    }

    /// Runs a kernel to its end.
    ///
    /// # Safety
    /// The job's spans must be memory of this process that the kernel may use until this returns.
    pub unsafe fn run(&self, job: &Job) -> PyResult<()> {
        let (mut gpus, device) = (self.take_turn()?, &job.kernel.object.device);
        let gpu = match gpus.iter().position(|gpu| gpu.runtime.device() == device) {
            Some(place) => &mut gpus[place],
            None => gpus.push_mut(self.start_gpu(device).map_err(errors::of_input)?),
        };
        let name = || cannot_launch(&job.kernel.kernel.name);
        let launch = gpu.prepare(job).with_context(name).map_err(errors::of_input)?;
        // SAFETY: that is the caller's promise, and `run_watched` leaves nothing running.
        let _loan = unsafe { gpu.runtime.borrow(job.spans) }.map_err(errors::of_input)?;
        let blocks = if self.observe.check { declare(&gpu.heap, job.spans) } else { Vec::new() };
        let known = self.gathered.lock().findings.len();

        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut signalled = Ok(());
        let outcome = gpu.runtime.run_watched(&launch, deadline, |_| {
            signalled = Python::attach(|py| py.check_signals());
            if signalled.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        blocks.iter().for_each(|block| gpu.heap.remove_buffer(block.start));
        let fresh = {
            let mut gathered = self.gathered.lock();
            gathered.dispatches.extend(gpu.runtime.take_statistics());
            gathered.findings[known..].to_vec()
        };
        signalled?;
        outcome.map_err(|error| self.exception(error, job))?;
        if fresh.is_empty() {
            return Ok(());
        }
        let reports = Vec::from_iter(fresh.iter().filter_map(|it| it["report"].as_str()));
        Err(errors::exception("FindingsError", &reports.join("\n"), &json!({"findings": fresh})))
    }

    fn exception(&self, error: Error, job: &Job) -> PyErr {
        match &error {
            Error::Fault(fault) => {
                let heap = Heap::default();
                declare(&heap, job.spans);
                errors::of_fault(fault, &explain(fault, &heap, job.kernel.metadata.as_ref()))
            }
            Error::Timeout(_) => {
                errors::exception("Timeout", error.to_string().trim_end(), &json!({}))
            }
            _ => errors::of_input(error),
        }
    }
}

/// Has faults and findings name the arrays.
fn declare(heap: &Heap, spans: &[Span]) -> Vec<Span> {
    let blocks = merged(spans);
    blocks.iter().for_each(|block| heap.add_buffer(block.start, block.len, None));
    blocks
}

impl Gpu {
    fn prepare(&mut self, job: &Job) -> Result<wavesmith_machine::packet::Launch, Error> {
        let (Self { runtime, modules, .. }, Kernel { object, kernel, metadata, parameters }) =
            (self, job.kernel);
        let key = Arc::as_ptr(object) as usize;
        if !modules.contains_key(&key) {
            let unused = modules.extract_if(|_, (object, _)| object.strong_count() == 0);
            unused.for_each(|(_, (_, module))| runtime.unload(module));
            let parsed = CodeObject::parse(&object.bytes)?;
            let module = runtime.load_with(&parsed, object.lines.clone())?;
            modules.insert(key, (Arc::downgrade(object), module));
        }
        runtime.recycle_arguments();
        runtime.prepare_kernel(
            &modules[&key].1,
            (kernel, metadata.as_ref(), parameters),
            &job.config,
            job.values,
        )
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(settings: Settings) -> PyResult<Self> {
        Self::with(&settings).map_err(errors::of_input)
    }

    fn findings(&self) -> String {
        json!(self.gathered.lock().findings).to_string()
    }

    fn sarif(&self) -> String {
        self.gathered.lock().log.sarif()
    }

    fn dispatches(&self) -> String {
        json!(self.gathered.lock().dispatches).to_string()
    }

    /// The summary, the JSON and the page.
    fn profile(&self, title: String) -> PyResult<(String, Vec<u8>, Vec<u8>)> {
        let profile = self.gathered.lock().profile.clone().finish(title);
        let (mut data, mut page) = (Vec::new(), Vec::new());
        profile.write_json(&mut data)?;
        profile.write_page(&mut page)?;
        Ok((profile.to_string(), data, page))
    }
}
