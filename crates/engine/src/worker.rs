//! Runs the waves of a workgroup in turn, on one thread.

use std::array::from_fn;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wavesmith_isa::Operation;
use wavesmith_memory::View;
use wavesmith_semantics::ir::Stop;
use wavesmith_semantics::region::{Entry, Precision};
use wavesmith_semantics::{Cause, Mode, Reg, set_bits};

use crate::barriers::Barriers;
use crate::cache::FIRST_LINK;
use crate::effects::Memory;
use crate::interpreter::Interpreter;
use crate::jit::{Isa, Runtime, Session};
use crate::router::Router;
use crate::workgroup::Turns;
use crate::{EachWave, Engine, Fault, FaultKind, Shape, Specialisation, Wave, Workgroup, wave};

/// How many instructions a wave runs before it lets others run: about a millisecond of compiled
/// code.
pub(crate) const BUDGET: i64 = 1 << 20;

/// What a wave may still run before it yields.
#[derive(Default)]
pub(crate) struct Budget {
    pub left: i64,
    /// How much of what was spent was not instructions.
    pub penalties: i64,
    /// What the earlier waves of a batch have spent. Each had a budget of its own.
    pub of_earlier_waves: i64,
    /// How many waves a batch may have, and how much they may spend before they stop at a barrier
    /// that all have reached.
    pub waves: usize,
    pub allowance: i64,
}

impl Budget {
    pub fn penalise(&mut self, cost: i64) {
        self.left -= cost;
        self.penalties += cost;
    }
}

/// Why [`Worker::run`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every wave has ended.
    Finished,
    /// Each wave that can run has slept, used its budget or made its step. Run the workgroup again
    /// after others.
    Yielded,
    /// A wave sent the host an interrupt, with this M0. Deliver it and run the workgroup again.
    Interrupt(u32),
}

/// The work that a worker has done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// Guest instructions, counted once for each wave.
    pub wave_instructions: u64,
    /// How often generated code has called Rust, other than for a matrix product.
    pub helper_calls: u64,
    /// Time spent on translating, or on waiting for another worker's translation.
    pub compile_time: Duration,
    /// Whether generated code seems to have waited for another workgroup.
    pub has_polled: bool,
}

/// Workgroups that start alike, and may run one after another in the same [`Workgroup`].
pub trait Series {
    /// The scalar registers that tell the next one from the last, unless the series ends here. The
    /// worker has run so many instructions since its counters were taken.
    fn next(&mut self, wave_instructions: u64) -> Option<[(Reg, u32); 3]>;

    /// Gives the waves the other registers that they start with, apart from their place in the code.
    fn reset(&self, waves: EachWave<'_>);
}

/// One thread's means of running workgroups.
pub struct Worker {
    view: View,
    runtime: Runtime,
    scheduler: Scheduler,
}

/// Takes each wave from translation to translation.
struct Scheduler {
    router: Router,
    /// The code epoch for which the runtime's links are right.
    epoch: u64,
    /// Those of the workgroup that runs.
    hooks: u32,
    interpreter: Interpreter,
    counters: Counters,
}

impl Worker {
    /// A worker that reaches memory through `view`, which must look at the engine's address space.
    ///
    /// Its thread must have the default floating-point environment (MXCSR 0x1f80) when it runs.
    pub fn new(engine: Arc<Engine>, view: View) -> Worker {
        let runtime = Runtime::new(engine.isa().unwrap_or(Isa::Avx2));
        let mut interpreter = Interpreter::default();
        interpreter.is_alone = engine.isa().is_none();
        let (router, counters) = (Router::new(engine), Counters::default());
        Worker {
            view,
            runtime,
            scheduler: Scheduler { router, epoch: 0, hooks: 0, interpreter, counters },
        }
    }

    /// Its way to memory, as that is mapped now.
    #[inline]
    pub fn view(&mut self) -> &mut View {
        if self.view.refresh() {
            self.runtime.forget_spans();
        }
        &mut self.view
    }

    /// The work since the last call.
    pub fn take_counters(&mut self) -> Counters {
        self.scheduler.counters.compile_time += std::mem::take(&mut self.runtime.compile_time);
        self.scheduler.counters.helper_calls = std::mem::take(&mut self.runtime.helper_calls);
        self.scheduler.counters.has_polled =
            std::mem::take(&mut self.runtime.frame().has_polled) != 0;
        std::mem::take(&mut self.scheduler.counters)
    }

