//! `--check`: finds the bugs that a run without it would hide.
//!
//! [`code`] adds hooks to each block. They keep a [`group`]'s state and the shadows of its
//! [`memory`], and hold each access against what the [`host`] has allocated and ordered.

mod code;
mod dispatch;
mod group;
mod host;
mod lanes;
mod memory;
mod report;
mod undefined;

use std::sync::{Arc, Mutex};

pub use host::{Heap, Queues, Stack};
pub use report::{Finding, Log, Rule, Suppressions, Totals};
use rustc_hash::FxHashMap;
use wavesmith_machine::{
    DispatchInfo, DispatchObserver, Instrument, Namer, Observer, QueueEvent, QueueId, Selection,
};
use wavesmith_memory::AddressSpace;
use wavesmith_semantics::region::GuestBlock;

use self::code::Automata;
use self::dispatch::{Follower, Run};
use self::host::Operation;
use self::memory::shadow::{Shadow, Stamp};
use self::report::{Reporter, Side};
use crate::{Chooser, Sink, lock};

/// The checker's bit among a workgroup's hooks.
const HOOKS: u32 = 1;

/// The checker of one machine.
pub struct Checker {
    /// The order of its queues, which the host's calls add to.
    pub queues: Queues,
    heap: Arc<Heap>,
    shadow: Arc<Shadow>,
    chooser: Chooser,
    automata: Automata,
    reporter: Reporter,
    /// A code epoch, and the namers of its kernels by their addresses.
    namers: Mutex<(u64, FxHashMap<u64, Arc<Namer>>)>,
}

impl Checker {
    /// One that holds accesses against the blocks of `heap`.
    pub fn new(heap: Arc<Heap>, selection: &Selection, sink: Sink) -> Self {
        let (queues, automata, namers) = Default::default();
        let (chooser, reporter) = (Chooser::new(selection), Reporter::new(sink));
        Self { queues, shadow: heap.shadow.clone(), heap, chooser, automata, reporter, namers }
    }

    /// The time on the host, for [`Queues`].
    pub fn now(&self) -> u64 {
        self.heap.now()
    }

    fn namer(&self, info: &DispatchInfo) -> Arc<Namer> {
        let ((epoch, namers), now) = (&mut *lock(&self.namers), info.space.code_epoch());
        // Other code may have been loaded at the addresses that we know.
        if std::mem::replace(epoch, now) != now {
            namers.clear();
            self.reporter.forget();
        }
        namers.entry(info.launch.kernel).or_insert_with(|| Arc::new((info.namer)())).clone()
    }

    /// An earlier access, for a finding.
    fn other_side(&self, stamp: &Stamp) -> (String, Side) {
        let side = self.queues.operation(stamp.operation()).map(|it| it.side_of(stamp));
        (format!("the other {}", stamp.kind().noun()), side.unwrap_or_default())
    }

    /// Reports an access that leaves its block, if it has one, at the second address.
    #[cold]
    fn report_stray(
        &self,
        operation: &Operation,
        pc: u64,
        (address, outside): (u64, u64),
        space: &AddressSpace,
        describe: impl FnOnce() -> (String, Side),
    ) {
        let is_plain =
            |at| self.heap.extent(at, operation.tick, space).is_some_and(|it| !it.is_block);
        if is_plain(address) && is_plain(outside) {
            return;
        }
        let (rule, what) = match self.heap.is_freed(address, operation.tick) {
            true => (Rule::UseAfterFree, "is in memory that has been freed"),
            false => (Rule::OutOfBounds, "is out of bounds"),
        };
        self.reporter.report((rule, operation.entry, pc, None), || {
            let (access, side) = describe();
            let finding = Finding::new(rule, format!("{access} at {address:#x} {what}"), side);
            Finding { allocation: self.heap.describe(address, &operation.pointers()), ..finding }
        });
    }
}

impl Instrument for Checker {
    fn instrument(&self, block: &mut GuestBlock<'_>) {
        if block.entry.hooks & HOOKS != 0 {
            code::instrument(block, &self.automata);
        }
    }
}

impl Observer for Checker {
    fn dispatch_started(self: Arc<Self>, info: &DispatchInfo) -> Option<Arc<dyn DispatchObserver>> {
        Some(Arc::new(Follower(Arc::new(Run::new(self, info)))))
    }

    fn queue_event(&self, queue: QueueId, event: QueueEvent, space: &AddressSpace) {
        match event {
            QueueEvent::Awaited(word) => self.queues.awaited(queue, word),
            QueueEvent::Signalling(word) => self.queues.signalling(queue, word),
            QueueEvent::Write { to, bytes, from } => {
                let operation = self.queues.start_copy(queue, to, self.heap.now());
                self.copy(&operation, to, from, bytes, space);
                self.queues.finish(&operation);
                self.reporter.flush(Totals::default());
            }
        }
    }
}
