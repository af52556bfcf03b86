//! The operations that may be in flight at a point.

use wavesmith_isa::Target;

use super::facts::{Facts, Passage};
use super::queue::{Order, Queue};
use super::{Counter, Wait};
use crate::{RegisterSet, Span, Step, Tokens};

/// What an unfinished operation has yet to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

impl Claim {
    fn span(self) -> Option<Span> {
        match self {
            Self::Result(span)
            | Self::OrderedResult(span)
            | Self::HighResult(span)
            | Self::LowResult(span)
            | Self::Source(span) => Some(span),
            _ => None,
        }
    }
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
    /// Whether the two differ at most in their ages and their paths.
    fn is_like(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.claim, it.ticket.queue, it.finish.queue);
        self.signature == other.signature && key(self) == key(other)
    }
}

#[derive(Clone)]
pub(super) struct Flight {
    target: Target,
    entered: [i32; Queue::COUNT],
    pub entries: Vec<Entry>,
    /// The registers of the entries, and perhaps of some that have gone.
    claimed: RegisterSet,
    /// What holds on every path.
    facts: Facts,
}

impl Flight {
    pub fn new(target: Target) -> Self {
        let (claimed, facts) = (RegisterSet::EMPTY, Facts::NONE);
        Self { target, entered: [0; Queue::COUNT], entries: Vec::new(), claimed, facts }
    }

    /// Goes along an edge out of a block.
    pub fn follow(&mut self, passage: &Passage, is_taken: bool) {
        if self.facts == Facts::IMPOSSIBLE {
            return self.entries.clear();
        } else if passage.is_plain() {
            return;
        }
        let (before, after) = (self.facts, passage.apply(self.facts, is_taken));
        self.entries.retain_mut(|entry| {
            let own = || passage.apply(entry.facts, is_taken);
            let facts = if entry.facts == before { after } else { own() };
            facts.inspect(|&facts| entry.facts = facts).is_some()
        });
        self.facts = after.unwrap_or(Facts::IMPOSSIBLE);
    }

    /// Whether an entry may have a claim on a register of `step`.
    #[inline]
    pub fn may_concern(&self, step: &Step) -> bool {
        step.uses.iter().any(|it| self.claimed.overlaps_span(it.span))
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
        self.claimed = RegisterSet::EMPTY;
        entries.iter().filter_map(|it| it.claim.span()).for_each(|it| self.claimed.insert_span(it));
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
        claim.span().inspect(|&span| self.claimed.insert_span(span));
        let signature = claim.span().map_or(0, Span::signature);
        let entry = Entry { claim, signature, origin, ticket, finish, facts: self.facts };
        self.entries.retain(|old| !old.is_like(&entry));
        self.entries.push(entry);
    }

    pub fn ages(&self, entry: &Entry) -> [u8; 2] {
        [entry.ticket, entry.finish].map(|ticket| self.followers(ticket))
    }

    /// Whether `entry` asks for every wait that `other` does.
    fn covers(&self, entry: &Entry, other: &Entry) -> bool {
        entry.is_like(other)
            && entry.facts.cover(other.facts)
            && self.ages(entry).iter().zip(self.ages(other)).all(|(&ours, theirs)| ours <= theirs)
    }

    /// Keeps every claim of both, and says whether that changed anything. One that is younger on
    /// some paths than on others has an entry for each age.
    pub fn join(&mut self, other: &Self) -> bool {
        let mut has_changed = !self.facts.cover(other.facts);
        self.facts = self.facts.or(other.facts);
        self.claimed |= &other.claimed;
        let mut entries = std::mem::take(&mut self.entries);
        for theirs in &other.entries {
            let adopt = |ticket: Ticket| {
                let number =
                    self.entered[ticket.queue as usize] - i32::from(other.followers(ticket));
                Ticket { number, ..ticket }
            };
            let mut new =
                Entry { ticket: adopt(theirs.ticket), finish: adopt(theirs.finish), ..*theirs };
            if entries.iter().any(|old| self.covers(old, &new)) {
                continue;
            }
            let is_twin = |old: &&Entry| old.is_like(&new) && self.ages(old) == self.ages(&new);
            new.facts =
                entries.iter().find(is_twin).map_or(new.facts, |old| old.facts.or(new.facts));
            entries.retain(|old| !self.covers(&new, old));
            entries.push(new);
            has_changed = true;
        }
        self.entries = entries;
        has_changed
    }
}