    /// The approximate operations that have run since the last call. One may come twice.
    pub fn take_approximations(&mut self) -> Vec<Operation> {
        let mut operations = Vec::new();
        for operands in
            [&mut self.runtime.frame().operands, &mut self.scheduler.interpreter.operands]
        {
            for index in memchr::memchr_iter(1, &operands.noted) {
                operations.extend(Operation::all().nth(index));
            }
            operations.iter().for_each(|operation| operands.noted[operation.index()] = 0);
        }
        operations
    }

    /// The guest instructions that [`Worker::take_counters`] would report.
    #[inline]
    pub fn wave_instructions(&self) -> u64 {
        self.scheduler.counters.wave_instructions
    }

    /// Lets go of guest memory, before the thread goes idle.
    pub fn release(&mut self) {
        self.view.release();
        self.leave_full_cache();
    }

    #[inline]
    fn leave_full_cache(&mut self) {
        let router = &mut self.scheduler.router;
        if router.cache.is_full() {
            *router = Router::new(router.engine.clone());
            self.runtime.unlink_all();
        }
    }

    /// Has a workgroup that is about to start run specialised code. It must be as `specialisation`
    /// describes, and `arguments` must have each [argument](wavesmith_semantics::ir::Op::Argument).
    #[inline]
    pub fn specialise(
        &mut self,
        group: &mut Workgroup,
        specialisation: &Arc<Specialisation>,
        arguments: &Arc<[u32]>,
    ) {
        assert!(group.shape == specialisation.shape && group.hooks == specialisation.hooks);
        if !Arc::ptr_eq(&group.arguments, arguments) {
            group.arguments = arguments.clone();
        }
        let router = &mut self.scheduler.router;
        group.link(router.cache.number, router.start(specialisation).iter().copied());
    }

    /// Runs a workgroup until it finishes or should let others run.
    ///
    /// After a fault, its registers are unspecified and it should not be run again.
    pub fn run(&mut self, group: &mut Workgroup) -> Result<Outcome, Box<Fault>> {
        self.run_series(group, None)
    }

    /// Runs a workgroup that has just been started, and then for as long as each finishes, those of
    /// `series`. That spares short ones most of the cost of starting. The outcome is the last one's.
    pub fn run_series(
        &mut self,
        group: &mut Workgroup,
        series: Option<&mut dyn Series>,
    ) -> Result<Outcome, Box<Fault>> {
        self.leave_full_cache();
        let epoch = self.view().space().code_epoch();
        self.scheduler.router.has_given_up = false;
        let cache = self.scheduler.router.cache.number;
        if group.cache != cache {
            group.link(cache, std::iter::repeat(0));
        }
        let Workgroup {
            cache: _,
            arguments,
            shape,
            wave_words,
            registers,
            lds,
            scratch,
            turns,
            barriers,
            hooks,
            attachments,
        } = group;
        if std::mem::replace(&mut self.scheduler.epoch, epoch) != epoch {
            self.runtime.unlink_all();
        }
        self.runtime.set_arguments(arguments);
        self.scheduler.hooks = *hooks;
        let (lanes, wave_scratch_bytes) = (shape.lanes(), shape.wave_scratch_bytes());
        let memory = Memory {
            view: &mut self.view,
            arguments,
            lds,
            scratch,
            wave_scratch_bytes,
            lanes,
            wave: 0,
            attachments,
        };
        let mut waves = Waves { registers, wave_words: *wave_words, lanes, turns, barriers };
        let mut series = series.map(|series| (series, Beginning::of(&mut waves)));
        self.runtime.with_session(memory, |session| {
            loop {
                let outcome = self.scheduler.run(session, &mut waves, shape)?;
                let Scheduler { router, counters, .. } = &mut self.scheduler;
                let may_go_on =
                    outcome == Outcome::Finished && !router.has_given_up && !router.cache.is_full();
                if let Some((series, beginning)) = series.as_mut().filter(|_| may_go_on)
                    && let Some(ids) = series.next(counters.wave_instructions)
                {
                    router.specialised += u64::from(beginning.links[0] != 0);
                    beginning.repeat(&mut waves, *series, ids, shape.precision);
                } else {
                    return Ok(outcome);
                }
            }
        })
    }
}

/// Where the waves of a series start.
struct Beginning {
    ready: u64,
    /// The program counter and the mode.
    place: [u32; 4],
    links: [u32; 64],
}

impl Beginning {
    fn of(waves: &mut Waves<'_>) -> Beginning {
        let (ready, mut links) = (waves.turns.ready, [0; _]);
        set_bits(ready).for_each(|index| links[index] = waves.words(index)[wave::LINK]);
        Beginning { ready, place: from_fn(|index| waves.words(0)[wave::PC + index]), links }
    }

