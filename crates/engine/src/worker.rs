//! Runs the waves of a workgroup in turn, on one thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wavesmith_memory::View;
use wavesmith_semantics::Reg;
use wavesmith_semantics::ir::{Stop, Value};
use wavesmith_semantics::region::{Entry, Precision};

use crate::effects::{Memory, Operands};
use crate::interpreter::Interpreter;
use crate::jit::{Isa, Runtime, Session};
use crate::recent::{Key, Recent};
use crate::workgroup::Turns;
use crate::{Engine, Fault, Shape, Wave, Workgroup};

/// How many instructions a wave runs before it lets others run: about a millisecond of compiled
/// code.
const BUDGET: i64 = 1 << 20;

/// What a wave may still run before it yields.
pub(crate) struct Budget {
    pub left: i64,
    /// How much of what was spent was not instructions.
    pub penalties: i64,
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
        Worker { view, runtime, scheduler: Scheduler { engine, recent, interpreter, counters } }
    }

    /// The work since the last call.
    pub fn take_counters(&mut self) -> Counters {
        self.scheduler.counters.compile_time += std::mem::take(&mut self.runtime.compile_time);
        std::mem::take(&mut self.scheduler.counters)
    }

    /// Lets go of guest memory, before the thread goes idle.
    pub fn release(&mut self) {
        self.view.release();
    }

    /// Runs a workgroup until it finishes or should let others run.
    ///
    /// After a fault, its registers are unspecified and it should not be run again.
    pub fn run(&mut self, group: &mut Workgroup) -> Result<Outcome, Box<Fault>> {
        let Workgroup { shape, wave_words, registers, lds, scratch, turns } = group;
        if self.view.refresh() {
            self.runtime.forget_spans();
        }
        let epoch = self.view.space().code_epoch();
        self.scheduler.recent.validate((shape.context, shape.precision, epoch));
        let (lanes, wave_scratch_bytes) = (shape.lanes(), shape.wave_scratch_bytes());
        let memory =
            Memory { view: &mut self.view, lds, scratch, wave_scratch_bytes, lanes, wave: 0 };
        let mut waves = Waves { registers, wave_words: *wave_words, lanes, turns };
        self.runtime
            .with_session(memory, |session| self.scheduler.run(session, &mut waves, shape, epoch))
    }
}

/// The waves of the workgroup that runs.
struct Waves<'a> {
    registers: &'a mut [u32],
    wave_words: usize,
    lanes: usize,
    turns: &'a mut Turns,
}

impl Waves<'_> {
    #[inline(always)]
    fn words(&mut self, index: usize) -> &mut [u32] {
        &mut self.registers[index * self.wave_words..][..self.wave_words]
    }

    #[inline(always)]
    fn key(&mut self, index: usize) -> Key {
        let wave = Wave { lanes: self.lanes, words: self.words(index) };
        Key { pc: wave.pc(), mode: wave.mode(), full_exec: wave.has_full_exec() }
    }

    /// Records why a wave has stopped, and says whether it has arrived at a barrier or ended.
    #[inline(always)]
    fn note(&mut self, index: usize, stop: Stop) -> bool {
        // No register is live at the end of a program.
        self.turns.has_written |= stop != Stop::End;
        let has_arrived = matches!(stop, Stop::Barrier | Stop::End);
        self.turns.ready ^= u64::from(has_arrived) << index;
        self.turns.at_barrier |= u64::from(stop == Stop::Barrier) << index;
        has_arrived
    }

    /// Runs wave `index` through one translation. The waves of a workgroup mostly go the same way,
    /// so if it arrives at a barrier or ends, the following ones that are at `key` too run at once.
    /// Returns the last wave that ran, and why it stopped.
    #[inline(always)]
    fn run_alike(
        &mut self,
        mut index: usize,
        key: Key,
        budget: &mut Budget,
        mut run: impl FnMut(usize, &mut [u32], &mut Budget) -> Result<Stop, Box<Fault>>,
    ) -> Result<(usize, Stop), Box<Fault>> {
        let end = index + (self.turns.ready >> index).trailing_ones() as usize;
        loop {
            let stop = run(index, self.words(index), budget)?;
            if !self.note(index, stop) {
                return Ok((index, stop));
            }
            if index + 1 == end || budget.left < BUDGET / 2 || self.key(index + 1) != key {
                return Ok((index, stop));
            }
            index += 1;
        }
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
        let mut spent = 0;
        loop {
            let mut to_run = waves.turns.ready;
            while to_run != 0 {
                let (mut index, mut budget) =
                    (to_run.trailing_zeros() as usize, Budget { left: BUDGET, penalties: 0 });
                let stop = loop {
                    let (last, stop) =
                        self.run_region(session, waves, index, (shape, epoch), &mut budget)?;
                    index = last;
                    if stop != Stop::Jump || budget.left < 0 || is_stepping {
                        break stop;
                    }
                };
                to_run &= !1 << index;
                spent += BUDGET - budget.left;
                self.counters.wave_instructions += (BUDGET - budget.left - budget.penalties) as u64;
                if stop == Stop::Interrupt {
                    return Ok(Outcome::Interrupt(waves.words(index)[Reg::M0.index()]));
                }
            }
            let turns = &mut *waves.turns;
            if turns.ready != 0 {
                return Ok(Outcome::Yielded);
            }
            // Waves that have ended count as having arrived.
            turns.ready = std::mem::take(&mut turns.at_barrier);
            if turns.ready == 0 {
                return Ok(Outcome::Finished);
            }
            if spent > BUDGET * shape.waves as i64 || is_stepping {
                return Ok(Outcome::Yielded);
            }
        }
    }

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
            let (started, entry) =
                (Instant::now(), Entry { context, precision, pc, mode, full_exec });
            let translation = self.engine.translation(&entry, session.memory.view, epoch);
            self.counters.compile_time += started.elapsed();
            translation
        });
        let f = &translation.region.function;
        loop {
            if let Some(versions) = translation.compiled.get() {
                return session.with_code((f, versions), budget, |call, budget| {
                    waves.run_alike(index, key, budget, |index, words, budget| {
                        call.run(index, words, budget)
                    })
                });
            }
            let (interpreter, memory) = (&mut self.interpreter, &mut session.memory);
            let mut interpret =
                |index,
                 words: &mut [u32],
                 budget: &mut Budget,
                 observe: &mut dyn FnMut(Value, &Operands)| {
                    memory.wave = index;
                    interpreter.run(
                        (f, &translation.layout),
                        Wave { words, lanes: f.lanes },
                        memory,
                        budget,
                        observe,
                    )
                };
            let Some(isa) = self.engine.isa() else {
                return waves.run_alike(index, key, budget, |index, words, budget| {
                    interpret(index, words, budget, &mut |_, _| ())
                });
            };
            let started = Instant::now();
            let Some(mut warm_up) = translation.warm_up(isa) else {
                self.counters.compile_time += started.elapsed();
                continue;
            };
            // A hot loop leaves early, and goes on in a translation of its own.
            let withheld = (budget.left - warm_up.left).max(0);
            let before = budget.left;
            budget.left -= withheld;
            let stop = interpret(index, waves.words(index), budget, &mut |value, operands| {
                warm_up.survey.observe(f, value, operands, isa);
            })?;
            let was_cut_short = stop == Stop::Yield && budget.left < 0;
            budget.left += withheld;
            warm_up.left -= before - budget.left;
            waves.note(index, stop);
            return Ok((index, if was_cut_short { Stop::Jump } else { stop }));
        }
    }
}
