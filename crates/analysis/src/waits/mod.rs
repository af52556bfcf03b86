//! Which waits code needs.
//!
//! Memory instructions finish later than they issue. Each enters a [`Queue`] and leaves claims on
//! registers and memory. An instruction that conflicts with a claim must wait until the queue's
//! counter has fallen to the number of operations behind the claimant, on the path with the fewest.

mod counter;
mod facts;
mod flight;
pub(crate) mod queue;
mod trail;

pub(crate) use counter::null;
pub use counter::{ALU_COUNTERS, Counter, MEMORY_COUNTERS, Wait};
use facts::Passage;
use flight::{Claim, Entry, Flight, Ticket};
use queue::Queue;
pub use trail::{Backlog, Receipt};
pub(crate) use trail::{Trail, TrailKey};
use wavesmith_isa::{Feature, Generation, Role, Target};

use crate::class::{any_of, fits};
use crate::platform::Family;
use crate::routine::Tracker;
use crate::{Class, Destination, Finding, Problem, Repair, Routine, Span, Step, Tokens, Use};

bitflags::bitflags! {
    /// The reasons for which to wait.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Scope: u16 {
        /// A register is used before a memory instruction has written it.
        const RESULTS = 1;
        /// gfx1250: a register is overwritten that a replayed memory instruction would read.
        const REPLAY = 1 << 1;
        /// Expert scheduling: the interlocks between vector ALU and memory instructions are off.
        const EXPERT = 1 << 2;
        /// LDS stores finish before a barrier.
        const LDS_STORES = 1 << 3;
        /// LDS loads finish before a barrier.
        const LDS_LOADS = 1 << 4;
        /// Transfers to and from LDS finish before a barrier, and keep their order with LDS
        /// instructions.
        const TRANSFERS = 1 << 5;
        /// Accesses to memory finish before barriers, atomics and cache maintenance.
        const GLOBAL = 1 << 6;
        /// What only some sources ask for, and all that calls, returns and opaque text may need.
        const PRECAUTIONS = 1 << 7;

        /// What correct code cannot do without, whatever its addresses are.
        const PROVABLE = Self::RESULTS.bits() | Self::REPLAY.bits();
        /// What code that has no waits of its own needs in order to do what it says.
        const EVERYTHING = !Self::EXPERT.bits();
    }
}

impl Scope {
    /// The reasons that lie in memory, not in registers.
    const MEMORY: Self =
        Self::LDS_STORES.union(Self::LDS_LOADS).union(Self::TRANSFERS).union(Self::GLOBAL);

    /// Those of the reasons that a target has.
    fn on(mut self, target: Target) -> Self {
        if target.generation() != Generation::Gfx1250 {
            self -= Self::REPLAY;
        }
        if target.generation() < Generation::Gfx12 {
            self -= Self::EXPERT;
        }
        self
    }

    /// [`Scope::EXPERT`], if the code turns that mode on.
    pub fn of_mode(steps: &[&Step]) -> Self {
        let turns_on = |step: &&Step| {
            let value = || step.instruction?.operand(Role::Src0)?.constant_bits();
            step.writes_scheduling_mode() && value().is_some_and(|mode| mode & 3 == 2)
        };
        if steps.iter().any(turns_on) { Self::EXPERT } else { Self::empty() }
    }
}

/// The weakest waits that `routine` lacks, each as late as it can be.
pub fn missing(routine: &Routine, scope: Scope) -> Vec<Finding> {
    let target = routine.platform.target;
    let (scope, passages) = (scope.on(target), &facts::passages(routine));
    let idle =
        State { routine, passages, scope, family: Family::of(target), flight: Flight::new(target) };
    let mut entry = idle.clone();
    if routine.is_callee {
        entry.assume_anything(None);
    }
    routine.track(entry, idle)
}

fn spoils_own_address(step: &Step) -> bool {
    let is_address = |it: &&Use| it.reads && !it.writes;
    step.is(Class::LOAD) && step.uses.iter().filter(is_address).any(|it| step.writes(it.span))
}

/// The stores that send no more than the low half of a register.
const NARROW_STORES: &str = "ds_write_b16 ds_write_b8 *_store_short *_store_byte";

/// Instructions that wait for all address translations by themselves.
const ENDS_REPLAY: Class = any_of!(BRANCH | CALL | BARRIER | MESSAGE | SET_BANKS | SETREG | GETREG);

#[derive(Clone)]
struct State<'a> {
    routine: &'a Routine<'a>,
    passages: &'a [Passage],
    scope: Scope,
    family: Family,
    flight: Flight,
}

