//! The driver of one process.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::io::Errno;
use wavesmith_isa::Target;
use wavesmith_machine::{DispatchStats, Fault, Host, Machine, Options};

use crate::events::Events;
use crate::huge_pages::StandIns;
use crate::ioctl::{Call, Error, INVALID, Request, UserMemory};
use crate::memory::{Memory, address_space};
use crate::pages::{DeviceFile, PAGE};
use crate::queues::Queues;
use crate::svm::Svm;
use crate::usage::Usage;
use crate::{Gpus, drm, kfd, lock};

/// A device that a program can open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    /// `/dev/kfd`.
    Kfd,
    /// `/dev/dri/renderD` with this minor number.
    Render(u32),
}

/// What the kernel's driver keeps for one process, and the machine that serves its queues.
pub struct Driver {
    pub(crate) gpus: Gpus,
    pub(crate) file: DeviceFile,
    pub(crate) machine: Machine,
    pub(crate) events: Arc<Events>,
    pub(crate) memory: Mutex<Memory>,
    pub(crate) queues: Mutex<Queues>,
    pub(crate) stand_ins: StandIns,
    pub(crate) svm: Svm,
    pub(crate) user: UserMemory,
}

impl Driver {
    /// Starts a machine. Its interrupts become KFD events, and `host` hears of everything else.
    pub fn new(
        gpus: Gpus,
        options: &Options,
        host: Arc<dyn Host>,
    ) -> Result<Self, wavesmith_machine::Error> {
        let file = DeviceFile::new().map_err(io::Error::from)?;
        let (space, events) = (address_space(&gpus), Arc::<Events>::default());
        let host = Arc::new(Interrupts { events: events.clone(), host });
        Ok(Self {
            machine: Machine::new(space.clone(), options, host)?,
            memory: Memory::new(space.clone(), &gpus).into(),
            queues: Queues::new(&file, &gpus).map_err(io::Error::from)?.into(),
            stand_ins: StandIns::default(),
            svm: Svm::new(space, &gpus),
            user: UserMemory::default(),
            gpus,
            file,
            events,
        })
    }

    /// Lists this process and its memory in the topology below `root`, for [`Gpus::total_usage`].
    pub fn publish_usage(&self, root: &Path) -> io::Result<()> {
        lock(&self.memory).usage = Some(Usage::new(&self.gpus, root)?);
        Ok(())
    }

    /// The machine that serves the queues.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// A descriptor on which `mmap` takes the offsets that ioctls return.
    pub fn open(&self, node: Node, close_on_exec: bool) -> Result<OwnedFd, Errno> {
        let label = match node {
            Node::Kfd => 0,
            Node::Render(minor) => minor.into(),
        };
        self.file.open(label, close_on_exec)
    }

    /// The device that a descriptor from [`Self::open`], or a duplicate of one, stands for.
    pub fn node_of(&self, file: BorrowedFd) -> Option<Node> {
        self.file
            .label(file)
            .map(|label| if label == 0 { Node::Kfd } else { Node::Render(label as u32) })
    }

    /// Performs an ioctl, whose argument is an address in this process.
    pub fn ioctl(&self, node: Node, request: Request, argument: u64) -> Result<(), Error> {
        let call = Call { request, argument, user: &self.user };
        match (node, request.family()) {
            (Node::Kfd, Request::KFD) => kfd::ioctl(self, &call),
            (Node::Render(minor), Request::DRM) => {
                drm::ioctl(self, self.gpus.with_render_minor(minor).ok_or(INVALID)?, &call)
            }
            _ => Err(Errno::NOTTY.into()),
        }
    }

    /// Says that the program is about to unmap this range, which GPUs may be using. Unless they
    /// are, this and the next two neither allocate nor wait for a thread that does.
    pub fn host_unmapped(&self, address: u64, bytes: u64) {
        if let Some(range) = whole_pages(address, bytes) {
            self.withdraw_buffers(&range, true);
            self.svm.forget(range);
        }
    }

    /// Says that the program is about to map something over this range, which may yet fail.
    pub fn host_may_replace(&self, address: u64, bytes: u64) {
        if let Some(range) = whole_pages(address, bytes) {
            self.withdraw_buffers(&range, false);
        }
    }

    /// Says that it did not fail.
    pub fn host_replaced(&self, address: u64, bytes: u64) {
        if let Some(range) = whole_pages(address, bytes) {
            self.svm.forget(range);
        }
    }

    /// Makes every wait for events that is in progress fail, as closing the device would.
    pub fn fail_waits(&self) {
        self.events.fail_waits();
    }
}

/// The range that the kernel takes a mapping call to mean, unless it refuses it.
fn whole_pages(address: u64, bytes: u64) -> Option<std::ops::Range<u64>> {
    let end = address.checked_add(bytes.checked_next_multiple_of(PAGE)?)?;
    (end > address && address.is_multiple_of(PAGE)).then_some(address..end)
}

struct Interrupts {
    events: Arc<Events>,
    host: Arc<dyn Host>,
}

impl Host for Interrupts {
    fn interrupt(&self, event: u32) {
        self.events.interrupt(event);
    }

    fn signalled(&self, value_address: u64) {
        self.host.signalled(value_address);
    }

    fn fault(&self, fault: &Fault) {
        self.host.fault(fault);
    }

    fn dispatch_finished(&self, stats: DispatchStats) {
        self.host.dispatch_finished(stats);
    }

    fn is_built_in(&self, kernel: &str) -> bool {
        self.host.is_built_in(kernel)
    }

    fn code_target(&self, descriptor: u64) -> Option<Target> {
        self.host.code_target(descriptor)
    }
}
