//! What is in flight on a single path.

use std::ops::Range;

use wavesmith_isa::Target;

use super::flight::{Claim, Flight};
use super::queue::{Order, Queue};
use super::{Scope, State};
use crate::platform::Family;
use crate::routine::Tracker;
use crate::{Finding, Platform, Routine, Step};

/// The claims on registers.
#[derive(Clone)]
pub(crate) struct Trail {
    mode: Scope,
    flight: Flight,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct TrailKey(u16, Vec<(Claim, Option<u32>, [u8; 2])>);

impl Trail {
    pub fn new(platform: Platform) -> Self {
        Self { mode: Scope::empty(), flight: Flight::new(platform.target) }
    }

    pub fn walk(&mut self, routine: &Routine, steps: Range<usize>, findings: &mut Vec<Finding>) {
        let target = routine.platform.target;
        let (family, flight) = (Family::of(target), self.flight.clone());
        let mut state = State { routine, passages: &[], scope: Scope::empty(), family, flight };
        for at in steps {
            if routine.steps[at].writes_scheduling_mode() {
                self.mode = Scope::of_mode(&routine.steps[at..=at]);
            }
            state.scope = (Scope::PROVABLE | self.mode).on(target);
            state.pass(at, findings);
        }
        self.flight = state.flight;
    }

    pub fn origins(&mut self) -> impl Iterator<Item = &mut u32> {
        self.flight.entries.iter_mut().filter_map(|entry| entry.origin.as_mut())
    }

    pub fn key(&self) -> TrailKey {
        let entries = self.flight.entries.iter();
        let entries = entries.map(|entry| (entry.claim, entry.origin, self.flight.ages(entry)));
        TrailKey(self.mode.bits(), entries.collect())
    }
}

/// Rounded up for the vector units.
const QUEUES: usize = Queue::OF_MEMORY.len().next_multiple_of(16);

/// How many memory instructions a wave has issued, and how many of the latest may be unfinished.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    issued: [u32; QUEUES],
    open: [u8; QUEUES],
}

/// Names a memory instruction among those of its wave.
#[derive(Clone, Copy, Default)]
pub struct Receipt {
    queue: u8,
    number: u32,
}

impl Backlog {
    /// The start of a stretch of code, which any backlog may lead to.
    pub const UNKNOWN: Self = Self { issued: [0; QUEUES], open: [u8::MAX; QUEUES] };

    /// Goes past an instruction. If it accesses memory, returns its receipts for LDS and for
    /// anything else, which differ only for a generic address.
    pub fn pass(&mut self, step: &Step, target: Target) -> Option<[Receipt; 2]> {
        for (queue, open) in Queue::OF_MEMORY.into_iter().zip(&mut self.open) {
            let count = step.wait.get(queue.counter(target));
            let count = count.filter(|&count| count == 0 || queue.order() != Order::None);
            *open = count.map_or(*open, |count| count.min(*open));
        }
        let [first, second] = Queue::of(step, target).map(|queue| Some(self.enter(queue?, target)));
        first.map(|first| [second.unwrap_or(first), first])
    }

    /// The receipts that [`pass`](Self::pass) last gave for an instruction like this one.
    pub fn latest(&self, step: &Step, target: Target) -> Option<[Receipt; 2]> {
        let queue = Queue::of(step, target)[0]?;
        Some([Receipt { queue: queue as u8, number: self.issued[queue as usize] }; 2])
    }

    fn enter(&mut self, queue: Queue, target: Target) -> Receipt {
        let (index, capacity) = (queue as usize, queue.counter(target).capacity(target));
        self.issued[index] += 1;
        self.open[index] = self.open[index].saturating_add(1).min(capacity);
        Receipt { queue: index as u8, number: self.issued[index] }
    }

    /// The backlog after a stretch that began as [`Backlog::UNKNOWN`].
    #[inline]
    pub fn then(&self, stretch: &Self) -> Self {
        let issued = std::array::from_fn(|it| self.issued[it].wrapping_add(stretch.issued[it]));
        Self { issued, open: std::array::from_fn(|queue| self.open_after(stretch, queue)) }
    }

    #[inline]
    fn open_after(&self, stretch: &Self, queue: usize) -> u8 {
        (u32::from(self.open[queue]) + stretch.issued[queue]).min(stretch.open[queue].into()) as u8
    }

    /// The wave's receipt for an instruction of the stretch that starts here.
    #[inline]
    pub fn receipt(&self, Receipt { queue, number }: Receipt) -> Receipt {
        Receipt { queue, number: self.issued[usize::from(queue)].wrapping_add(number) }
    }

    /// Whether an instruction is sure to have finished.
    #[inline]
    pub fn has_finished(&self, receipt: Receipt) -> bool {
        self.has_finished_after(&Self::UNKNOWN, receipt)
    }

    /// Likewise, after a stretch.
    #[inline]
    pub fn has_finished_after(&self, stretch: &Self, Receipt { queue, number }: Receipt) -> bool {
        let queue = usize::from(queue);
        let followers = self.issued[queue].wrapping_add(stretch.issued[queue]).wrapping_sub(number);
        followers >= self.open_after(stretch, queue).into()
    }
}
