//! The operations that may be in flight at a point.

use wavesmith_isa::Target;

use super::facts::{Facts, Outcome};
use super::queue::{Order, Queue};
use super::{Counter, Wait};
use crate::{Span, Tokens};

/// What an unfinished operation has yet to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Claim {
    /// Write registers.
    Result(Span),
    /// Write registers, after all earlier such results of its queue.
    OrderedResult(Span),
    /// Likewise, but only their high halves.
    HighResult(Span),
    /// Likewise, but only their low halves.
    LowResult(Span),
    /// Read registers, perhaps again.
    Source(Span),
    WriteLds(Tokens),
    ReadLds(Tokens),
    TransferToLds(Tokens),
    TransferFromLds(Tokens),
    WriteMemory,
    ReadMemory,
    AtomicMemory,
    MaintainCache,
}

/// A place in a queue: how many operations had entered it, this one included.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticket {
    pub queue: Queue,
    number: i32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub claim: Claim,
    pub signature: u64,
    /// The instruction, if it is known.
    pub origin: Option<u32>,
    /// What to wait for.
    pub ticket: Ticket,
    /// A later stage of the same operation, whose end also ends the claim.
    pub finish: Ticket,
    /// What holds on every path on which it is in flight.
    facts: Facts,
}

impl Entry {
    fn key(&self) -> (Claim, Queue, Queue) {
        (self.claim, self.ticket.queue, self.finish.queue)
    }
}

#[derive(Clone)]
pub(super) struct Flight {
    target: Target,
    entered: [i32; Queue::COUNT],
    pub entries: Vec<Entry>,
    /// What holds on every path.
    facts: Facts,
}

impl Flight {
    pub fn new(target: Target) -> Self {
        Self { target, entered: [0; Queue::COUNT], entries: Vec::new(), facts: 0 }
    }

    /// Goes along an edge of a branch.
    pub fn assume(&mut self, outcome: Outcome) {
        self.entries.retain(|entry| entry.facts & outcome.denies == 0);
        self.entries.iter_mut().for_each(|entry| entry.facts |= outcome.holds);
        self.facts = self.facts & !outcome.denies | outcome.holds;
    }

    pub fn forget(&mut self, facts: Facts) {
        if facts != 0 {
            self.entries.iter_mut().for_each(|entry| entry.facts &= !facts);
            self.facts &= !facts;
        }
    }

    /// The fewest operations that are behind a ticket and cannot overtake it. While it is
    /// unfinished, its counter is above that number.
    fn followers(&self, ticket: Ticket) -> u8 {
        let count = self.entered[ticket.queue as usize] - ticket.number;
        let capacity = ticket.queue.counter(self.target).capacity(self.target);
        match ticket.queue.order() {
            Order::Stalling => count.min(capacity.into()) as u8,
            Order::Saturating => count.min(i32::from(capacity) - 1) as u8,
            Order::None => 0,
        }
    }

    /// The weakest wait that outlasts an entry.
    pub fn wait_for(&self, entry: &Entry) -> (Counter, u8) {
        (entry.ticket.queue.counter(self.target), self.followers(entry.ticket))
    }

    pub fn outlasts(&self, wait: &Wait, ticket: Ticket) -> bool {
        let count = wait.get(ticket.queue.counter(self.target));
        count.is_some_and(|count| count <= self.followers(ticket))
    }

    pub fn wait(&mut self, wait: &Wait) {
        let mut entries = std::mem::take(&mut self.entries);
        entries.retain(|it| !self.outlasts(wait, it.ticket) && !self.outlasts(wait, it.finish));
        self.entries = entries;
    }

    /// Adds an operation to a queue. If the counter is full, that waits for the oldest.
    pub fn enter(&mut self, queue: Queue) -> Ticket {
        self.entered[queue as usize] += 1;
        let number = self.entered[queue as usize];
        if queue.order() == Order::Stalling {
            let finished = number - i32::from(queue.counter(self.target).capacity(self.target));
            let is_finished = |ticket: Ticket| ticket.queue == queue && ticket.number <= finished;
            self.entries.retain(|it| !is_finished(it.ticket) && !is_finished(it.finish));
        }
        Ticket { queue, number }
    }

    pub fn claim(&mut self, claim: Claim, origin: Option<u32>, ticket: Ticket, finish: Ticket) {
        let signature = match claim {
            Claim::Result(span)
            | Claim::OrderedResult(span)
            | Claim::HighResult(span)
            | Claim::LowResult(span)
            | Claim::Source(span) => span.signature(),
            _ => 0,
        };
        let entry = Entry { claim, signature, origin, ticket, finish, facts: self.facts };
        match self.find(&entry) {
            Some(index) => self.entries[index] = entry,
            None => self.entries.push(entry),
        }
    }

    fn find(&self, entry: &Entry) -> Option<usize> {
        self.entries
            .iter()
            .position(|it| it.signature == entry.signature && it.key() == entry.key())
    }

    /// Keeps every claim of both, at the younger of its ages. Says whether that changed anything.
    pub fn join(&mut self, other: &Self) -> bool {
        let mut has_changed = self.facts & !other.facts != 0;
        self.facts &= other.facts;
        for theirs in &other.entries {
            let adopt = |ticket: Ticket| {
                let number =
                    self.entered[ticket.queue as usize] - i32::from(other.followers(ticket));
                Ticket { number, ..ticket }
            };
            let mut new =
                Entry { ticket: adopt(theirs.ticket), finish: adopt(theirs.finish), ..*theirs };
            let Some(index) = self.find(&new) else {
                self.entries.push(new);
                has_changed = true;
                continue;
            };
            let old = self.entries[index];
            let is_younger = |new, old| self.followers(new) < self.followers(old);
            if is_younger(new.ticket, old.ticket)
                || is_younger(new.finish, old.finish)
                || old.facts & !new.facts != 0
            {
                new.facts &= old.facts;
                new.ticket.number = new.ticket.number.max(old.ticket.number);
                new.finish.number = new.finish.number.max(old.finish.number);
                self.entries[index] = new;
                has_changed = true;
            }
        }
        has_changed
    }
}
