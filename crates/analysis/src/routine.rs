//! Following some state along every path of a function.

use std::collections::BTreeSet;
use std::fmt;

use wavesmith_isa::Instruction;

use crate::hazards::{self, Hazard};
use crate::waits::{self, Scope, Wait};
use crate::{Graph, Platform, Step};

/// A kernel or a function.
#[derive(Clone, Copy)]
pub struct Routine<'a> {
    /// What it runs on.
    pub platform: Platform,
    /// Its instructions.
    pub steps: &'a [&'a Step],
    /// Their control flow.
    pub graph: &'a Graph,
    /// Whether other code calls it, and so may have operations in flight when it starts.
    pub is_callee: bool,
}

/// What is missing in front of an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// A wait for counters.
    Wait(Wait),
    /// A gap, or an instruction that ends a hazard.
    Hazard(Hazard),
}

/// A place where code breaks a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The instruction that comes too early.
    pub at: usize,
    /// The instruction that it depends on, where one can be named.
    pub cause: Option<usize>,
    /// What is missing.
    pub problem: Problem,
    /// What to put in front of it.
    pub repair: Repair,
}

/// Instructions that would put a finding right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Repair {
    /// Any that wait for this.
    Wait(Wait),
    /// These.
    Code(Vec<Instruction>),
}

impl Repair {
    /// The fewest that do.
    pub fn instructions(&self, platform: Platform) -> Vec<Instruction> {
        match self {
            Self::Wait(wait) => wait.instructions(platform),
            Self::Code(code) => code.clone(),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wait(_) => f.write_str("missing wait"),
            Self::Hazard(hazard) => write!(f, "hazard {}: {}", hazard.name, hazard.description),
        }
    }
}

/// What is in flight at a point.
pub(crate) trait Tracker: Clone {
    /// Adds what another path brings, and says whether that was news.
    fn join(&mut self, other: &Self) -> bool;

    /// Goes from the end of `block` to the start of `next`.
    fn follow(&mut self, _block: usize, _next: usize) {}

    /// Goes past an instruction. After a finding, goes on as if it had been repaired.
    fn pass(&mut self, at: usize, findings: &mut Vec<Finding>);
}

impl Routine<'_> {
    /// The waits and hazard gaps that it provably lacks, in the order of its instructions.
    pub fn check(&self) -> Vec<Finding> {
        let mut findings = waits::missing(self, Scope::PROVABLE | Scope::of_mode(self.steps));
        findings.extend(hazards::missing(self, hazards::Caution::Required));
        findings.sort_by_key(|finding| finding.at);
        findings
    }

    /// Runs `entry` to a fixed point. Blocks that no path reaches start from `elsewhere`.
    pub(crate) fn track<T: Tracker>(&self, entry: T, elsewhere: T) -> Vec<Finding> {
        let blocks = self.graph.blocks();
        let order = self.graph.order();
        let mut rank = vec![0; blocks.len()];
        order.iter().enumerate().for_each(|(place, &block)| rank[block] = place);
        let mut entering: Vec<Option<T>> = vec![None; blocks.len()];
        let mut findings = vec![Vec::new(); blocks.len()];
        let mut pending = BTreeSet::new();
        for &block in self.graph.entries() {
            entering[block] = Some(entry.clone());
            pending.insert(rank[block]);
        }
        let mut unvisited = order.iter().copied();
        while let Some(block) = pending
            .pop_first()
            .map(|place| order[place])
            .or_else(|| unvisited.find(|&block| entering[block].is_none()))
        {
            let mut state = entering[block].get_or_insert_with(|| elsewhere.clone()).clone();
            findings[block].clear();
            blocks[block].statements.clone().for_each(|at| state.pass(at, &mut findings[block]));
            for &next in blocks[block].successors() {
                let mut state = state.clone();
                state.follow(block, next);
                let is_news = match &mut entering[next] {
                    Some(known) => known.join(&state),
                    unknown => {
                        *unknown = Some(state);
                        true
                    }
                };
                if is_news {
                    pending.insert(rank[next]);
                }
            }
        }
        findings.into_iter().flatten().collect()
    }
}