impl State<'_> {
    /// After code that we cannot see, any register may be awaited.
    fn assume_anything(&mut self, origin: Option<u32>) {
        if !self.scope.contains(Scope::PRECAUTIONS) {
            return;
        }
        let is_image = |queue: &Queue| matches!(queue, Queue::Sample | Queue::Bvh);
        let has_images = self.family == Family::RDNA4;
        let results = Queue::OF_UNKNOWN.into_iter().filter(|it| has_images || !is_image(it));
        let results = results.filter(|_| self.scope.contains(Scope::RESULTS));
        let expert = [Queue::CorePipe, Queue::TextureSources].into_iter();
        for queue in results.chain(expert.filter(|_| self.scope.contains(Scope::EXPERT))) {
            let ticket = self.flight.enter(queue);
            self.flight.claim(Claim::Result(Span::ALL), origin, ticket, ticket);
        }
    }

    /// Whether `step` writes its result after those of earlier instructions like it.
    fn has_ordered_result(&self, step: &Step) -> bool {
        step.is(Class::LDS) && !step.is(Class::GDS)
            || step.is(Class::VMEM)
                && !step.is(Class::FLAT | Class::SAMPLE | Class::BVH)
                && (Family::VEGA.through(Family::RDNA35).contains(self.family)
                    // Later targets reorder results, but those of two halves do not collide.
                    || !self.scope.contains(Scope::PRECAUTIONS) && step.is(Class::LOW_HALF | Class::HIGH_HALF))
    }

    fn conflicts_in_registers(&self, step: &Step, entry: &Entry) -> bool {
        let queue = entry.ticket.queue;
        let counter = queue.counter(self.routine.platform.target);
        if counter == Counter::VaVdst && step.is(Class::VALU) {
            return false;
        }
        match entry.claim {
            Claim::Result(span) => step.uses.iter().any(|it| it.span.overlaps(span)),
            Claim::OrderedResult(span) | Claim::HighResult(span) | Claim::LowResult(span) => {
                // A load of half a register merges it in order too. Atomics send their old value.
                let follows = |it: &Use| {
                    it.role == Some(Role::Vdst)
                        && self.has_ordered_result(step)
                        && Queue::of(step, self.routine.platform.target)[0] == Some(queue)
                        && !(it.reads && step.is(Class::ATOMIC))
                };
                let is_other_half = |it: &Use| match (it.role, entry.claim) {
                    (Some(Role::Vdst | Role::Data0), Claim::LowResult(_)) => {
                        step.class.contains(Class::HIGH_HALF) && step.is(Class::MEMORY)
                    }
                    (Some(Role::Vdst), Claim::HighResult(_)) => {
                        step.class.contains(Class::LOW_HALF | Class::LOAD)
                    }
                    (Some(Role::Data0), Claim::HighResult(_)) => fits(NARROW_STORES, step.name()),
                    _ => false,
                };
                step.uses
                    .iter()
                    .any(|it| it.span.overlaps(span) && !follows(it) && !is_other_half(it))
            }
            // Translations stay in order, so a load cannot spoil the address of an earlier one.
            Claim::Source(_) if counter == Counter::X && step.is(Class::VMEM) => {
                step.is(Class::FLAT)
                    && !step.is(Class::ATOMIC)
                    && self.scope.contains(Scope::PRECAUTIONS)
                    && self.overwrites(step, entry)
            }
            Claim::Source(_) if queue == Queue::VectorTranslation && step.is(Class::SMEM) => {
                self.scope.contains(Scope::PRECAUTIONS) && self.overwrites(step, entry)
            }
            _ => self.overwrites(step, entry),
        }
    }

    fn overwrites(&self, step: &Step, entry: &Entry) -> bool {
        matches!(entry.claim, Claim::Source(span) if step.writes(span))
    }

    fn conflicts_in_memory(&self, step: &Step, entry: &Entry) -> bool {
        let wants = |scope| self.scope.contains(scope);
        let is_barrier = step.is(Class::SIGNAL);
        // A barrier that names regions of LDS orders nothing else.
        let is_fence = is_barrier && step.tokens == Tokens::NONE;
        let is_transfer = step.is(Class::TRANSFER) && wants(Scope::TRANSFERS);
        let is_lds = step.is(Class::LDS | Class::FLAT) && step.is(Class::LOAD | Class::STORE);
        let is_store = step.is(Class::STORE);
        let publishes =
            step.is(Class::ATOMIC | Class::WRITE_BACK) || is_store && step.is(Class::COHERENT);
        match entry.claim {
            Claim::WriteLds(tokens) => {
                tokens.overlap(step.tokens)
                    && (is_barrier && wants(Scope::LDS_STORES)
                        || is_transfer
                        || publishes && step.is(Class::VMEM) && wants(Scope::GLOBAL))
            }
            Claim::ReadLds(tokens) => {
                tokens.overlap(step.tokens)
                    && (is_barrier && wants(Scope::LDS_LOADS) || is_transfer && !is_store)
            }
            Claim::TransferToLds(tokens) => {
                tokens.overlap(step.tokens) && (is_barrier || is_lds || is_transfer && is_store)
            }
            Claim::TransferFromLds(tokens) => {
                tokens.overlap(step.tokens)
                    && (is_barrier || is_lds && is_store || is_transfer && !is_store)
            }
            // Scalar stores are in order with nothing.
            Claim::WriteMemory | Claim::AtomicMemory if entry.ticket.queue == Queue::Scalar => {
                is_fence || step.is(Class::SMEM | Class::VMEM)
            }
            Claim::WriteMemory | Claim::AtomicMemory | Claim::ReadMemory
                if is_store && step.is(Class::SMEM) =>
            {
                true
            }
            Claim::WriteMemory => is_fence || publishes || step.is(Class::INVALIDATE),
            Claim::AtomicMemory => is_fence || step.is(Class::INVALIDATE | Class::WRITE_BACK),
            // The scalar cache is not in order with vector stores.
            Claim::ReadMemory if entry.ticket.queue == Queue::Scalar => {
                is_fence || is_store && !step.is(Class::LDS)
            }
            // From CDNA 2 on, a workgroup's accesses pass through one cache in order.
            Claim::ReadMemory => {
                step.is(Class::INVALIDATE | Class::WRITE_BACK)
                    || is_fence && !Family::CDNA2.through(Family::CDNA4).contains(self.family)
            }
            Claim::MaintainCache => is_fence || step.is(Class::LOAD | Class::STORE),
            Claim::Result(_)
            | Claim::OrderedResult(_)
            | Claim::HighResult(_)
            | Claim::LowResult(_)
            | Claim::Source(_) => false,
        }
    }

    /// Whether code that we cannot see may run next, or `step` may use any register.
    fn exposes_everything(&self, at: usize, step: &Step) -> bool {
        let graph = self.routine.graph;
        let leaves = || {
            let destination = graph.blocks()[graph.block_of(at)].destination;
            !matches!(destination, Some(Destination::Inside(_)))
        };
        step.is(Class::CALL | Class::OPAQUE | Class::INDEXED) || step.is(Class::BRANCH) && leaves()
    }

    fn is_precaution(&self, step: &Step, entry: &Entry) -> bool {
        // Atomics in a row are replayed safely.
        let follows_atomic =
            || entry.origin.is_some_and(|at| self.routine.steps[at as usize].is(Class::ATOMIC));
        match entry.ticket.queue.counter(self.routine.platform.target) {
            // An instruction that EXEC skips does not count, so later counts would be too high.
            Counter::VaVdst => step.writes_exec() || step.sets_scheduling_mode(),
            Counter::VmVsrc => step.sets_scheduling_mode(),
            // A replay must not repeat an atomic, run under other banks, or wait for an endless sleep.
            Counter::X => {
                step.is(Class::ATOMIC) && !step.is(Class::LDS) && !follows_atomic()
                    || step.is(Class::SET_BANKS)
                    || step.is(Class::PINNED)
                        && step.name() == "s_sleep"
                        && step.immediate() >> 15 != 0
                    || step.class.contains(Class::SMEM | Class::PREFETCH)
                    || step.is(Class::SMEM | Class::FLAT)
                        && !step.is(Class::ATOMIC)
                        && spoils_own_address(step)
            }
            _ => false,
        }
    }

    fn need(&self, at: usize, step: &Step) -> (Wait, Option<u32>) {
        let is_cautious = self.scope.contains(Scope::PRECAUTIONS);
        let exposes = is_cautious && self.exposes_everything(at, step);
        let orders = step.is(Class::MEMORY | Class::SIGNAL) && self.scope.intersects(Scope::MEMORY);
        let minds_pipes = is_cautious && self.scope.intersects(Scope::EXPERT | Scope::REPLAY);
        if !(exposes || orders || minds_pipes || self.flight.may_concern(step)) {
            return (Wait::NONE, None);
        }
        let conflicts = |entry: &&Entry| match entry.signature {
            0 => {
                orders && self.conflicts_in_memory(step, entry)
                    || exposes && !matches!(entry.claim, Claim::WriteMemory | Claim::AtomicMemory)
            }
            signature => {
                exposes
                    || signature & step.signature != 0 && self.conflicts_in_registers(step, entry)
                    || minds_pipes && self.is_precaution(step, entry)
            }
        };
        let (mut wait, mut cause) = (Wait::NONE, None);
        // An early stage needs no wait of its own if the whole operation is awaited.
        for wants_early in [false, true] {
            let mut has_early = false;
            for entry in self.flight.entries.iter().filter(conflicts) {
                let is_early = entry.ticket.queue != entry.finish.queue;
                has_early |= is_early;
                let (counter, count) = self.flight.wait_for(entry);
                if is_early == wants_early
                    && !self.flight.outlasts(&wait, entry.ticket)
                    && !self.flight.outlasts(&wait, entry.finish)
                {
                    wait.add(counter, count);
                    cause = entry.origin;
                }
            }
            if !has_early {
                break;
            }
        }
        (wait, cause)
    }

    fn claim_sources(&mut self, at: usize, step: &Step, queue: Queue, finish: Option<Ticket>) {
        let ticket = self.flight.enter(queue);
        let is_replay = matches!(queue, Queue::VectorTranslation | Queue::ScalarTranslation);
        for it in step.uses.iter().filter(|it| it.reads && (is_replay || it.span.is_vector())) {
            let finish = finish.unwrap_or(ticket);
            self.flight.claim(Claim::Source(it.span), Some(at as u32), ticket, finish);
        }
    }

    /// What `step` has yet to do to memory while it is in `queue`.
    fn claim_on_memory(&self, step: &Step, queue: Queue) -> Option<Claim> {
        let is_store = step.is(Class::STORE);
        // On RDNA 4, later accesses stay behind `global_inv` by themselves.
        let is_in_order = self.family == Family::RDNA4 && step.is(Class::VMEM);
        let (claim, scope) =
            if step.is(Class::WRITE_BACK) || step.is(Class::INVALIDATE) && !is_in_order {
                (Claim::MaintainCache, Scope::GLOBAL)
            } else if !step.is(Class::LOAD | Class::STORE) {
                return None;
            } else if step.is(Class::TRANSFER) {
                let claim = if is_store { Claim::TransferFromLds } else { Claim::TransferToLds };
                (claim(step.tokens), Scope::TRANSFERS)
            } else if matches!(queue, Queue::Lds | Queue::FlatLds) {
                let claim = if is_store { Claim::WriteLds } else { Claim::ReadLds };
                (claim(step.tokens), Scope::LDS_STORES | Scope::LDS_LOADS | Scope::TRANSFERS)
            } else if step.is(Class::ATOMIC) {
                (Claim::AtomicMemory, Scope::GLOBAL)
            } else {
                (if is_store { Claim::WriteMemory } else { Claim::ReadMemory }, Scope::GLOBAL)
            };
        self.scope.intersects(scope).then_some(claim)
    }

    fn issue_to_memory(&mut self, at: usize, step: &Step) {
        let origin = Some(at as u32);
        // With ECC, a load of one half clears the other.
        let keeps_half = !self.scope.contains(Scope::PRECAUTIONS)
            && !self.routine.platform.target.has(Feature::SramEcc);
        let mut tickets = [None; 2];
        let queues = Queue::of(step, self.routine.platform.target);
        for (queue, slot) in queues.into_iter().flatten().zip(&mut tickets) {
            let ticket = *slot.insert(self.flight.enter(queue));
            let claim = match self.has_ordered_result(step) {
                _ if keeps_half && step.is(Class::LOW_HALF) => Claim::LowResult,
                _ if keeps_half && step.is(Class::HIGH_HALF) => Claim::HighResult,
                true => Claim::OrderedResult,
                false => Claim::Result,
            };
            for it in step.uses.iter().filter(|_| self.scope.contains(Scope::RESULTS)) {
                if it.writes {
                    self.flight.claim(claim(it.span), origin, ticket, ticket);
                } else if it.span.is_vector() && queue == Queue::Export {
                    self.flight.claim(Claim::Source(it.span), origin, ticket, ticket);
                }
            }
            if let Some(claim) = self.claim_on_memory(step, queue) {
                self.flight.claim(claim, origin, ticket, ticket);
            }
        }
        let translates = step.is(Class::VMEM | Class::SMEM) && step.is(Class::LOAD | Class::STORE);
        if self.scope.contains(Scope::REPLAY) && translates && !step.is(Class::TENSOR) {
            // The hardware drains one kind of translation before it starts the other.
            let kinds = [Queue::VectorTranslation, Queue::ScalarTranslation];
            let [own, other] = if step.is(Class::VMEM) { kinds } else { [kinds[1], kinds[0]] };
            self.flight.entries.retain(|entry| entry.ticket.queue != other);
            // LLVM does not protect the sources of asynchronous transfers.
            if step.is(Class::ASYNC) && !self.scope.contains(Scope::PRECAUTIONS) {
                self.flight.enter(own);
            } else {
                self.claim_sources(at, step, own, tickets[0]);
            }
        }
        if self.scope.contains(Scope::EXPERT) {
            if step.is(Class::VMEM) {
                self.claim_sources(at, step, Queue::TextureSources, tickets[0]);
            }
            if step.is(Class::FLAT) {
                self.flight.enter(Queue::LdsSources);
            } else if step.is(Class::LDS) {
                self.claim_sources(at, step, Queue::LdsSources, tickets[0]);
            }
        }
    }

    fn issue_to_pipe(&mut self, at: usize, step: &Step) {
        // Recent LLVM counts on all pipes finishing in one order, and LLVM 22 does not.
        let is_cautious = self.scope.contains(Scope::PRECAUTIONS);
        let pipe = if is_cautious { Queue::pipe(step) } else { Queue::CorePipe };
        // A scaled WMMA is a pair of instructions.
        if step.span(Role::Scale0).is_some() {
            self.flight.enter(pipe);
        }
        let ticket = self.flight.enter(pipe);
        for it in step.uses.iter().filter(|it| it.span.is_vector()) {
            if it.writes {
                self.flight.claim(Claim::Result(it.span), Some(at as u32), ticket, ticket);
            } else if is_cautious {
                self.flight.claim(Claim::Source(it.span), Some(at as u32), ticket, ticket);
            }
        }
    }

    /// The waits that the hardware adds by itself before `step`.
    fn implied_wait(&self, step: &Step) -> Wait {
        let mut wait = Wait::NONE;
        if !self.scope.contains(Scope::REPLAY) {
            return wait;
        }
        if step.is(ENDS_REPLAY) {
            wait.add(Counter::X, 0);
        } else if step.is(Class::VMEM) {
            let translations =
                self.flight.entries.iter().filter(|it| it.ticket.queue == Queue::VectorTranslation);
            for entry in translations.filter(|entry| self.overwrites(step, entry)) {
                wait.add(Counter::X, self.flight.wait_for(entry).1);
            }
        }
        wait
    }
}

