//! Running one kernel at a time, and waiting for it.

use std::ops::ControlFlow;
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use super::{Error, Runtime, Stream};
use crate::machine::lock;
use crate::packet::{Command, Launch, Packet};
use crate::workers::sleep::{POLL_INTERVAL, SPIN_NANOS};
use crate::{FaultKind, signal};

/// How often the caller of a long kernel hears of it.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

impl Runtime {
    /// The stream that [`run`](Self::run) uses, and its completion signal.
    pub(super) fn own_stream(&mut self) -> Result<(Stream, u64), Error> {
        let own = match self.own {
            Some(own) => own,
            None => (self.create_stream()?, self.create_signal(0)?),
        };
        Ok(*self.own.insert(own))
    }

    /// Runs a kernel to its end, or until `deadline`. After an error it no longer touches memory,
    /// and another can run.
    pub fn run(&mut self, launch: &Launch, deadline: Option<Instant>) -> Result<(), Error> {
        self.run_watched(launch, deadline, |_| ControlFlow::Continue(()))
    }

    /// Like [`run`](Self::run). Many times a second, `watch` is told how many workgroups have been
    /// started, and may stop the kernel.
    pub fn run_watched(
        &mut self,
        launch: &Launch,
        deadline: Option<Instant>,
        mut watch: impl FnMut(u64) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let (stream, completion) = self.own_stream()?;
        self.space().store_u64(completion + signal::VALUE, 1)?;
        stream
            .submit(&self.machine, &Packet { command: Command::Dispatch(*launch), completion })?;
        let error = loop {
            let pause = Instant::now() + WATCH_INTERVAL;
            let last = deadline.filter(|&deadline| deadline <= pause);
            match self.is_signalled_by(completion, last.or(Some(pause))) {
                Ok(true) => return Ok(()),
                Ok(false) if last.is_some() => break Error::Timeout(self.machine.waves()),
                Ok(false) if watch(self.machine.workgroups_under_way(stream.id())).is_break() => {
                    break Error::Interrupted;
                }
                Ok(false) => {}
                Err(error) => break error,
            }
        };
        self.machine.destroy_queue(stream.id())?;
        // Other workers may be in the middle of a turn. One that has panicked is gone for good.
        self.machine.while_paused(|| {
            lock(&self.listener.log).fault.take_if(|it| !matches!(it.kind, FaultKind::Internal))
        });
        self.own = Some((Stream::new(&self.machine, &self.device, stream.address)?, completion));
        Err(error)
    }

    /// Waits until a packet brings `signal` to 0, any queue faults, or `deadline` passes.
    pub fn wait(&self, signal: u64, deadline: Option<Instant>) -> Result<(), Error> {
        let is_signalled = self.is_signalled_by(signal, deadline)?;
        is_signalled.then_some(()).ok_or_else(|| Error::Timeout(self.machine.waves()))
    }

    fn is_signalled_by(&self, signal: u64, deadline: Option<Instant>) -> Result<bool, Error> {
        self.machine.await_signal(signal);
        let mut last_work = Instant::now();
        loop {
            let (log, now) = (lock(&self.listener.log), Instant::now());
            let left = deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(now));
            if let Some(fault) = &log.fault {
                return Err(fault.clone().into());
            } else if self.space().load_u64(signal.wrapping_add(signal::VALUE))? == 0 {
                return Ok(true);
            } else if left.is_zero() {
                return Ok(false);
            }
            let needs_steps = self.machine.needs_steps();
            if needs_steps && now - last_work < Duration::from_nanos(SPIN_NANOS) {
                drop(log);
            } else {
                let longest = if needs_steps { left.min(POLL_INTERVAL) } else { left };
                let woken = self.listener.news.wait_timeout(log, longest);
                drop(woken.unwrap_or_else(PoisonError::into_inner));
            }
            if needs_steps && self.machine.step() {
                last_work = Instant::now();
            }
        }
    }
}
