//! This process's driver, which starts when the program first opens a device.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use rustix::io::Errno;
use wavesmith_driver::{Driver, Error, Node, Request};
use wavesmith_machine::{Options, Precision, Schedule};
use wavesmith_observe::Observers;
use wavesmith_observe::check::Checker;

use crate::listener::Listener;
use crate::report::Report;
use crate::session::{self, Config};
use crate::{code_check, report};

/// It is never dropped: runtimes go on calling it from their own exit handlers.
static DRIVER: OnceLock<Driver> = OnceLock::new();
static OBSERVERS: OnceLock<Observers> = OnceLock::new();
/// The workers do not survive a fork, and a lock may have been held across it.
static FORKED: AtomicBool = AtomicBool::new(false);

/// The driver, if its workers are in this process.
pub fn driver() -> Option<&'static Driver> {
    DRIVER.get().filter(|_| !FORKED.load(Ordering::Relaxed))
}

/// The driver's observers.
pub fn observers() -> Option<&'static Observers> {
    OBSERVERS.get().filter(|_| !FORKED.load(Ordering::Relaxed))
}

/// The driver's checker, under `--check`.
pub fn checker() -> Option<&'static Checker> {
    observers()?.checker.as_deref()
}

pub fn open(node: Node, close_on_exec: bool) -> Result<OwnedFd, Errno> {
    let config =
        session::config().filter(|_| !FORKED.load(Ordering::Relaxed)).ok_or(Errno::NODEV)?;
    let start = || {
        start(config).unwrap_or_else(|error| report::fail(format!("cannot start the GPU: {error}")))
    };
    DRIVER.get_or_init(start).open(node, close_on_exec)
}

/// `None` means that the descriptor is not one of our devices.
pub fn ioctl(file: BorrowedFd, request: Request, argument: u64) -> Option<Result<(), Errno>> {
    let node = DRIVER.get().filter(|_| request.is_for_gpus())?.node_of(file)?;
    let Some(driver) = driver() else { return Some(Err(Errno::NODEV)) };
    Some(driver.ioctl(node, request, argument).map_err(|error| {
        if let Error::Unmodelled(_) | Error::Queue(_) = error {
            report::warn(format!("{request} failed: {error}"));
        }
        error.errno()
    }))
}

fn start(config: &'static Config) -> Result<Driver, Box<dyn std::error::Error>> {
    extern "C" fn note_fork() {
        FORKED.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
    let gpus = config.gpus_here();
    code_check::check_runtime(&gpus);
    if config.may_time_out {
        report::answer_with(|| DRIVER.wait().machine().waves().to_string())?;
    }
    let statistics = config.statistics || config.require_dispatch || config.show_dispatches;
    let send = |record| Report::Observed(record).send();
    let options = Options {
        threads: config.threads,
        schedule: config.schedule_seed.map(Schedule::new),
        engine: config.engine,
        exact_matrices: config.exact_matrices,
        statistics,
        precision: if config.lockstep { Precision::Step } else { Precision::default() },
        observers: OBSERVERS.get_or_init(|| Observers::new(&config.observe, Arc::new(send))).all(),
        ..Options::default()
    };
    let driver = Driver::new(gpus, &options, Arc::new(Listener::new(config)))?;
    // A process of another user may not write there, and loses nothing by it.
    _ = session::topology().map(|folder| driver.publish_usage(&folder));
    Ok(driver)
}
