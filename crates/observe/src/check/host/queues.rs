//! The order among dispatches and copies on different queues, as vector clocks.
//!
//! One comes before another if its queue then changed a signal, and the other's queue waited for
//! that, or the host looked at it before submitting. That one merely happened to finish first does
//! not count, unless the submission was out of sight: then so may the host's wait have been.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavesmith_machine::{DispatchInfo, Namer, QueueId};

use super::operation::{Clock, Kernel};
use super::{Operation, OperationId, Stack};
use crate::lock;

/// Why two operations race.
pub const UNORDERED: &str = "no event, barrier packet or wait by the host orders their queues";

/// How many of each queue's operations can still be named in a finding.
const MAX_REMEMBERED: usize = 4096;

/// The runtime's kernel that waits for a word in memory.
const WAITING_KERNEL: &str = "__amd_rocclr_streamOpsWait";

/// What the host knew when it submitted something.
#[derive(Clone)]
struct Submission {
    clock: Clock,
    tick: u64,
    stack: Stack,
}

#[derive(Default)]
struct Queue {
    clock: Clock,
    count: u32,
    remembered: VecDeque<Arc<Operation>>,
}

#[derive(Default)]
struct Signal {
    clock: Clock,
    /// Whether the runtime waits for it on a thread of its own, out of sight.
    is_watched: bool,
}

#[derive(Default)]
struct State {
    queues: Vec<Queue>,
    host: Clock,
    finished: Clock,
    /// By the address of their value.
    signals: FxHashMap<u64, Signal>,
    /// By the address of their packet.
    packets: FxHashMap<u64, Submission>,
    /// Each with its target and its signal.
    copies: VecDeque<(Range<u64>, u64, Submission)>,
}

/// The order of one machine's queues.
#[derive(Default)]
pub struct Queues(Mutex<State>);

fn slot_of(queue: QueueId) -> usize {
    queue.0 as usize % OperationId::SLOTS
}

impl State {
    fn queue(&mut self, id: QueueId) -> &mut Queue {
        self.queues.resize_with(self.queues.len().max(slot_of(id) + 1), Queue::default);
        &mut self.queues[slot_of(id)]
    }

    fn start(
        &mut self,
        id: QueueId,
        seen: Option<Submission>,
        now: u64,
        kernel: Option<(Kernel, u64)>,
    ) -> Arc<Operation> {
        let (known, tick, stack) = match seen {
            Some(Submission { clock, tick, stack }) => (clock, tick, Some(stack)),
            None => (self.finished.clone(), now, None),
        };
        let (queue, (kernel, entry)) = (self.queue(id), kernel.unzip());
        queue.count += 1;
        let (number, entry) = (OperationId::new(slot_of(id), queue.count), entry.unwrap_or(0));
        queue.clock.join(&known);
        queue.clock.add(number);
        let clock = queue.clock.clone();
        let operation =
            Arc::new(Operation { id: number, queue: id, kernel, entry, tick, stack, clock });
        queue.remembered.drain(..queue.remembered.len().saturating_sub(MAX_REMEMBERED));
        queue.remembered.push_back(operation.clone());
        operation
    }
}

impl Queues {
    /// The host has reserved the packets at these addresses, at the heap's time `tick`.
    pub fn reserving(&self, packets: impl Iterator<Item = u64>, tick: u64, stack: Stack) {
        let mut state = lock(&self.0);
        let submission = Submission { clock: state.host.clone(), tick, stack };
        state.packets.extend(packets.map(|packet| (packet, submission.clone())));
    }

    /// The host is submitting a copy to `target`, which will change the signal with this value.
    pub fn copying(&self, target: Range<u64>, signal: u64, tick: u64, stack: Stack) {
        let mut state = lock(&self.0);
        let submission = Submission { clock: state.host.clone(), tick, stack };
        state.copies.retain(|copy| copy.1 != signal);
        state.copies.push_back((target, signal, submission));
    }

    /// The host has read the signal whose value is at this address.
    pub fn host_read(&self, signal: u64) {
        let State { host, signals, .. } = &mut *lock(&self.0);
        signals.get(&signal).inspect(|signal| host.join(&signal.clock));
    }

    /// The host is about to change it.
    pub fn host_writing(&self, signal: u64) {
        let State { host, signals, .. } = &mut *lock(&self.0);
        signals.entry(signal).or_default().clock.join(host);
    }

    /// The host will hear of its next change, out of sight.
    pub fn host_watching(&self, signal: u64) {
        let State { host, signals, .. } = &mut *lock(&self.0);
        let signal = signals.entry(signal).or_default();
        signal.is_watched = true;
        host.join(&signal.clock);
    }

    pub(in crate::check) fn awaited(&self, queue: QueueId, word: u64) {
        let mut state = lock(&self.0);
        // A kernel may have written a word that no queue or hook has.
        let known = state.signals.get(&word).map_or(&state.finished, |it| &it.clock).clone();
        state.queue(queue).clock.join(&known);
    }

    pub(in crate::check) fn signalling(&self, queue: QueueId, word: u64) {
        let state = &mut *lock(&self.0);
        let clock = state.queue(queue).clock.clone();
        let signal = state.signals.entry(word).or_default();
        signal.clock.join(&clock);
        if std::mem::take(&mut signal.is_watched) {
            state.host.join(&clock);
        }
        state.copies.retain(|copy| copy.1 != word);
    }

    pub(in crate::check) fn start_dispatch(
        &self,
        info: &DispatchInfo,
        namer: Arc<Namer>,
        now: u64,
    ) -> Arc<Operation> {
        let kernel =
            Kernel { namer, workgroups: info.launch.workgroups(), kernarg: info.launch.kernarg };
        let mut state = lock(&self.0);
        let seen = state.packets.remove(&info.packet);
        state.start(info.queue, seen, now, Some((kernel, info.entry)))
    }

    pub(in crate::check) fn start_copy(&self, queue: QueueId, to: u64, now: u64) -> Arc<Operation> {
        let mut state = lock(&self.0);
        // Of several that are pending, the latest knows most.
        let seen =
            state.copies.iter().rfind(|copy| copy.0.contains(&to)).map(|copy| copy.2.clone());
        state.start(queue, seen, now, None)
    }

    pub(in crate::check) fn finish(&self, operation: &Operation) {
        let state = &mut *lock(&self.0);
        state.finished.join(&operation.clock);
        if operation.stack.is_none() && operation.kernel.is_some() {
            state.host.join(&operation.clock);
        }
        if operation.kernel.as_ref().is_some_and(|it| it.namer.symbol() == Some(WAITING_KERNEL)) {
            let finished = state.finished.clone();
            state.queue(operation.queue).clock.join(&finished);
        }
    }

    pub(in crate::check) fn operation(&self, id: OperationId) -> Option<Arc<Operation>> {
        lock(&self.0).queues.get(id.slot())?.remembered.iter().rfind(|it| it.id == id).cloned()
    }
}
