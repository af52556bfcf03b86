//! One thread's share of a dispatch.
//!
//! Workgroups normally run to their end one after another, in one allocation. One that yields is
//! set aside, and when all that are set aside yield again, more start, up to what the device holds.
//! So whatever a workgroup waits for gets to run, even on one thread. A claimed workgroup always
//! has room, so the started ones can always grow to the first few of the grid, as on hardware.
//!
//! Once all have started, a thread that has several set aside gives half to one that is idle.
//! A cluster stays with one thread, which completes its barrier between turns.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wavesmith_engine::{EachWave, Outcome, Series, Shape, Worker, Workgroup};
use wavesmith_memory::View;
use wavesmith_semantics::Reg;

use crate::dispatch::{Dispatch, Place, Resident, Totals, Tuner};
use crate::machine::Shared;
use crate::queue::Queue;
use crate::{WaveFault, now};

/// How long a claim should last: queues are polled, and threads touch shared memory, this often.
const CLAIM_NANOS: u64 = 50_000;
const MAX_CLAIM: u64 = 1024;
/// How long suspended workgroups may keep a thread from its other work.
const TURN_NANOS: u64 = 1_000_000;
/// A cluster that goes round its barrier may still be waiting for one that has not started.
const ROUNDS_PER_ADMISSION: u64 = 1024;
/// Workgroup allocations kept for reuse.
const MAX_SPARES: usize = 16;

/// What a thread runs workgroups with.
pub(super) struct Tools {
    pub worker: Worker,
    pub spares: Vec<Workgroup>,
}

impl Tools {
    fn take_workgroup(&mut self, shape: &Shape) -> Workgroup {
        match self.spares.iter().rposition(|spare| spare.shape() == shape) {
            Some(index) => self.spares.remove(index),
            None => Workgroup::new(*shape),
        }
    }

    fn recycle(&mut self, workgroup: Workgroup) {
        if self.spares.len() == MAX_SPARES {
            self.spares.remove(0);
        }
        self.spares.push(workgroup);
    }
}

pub(crate) struct Job {
    pub queue: Arc<Queue>,
    pub dispatch: Arc<Dispatch>,
    /// In the order of their next turns.
    pub suspended: VecDeque<Resident>,
    /// How many of those are still to have their turn in this round, and whether one has ended in it.
    round: (usize, bool),
    rounds: u64,
    /// Workgroups that are ours and have not started, and the place of the first.
    pub claim: Range<u64>,
    next: Place,
    claim_size: u64,
    /// Whether its workgroups seem to wait for those of other threads.
    is_chained: bool,
    pub totals: Totals,
    tuner: Tuner,
}

type Faulted = Box<WaveFault>;

impl Job {
    pub fn new(queue: Arc<Queue>, dispatch: Arc<Dispatch>) -> Self {
        let claim_size = dispatch.expected_nanos.map_or(1, |nanos| CLAIM_NANOS / nanos.max(1));
        let (suspended, round, rounds, next, totals, tuner) = Default::default();
        Self {
            queue,
            dispatch,
            suspended,
            round,
            rounds,
            claim: 0..0,
            next,
            claim_size,
            is_chained: false,
            totals,
            tuner,
        }
    }

    /// Goes on where a checkpointed share left off.
    pub fn take_over(&mut self, claim: Range<u64>, suspended: Vec<Resident>, totals: Totals) {
        self.dispatch.suspended().fetch_add(suspended.len() as u64, Relaxed);
        self.next = self.dispatch.grid.place(claim.start);
        (self.claim, self.suspended, self.totals) = (claim, suspended.into(), totals);
    }

    pub(super) fn is_over(&self) -> bool {
        self.suspended.is_empty() && self.claim.is_empty() && !self.dispatch.has_work()
    }

    /// Adds its work to the dispatch's, and says whether that completes the dispatch.
    pub(super) fn contribute(&mut self, shared: &Shared, view: &mut View) -> bool {
        let Totals { waves, wave_instructions, .. } = self.totals;
        self.tuner.review(&self.dispatch, shared, view, [waves, wave_instructions]);
        self.dispatch.contribute(self.totals)
    }

    /// Takes the workgroups that are being handed over, if any.
    pub fn adopt(&mut self) {
        if self.claim.is_empty() {
            self.suspended.extend(self.dispatch.take_handed_over());
        }
    }

    fn share_with_idle_threads(&mut self, shared: &Shared) {
        let has_spare =
            self.suspended.len() > 1 && self.claim.is_empty() && !self.dispatch.has_unclaimed();
        let has_spare = has_spare && !self.dispatch.grid.is_clustered();
        if has_spare && !self.dispatch.has_work() && shared.sleep.has_idle() {
            self.dispatch.hand_over(self.suspended.drain(self.suspended.len().div_ceil(2)..));
            self.round.0 = self.round.0.min(self.suspended.len());
            self.queue.renew_offer();
        }
        if !self.dispatch.has_unclaimed() && self.dispatch.has_work() && !shared.sleep.rouse_idle()
        {
            // The idle thread has found other work.
            self.adopt();
        }
    }

