//! A small stand-in for a GPU runtime, for running kernels with no ROCm.
//!
//! ```no_run
//! use wavesmith_machine::runtime::{Config, Runtime, Value};
//! use wavesmith_machine::{Device, Options};
//! use wavesmith_object::CodeObject;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let bytes = std::fs::read("fill.hsaco")?;
//! let object = CodeObject::parse(&bytes)?;
//! let mut runtime = Runtime::new(Device::for_target(object.target()), &Options::default())?;
//! let module = runtime.load(&object)?;
//! let out = runtime.allocate(4096)?;
//! let config = Config::new([4, 1, 1], [256, 1, 1]);
//! let launch = runtime.prepare(&module, "fill", &config, &[Value::pointer(out)])?;
//! runtime.run(&launch, None)?;
//! println!("{}", runtime.space().load_u32(out)?);
//! # Ok(())
//! # }
//! ```

mod arguments;
mod loan;
mod module;
mod parameters;
mod run;
mod stream;

use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};
use std::{io, mem};

pub use arguments::{ArgumentError, MAX_STRUCT_DEPTH, Value};
pub use loan::{Loan, merged};
pub use module::{Config, Module};
pub use parameters::{Class, Parameter, parameters};
pub use stream::Stream;
use wavesmith_isa::Target;
pub use wavesmith_memory::Span;
use wavesmith_memory::{AccessError, AddressSpace};

use crate::machine::lock;
use crate::{Checkpoint, Device, DispatchStats, Fault, Host, Machine, Options, WaveReport, signal};

/// Code objects lie close together, below all else.
const FIRST_CODE_ADDRESS: u64 = 1 << 39;
const CODE_GAP: u64 = 64 << 10;
const FIRST_ADDRESS: u64 = 1 << 40;
/// Where Linux starts to put programs, and so a driver its memory.
const END_ADDRESS: u64 = 0x5500 << 32;
/// Allocations lie this far apart, so that no 32-bit index of dwords gets from one into another.
const GAP: u64 = 16 << 30;
const PAGE: u64 = 4096;

