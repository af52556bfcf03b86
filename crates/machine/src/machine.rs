//! The machine's public face, and the state that its threads share.

use std::io;
use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use wavesmith_engine::{Engine, EngineError, EngineKind, Precision, Workgroup};
use wavesmith_memory::{AccessError, AddressSpace};
use wavesmith_object::DebugInfo;

use crate::queue::Queue;
use crate::report::{DebugInfos, Images};
use crate::workers::{self, Activity, Executor, Job, Sleep};
use crate::{
    Device, Host, Observer, QueueDescriptor, QueueEvent, QueueId, Schedule, WaveReport, WorkgroupId,
};

const MAX_THREADS: usize = 1024;

/// How a machine runs code.
#[derive(Clone, Default)]
pub struct Options {
    /// Worker threads; one for each core if `None`. A schedule has only one.
    pub threads: Option<NonZeroUsize>,
    /// What executes the instructions.
    pub engine: EngineKind,
    /// Whether matrix instructions round as the hardware's do, which is slow.
    pub exact_matrices: bool,
    /// About how often a kernel's instructions run before it gets specialised code, if not as often as
    /// it takes for that to pay. `WAVESMITH_SPECIALISE_AFTER` stands in for it, for tests.
    pub specialise_after: Option<u32>,
    /// Whether to call [`Host::dispatch_finished`].
    pub statistics: bool,
    /// How exact the registers of a suspended or ended wave are.
    pub precision: Precision,
    /// Another order of work than the fastest, which is reproducible.
    pub schedule: Option<Schedule>,
    /// Who sees the dispatches.
    pub observers: Vec<Arc<dyn Observer>>,
}