    /// Runs for a short while.
    pub(super) fn turn(&mut self, tools: &mut Tools, shared: &Shared) -> Result<(), Faulted> {
        let (started, finished) = (now(), self.totals.workgroups);
        if self.suspended.is_empty() {
            self.adopt();
        }
        let outcome = if self.suspended.is_empty() {
            self.claim_more(shared);
            self.start_claimed(self.claim.end - self.claim.start, tools, shared)
        } else {
            self.resume(started, tools, shared).map(|()| self.share_with_idle_threads(shared))
        };
        // The counts are taken after a fault too, or they would go to the worker's next dispatch.
        let counters = tools.worker.take_counters();
        let compile_nanos = counters.compile_time.as_nanos() as u64;
        let busy_nanos = (now() - started).saturating_sub(compile_nanos);
        self.totals.wave_instructions += counters.wave_instructions;
        self.totals.helper_calls += counters.helper_calls;
        self.totals.compile_nanos += compile_nanos;
        if shared.statistics {
            self.dispatch.note_approximations(tools.worker.take_approximations());
        }
        self.totals.busy_nanos += busy_nanos;
        let finished = self.totals.workgroups - finished;
        self.is_chained |= counters.has_polled && shared.threads > 1;
        self.claim_size = if self.suspended.is_empty() && !self.is_chained {
            (CLAIM_NANOS * finished / busy_nanos.max(1)).min(8 * self.claim_size.max(1))
        } else {
            // Workgroups that wait for each other should start in order across the threads. In a
            // scan, the first of each claim would wait until all of the claim before it had run.
            1
        };
        outcome
    }

    /// Makes sure of a claim, if any workgroup is left.
    fn claim_more(&mut self, shared: &Shared) -> bool {
        if self.claim.is_empty() {
            // Claims shrink towards the end, so that the threads finish together.
            let fair_share = match shared.threads {
                _ if shared.is_reproducible() => 1,
                1 => MAX_CLAIM,
                threads => self.dispatch.unclaimed() / (2 * threads as u64),
            };
            self.claim = self.dispatch.claim(self.claim_size.min(fair_share).clamp(1, MAX_CLAIM));
            self.next = self.dispatch.grid.place(self.claim.start);
        }
        !self.claim.is_empty()
    }

    /// Starts up to `count` claimed workgroups, and stops at one that yields.
    fn start_claimed(
        &mut self,
        count: u64,
        tools: &mut Tools,
        shared: &Shared,
    ) -> Result<(), Faulted> {
        let dispatch = &*self.dispatch;
        let mut workgroup = tools.take_workgroup(&dispatch.shape);
        let (mut layout, end) = (None, self.claim.start + count);
        while self.claim.start < end && !dispatch.is_cancelled() {
            let mut place = match shared.schedule {
                Some(schedule) => schedule.place(dispatch, self.claim.start),
                None => self.next,
            };
            self.claim.start += 1;
            dispatch.grid.advance(&mut self.next);
            dispatch.startup.start(&mut workgroup, &dispatch.grid, &place, &mut layout);
            if let Some(schedule) = shared.schedule {
                workgroup.shuffle(schedule.seed_of(dispatch, self.claim.start));
            }
            for observer in &dispatch.observers {
                observer.workgroup_started(dispatch.workgroup_id(&place), &mut workgroup);
                // It may have changed registers that the next start would take as given.
                layout = layout.filter(|_| dispatch.hooks.is_some());
            }
            let instructions = self.totals.wave_instructions + tools.worker.wave_instructions();
            if instructions >= self.tuner.next_review {
                let work = [self.totals.waves, instructions];
                self.tuner.review(dispatch, shared, tools.worker.view(), work);
            }
            // The first layout is that of a whole workgroup.
            if let (Some((specialisation, arguments)), Some(0)) = (&self.tuner.choice, layout) {
                tools.worker.specialise(&mut workgroup, specialisation, arguments);
            }
            let (waves, is_plain) = (workgroup.ready_waves() as u64, shared.schedule.is_none());
            let mut followers = Followers {
                dispatch,
                places: [&mut place, &mut self.next],
                count: 0,
                most: if layout == Some(0) && is_plain { end - self.claim.start } else { 0 },
                next_review: self.tuner.next_review.saturating_sub(self.totals.wave_instructions),
            };
            let series = (followers.most > 0).then_some(&mut followers as _);
            let outcome = tools.worker.run_series(&mut workgroup, series);
            self.claim.start += followers.count;
            self.totals.workgroups += followers.count;
            self.totals.waves += (1 + followers.count) * waves;
            if !conclude(outcome, &mut workgroup, &place, dispatch, shared)? {
                dispatch.suspended().fetch_add(1, Relaxed);
                self.suspended.push_back(Resident { place, workgroup });
                return Ok(());
            }
            self.totals.workgroups += 1;
        }
        tools.recycle(workgroup);
        Ok(())
    }