    #[inline(always)]
    fn repeat(
        &self,
        waves: &mut Waves<'_>,
        series: &dyn Series,
        ids: [(Reg, u32); 3],
        precision: Precision,
    ) {
        let count = self.ready.count_ones() as usize;
        if !waves.turns.has_kept_registers(precision) {
            series.reset(waves.each());
        }
        *waves.turns = Turns { ready: self.ready, ..Turns::default() };
        for (Wave { words, .. }, &link) in waves.each().zip(&self.links[..count]) {
            let words = &mut words[..wave::VECTORS];
            words[wave::PC..wave::LINK].copy_from_slice(&self.place);
            words[wave::LINK] = link;
            // As a byte, the place needs no check.
            ids.into_iter().for_each(|(reg, id)| words[usize::from(reg.index() as u8)] = id);
        }
    }
}

/// The waves of the workgroup that runs.
pub(crate) struct Waves<'a> {
    pub registers: &'a mut [u32],
    pub wave_words: usize,
    pub lanes: usize,
    pub turns: &'a mut Turns,
    pub barriers: &'a mut Barriers,
}

impl Waves<'_> {
    #[inline(always)]
    pub fn words(&mut self, index: usize) -> &mut [u32] {
        &mut self.registers[index * self.wave_words..][..self.wave_words]
    }

    #[inline(always)]
    fn each(&mut self) -> EachWave<'_> {
        EachWave { words: self.registers.chunks_mut(self.wave_words), lanes: self.lanes }
    }

    /// What tells one translation from another within a workgroup: the address, the mode, and
    /// whether EXEC is full.
    #[inline(always)]
    fn key(&mut self, index: usize) -> (u64, Mode, bool) {
        let wave = Wave { lanes: self.lanes, words: self.words(index) };
        (wave.pc(), wave.mode(), wave.has_full_exec())
    }

    /// Gives a link to a wave, and to those after it that lack one and are at the same place.
    #[inline(always)]
    fn share_link(&mut self, first: usize, link: u32) {
        let key = self.key(first);
        for index in first..first + (self.turns.ready >> first).trailing_ones() as usize {
            if self.words(index)[wave::LINK] >= FIRST_LINK || self.key(index) != key {
                break;
            }
            self.words(index)[wave::LINK] = link;
        }
    }

    /// The fault of the waves that are `stuck`, each at an address, and of those that wait for them.
    #[cold]
    pub fn deadlock(&mut self, mut stuck: Vec<(usize, u64)>) -> Box<Fault> {
        const WAIT_BYTES: u64 = 4;
        let waiting = set_bits(self.turns.held_up).chain(set_bits(self.turns.at_barrier));
        stuck.extend(waiting.map(|index| (index, self.key(index).0 - WAIT_BYTES)));
        let (wave, pc) = stuck[0];
        stuck.sort_unstable();
        Box::new(Fault { wave, pc, lane: None, kind: FaultKind::Deadlock { waits: stuck } })
    }
}

