//! The worker threads.

mod executor;
mod job;
pub mod sleep;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem, ptr};

pub(crate) use executor::{Activity, Executor};
pub(crate) use job::Job;
pub(crate) use sleep::Sleep;

use crate::machine::{Shared, lock};
use crate::{Fault, FaultKind, QueueId};

const STACK_BYTES: usize = 8 << 20;

/// Starts the thread of executor `index`, with the program's signals blocked from the outset.
pub(crate) fn spawn(shared: Arc<Shared>, index: usize) -> io::Result<JoinHandle<()>> {
    let builder = thread::Builder::new().name(format!("wavesmith-{index}")).stack_size(STACK_BYTES);
    with_signals_blocked(|| {
        builder.spawn(move || {
            let work = || with_default_floats(|| work(&shared, &shared.executors[index]));
            if catch_unwind(AssertUnwindSafe(work)).is_err() {
                // The host would otherwise wait for ever.
                shared.host.fault(&Fault { queue: QueueId(0), kind: FaultKind::Internal });
            }
        })
    })
}

/// Runs `body` with asynchronous signals blocked, as they will be in any thread that it starts.
pub fn with_signals_blocked<T>(body: impl FnOnce() -> T) -> T {
    const SYNCHRONOUS: [i32; 6] =
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];
    // SAFETY: the sets are plain data, and only this thread's mask changes, for a moment.
    unsafe {
        let (mut blocked, mut old) = mem::zeroed();
        libc::sigfillset(&mut blocked);
        for signal in SYNCHRONOUS {
            libc::sigdelset(&mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut old);
        let result = body();
        libc::pthread_sigmask(libc::SIG_SETMASK, &old, ptr::null_mut());
        result
    }
}

/// Runs `body` with the default MXCSR, since a program built with fast math changes its threads'.
pub(crate) fn with_default_floats<T>(body: impl FnOnce() -> T) -> T {
    let (default, mut old) = (0x1f80u32, 0u32);
    // SAFETY: the default is what Rust code assumes, and the caller gets its own value back.
    unsafe {
        std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &default);
        let result = body();
        std::arch::asm!("ldmxcsr [{}]", in(reg) &old);
        result
    }
}

fn work(shared: &Shared, executor: &Mutex<Executor>) {
    let sleep = &shared.sleep;
    let mut last_work = Activity::None;
    let mut spinner = None;
    loop {
        let nudges = sleep.nudges();
        if shared.stopping.load(Relaxed) {
            return;
        }
        if shared.inspectors.load(Relaxed) > 0 {
            thread::sleep(Duration::from_micros(50));
            continue;
        }
        let mut executor = lock(executor);
        let moved = executor.poll(shared);
        if moved || !executor.jobs.is_empty() {
            spinner = None;
            let activity = executor.run(shared);
            drop(executor);
            if activity == Activity::Waited {
                // What the waves wait for may need this core.
                thread::yield_now();
            }
            last_work = activity.max(Activity::Worked);
            continue;
        }
        // One thread is enough to watch for small kernels, and the host needs a core too.
        match mem::replace(&mut last_work, Activity::None) {
            Activity::Shared => spinner = Some(sleep.spin()),
            Activity::Worked if !sleep.has_spinner() => spinner = Some(sleep.spin()),
            _ => {}
        }
        spinner.take_if(|spinner| spinner.is_tired());
        if spinner.is_some() {
            drop(executor);
            thread::yield_now();
        } else {
            executor.release();
            let has_queues = executor.has_queues();
            drop(executor);
            sleep.sleep(nudges, shared.threads, has_queues);
        }
    }
}
