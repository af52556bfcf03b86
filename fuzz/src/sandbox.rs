//! A machine whose guest memory lies between host bytes that must stay as they are.

use std::sync::Arc;

use wavesmith_isa::Target;
use wavesmith_machine::runtime::Runtime;
use wavesmith_machine::{Device, Options};
use wavesmith_memory::{AddressSpace, HostMemory, Span};

/// Where the guest's data is. Small numbers are then addresses.
pub const DATA: u64 = 0;
pub const DATA_BYTES: u64 = 0x2004;
/// Constants follow the data, for the guest and on the host.
const CONSTANT_BYTES: u64 = 0x100;
const MOAT_BYTES: u64 = 0x1000;
const WHOLE_BYTES: u64 = DATA_BYTES + CONSTANT_BYTES + 2 * MOAT_BYTES;
const CANARY: u8 = 0xa5;

pub struct Sandbox {
    pub runtime: Runtime,
    /// All of the host's memory, as another space sees it.
    outside: AddressSpace,
}

impl Sandbox {
    pub fn new(target: Target, options: &Options) -> Self {
        // Few resident workgroups keep each input's memory small.
        let device = Device { compute_units: 2, ..Device::for_target(target) };
        let runtime = Runtime::stepped(device, options).expect("the engine is available");
        let outside = AddressSpace::default();
        let memory: Arc<HostMemory> = outside.allocate(0, WHOLE_BYTES, true).expect("it is small");
        outside.write(0, &[CANARY; WHOLE_BYTES as usize]).expect("it is mapped");
        let (host, len) = (memory.address() + MOAT_BYTES as usize, DATA_BYTES + CONSTANT_BYTES);
        // SAFETY: the region keeps the memory alive, and no Rust reference points into it.
        unsafe {
            runtime.space().map(Span { start: DATA, len, host, writable: true }, Some(memory))
        };
        runtime.space().make_read_only(DATA + DATA_BYTES, CONSTANT_BYTES);
        runtime.space().write(DATA, &[0; DATA_BYTES as usize]).expect("it is mapped");
        Self { runtime, outside }
    }

    /// Does some rounds of work, and says whether all went without a fault.
    pub fn run(&self, rounds: usize) -> bool {
        (0..rounds).all(|_| self.runtime.machine().step());
        drop(self.runtime.machine().waves().to_string());
        let bytes = self.outside.read_array::<{ WHOLE_BYTES as usize }>(0).expect("it is mapped");
        let (before, rest) = bytes.split_at(MOAT_BYTES as usize);
        let is_intact =
            before.iter().chain(&rest[DATA_BYTES as usize..]).all(|&byte| byte == CANARY);
        assert!(is_intact, "the guest has written outside its memory");
        self.runtime.fault().inspect(|fault| drop(fault.to_string())).is_none()
    }
}