    /// Goes on with a round of the suspended workgroups, and starts more if none ends in it.
    fn resume(&mut self, started: u64, tools: &mut Tools, shared: &Shared) -> Result<(), Faulted> {
        if self.round.0 == 0 {
            self.round = (self.suspended.len(), false);
            self.rounds += 1;
        }
        while self.round.0 > 0
            && let Some(mut resident) = self.suspended.pop_front()
        {
            self.round.0 -= 1;
            if self.dispatch.grid.is_clustered() {
                self.round.1 |= self.advance_cluster(&mut resident);
            }
            let Resident { place, workgroup } = &mut resident;
            if conclude(tools.worker.run(workgroup), workgroup, place, &self.dispatch, shared)? {
                self.dispatch.suspended().fetch_sub(1, Relaxed);
                (self.totals.workgroups, self.round.1) = (self.totals.workgroups + 1, true);
                tools.recycle(resident.workgroup);
            } else {
                self.suspended.push_back(resident);
            }
            if self.round.0 > 0 && !shared.is_reproducible() && now() - started > TURN_NANOS {
                return Ok(());
            }
        }
        if self.round.1 { Ok(()) } else { self.admit(tools, shared) }
    }

    /// Tells a workgroup how far its cluster's barrier has come, and says whether that is progress.
    fn advance_cluster(&self, Resident { place, workgroup }: &mut Resident) -> bool {
        if !self.claim.is_empty() && self.next.cluster == place.cluster {
            return false;
        }
        let others = self.suspended.iter().filter(|other| other.place.cluster == place.cluster);
        let signals = others.map(|other| other.workgroup.cluster_signals());
        let phases = signals.fold(workgroup.cluster_signals(), u64::min);
        workgroup.set_cluster_phases(phases) && !self.rounds.is_multiple_of(ROUNDS_PER_ADMISSION)
    }

    fn admit(&mut self, tools: &mut Tools, shared: &Shared) -> Result<(), Faulted> {
        // Growing by a share keeps the cost of a grid-wide barrier linear in its workgroups.
        let goal = self.suspended.len() + 1 + self.suspended.len() / 8;
        for _ in 0..MAX_CLAIM {
            let has_room = !self.claim.is_empty()
                || self.dispatch.suspended().load(Relaxed) < self.dispatch.residency;
            if !(has_room && self.suspended.len() < goal && self.claim_more(shared)) {
                break;
            }
            self.start_claimed(1, tools, shared)?;
        }
        Ok(())
    }
}

/// The whole workgroups that come after one that has been started.
struct Followers<'a> {
    dispatch: &'a Dispatch,
    /// Of the workgroup that runs, and of the next.
    places: [&'a mut Place; 2],
    /// How many have started, and how many may.
    count: u64,
    most: u64,
    /// The worker's count of instructions at which the choice of code is due again.
    next_review: u64,
}

impl Series for Followers<'_> {
    fn next(&mut self, wave_instructions: u64) -> Option<[(Reg, u32); 3]> {
        let (Dispatch { startup, grid, .. }, [running, next]) = (self.dispatch, &mut self.places);
        let (layout, ids) = startup.identify(grid, next);
        let is_due = self.count == self.most || wave_instructions >= self.next_review;
        if is_due || layout != 0 || self.dispatch.is_cancelled() {
            return None;
        }
        (**running, self.count) = (**next, self.count + 1);
        grid.advance(next);
        Some(ids)
    }

    fn reset(&self, waves: EachWave<'_>) {
        self.dispatch.startup.set_common_registers(0, waves);
    }
}

/// Deals with the outcome of running a workgroup, and says whether it finished.
fn conclude(
    outcome: Result<Outcome, Box<wavesmith_engine::Fault>>,
    workgroup: &mut Workgroup,
    place: &Place,
    dispatch: &Dispatch,
    shared: &Shared,
) -> Result<bool, Faulted> {
    match outcome {
        Ok(Outcome::Finished) => {
            for observer in &dispatch.observers {
                observer.workgroup_finished(dispatch.workgroup_id(place), workgroup);
            }
            Ok(true)
        }
        Ok(Outcome::Yielded) => Ok(false),
        Ok(Outcome::Interrupt(m0)) => {
            shared.host.interrupt(m0 & 0xff_ffff);
            Ok(false)
        }
        Err(fault) => Err(WaveFault::new(*fault, dispatch, place, shared)),
    }
}
