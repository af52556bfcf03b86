//! What a process tells its supervisor, as one line of JSON each.
//!
//! The supervisor does the printing, so that a message is seen even if the process's own streams
//! are redirected. All that it sends is one byte, which asks where the waves are.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{LazyLock, Mutex};

use rustix::net::SendFlags;
use serde::{Deserialize, Serialize};
use wavesmith_machine::DispatchStats;

use crate::{hooks, lock, session};

/// One message to the supervisor.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Something is wrong, but the process goes on.
    Warning(String),
    /// The process is being stopped, and the run has failed.
    Failure(String),
    /// A kernel has finished.
    Dispatch(DispatchStats),
    /// A kernel has finished that is not one of those that the runtime copies and fills with.
    UsedGpu,
    /// An observer has something to tell.
    Observed(wavesmith_observe::Record),
    /// The answer to the supervisor's question.
    Waves(String),
}

static SUPERVISOR: LazyLock<Option<Mutex<UnixStream>>> =
    LazyLock::new(|| session::connect().map(Mutex::new));

impl Report {
    pub(crate) fn send(&self) {
        if let (None, Self::Warning(text) | Self::Failure(text)) = (self.deliver(), self) {
            // This process has outlived its supervisor.
            _ = writeln!(std::io::stderr(), "wavesmith: {text}");
        }
    }

    fn deliver(&self) -> Option<()> {
        let mut line = serde_json::to_vec(self).ok()?;
        line.push(b'\n');
        let (socket, mut rest) = (lock(SUPERVISOR.as_ref()?), &line[..]);
        while !rest.is_empty() {
            let send = || rustix::net::send(&*socket, rest, SendFlags::NOSIGNAL);
            rest = &rest[rustix::io::retry_on_intr(send).ok()?..];
        }
        Some(())
    }
}

pub(crate) fn warn(text: String) {
    Report::Warning(text).send();
}

/// Stops this process with status 1. Its exit handlers would wait for the GPU, so none is run.
pub(crate) fn fail(text: String) -> ! {
    hooks::flush_standard_output();
    Report::Failure(text).send();
    // SAFETY: ending the process has no preconditions.
    unsafe { libc::_exit(1) }
}

/// Starts a thread that answers the supervisor's question, should it come.
pub(crate) fn answer_with(waves: impl FnOnce() -> String + Send + 'static) -> std::io::Result<()> {
    let Some(supervisor) = &*SUPERVISOR else { return Ok(()) };
    let mut socket = lock(supervisor).try_clone()?;
    let answer = move || {
        if socket.read_exact(&mut [0]).is_ok() {
            hooks::flush_standard_output();
            Report::Waves(waves()).send();
        }
    };
    let thread = std::thread::Builder::new().name("wavesmith-watch".into());
    wavesmith_machine::with_signals_blocked(|| thread.spawn(answer)).map(drop)
}
