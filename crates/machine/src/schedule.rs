//! An order of work that is legal but unusual, to bring out what a program takes for granted.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use wavesmith_memory::AddressSpace;

use crate::dispatch::{Dispatch, Place};
use crate::packet::{self, Packet};
use crate::queue::Queue;
use crate::{Machine, QueueKind, now, signal};

/// Workgroups are shuffled in windows of this many, or of as many as the device holds. A kernel
/// that waits for its earlier workgroups, as scans do, therefore still finishes.
const WINDOW: u64 = 64;

/// Shuffles workgroups and waves, and puts each kernel off until somebody waits for it.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// Decides the order.
    pub seed: u64,
    /// How long a kernel is put off at most. We cannot see a host that polls memory.
    pub patience: Duration,
}

impl Schedule {
    /// With a patience that is far longer than a host takes to run into its own mistake.
    pub fn new(seed: u64) -> Self {
        Self { seed, patience: Duration::from_millis(200) }
    }

    /// A seed for some part of a dispatch. A runtime's own packets come and go with timing, so
    /// the packet's index has no say.
    pub(crate) fn seed_of(self, dispatch: &Dispatch, part: u64) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, dispatch.launch.grid, part).hash(&mut hasher);
        hasher.finish()
    }

    /// The workgroup that starts as the `index`th. Clusters keep their order.
    #[cold]
    pub(crate) fn place(self, dispatch: &Dispatch, index: u64) -> Place {
        let window = WINDOW.min(dispatch.residency);
        let first = index - index % window;
        if dispatch.grid.is_clustered() {
            return dispatch.grid.place(index);
        }
        let mut order = Vec::from_iter(first..dispatch.grid.workgroups().min(first + window));
        fastrand::Rng::with_seed(self.seed_of(dispatch, !first)).shuffle(&mut order);
        dispatch.grid.place(order[(index - first) as usize])
    }

    /// Whether a packet, which has been first in its queue from the time `since`, can still wait.
    pub(crate) fn puts_off(
        self,
        queue: &Queue,
        index: u64,
        since: u64,
        space: &AddressSpace,
    ) -> bool {
        let pending = queue.pending(space);
        // A producer waits for room by polling.
        let is_crowded =
            (pending.end - pending.start) * packet::SIZE * 2 > queue.descriptor.ring_bytes;
        if is_crowded || Duration::from_nanos(now() - since) > self.patience {
            queue.due.fetch_max(pending.end, Relaxed);
        }
        index >= queue.due.load(Relaxed)
    }
}

impl Queue {
    /// The indices of an AQL queue's packets that have not completed.
    fn pending(&self, space: &AddressSpace) -> Range<u64> {
        let ring = &self.descriptor;
        let [read, write] =
            [ring.read_pointer, ring.write_pointer].map(|it| space.load_u64(it).unwrap_or(0));
        let most = if ring.kind == QueueKind::Aql { ring.ring_bytes / packet::SIZE } else { 0 };
        read..write.clamp(read, read.saturating_add(most))
    }

    fn pending_packets(&self, space: &AddressSpace) -> Vec<(u64, Packet)> {
        let ring = &self.descriptor;
        let packet = |index: u64| {
            let slot = ring.ring + (index.wrapping_mul(packet::SIZE) & (ring.ring_bytes - 1));
            Some((index, Packet::decode(space.read_array(slot).ok()?).ok()?))
        };
        self.pending(space).filter_map(packet).collect()
    }
}

impl Machine {
    /// Says that the host is about to wait for a signal. Under a [`Schedule`], the packets that
    /// lead up to it may then start, and no others.
    pub fn await_signal(&self, awaited: u64) {
        let space = self.space();
        let is_pending =
            |it: u64| space.load_u64(it.wrapping_add(signal::VALUE)).is_ok_and(|it| it != 0);
        if self.shared.schedule.is_none() || !is_pending(awaited) {
            return;
        }
        let queues = self.shared.queues.all();
        let mut rings = Vec::from_iter(queues.iter().map(|queue| queue.pending_packets(space)));
        let is_known = rings.iter().flatten().any(|(_, packet)| packet.completion == awaited);
        if !is_known && is_pending(awaited) {
            // It is a copy's or another thread's, which may in turn wait for any kernel.
            queues
                .iter()
                .for_each(|queue| _ = queue.due.fetch_max(queue.pending(space).end, Relaxed));
        }
        let mut wanted = vec![awaited];
        while let Some(signal) = wanted.pop() {
            for (queue, ring) in queues.iter().zip(&mut rings) {
                let last = ring.iter().rposition(|(_, packet)| packet.completion == signal);
                for (index, packet) in ring.drain(..last.map_or(0, |last| last + 1)) {
                    queue.due.fetch_max(index + 1, Relaxed);
                    wanted.extend(packet.command.awaited_signals().iter().filter(|&&it| it != 0));
                }
            }
        }
        self.wake();
    }
}