/// Why a [`Runtime`] could not do as asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The machine refused.
    #[error(transparent)]
    Machine(#[from] crate::Error),
    /// The code object is unusable.
    #[error(transparent)]
    Object(#[from] wavesmith_object::Error),
    /// Guest memory is out of reach.
    #[error(transparent)]
    Access(#[from] AccessError),
    /// There is no room for an allocation of this size.
    #[error("cannot allocate {0} bytes: {1}")]
    Memory(u64, io::Error),
    /// The code is for another GPU.
    #[error("code for {code} does not run on {device}")]
    Target {
        /// What the code is for.
        code: Target,
        /// What the device is.
        device: Target,
    },
    /// The module has no kernel of this name.
    #[error("there is no kernel {0:?}")]
    NoKernel(String),
    /// The launch does not suit the kernel.
    #[error(transparent)]
    Arguments(#[from] ArgumentError),
    /// A stream has no room for another packet.
    #[error("the queue is full")]
    QueueFull,
    /// A queue has stopped.
    #[error(transparent)]
    Fault(#[from] Fault),
    /// The time is up.
    #[error("timed out\n{0}")]
    Timeout(WaveReport),
    /// The caller has asked for the kernel to stop.
    #[error("interrupted")]
    Interrupted,
    /// Host memory cannot be lent at its own address.
    #[error("the memory at {0:#x} lies among the addresses that the GPU keeps for itself")]
    Reserved(u64),
}

#[derive(Default)]
struct Log {
    fault: Option<Fault>,
    dispatches: Vec<DispatchStats>,
}

#[derive(Default)]
struct Listener {
    log: Mutex<Log>,
    news: Condvar,
}

impl Host for Listener {
    fn signalled(&self, _value_address: u64) {
        drop(lock(&self.log));
        self.news.notify_all();
    }

    fn fault(&self, fault: &Fault) {
        lock(&self.log).fault.get_or_insert_with(|| fault.clone());
        self.news.notify_all();
    }

    fn dispatch_finished(&self, stats: DispatchStats) {
        lock(&self.log).dispatches.push(stats);
    }
}

/// One device with its memory, code and queues. Every allocation has its exact size, and nothing
/// is mapped near it, so a stray access faults.
pub struct Runtime {
    machine: Machine,
    device: Device,
    listener: Arc<Listener>,
    next_address: u64,
    next_code_address: u64,
    /// Where unloaded modules lay. New ones go there, so that old translations do not pile up.
    vacant_code: Vec<Range<u64>>,
    allocated: u64,
    /// The latest space for kernel arguments, and how much of it is in use.
    kernargs: Range<u64>,
    kernargs_used: u64,
    /// The stream and the signal of [`Runtime::run`].
    own: Option<(Stream, u64)>,
}

impl Runtime {
    /// A runtime whose machine has its own threads.
    pub fn new(device: Device, options: &Options) -> Result<Self, Error> {
        Self::with(device, |host| Machine::new(AddressSpace::default(), options, host))
    }

    /// A runtime whose machine moves only in [`run`](Self::run) and [`wait`](Self::wait), on the
    /// caller's thread and as many others as help. It has the least latency.
    pub fn assisted(device: Device, options: &Options) -> Result<Self, Error> {
        Self::with(device, |host| Machine::assisted(AddressSpace::default(), options, host))
    }

    /// A runtime whose machine moves only in [`Machine::step`] and [`wait`](Self::wait).
    pub fn stepped(device: Device, options: &Options) -> Result<Self, Error> {
        Self::stepped_in(AddressSpace::default(), device, options)
    }

    /// Like [`stepped`](Self::stepped), in a space of the caller's. Allocations start at 2^40.
    pub fn stepped_in(
        space: AddressSpace,
        device: Device,
        options: &Options,
    ) -> Result<Self, Error> {
        Self::with(device, |host| Machine::stepped(space, options, host))
    }

    fn with(
        device: Device,
        machine: impl FnOnce(Arc<dyn Host>) -> Result<Machine, crate::Error>,
    ) -> Result<Self, Error> {
        let listener = Arc::new(Listener::default());
        let machine = machine(listener.clone())?;
        Ok(Self {
            machine,
            device,
            listener,
            next_address: FIRST_ADDRESS,
            next_code_address: FIRST_CODE_ADDRESS,
            vacant_code: Vec::new(),
            allocated: 0,
            kernargs: 0..0,
            kernargs_used: 0,
            own: None,
        })
    }

    /// Makes a new runtime go on from a [`Machine::checkpoint`] of another.
    pub fn restore(&mut self, checkpoint: &Checkpoint) -> Result<(), Error> {
        self.machine.restore(checkpoint)?;
        self.space().regions().iter().for_each(|it| self.account_for(it.span.start, it.span.len));
        Ok(())
    }

    /// Keeps later allocations away from one. Those of a driver lie far above ours.
    fn account_for(&mut self, address: u64, len: u64) {
        let end = address.saturating_add(len);
        let (next, gap) = match end {
            _ if address < FIRST_ADDRESS && end <= FIRST_ADDRESS => {
                (&mut self.next_code_address, CODE_GAP)
            }
            ..END_ADDRESS => (&mut self.next_address, GAP),
            _ => return,
        };
        *next = (end.next_multiple_of(gap) + gap).max(*next);
        self.allocated += len;
    }

    /// The GPU.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The machine, to step it or to look at its waves.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// Guest memory.
    pub fn space(&self) -> &AddressSpace {
        self.machine.space()
    }

    /// Maps zeroed memory, and returns its address.
    pub fn allocate(&mut self, len: u64) -> Result<u64, Error> {
        self.allocate_within(self.next_address..END_ADDRESS, len)
    }

    fn allocate_within(&mut self, free: Range<u64>, len: u64) -> Result<u64, Error> {
        let address = free.start;
        if len > self.device.vram_bytes.saturating_sub(self.allocated) {
            let cause = format!("the GPU has {} bytes of memory", self.device.vram_bytes);
            return Err(Error::Memory(len, io::Error::other(cause)));
        }
        if len > free.end.saturating_sub(address) {
            return Err(Error::Memory(len, io::Error::other("there are too many allocations")));
        }
        self.allocate_at(address, len).map(|()| address)
    }

    /// Maps zeroed memory at an address of the caller's, over whatever is there.
    pub fn allocate_at(&mut self, address: u64, len: u64) -> Result<(), Error> {
        let memory = self.space().allocate(address, len, true);
        memory.map_err(|error| Error::Memory(len, error))?.prefer_huge_pages();
        self.account_for(address, len);
        Ok(())
    }

    /// Maps a copy of `bytes`, and returns its address.
    pub fn upload(&mut self, bytes: &[u8]) -> Result<u64, Error> {
        let address = self.allocate(bytes.len() as u64)?;
        self.space().write(address, bytes)?;
        Ok(address)
    }

    /// Makes a signal with this value.
    pub fn create_signal(&mut self, value: i64) -> Result<u64, Error> {
        let signal = self.allocate(signal::SIZE)?;
        self.space().store_u64(signal + signal::VALUE, value as u64)?;
        Ok(signal)
    }

    /// Makes an AQL queue.
    pub fn create_stream(&mut self) -> Result<Stream, Error> {
        let address = self.allocate(Stream::BYTES)?;
        Stream::new(&self.machine, &self.device, address)
    }

    /// The first fault of any queue.
    pub fn fault(&self) -> Option<Fault> {
        lock(&self.listener.log).fault.clone()
    }

    /// The dispatches that have finished since the last call, with [`Options::statistics`].
    pub fn take_statistics(&self) -> Vec<DispatchStats> {
        mem::take(&mut lock(&self.listener.log).dispatches)
    }
}