impl Tracker for State<'_> {
    fn join(&mut self, other: &Self) -> bool {
        self.flight.join(&other.flight)
    }

    fn follow(&mut self, block: usize, next: usize) {
        self.flight.follow(&self.passages[block], next != block + 1);
    }

    fn pass(&mut self, at: usize, findings: &mut Vec<Finding>) {
        let step = self.routine.steps[at];
        if !self.flight.entries.is_empty() {
            if step.wait != Wait::NONE {
                self.flight.wait(&step.wait);
            }
            let (wait, cause) = self.need(at, step);
            if wait != Wait::NONE {
                let (cause, repair) = (cause.map(|it| it as usize), Repair::Wait(wait));
                findings.push(Finding { at, cause, problem: Problem::Wait(wait), repair });
            }
            let wait = wait.and(self.implied_wait(step));
            if wait != Wait::NONE {
                self.flight.wait(&wait);
            }
        }
        if step.sets_scheduling_mode() && !self.scope.contains(Scope::PRECAUTIONS) {
            // Up to here, the hardware's own interlocks were on.
            self.flight.wait(&Wait::drain(&[Counter::VaVdst, Counter::VmVsrc]));
        } else if step.is(Class::CALL) {
            // By convention, a function leaves only stores in flight.
            self.flight
                .entries
                .retain(|it| matches!(it.claim, Claim::WriteMemory | Claim::AtomicMemory));
        } else if step.is(Class::OPAQUE) {
            self.flight.entries.retain(|it| it.signature == 0);
            self.assume_anything(Some(at as u32));
        } else if step.is(Class::MEMORY | Class::MESSAGE | Class::BARRIER | Class::EXPORT) {
            self.issue_to_memory(at, step);
            // The end of a barrier brings the answer to `s_barrier_signal_isfirst`.
            if step.is(Class::BARRIER) && step.name() == "s_barrier_wait" {
                let scc =
                    Span::of(wavesmith_isa::Register::special(wavesmith_isa::Special::Scc, 1));
                self.flight.entries.retain(|entry| entry.claim != Claim::Result(scc));
            }
        } else if self.scope.contains(Scope::EXPERT)
            && step.is(Class::VALU)
            && !step.is(Class::V_NOP)
        {
            self.issue_to_pipe(at, step);
        }
    }
}
