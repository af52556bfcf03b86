//! How checkers, profilers and tests see what a machine does.

use std::sync::Arc;

use wavesmith_engine::{Shape, Workgroup};
use wavesmith_memory::AddressSpace;
use wavesmith_object::KernelDescriptor;
use wavesmith_semantics::region::Instrument;

use crate::packet::Launch;
use crate::{Device, Namer, QueueId, WorkgroupId};

/// A dispatch of which no wave has run yet.
pub struct DispatchInfo<'a> {
    /// Its queue.
    pub queue: QueueId,
    /// The address of its packet.
    pub packet: u64,
    /// The kernel's symbol, or its address if it has none.
    pub symbol: &'a str,
    /// What its packet asks for.
    pub launch: &'a Launch,
    /// The kernel's descriptor.
    pub descriptor: &'a KernelDescriptor,
    /// The address of the kernel's code.
    pub entry: u64,
    /// What each workgroup gets.
    pub shape: &'a Shape,
    /// How many of the first SGPRs, and of the first VGPRs, a wave is given values in.
    pub initialised: [usize; 2],
    /// The GPU.
    pub device: &'a Device,
    /// Guest memory.
    pub space: &'a AddressSpace,
    /// How many of its workgroups the GPU holds at once.
    pub residency: u64,
    /// Whether it is a kernel that the runtime brings, to copy or fill.
    pub is_built_in: bool,
    /// Makes something that describes addresses in its code.
    pub namer: &'a dyn Fn() -> Namer,
}

/// What a queue does besides dispatching.
#[derive(Clone, Copy, Debug)]
pub enum QueueEvent {
    /// It has waited for the word at this address, such as a signal's value.
    Awaited(u64),
    /// It is about to change such a word, its earlier packets having finished.
    Signalling(u64),
    /// It is about to write memory.
    Write {
        /// The first address.
        to: u64,
        /// How many bytes.
        bytes: u64,
        /// Where they come from, if this is a copy.
        from: Option<u64>,
    },
}

/// Sees a machine's dispatches. Calls come from worker threads, and must not wait for the GPU.
///
/// As an [`Instrument`], it sees the code of the workgroups that have [hooks](Workgroup::add_hooks).
pub trait Observer: Instrument {
    /// Returns what is to follow this dispatch, if anything.
    fn dispatch_started(self: Arc<Self>, info: &DispatchInfo) -> Option<Arc<dyn DispatchObserver>>;

    /// Hears of the signals and copies of AQL and SDMA queues, in each queue's order.
    fn queue_event(&self, _queue: QueueId, _event: QueueEvent, _space: &AddressSpace) {}
}

/// Sees the workgroups of a dispatch, each on the thread that runs it.
pub trait DispatchObserver: Send + Sync {
    /// The hooks that it adds to every workgroup, if it needs nothing else of each. It then hears
    /// only of the first of those that run one after another in the same memory, and the dispatch
    /// keeps its specialised code.
    fn common_hooks(&self) -> Option<u32> {
        None
    }

    /// Its waves have their initial registers, which may be changed, and have not run yet.
    fn workgroup_started(&self, _id: WorkgroupId, _workgroup: &mut Workgroup) {}

    /// Its waves have all ended, and hold the registers that they had at `s_endpgm`.
    fn workgroup_finished(&self, _id: WorkgroupId, _workgroup: &mut Workgroup) {}

    /// Every workgroup has finished, and the dispatch is about to be signalled.
    fn finished(&self) {}

    /// Its queue has stopped first. Workers may still be in the middle of a turn.
    fn abandoned(&self) {}
}
