//! An estimate of the cycles that one wave takes, alone on its SIMD.
//!
//! Instructions issue in order, one a cycle. They stall for their operands, for the matrix unit and
//! at waits. Memory has a fixed latency and no bandwidth limit, and barriers cost nothing.

use std::collections::VecDeque;
use std::ops::Range;

use wavesmith_isa::Target;

use crate::waits::MEMORY_COUNTERS;
use crate::waits::queue::Queue;
use crate::{Class, Routine, Span, Step};

/// The state of a wave's pipelines.
#[derive(Clone)]
pub struct Clock {
    target: Target,
    now: u64,
    matrix_free: u64,
    lds_free: u64,
    /// When each register gets its value.
    ready: Vec<u64>,
    /// When the operations on each memory counter finish, oldest first.
    finishes: [VecDeque<u64>; MEMORY_COUNTERS.len()],
}

impl Clock {
    /// An idle wave.
    pub fn new(target: Target) -> Self {
        let ready = vec![0; Span::LIMIT];
        Self { target, now: 0, matrix_free: 0, lds_free: 0, ready, finishes: Default::default() }
    }

    /// The first cycle in which another instruction could issue.
    pub fn now(&self) -> u64 {
        self.now
    }

    /// The first cycle in which the operands of `step` are there.
    pub fn operands_ready(&self, step: &Step) -> u64 {
        let sources = step.uses.iter().filter(|it| it.reads);
        sources.flat_map(|it| &self.ready[it.span.numbers()]).copied().max().unwrap_or(0)
    }

    /// The first cycle in which the matrix unit is free.
    pub fn matrix_free(&self) -> u64 {
        self.matrix_free
    }

    /// Issues `step` as early as it can, but not before `earliest`, and says when that is.
    pub fn issue(&mut self, step: &Step, earliest: u64) -> u64 {
        let mut time = self.now.max(earliest).max(self.operands_ready(step));
        if step.is(Class::WAIT) {
            for (counter, _) in MEMORY_COUNTERS {
                let finishes = &mut self.finishes[counter as usize];
                let excess = step
                    .wait
                    .get(counter)
                    .map_or(0, |count| finishes.len().saturating_sub(count.into()));
                time = finishes.drain(..excess).fold(time, u64::max);
            }
        }
        for (class, free) in
            [(Class::MATRIX, &mut self.matrix_free), (Class::LDS, &mut self.lds_free)]
        {
            if step.is(class) {
                time = time.max(*free);
                *free = time + u64::from(step.timing.occupancy);
            }
        }
        if step.is(Class::MEMORY) {
            for queue in Queue::of(step, self.target).into_iter().flatten() {
                let counter = queue.counter(self.target);
                let finishes = &mut self.finishes[counter as usize];
                if finishes.len() >= counter.capacity(self.target).into() {
                    time = time.max(finishes.pop_front().unwrap_or(0));
                }
                finishes.push_back(time + u64::from(step.timing.latency));
            }
        }
        for it in step.uses.iter().filter(|it| it.writes) {
            self.ready[it.span.numbers()].fill(time + u64::from(step.timing.latency));
        }
        self.now = time + u64::from(step.wait_states());
        time
    }

    fn run(&mut self, steps: &[&Step]) -> u64 {
        let start = self.now;
        // These are consumed before the issue stage.
        for step in steps.iter().filter(|step| !step.is(Class::DELAY | Class::CLAUSE)) {
            self.issue(step, 0);
        }
        self.now - start
    }
}

/// The cycles of a run of instructions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cost {
    /// The instructions.
    pub steps: Range<usize>,
    /// How long they take.
    pub cycles: u64,
}

/// The estimated cycles of a routine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Estimate {
    /// Each block, entered from the one above it. Blocks of innermost loops are on their second
    /// trip, so they wait for what the first has started.
    pub blocks: Vec<Cost>,
    /// One trip through all the blocks from the destination of a backward branch to that branch.
    pub loops: Vec<Cost>,
}

impl Estimate {
    /// Estimates a routine.
    pub fn new(routine: &Routine) -> Self {
        let blocks = routine.graph.blocks();
        let mut last_of_loop = vec![None; blocks.len()];
        for (index, block) in
            blocks.iter().enumerate().filter(|it| it.1.control != crate::Control::Call)
        {
            block
                .successors()
                .iter()
                .filter(|&&head| head <= index)
                .for_each(|&head| last_of_loop[head] = Some(index));
        }
        let loops: Vec<(usize, usize)> = last_of_loop
            .iter()
            .enumerate()
            .filter_map(|(head, last)| Some((head, (*last)?)))
            .collect();
        let mut clock = Clock::new(routine.platform.target);
        let mut costs = Vec::with_capacity(blocks.len());
        let mut heads = loops.iter().peekable();
        for (index, block) in blocks.iter().enumerate() {
            if let Some(&(_, last)) = heads.next_if(|it| it.0 == index)
                && heads.peek().is_none_or(|next| next.0 > last)
            {
                clock.run(&routine.steps[block.statements.start..blocks[last].statements.end]);
            }
            let steps = block.statements.clone();
            costs.push(Cost { cycles: clock.run(&routine.steps[steps.clone()]), steps });
        }
        let mut before = vec![0];
        costs.iter().for_each(|cost| before.push(before[before.len() - 1] + cost.cycles));
        let loops = loops.iter().map(|&(head, last)| Cost {
            steps: costs[head].steps.start..costs[last].steps.end,
            cycles: before[last + 1] - before[head],
        });
        Self { loops: loops.collect(), blocks: costs }
    }

    /// The sum over all blocks, each counted once.
    pub fn total(&self) -> u64 {
        self.blocks.iter().map(|block| block.cycles).sum()
    }

    /// A figure for comparing two versions of a routine, in which loops make eight trips.
    pub fn weighted(&self) -> u64 {
        self.total() + 7 * self.loops.iter().map(|it| it.cycles).sum::<u64>()
    }
}
