//! Missing waits and hazards, on the path that each wave takes.
//!
//! The rules run once for each pair of a block and of what is in flight in front of it. After that,
//! a block costs a wave one look-up.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavesmith_analysis::waits::Backlog;
use wavesmith_analysis::{Lapse, Path, PathKey, Placed, Platform, Problem};
use wavesmith_isa::Encoding;
use wavesmith_semantics::Context;
use wavesmith_semantics::ir::{Hook, HookCall};

use crate::check::group::Group;
use crate::check::report::{Finding, Rule};
use crate::lock;

/// Past this many states, a new one counts as that of a wave with nothing in flight.
const MAX_STATES: usize = 1 << 19;

/// Names what is in flight. A wave starts with the default.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct State(u32);

/// The states that waves have been in, on each platform.
#[derive(Default)]
pub struct Automata(Mutex<Vec<Arc<Automaton>>>);

pub struct Automaton {
    platform: Platform,
    states: Mutex<(Vec<Path>, FxHashMap<PathKey, State>)>,
}

impl Automata {
    pub fn of(&self, &Context { target, wave_size, .. }: &Context) -> Arc<Automaton> {
        // No access is replayed here, and no runtime is told that one might be.
        let (platform, mut all) = (Platform { target, wave_size, xnack: false }, lock(&self.0));
        all.iter().find(|it| it.platform == platform).cloned().unwrap_or_else(|| {
            let idle = Path::new(platform);
            let numbers = [(idle.key(), State::default())].into_iter().collect();
            all.push(Arc::new(Automaton { platform, states: Mutex::new((vec![idle], numbers)) }));
            all[all.len() - 1].clone()
        })
    }
}

impl Automaton {
    fn walk(&self, from: State, code: &[Placed]) -> (State, Vec<Lapse>) {
        let mut path = lock(&self.states).0[from.0 as usize].clone();
        let (lapses, key) = (path.walk(code), path.key());
        let (paths, numbers) = &mut *lock(&self.states);
        if paths.len() == MAX_STATES {
            return (numbers.get(&key).copied().unwrap_or_default(), lapses);
        }
        let state = numbers.entry(key).or_insert_with(|| {
            paths.push(path);
            State(paths.len() as u32 - 1)
        });
        (*state, lapses)
    }
}

/// The hook at the start of a block.
pub struct Block {
    automaton: Arc<Automaton>,
    code: Vec<Placed>,
    backlog: Backlog,
    /// The address of the wait for the workgroup's barrier that it ends with, if any.
    barrier: Option<u64>,
    /// Some of the `transitions` that break no rule, each with its first state in the upper half.
    recent: [AtomicU64; 8],
    transitions: Mutex<FxHashMap<State, Transition>>,
}

struct Transition {
    to: State,
    lapses: Vec<Lapse>,
    /// The last dispatch that has heard of those. The same code may be another kernel's in the next.
    reported_to: u32,
}

impl Block {
    pub fn new(
        automaton: Arc<Automaton>,
        code: Vec<Placed>,
        backlog: Backlog,
        barrier: Option<u64>,
    ) -> Self {
        let recent = [const { AtomicU64::new(u64::MAX) }; _];
        Self { automaton, code, backlog, barrier, recent, transitions: Mutex::default() }
    }

    #[cold]
    fn transition(&self, from: State, slot: &AtomicU64, group: &Group, wave: usize) -> State {
        let mut transitions = lock(&self.transitions);
        let Transition { to, lapses, reported_to } = transitions.entry(from).or_insert_with(|| {
            let (to, lapses) = self.automaton.walk(from, &self.code);
            Transition { to, lapses, reported_to: 0 }
        });
        if lapses.is_empty() {
            slot.store(u64::from(from.0) << 32 | u64::from(to.0), Relaxed);
        } else if std::mem::replace(reported_to, group.run().number) != group.run().number {
            lapses.iter().for_each(|lapse| self.report(lapse, group, wave));
        }
        *to
    }

    fn report(&self, Lapse { at, cause, finding }: &Lapse, group: &Group, wave: usize) {
        let is_generic = |pc| {
            group.run().operation.instruction(pc).is_some_and(|it| it.encoding() == Encoding::Flat)
        };
        let (rule, what) = match &finding.problem {
            // With no LDS, a generic address leads to memory, for which one counter is enough.
            Problem::Wait(wait)
                if !wait.is_for_more_than_lds()
                    && group.run().lds_bytes == 0
                    && cause.is_some_and(is_generic) =>
            {
                return;
            }
            Problem::Wait(_) => (
                Rule::MissingWait,
                "an earlier instruction is not done with a register that this one uses".to_owned(),
            ),
            Problem::Hazard(hazard) => {
                (Rule::Hazard, format!("{}: {}", hazard.name, hazard.description))
            }
        };
        group.run().report_once(rule, *at, *cause, || {
            let repair = finding.repair.instructions(self.automaton.platform);
            let repair = Vec::from_iter(repair.iter().map(wavesmith_asm::print)).join("; ");
            let earlier =
                cause.map(|pc| ("the earlier instruction".into(), group.side(pc, wave, None)));
            let notes = vec![format!("it needs `{repair}` in front of it")];
            Finding {
                other: earlier,
                notes,
                ..Finding::new(rule, what, group.side(*at, wave, None))
            }
        });
    }
}

impl Hook for Block {
    fn run(&self, call: HookCall<'_>) {
        let group = call.attachments.get::<Group>();
        let from = group.enter_block(call.wave, &self.backlog, self.barrier);
        let slot = &self.recent[from.0 as usize % self.recent.len()];
        let known = slot.load(Relaxed);
        group.waves[call.wave].state = match (known >> 32) as u32 == from.0 {
            true => State(known as u32),
            false => self.transition(from, slot, group, call.wave),
        };
    }
}
