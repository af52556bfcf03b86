//! Runs the waves of a workgroup in turn, on one thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wavesmith_isa::Operation;
use wavesmith_memory::View;
use wavesmith_semantics::ir::Stop;
use wavesmith_semantics::region::{Entry, Precision};
use wavesmith_semantics::{Cause, Reg, set_bits};

use crate::barriers::Barriers;
use crate::effects::Memory;
use crate::interpreter::Interpreter;
use crate::jit::{Isa, Runtime, Session};
use crate::recent::{Key, Recent};
use crate::workgroup::Turns;
use crate::{Engine, Fault, FaultKind, Shape, Wave, Workgroup};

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
}

/// One thread's means of running workgroups.
pub struct Worker {
    view: View,
    runtime: Runtime,
    scheduler: Scheduler,
}

/// Takes each wave from translation to translation.
struct Scheduler {
    engine: Arc<Engine>,
    recent: Recent,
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
        let recent = Recent::new();
        let (interpreter, counters) = Default::default();
        Worker {
            view,
            runtime,
            scheduler: Scheduler { engine, recent, hooks: 0, interpreter, counters },
        }
    }

    /// The work since the last call.
    pub fn take_counters(&mut self) -> Counters {
        self.scheduler.counters.compile_time += std::mem::take(&mut self.runtime.compile_time);
        self.scheduler.counters.helper_calls = std::mem::take(&mut self.runtime.helper_calls);
        std::mem::take(&mut self.scheduler.counters)
    }

    /// The approximate operations that have run since the last call. One may come twice.
    pub fn take_approximations(&mut self) -> Vec<Operation> {
        let mut operations = Vec::new();
        for operands in
            [&mut self.runtime.frame().operands, &mut self.scheduler.interpreter.operands]
        {
            if operands.noted.contains(&1) {
                operations.extend(Operation::all().filter(|it| operands.noted[it.index()] != 0));
                operands.noted.fill(0);
            }
        }
        operations
    }

    /// Lets go of guest memory, before the thread goes idle.
    pub fn release(&mut self) {
        self.view.release();
    }

    /// Runs a workgroup until it finishes or should let others run.
    ///
    /// After a fault, its registers are unspecified and it should not be run again.
    pub fn run(&mut self, group: &mut Workgroup) -> Result<Outcome, Box<Fault>> {
        let Workgroup {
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
        if self.view.refresh() {
            self.runtime.forget_spans();
        }
        let epoch = self.view.space().code_epoch();
        self.scheduler.recent.validate((shape.context, shape.precision, *hooks, epoch));
        self.scheduler.hooks = *hooks;
        let (lanes, wave_scratch_bytes) = (shape.lanes(), shape.wave_scratch_bytes());
        let memory = Memory {
            view: &mut self.view,
            lds,
            scratch,
            wave_scratch_bytes,
            lanes,
            wave: 0,
            attachments,
        };
        let mut waves = Waves { registers, wave_words: *wave_words, lanes, turns, barriers };
        self.runtime
            .with_session(memory, |session| self.scheduler.run(session, &mut waves, shape, epoch))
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
    fn key(&mut self, index: usize) -> Key {
        let wave = Wave { lanes: self.lanes, words: self.words(index) };
        Key { pc: wave.pc(), mode: wave.mode(), full_exec: wave.has_full_exec() }
    }

    /// The fault of the waves that are `stuck`, each at an address, and of those that wait for them.
    #[cold]
    pub fn deadlock(&mut self, mut stuck: Vec<(usize, u64)>) -> Box<Fault> {
        const WAIT_BYTES: u64 = 4;
        let waiting = set_bits(self.turns.held_up).chain(set_bits(self.turns.at_barrier));
        stuck.extend(waiting.map(|index| (index, self.key(index).pc - WAIT_BYTES)));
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
        epoch: u64,
    ) -> Result<Outcome, Box<Fault>> {
        let is_stepping = shape.precision == Precision::Step;
        let (mut spent, mut stuck) = (0, Vec::new());
        loop {
            let (mut to_run, cut) = waves.turns.next_round();
            while to_run != 0 {
                let (mut index, mut budget) = (
                    to_run.trailing_zeros() as usize,
                    Budget { left: BUDGET - cut, penalties: cut, ..Budget::default() },
                );
                let stop = loop {
                    let (last, stop) =
                        match self.run_region(session, waves, index, (shape, epoch), &mut budget) {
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

    /// Runs a wave through one translation, and maybe the waves after it. Returns the last that ran.
    #[inline(always)]
    fn run_region(
        &mut self,
        session: &mut Session<'_, '_>,
        waves: &mut Waves<'_>,
        index: usize,
        (&Shape { context, precision, .. }, epoch): (&Shape, u64),
        budget: &mut Budget,
    ) -> Result<(usize, Stop), Box<Fault>> {
        let key @ Key { pc, mode, full_exec } = waves.key(index);
        let translation = self.recent.get(key, || {
            let (started, entry) = (
                Instant::now(),
                Entry { context, precision, pc, mode, full_exec, hooks: self.hooks },
            );
            let translation = self.engine.translation(&entry, session.memory.view, epoch);
            self.counters.compile_time += started.elapsed();
            translation
        });
        let f = &translation.region.function;
        let mut warm_up = None;
        if let (None, Some(isa)) = (translation.compiled.get(), self.engine.isa()) {
            let started = Instant::now();
            warm_up = translation.warm_up(isa).map(|warm_up| (warm_up, isa));
            self.counters.compile_time += started.elapsed();
        }
        if let Some(versions) = translation.compiled.get() {
            return session.run((f, versions), waves, (index, key), budget);
        }
        let (code, memory) = ((f, &translation.layout), &mut session.memory);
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
