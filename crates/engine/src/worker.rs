//! Runs the waves of a workgroup in turn, on one thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wavesmith_memory::View;
use wavesmith_semantics::ir::Stop;
use wavesmith_semantics::region::{Entry, Precision};
use wavesmith_semantics::{Context, Mode, Reg, set_bits};

use crate::effects::Memory;
use crate::engine::Translation;
use crate::interpreter::Interpreter;
use crate::{Engine, Fault, Wave, Workgroup};

/// How many instructions a wave runs before it lets others run: about a millisecond of compiled
/// code.
const BUDGET: i64 = 1 << 20;

/// What a wave may still run before it yields.
#[repr(C)]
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

/// What tells one translation from another within a workgroup.
#[derive(Clone, Copy, PartialEq)]
struct Key {
    pc: u64,
    mode: Mode,
    full_exec: bool,
}

/// The translations that this worker ran lately, by address. Following an exit through it takes
/// no lock and writes no shared memory.
struct Recent {
    slots: Box<[Option<(Key, Arc<Translation>)>; Self::SLOTS]>,
    filled: Vec<usize>,
    /// The context, precision and code epoch of all that is in the slots.
    valid_for: Option<(Context, Precision, u64)>,
}

impl Recent {
    const SLOTS: usize = 1024;

    #[inline]
    fn validate(&mut self, now: (Context, Precision, u64)) {
        if self.valid_for != Some(now) {
            self.valid_for = Some(now);
            self.filled.drain(..).for_each(|slot| self.slots[slot] = None);
        }
    }

    #[inline]
    fn get(&mut self, key: Key, translate: impl FnOnce() -> Arc<Translation>) -> &Translation {
        let index = ((key.pc >> 1) as usize ^ usize::from(key.full_exec)) % Self::SLOTS;
        let slot = &mut self.slots[index];
        if slot.as_ref().is_none_or(|(known, _)| *known != key) && slot.take().is_none() {
            self.filled.push(index);
        }
        &slot.get_or_insert_with(|| (key, translate())).1
    }
}

/// One thread's means of running workgroups.
pub struct Worker {
    engine: Arc<Engine>,
    view: View,
    recent: Recent,
    interpreter: Interpreter,
    counters: Counters,
}

impl Worker {
    /// A worker that reaches memory through `view`, which must look at the engine's address space.
    ///
    /// Its thread must have the default floating-point environment (MXCSR 0x1f80) when it runs.
    pub fn new(engine: Arc<Engine>, view: View) -> Worker {
        let recent =
            Recent { slots: Box::new([const { None }; _]), filled: Vec::new(), valid_for: None };
        Worker {
            engine,
            view,
            recent,
            interpreter: Interpreter::default(),
            counters: Counters::default(),
        }
    }

    /// The work since the last call.
    pub fn take_counters(&mut self) -> Counters {
        std::mem::take(&mut self.counters)
    }

    /// Lets go of guest memory, before the thread goes idle.
    pub fn release(&mut self) {
        self.view.release();
    }

    /// Runs a workgroup until it finishes or should let others run.
    ///
    /// After a fault, its registers are unspecified and it should not be run again.
    pub fn run(&mut self, group: &mut Workgroup) -> Result<Outcome, Box<Fault>> {
        let Workgroup { shape, wave_words, registers, lds, scratch, ready, at_barrier } = group;
        self.view.refresh();
        let epoch = self.view.space().code_epoch();
        self.recent.validate((shape.context, shape.precision, epoch));
        let (lanes, wave_scratch_bytes) = (shape.lanes(), shape.wave_scratch_bytes());
        let mut memory =
            Memory { view: &mut self.view, lds, scratch, wave_scratch_bytes, lanes, wave: 0 };
        let all_lanes = u64::MAX >> (64 - lanes);
        let (mut spent, mut yielded) = (0, false);
        loop {
            for index in set_bits(*ready) {
                memory.wave = index;
                let words = &mut registers[index * *wave_words..][..*wave_words];
                let mut budget = Budget { left: BUDGET, penalties: 0 };
                let stop = loop {
                    let wave = Wave { words: &mut *words, lanes };
                    let key = Key {
                        pc: wave.pc(),
                        mode: wave.mode(),
                        full_exec: wave.exec() == all_lanes,
                    };
                    let translation = self.recent.get(key, || {
                        let (started, Key { pc, mode, full_exec }) = (Instant::now(), key);
                        let entry = Entry {
                            context: shape.context,
                            precision: shape.precision,
                            pc,
                            mode,
                            full_exec,
                        };
                        let translation = self.engine.translation(&entry, memory.view, epoch);
                        self.counters.compile_time += started.elapsed();
                        translation
                    });
                    let code = (&translation.region.function, &translation.layout);
                    match self.interpreter.run(code, wave, &mut memory, &mut budget)? {
                        Stop::Jump if budget.left >= 0 && shape.precision != Precision::Step => {}
                        stop => break stop,
                    }
                };
                spent += BUDGET - budget.left;
                self.counters.wave_instructions += (BUDGET - budget.left - budget.penalties) as u64;
                match stop {
                    Stop::Jump | Stop::Yield => yielded = true,
                    Stop::Interrupt => return Ok(Outcome::Interrupt(words[Reg::M0.index()])),
                    Stop::Barrier => {
                        (*ready, *at_barrier) = (*ready ^ 1 << index, *at_barrier | 1 << index)
                    }
                    Stop::End => *ready ^= 1 << index,
                }
            }
            if yielded {
                return Ok(Outcome::Yielded);
            }
            // Waves that have ended count as having arrived.
            *ready = std::mem::take(at_barrier);
            if *ready == 0 {
                return Ok(Outcome::Finished);
            }
            if spent > BUDGET * i64::from(ready.count_ones()) || shape.precision == Precision::Step
            {
                return Ok(Outcome::Yielded);
            }
        }
    }
}