impl Scheduler {
    #[inline(always)]
    fn run(
        &mut self,
        session: &mut Session<'_, '_>,
        waves: &mut Waves<'_>,
        shape: &Shape,
    ) -> Result<Outcome, Box<Fault>> {
        let is_stepping = shape.precision == Precision::Step;
        let (mut spent, mut stuck) = (0, Vec::new());
        loop {
            let (mut to_run, cut) = waves.turns.next_round();
            while to_run != 0 {
                let mut index = to_run.trailing_zeros() as usize;
                let mut budget = Budget { left: BUDGET - cut, penalties: cut, ..Budget::default() };
                let runs_alone = is_stepping || waves.turns.shuffle.is_some();
                budget.waves = if runs_alone { 1 } else { shape.waves };
                let stop = loop {
                    let may_go_round = !runs_alone && stuck.is_empty();
                    let left = BUDGET * shape.waves as i64 - spent - budget.of_earlier_waves;
                    budget.allowance = if may_go_round { left } else { 0 };
                    let (last, stop) =
                        match self.run_region(session, waves, index, shape, &mut budget) {
                            // The others run on, to show where they wait.
                            Err(fault) if fault.kind == Cause::Deadlock.into() => {
                                stuck.push((fault.wave, fault.pc));
                                (fault.wave, Stop::End)
                            }
                            other => other?,
                        };
                    index = last;
                    waves.turns.note(index, stop);
                    let stop = match stop {
                        Stop::Request => waves.serve(index, shape, session.memory.view.space()),
                        _ => stop,
                    };
                    if stop != Stop::Jump || budget.left < 0 || is_stepping {
                        break stop;
                    }
                };
                to_run &= !1 << index;
                let cost = budget.of_earlier_waves + BUDGET - budget.left;
                spent += cost;
                self.counters.wave_instructions += (cost - budget.penalties) as u64;
                if stop == Stop::Interrupt {
                    return Ok(Outcome::Interrupt(waves.words(index)[Reg::M0.index()]));
                }
            }
            if !stuck.is_empty() {
                return Err(waves.deadlock(stuck));
            }
            let turns = &mut *waves.turns;
            if turns.ready | turns.held_up | turns.passed == 0 {
                // Waves that have ended count as having arrived.
                turns.ready = std::mem::take(&mut turns.at_barrier);
            } else if !waves.end_unusual_round()? {
                return Ok(Outcome::Yielded);
            }
            if waves.turns.ready == 0 {
                return Ok(Outcome::Finished);
            }
            if spent > BUDGET * shape.waves as i64 || is_stepping {
                return Ok(Outcome::Yielded);
            }
        }
    }

    /// Runs a wave for a while, and maybe the waves after it. Returns the last that ran.
    #[inline(always)]
    fn run_region(
        &mut self,
        session: &mut Session<'_, '_>,
        waves: &mut Waves<'_>,
        index: usize,
        &Shape { context, precision, .. }: &Shape,
        budget: &mut Budget,
    ) -> Result<(usize, Stop), Box<Fault>> {
        let mut link = waves.words(index)[wave::LINK];
        if link < FIRST_LINK {
            let (pc, mode, full_exec) = waves.key(index);
            let entry = Entry { context, precision, pc, mode, full_exec, hooks: self.hooks };
            // A new cache takes over when the workgroup runs again.
            let Some(found) = self.router.find(entry) else { return Ok((index, Stop::Yield)) };
            link = found;
            waves.share_link(index, link);
        }
        match session.is_linked(link) {
            true => session.run(waves, index, budget),
            false => self.run_unlinked(session, waves, (index, link), budget),
        }
    }

    /// Does the same for a link that has no machine code in this worker yet.
    #[inline(never)]
    fn run_unlinked(
        &mut self,
        session: &mut Session<'_, '_>,
        waves: &mut Waves<'_>,
        (index, link): (usize, u32),
        budget: &mut Budget,
    ) -> Result<(usize, Stop), Box<Fault>> {
        let (isa, compile_time) = (self.router.engine.isa(), &mut self.counters.compile_time);
        let Some(translation) =
            self.router.follow(link, (session.memory.view, self.epoch), compile_time)
        else {
            waves.words(index)[wave::LINK] = 0;
            return Ok((index, Stop::Jump));
        };
        let f = &*translation.region.function;
        let mut warm_up = None;
        if let (None, Some(isa)) = (translation.compiled.get(), isa) {
            let started = Instant::now();
            warm_up = translation.warm_up(isa).map(|warm_up| (warm_up, isa));
            *compile_time += started.elapsed();
        }
        if let Some(versions) = translation.compiled.get() {
            session.link(link, versions);
            return session.run(waves, index, budget);
        }
        let (code, memory) = ((f, translation.layout()), &mut session.memory);
        let wave = Wave { words: waves.words(index), lanes: f.lanes };
        memory.wave = index;
        let Some((mut warm_up, isa)) = warm_up else {
            return Ok((index, self.interpreter.run(code, wave, memory, budget, &mut |_, _| ())?));
        };
        // A hot loop leaves early, and goes on in a translation of its own.
        let (before, withheld) = (budget.left, (budget.left - warm_up.left).max(0));
        budget.left -= withheld;
        let stop = self.interpreter.run(code, wave, memory, budget, &mut |value, operands| {
            warm_up.survey.observe(f, value, operands, isa);
        })?;
        let was_cut_short = stop == Stop::Yield && budget.left < 0;
        budget.left += withheld;
        warm_up.left -= before - budget.left;
        Ok((index, if was_cut_short { Stop::Jump } else { stop }))
    }
}
