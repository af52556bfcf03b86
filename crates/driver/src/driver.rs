//! The driver of one process, from the moment that it first opens a device.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rustix::io::Errno;
use wavesmith_machine::{Machine, Options};

use crate::events::Events;
use crate::ioctl::{Call, Error, Request, UserMemory};
use crate::listener::Listener;
use crate::memory::{Memory, address_space};
use crate::pages::DeviceFile;
use crate::queues::Queues;
use crate::session::{self, Config};
use crate::{code_check, drm, kfd, report};

/// It is never dropped: runtimes go on calling it from their own exit handlers.
static DRIVER: OnceLock<Driver> = OnceLock::new();
/// The workers do not survive a fork, and a lock may have been held across it.
static FORKED: AtomicBool = AtomicBool::new(false);

/// A device that a program can open.
#[derive(Clone, Copy)]
pub enum Node {
    Kfd,
    Render { minor: u32 },
}

pub struct Driver {
    pub config: &'static Config,
    pub file: DeviceFile,
    pub machine: Machine,
    pub events: Arc<Events>,
    pub memory: Mutex<Memory>,
    pub queues: Mutex<Queues>,
    user: UserMemory,
}

impl Driver {
    /// The driver, if this process or one that it was forked from has opened a device.
    pub fn started() -> Option<&'static Self> {
        DRIVER.get()
    }

    /// The driver, if its workers are in this process.
    pub fn running() -> Option<&'static Self> {
        refuse_after_fork().ok().and(DRIVER.get())
    }

    pub fn open(node: Node, close_on_exec: bool) -> Result<OwnedFd, Errno> {
        refuse_after_fork()?;
        let config = session::config().ok_or(Errno::NODEV)?;
        let driver = DRIVER.get_or_init(|| {
            Self::start(config)
                .unwrap_or_else(|error| report::fail(format!("cannot start the GPU: {error}")))
        });
        let label = match node {
            Node::Kfd => 0,
            Node::Render { minor } => Config::gpu_id(minor - config.first_render_minor),
        };
        driver.file.open(label.into(), close_on_exec)
    }

    fn start(config: &'static Config) -> Result<Self, Box<dyn std::error::Error>> {
        extern "C" fn note_fork() {
            FORKED.store(true, Ordering::Relaxed);
        }
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
        code_check::check_runtime(config);

        let (file, space, events) = (DeviceFile::new()?, address_space(config), Arc::default());
        let statistics = config.statistics || config.require_dispatch;
        let options = Options {
            threads: config.threads,
            engine: config.engine,
            statistics,
            ..Options::default()
        };
        let listener = Listener::new(config, Arc::clone(&events));
        let machine = Machine::new(space.clone(), &options, Arc::new(listener))?;
        if config.may_time_out {
            report::answer_with(|| DRIVER.wait().machine.waves().to_string())?;
        }
        let (memory, queues) =
            (Memory::new(space, config).into(), Queues::new(&file, config)?.into());
        Ok(Self { config, file, machine, events, memory, queues, user: UserMemory::default() })
    }

    pub fn ioctl(&self, file: BorrowedFd, request: Request, argument: u64) -> Result<(), Errno> {
        refuse_after_fork()?;
        let call = Call { request, argument, user: &self.user };
        let (device, name, result) = if request.family() == Request::KFD {
            ("KFD", kfd::abi::name(request.number()), kfd::ioctl(self, &call))
        } else {
            let gpu = self.config.gpu_index(DeviceFile::label(file)? as u32).ok_or(Errno::NOTTY)?;
            ("DRM", drm::abi::name(request.number()), drm::ioctl(self, gpu, &call))
        };
        result.map_err(|error| match error {
            Error::Refused(errno) => errno,
            Error::Unmodelled(detail) => {
                let (number, name) = (request.number(), name.unwrap_or("unknown"));
                report::warn(format!(
                    "{device} ioctl {number:#04x} ({name}) failed: {detail} is not modelled"
                ));
                Errno::NOTTY
            }
        })
    }
}

fn refuse_after_fork() -> Result<(), Errno> {
    if FORKED.load(Ordering::Relaxed) { Err(Errno::NODEV) } else { Ok(()) }
}
