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

use std::ops::Range;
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
use self::memory::model::{Kind, Scope, are_atomic};
use self::memory::shadow::{Record, Shadow, Stamp};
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
    /// By the kernel's address and symbol.
    namers: Mutex<FxHashMap<(u64, String), Arc<Namer>>>,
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
        let key = (info.launch.kernel, info.symbol.to_owned());
        lock(&self.namers).entry(key).or_insert_with(|| Arc::new((info.namer)())).clone()
    }

    /// An earlier access, for a finding.
    fn other_side(&self, stamp: &Stamp) -> (String, Side) {
        let side = self.queues.operation(stamp.operation()).map(|it| it.side_of(stamp));
        (format!("the other {}", stamp.kind().noun()), side.unwrap_or_default())
    }

    /// Checks a write by the copy engine, which takes uninitialised bytes along.
    fn copy(
        &self,
        operation: &Operation,
        to: u64,
        from: Option<u64>,
        bytes: u64,
        space: &AddressSpace,
    ) {
        let mut holes = Vec::<Range<u64>>::new();
        if let Some(from) = from {
            self.copy_side(operation, from, bytes, Kind::Read, space, |lines, unwritten| {
                let start = lines.start.wrapping_sub(from).wrapping_add(to);
                let (first, end) = (unwritten.trailing_zeros(), 64 - unwritten.leading_zeros());
                if unwritten == u64::MAX {
                    holes.push(start..start + (lines.end - lines.start));
                } else if unwritten.count_ones() + first == end {
                    holes.push(start.wrapping_add(first.into())..start.wrapping_add(end.into()));
                }
            });
        }
        if self.copy_side(operation, to, bytes, Kind::Write, space, |_, _| ()) {
            for hole in holes {
                self.shadow.visit(hole, |_, line, bytes| line.defined &= !bytes);
            }
        }
    }

    /// Checks the source or the target of a copy, and tells `unwritten` of the bytes of lines that
    /// are. Returns whether the memory is a block that starts so.
    fn copy_side(
        &self,
        operation: &Operation,
        start: u64,
        len: u64,
        kind: Kind,
        space: &AddressSpace,
        mut unwritten: impl FnMut(Range<u64>, u64),
    ) -> bool {
        let describe = || (format!("a copy's {} of {len} bytes", kind.noun()), operation.side(0));
        let Some(extent) = self.heap.extent(start, operation.tick, space) else {
            self.report_stray(operation, 0, (start, start), space, describe);
            return false;
        };
        if !extent.is_block {
            return false;
        } else if extent.range.end - start < len {
            self.report_stray(operation, 0, (start, extent.range.end), space, describe);
        }
        let (stamp, mut race) = (Stamp::new(operation.id, 0, 0, 0, (kind, Scope::Wave)), None);
        let is_before = |old: &Stamp| operation.follows(old.operation());
        self.shadow.visit(start..extent.range.end.min(start + len), |lines, line, bytes| {
            let races = |old: &&Record| {
                let pair = [(kind, Scope::Wave), (old.stamp.kind(), old.stamp.scope())];
                old.bytes & bytes != 0
                    && kind.clashes_with(old.stamp.kind())
                    && !is_before(&old.stamp)
                    && !are_atomic(pair, Scope::Device, false)
            };
            let address =
                |old: &Record| lines.start + u64::from((old.bytes & bytes).trailing_zeros());
            race = race
                .or_else(|| line.records.iter().find(races).map(|old| (address(old), old.stamp)));
            if kind == Kind::Write {
                line.supersede(Record { bytes, stamp });
                line.defined |= bytes;
            } else {
                line.share(Record { bytes, stamp }, is_before);
                if extent.starts_undefined && bytes & !line.defined != 0 {
                    unwritten(lines, bytes & !line.defined);
                }
            }
        });
        if let Some((address, other)) = race {
            self.reporter.report((Rule::QueueRace, 0, 0, Some(other.offset() as u64)), || {
                let (what, side) = describe();
                let message = format!("{what} races with another queue at {address:#x}");
                Finding {
                    other: Some(self.other_side(&other)),
                    notes: vec![host::UNORDERED.into()],
                    allocation: self.heap.describe(address, &[]),
                    ..Finding::new(Rule::QueueRace, message, side)
                }
            });
        }
        extent.starts_undefined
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
