//! Where idle workers wait.
//!
//! A doorbell is a plain store, so somebody has to look. Whoever is awake does; the last thread to
//! fall asleep sets an alarm, and the others sleep until there is work to share.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::machine::lock;
use crate::now;

/// How long a worker polls after its last work, so that a run of launches needs no wake-ups.
pub const SPIN_NANOS: u64 = 200_000;
pub const POLL_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct Sleep {
    /// Threads that have nothing to do and are still polling.
    spinners: AtomicUsize,
    sleepers: AtomicUsize,
    /// Counts requests to look at the queues, so that none is lost on the way to sleep.
    nudges: AtomicU64,
    bed: Mutex<()>,
    alarm: Condvar,
}

/// Counts its thread as one that polls.
pub(crate) struct Spinner<'a> {
    sleep: &'a Sleep,
    until: u64,
}

impl Spinner<'_> {
    pub fn is_tired(&self) -> bool {
        now() >= self.until
    }
}

impl Drop for Spinner<'_> {
    fn drop(&mut self) {
        self.sleep.spinners.fetch_sub(1, Relaxed);
    }
}

impl Sleep {
    pub fn spin(&self) -> Spinner<'_> {
        self.spinners.fetch_add(1, Relaxed);
        Spinner { sleep: self, until: now() + SPIN_NANOS }
    }

    pub fn has_spinner(&self) -> bool {
        self.spinners.load(Relaxed) > 0
    }

    pub fn nudges(&self) -> u64 {
        self.nudges.load(SeqCst)
    }

    /// Sleeps, unless there has been a nudge since `nudges` was read.
    pub fn sleep(&self, nudges: u64, threads: usize, has_queues: bool) {
        let bed = lock(&self.bed);
        let is_last = self.sleepers.fetch_add(1, SeqCst) + 1 == threads;
        let _bed = if self.nudges() != nudges {
            bed
        } else if is_last && has_queues {
            self.alarm.wait_timeout(bed, POLL_INTERVAL).unwrap_or_else(|e| e.into_inner()).0
        } else {
            self.alarm.wait(bed).unwrap_or_else(|error| error.into_inner())
        };
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Makes sure that some thread looks at the queues.
    pub fn nudge(&self, threads: usize) {
        self.nudges.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) == threads {
            drop(lock(&self.bed));
            self.alarm.notify_one();
        }
    }

    /// Makes every thread look up.
    pub fn nudge_all(&self) {
        self.nudges.fetch_add(1, SeqCst);
        drop(lock(&self.bed));
        self.alarm.notify_all();
    }

    /// Wakes up to `count` threads. One that is just falling asleep is missed, so callers repeat
    /// this for as long as they have work to share.
    pub fn rouse(&self, count: u64) {
        match self.sleepers.load(Relaxed) as u64 {
            0 => {}
            sleepers if sleepers <= count => self.alarm.notify_all(),
            _ => (0..count).for_each(|_| self.alarm.notify_one()),
        }
    }

    pub fn has_idle(&self) -> bool {
        self.has_spinner() || self.sleepers.load(Relaxed) > 0
    }

    /// Gets an idle thread to look at the queues. False if there is none.
    pub fn rouse_idle(&self) -> bool {
        self.has_spinner() || {
            self.rouse(1);
            self.sleepers.load(Relaxed) > 0
        }
    }
}