/// A request that a machine refuses.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The host cannot run the engine.
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// Too many threads were asked for.
    #[error("{0} threads are above the limit of {MAX_THREADS}")]
    Threads(usize),
    /// The system refused a thread or memory.
    #[error(transparent)]
    System(#[from] io::Error),
    /// A ring is malformed.
    #[error("the ring at {ring:#x} has {ring_bytes} bytes, not a power of two from 64 up")]
    Ring {
        /// Its address.
        ring: u64,
        /// Its size.
        ring_bytes: u64,
    },
    /// Guest memory is out of reach.
    #[error(transparent)]
    Access(#[from] AccessError),
    /// The queue was never created, or has been destroyed.
    #[error("there is no {0}")]
    NoQueue(QueueId),
    /// A checkpoint cannot hold this queue.
    #[error("{0} cannot be saved: it has faulted, belongs to a driver or has PM4 state")]
    Unsavable(QueueId),
    /// A checkpoint cannot hold the order of a [`Schedule`].
    #[error("a machine that has a schedule cannot be saved")]
    Scheduled,
    /// A checkpoint cannot be restored.
    #[error("bad checkpoint: {0}")]
    Checkpoint(String),
}

/// No lock here guards an invariant that a panic could break beyond the fault it is reported as.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The queues. Each worker polls its own copy of the list.
#[derive(Default)]
pub(crate) struct Queues {
    list: Mutex<Vec<Arc<Queue>>>,
    version: AtomicU64,
    last_id: AtomicU32,
}

impl Queues {
    pub fn update(&self, copy: &mut Vec<Arc<Queue>>, version: &mut u64) {
        let latest = self.version.load(Acquire);
        if *version != latest {
            (*copy, *version) = (self.all(), latest);
        }
    }

    pub fn all(&self) -> Vec<Arc<Queue>> {
        lock(&self.list).clone()
    }

    fn get(&self, id: QueueId) -> Result<Arc<Queue>, Error> {
        lock(&self.list).iter().find(|queue| queue.id == id).cloned().ok_or(Error::NoQueue(id))
    }

    fn edit(&self, edit: impl FnOnce(&mut Vec<Arc<Queue>>)) {
        edit(&mut lock(&self.list));
        self.version.fetch_add(1, Release);
    }
}

pub(crate) struct Shared {
    pub space: AddressSpace,
    pub host: Arc<dyn Host>,
    pub observers: Vec<Arc<dyn Observer>>,
    pub precision: Precision,
    pub exact_matrices: bool,
    /// Whether hot kernels get specialised code. The interpreter is the reference, so it has none.
    pub specialises: bool,
    pub specialise_after: Option<u32>,
    pub statistics: bool,
    /// 0 if only the caller steps the machine. Otherwise it counts a caller that takes part.
    pub threads: usize,
    pub schedule: Option<Schedule>,
    pub queues: Queues,
    pub images: Images,
    pub debug_infos: DebugInfos,
    /// Each thread holds its own for a round at a time.
    pub executors: Vec<Mutex<Executor>>,
    pub sleep: Sleep,
    /// How many callers want the executors.
    pub inspectors: AtomicUsize,
    pub stopping: AtomicBool,
}

impl Shared {
    /// Whether the clock must have no say in the order of work.
    #[inline]
    pub fn is_reproducible(&self) -> bool {
        self.threads == 0 || self.schedule.is_some()
    }

    pub fn tell(&self, queue: QueueId, event: QueueEvent) {
        self.observers.iter().for_each(|observer| observer.queue_event(queue, event, &self.space));
    }
}

/// The queues of one address space, on any number of devices, and the threads that serve them.
///
/// Dropping it abandons what is running.
pub struct Machine {
    pub(crate) shared: Arc<Shared>,
    engine: EngineKind,
    threads: Vec<JoinHandle<()>>,
}

impl Machine {
    /// A machine that runs by itself, on threads that block asynchronous signals.
    pub fn new(space: AddressSpace, options: &Options, host: Arc<dyn Host>) -> Result<Self, Error> {
        Self::with_threads_from(0, space, options, host)
    }

    /// A machine whose first worker is whoever calls [`step`](Self::step). The others sleep until
    /// there is work to share, so a small kernel costs no wake-up and an idle machine no polling.
    pub fn assisted(
        space: AddressSpace,
        options: &Options,
        host: Arc<dyn Host>,
    ) -> Result<Self, Error> {
        Self::with_threads_from(1, space, options, host)
    }

    fn with_threads_from(
        first: usize,
        space: AddressSpace,
        options: &Options,
        host: Arc<dyn Host>,
    ) -> Result<Self, Error> {
        let threads = options.threads.or(thread::available_parallelism().ok());
        let threads = threads.filter(|_| options.schedule.is_none()).map_or(1, usize::from);
        if threads > MAX_THREADS {
            return Err(Error::Threads(threads));
        }
        let mut machine = Self::build(space, options, host, threads)?;
        for index in first..threads {
            machine.threads.push(workers::spawn(machine.shared.clone(), index)?);
        }
        Ok(machine)
    }

    /// A machine with no threads, which moves only in [`step`](Self::step).
    pub fn stepped(
        space: AddressSpace,
        options: &Options,
        host: Arc<dyn Host>,
    ) -> Result<Self, Error> {
        Self::build(space, options, host, 0)
    }

    fn build(
        space: AddressSpace,
        options: &Options,
        host: Arc<dyn Host>,
        threads: usize,
    ) -> Result<Self, Error> {
        let instruments = options.observers.iter().map(|it| it.clone() as _).collect();
        let engine = Arc::new(Engine::new(options.engine)?.with_instruments(instruments));
        let executor = |_| Mutex::new(Executor::new(engine.clone(), &space));
        let shared = Shared {
            executors: (0..threads.max(1)).map(executor).collect(),
            space,
            host,
            observers: options.observers.clone(),
            schedule: options.schedule,
            precision: options.precision,
            exact_matrices: options.exact_matrices,
            specialises: engine.kind() != EngineKind::Interpreter
                && options.precision == Precision::Live,
            specialise_after: options
                .specialise_after
                .or_else(|| std::env::var("WAVESMITH_SPECIALISE_AFTER").ok()?.parse().ok()),
            statistics: options.statistics,
            threads,
            queues: Queues::default(),
            images: Images::default(),
            debug_infos: DebugInfos::default(),
            sleep: Sleep::default(),
            inspectors: 0.into(),
            stopping: false.into(),
        };
        Ok(Self { shared: Arc::new(shared), engine: engine.kind(), threads: Vec::new() })
    }

    /// The address space of its queues and kernels.
    pub fn space(&self) -> &AddressSpace {
        &self.shared.space
    }

    /// The engine that runs the code; never [`EngineKind::Auto`].
    pub fn engine(&self) -> EngineKind {
        self.engine
    }

    /// Lets reports give source lines for a code object, wherever it is or will be loaded.
    pub fn add_debug_info(&self, info: DebugInfo) {
        self.shared.debug_infos.add(info);
    }

    /// Starts serving a queue, whose kernels run as on `device`.
    pub fn create_queue(
        &self,
        device: &Device,
        descriptor: QueueDescriptor,
    ) -> Result<QueueId, Error> {
        let id = QueueId(self.shared.queues.last_id.fetch_add(1, Relaxed) + 1);
        self.add_queue(id, device, descriptor).map(|_| id)
    }

    pub(crate) fn add_queue(
        &self,
        id: QueueId,
        device: &Device,
        descriptor: QueueDescriptor,
    ) -> Result<Arc<Queue>, Error> {
        let queue = Arc::new(Queue::new(id, device, descriptor, self.space())?);
        self.shared.queues.last_id.fetch_max(id.0, Relaxed);
        self.shared.queues.edit(|list| list.push(queue.clone()));
        self.wake();
        Ok(queue)
    }

    /// Stops serving a queue, and abandons its dispatch. Its ring can be freed afterwards.
    pub fn destroy_queue(&self, id: QueueId) -> Result<(), Error> {
        self.shared.queues.get(id)?.stop();
        self.shared.queues.edit(|list| list.retain(|queue| queue.id != id));
        Ok(())
    }

    /// Suspends or resumes a queue. A packet that has started still completes.
    pub fn set_queue_enabled(&self, id: QueueId, enabled: bool) -> Result<(), Error> {
        self.shared.queues.get(id)?.set_enabled(enabled);
        self.wake();
        Ok(())
    }

    /// Has the queues looked at now rather than within a millisecond. Cheap if a worker is awake.
    pub fn wake(&self) {
        if self.shared.threads > 0 {
            self.shared.sleep.nudge(self.shared.threads);
        }
    }

    /// Whether it has a worker that moves only in [`step`](Self::step).
    pub(crate) fn needs_steps(&self) -> bool {
        self.threads.len() < self.shared.executors.len()
    }

    /// How many workgroups of a queue's present dispatch have been handed to workers.
    pub fn workgroups_under_way(&self, id: QueueId) -> u64 {
        let dispatch = self.shared.queues.get(id).ok().and_then(|queue| queue.activity().dispatch);
        dispatch.map_or(0, |dispatch| dispatch.grid.workgroups() - dispatch.unclaimed())
    }

    /// Does one round of work on this thread, and says whether there was any.
    ///
    /// Under [`Precision::Step`], a round is one instruction of each wave that can run.
    pub fn step(&self) -> bool {
        let mut executor = lock(&self.shared.executors[0]);
        workers::with_default_floats(|| {
            let moved = executor.poll(&self.shared);
            executor.run(&self.shared) != Activity::None || moved
        })
    }

    /// Pauses the workers while `inspect` runs.
    pub(crate) fn paused<T>(&self, inspect: impl FnOnce(&mut [MutexGuard<Executor>]) -> T) -> T {
        struct Request<'a>(&'a AtomicUsize);
        impl Drop for Request<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, SeqCst);
            }
        }
        self.shared.inspectors.fetch_add(1, SeqCst);
        let _request = Request(&self.shared.inspectors);
        let mut executors: Vec<_> = self.shared.executors.iter().map(lock).collect();
        // Then every workgroup in mid-run is in some job.
        executors.iter_mut().flat_map(|executor| &mut executor.jobs).for_each(Job::adopt);
        inspect(&mut executors)
    }

    /// Runs `action` while no queue or wave moves. Afterwards they all see the latest mappings.
    pub fn while_paused<T>(&self, action: impl FnOnce() -> T) -> T {
        self.paused(|_| action())
    }

    /// Pauses the machine, and lets `visit` read or change each workgroup that is in mid-run.
    pub fn for_each_workgroup(&self, mut visit: impl FnMut(WorkgroupId, &mut Workgroup)) {
        self.paused(|executors| {
            for job in executors.iter_mut().flat_map(|executor| &mut executor.jobs) {
                for resident in &mut job.suspended {
                    visit(job.dispatch.workgroup_id(&resident.place), &mut resident.workgroup);
                }
            }
        })
    }

    /// Says what each busy queue is doing, and where its waves are. Not for [`Host`] callbacks.
    pub fn waves(&self) -> WaveReport {
        self.paused(|executors| WaveReport::new(&self.shared, executors))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        for queue in self.shared.queues.all() {
            queue.stop();
        }
        self.shared.sleep.nudge_all();
        for thread in self.threads.drain(..) {
            // A worker has reported its own panic.
            let _ = thread.join();
        }
    }
}
