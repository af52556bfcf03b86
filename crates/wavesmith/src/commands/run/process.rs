//! Starting the program, passing signals to it, and ending as it did.

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::ptr::null_mut;

use libc::{SIG_DFL, SIGCHLD, c_int, sigset_t};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};

const FORWARDED: [Signal; 8] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
    Signal::ABORT,
];

fn signal_set(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// The signals that concern the program, as a file to poll.
pub struct Signals {
    file: File,
    inherited_mask: sigset_t,
}

impl Signals {
    pub fn take_over() -> io::Result<Self> {
        let set = signal_set(FORWARDED.map(Signal::as_raw).into_iter().chain([SIGCHLD]));
        let mut inherited_mask = signal_set([]);
        // SAFETY: the sets are valid, and the new descriptor has no other owner.
        unsafe {
            // Were it ignored, the kernel would discard the program's exit status.
            libc::signal(SIGCHLD, SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &set, &mut inherited_mask);
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                file => Ok(Self { file: File::from_raw_fd(file), inherited_mask }),
            }
        }
    }

    /// Starts the program, which will not outlive us. Adopting its orphans lets
    /// [`kill_descendants`] find them.
    pub fn spawn(&self, command: &mut Command, adopt_orphans: bool) -> io::Result<Pid> {
        if adopt_orphans {
            process::set_child_subreaper(Some(process::getpid()))?;
        }
        let mask = self.inherited_mask;
        // SAFETY: the closure makes only system calls.
        unsafe {
            command.pre_exec(move || {
                libc::sigprocmask(libc::SIG_SETMASK, &mask, null_mut());
                Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
            });
        }
        Ok(Pid::from_child(&command.spawn()?))
    }

    /// Passes on what has arrived. A terminal signals the whole process group by itself.
    pub fn forward_to(&mut self, program: Pid) {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        while self.file.read_exact(&mut info).is_ok() {
            let field = |offset: usize| {
                i32::from_ne_bytes(*info[offset..].first_chunk().expect("inside the structure"))
            };
            let number = field(std::mem::offset_of!(libc::signalfd_siginfo, ssi_signo));
            let from_terminal = field(std::mem::offset_of!(libc::signalfd_siginfo, ssi_code))
                == libc::SI_KERNEL
                && matches!(number, libc::SIGINT | libc::SIGQUIT);
            if let Some(signal) =
                FORWARDED.into_iter().find(|signal| signal.as_raw() == number && !from_terminal)
            {
                _ = process::kill_process(program, signal);
            }
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// Collects every child that has ended, and returns the program's status if it is among them.
pub fn reap(program: Pid) -> io::Result<Option<ExitStatus>> {
    while let Some((child, status)) = process::wait(WaitOptions::NOHANG)? {
        if child == program {
            return Ok(Some(ExitStatus::from_raw(status.as_raw())));
        }
    }
    Ok(None)
}

/// Kills the program and all that it started. Each death hands us that process's children.
pub fn kill_descendants(program: Pid, spared: Pid) {
    let mut children = vec![program];
    while !children.is_empty() {
        children.retain(|&child| process::kill_process(child, Signal::KILL).is_ok());
        if children.is_empty() {
            return;
        }
        for &child in &children {
            _ = process::waitpid(Some(child), WaitOptions::empty());
        }
        let list = std::fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
        let listed = list.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?));
        children = listed.filter(|&child| child != spared).collect();
    }
}

/// The program's exit code. If a signal killed it, the same one kills us.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // Our core dump would replace the program's.
    _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: these calls only change how this process ends.
    unsafe {
        libc::signal(signal, SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &signal_set([signal]), null_mut());
        libc::raise(signal);
    }
    // A container's first process is immune to its own signals.
    ExitCode::from(128 + signal as u8)
}
