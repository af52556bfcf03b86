//! Watching over the program, and hearing from each process under it that uses the GPU.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Pid;
use wavesmith_machine::DispatchStats;
use wavesmith_preload::report::Report;

use super::process::{self, Signals};
use crate::observed::Collector;
use crate::terminal::say;

/// How long the processes have to say where their waves are.
const ANSWER_TIME: Duration = Duration::from_secs(3);

/// How a run went.
#[derive(Default)]
pub struct Outcome {
    pub status: ExitStatus,
    /// Whether a fault or a time-out was reported, whatever the status.
    pub failed: bool,
    pub used_gpu: bool,
    pub dispatches: Vec<DispatchStats>,
}

struct Connection {
    socket: BufReader<UnixStream>,
    partial_line: Vec<u8>,
    owes_answer: bool,
}

pub struct Supervisor<'a> {
    collector: &'a mut Collector,
    listener: UnixListener,
    signals: Signals,
    program: Pid,
    /// A child of ours that is not the program's.
    cleaner: Pid,
    connections: Vec<Connection>,
    warnings: HashSet<String>,
    outcome: Outcome,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        listener: UnixListener,
        signals: Signals,
        program: Pid,
        cleaner: Pid,
        collector: &'a mut Collector,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let (connections, warnings, outcome) = Default::default();
        Ok(Self { collector, listener, signals, program, cleaner, connections, warnings, outcome })
    }

    pub fn run(mut self, timeout: Option<Duration>) -> io::Result<Outcome> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        while self.wait_for_news(deadline)? {
            let status = process::reap(self.program)?;
            // Reading after reaping leaves nothing unread that the program sent.
            self.read_reports()?;
            if let Some(status) = status {
                return Ok(Outcome { status, ..self.outcome });
            }
        }
        say(&format!("timed out after {} s", timeout.unwrap_or_default().as_secs_f64()));
        self.ask_where_the_waves_are()?;
        process::kill_descendants(self.program, self.cleaner);
        Ok(Outcome { failed: true, ..self.outcome })
    }

    fn ask_where_the_waves_are(&mut self) -> io::Result<()> {
        self.read_reports()?;
        if self.connections.is_empty() {
            say("no process has the GPU open");
        }
        for connection in &mut self.connections {
            connection.owes_answer = connection.socket.get_mut().write_all(&[0]).is_ok();
        }
        let deadline = Some(Instant::now() + ANSWER_TIME);
        while self.connections.iter().any(|connection| connection.owes_answer)
            && self.wait_for_news(deadline)?
        {
            self.read_reports()?;
        }
        Ok(())
    }

    /// Sleeps until something happens, and forwards signals. False means that time is up.
    fn wait_for_news(&mut self, deadline: Option<Instant>) -> io::Result<bool> {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return Ok(false);
        }
        let sockets = self.connections.iter().map(|connection| connection.socket.get_ref().as_fd());
        let files = sockets.chain([self.listener.as_fd(), self.signals.as_fd()]);
        let mut files: Vec<_> =
            files.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN)).collect();
        let left = left.and_then(|left| left.try_into().ok());
        rustix::io::retry_on_intr(|| poll(&mut files, left.as_ref()))?;
        self.signals.forward_to(self.program);
        Ok(true)
    }

    fn read_reports(&mut self) -> io::Result<()> {
        while let Ok((socket, _)) = self.listener.accept() {
            socket.set_nonblocking(true)?;
            let socket = BufReader::new(socket);
            self.connections.push(Connection {
                socket,
                partial_line: Vec::new(),
                owes_answer: false,
            });
        }
        let mut reports = Vec::new();
        self.connections.retain_mut(|connection| connection.read_into(&mut reports));
        for report in reports {
            match report {
                Report::Dispatch(stats) => self.outcome.dispatches.push(stats),
                Report::Observed(record) => self.collector.add(record),
                Report::UsedGpu => self.outcome.used_gpu = true,
                Report::Waves(text) => say(&text),
                Report::Failure(text) => {
                    say(&text);
                    self.outcome.failed = true;
                }
                Report::Warning(text) => {
                    if self.warnings.insert(text.clone()) {
                        say(&format!("warning: {text}"));
                    }
                }
            }
        }
        Ok(())
    }
}

impl Connection {
    /// Takes the reports that have arrived whole, and returns whether more may come.
    fn read_into(&mut self, reports: &mut Vec<Report>) -> bool {
        loop {
            match self.socket.read_until(b'\n', &mut self.partial_line) {
                Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
                // A process that is killed may leave half a line.
                Ok(_) if !self.partial_line.ends_with(b"\n") => return false,
                Ok(_) => {
                    let report = serde_json::from_slice(&std::mem::take(&mut self.partial_line))
                        .unwrap_or_else(|error| {
                            Report::Failure(format!("a process sent a garbled report: {error}"))
                        });
                    self.owes_answer &= !matches!(report, Report::Waves(_));
                    reports.push(report);
                }
            }
        }
    }
}
