//! What `-O0` to `-O3` do.

use rustc_hash::FxHashMap;
use wavesmith_analysis::waits::{Counter, Scope};
use wavesmith_analysis::{Class, Step};
use wavesmith_isa::{Generation, Instruction};

use crate::passes::{Settings, banks, clauses, dead_code, delays, hazards, moves, schedule, waits};
use crate::{Flow, Function, FunctionKind, Hold, Node, Result};

/// How much to optimise. Every level adds the waits and NOPs that are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Only adds what is missing.
    O0,
    /// Also removes dead code and repeated moves, and rebuilds waits, NOPs and hints.
    O1,
    /// Also propagates moves, and schedules.
    O2,
    /// Also keeps the result of `O0` wherever that has the better estimate.
    O3,
}

/// How to finish code that has no waits or NOPs yet.
#[derive(Clone, Copy, Debug)]
pub struct Completion {
    /// What to wait for.
    pub scope: Scope,
    /// Whether to reorder it first.
    pub schedule: bool,
}

/// The message that frees a wave's VGPRs before it ends.
const DEALLOCATE: u16 = 3;

/// Whether waits near this instruction may order memory, which no analysis of registers can tell.
fn synchronises(step: &Step) -> bool {
    step.is(Class::BARRIER
        | Class::ATOMIC
        | Class::COHERENT
        | Class::TRANSFER
        | Class::CALL
        | Class::OPAQUE)
        || step.is(Class::PINNED) && !step.is(Class::SETREG | Class::GETREG) && !is_harmless(step)
}

/// Whether a scalar load may follow a vector store. Only a wait keeps those two in order.
fn reads_own_stores(flow: &Flow) -> bool {
    let in_loops = flow.in_loops();
    let is = |at: usize, class| flow.steps[at].class.contains(class);
    let first_store = (0..flow.steps.len()).find(|&at| is(at, Class::VMEM | Class::STORE));
    let may_follow = |at: usize| first_store.is_some_and(|store| store < at || in_loops[at]);
    (0..flow.steps.len()).any(|at| is(at, Class::SMEM | Class::LOAD) && may_follow(at))
}

fn is_harmless(step: &Step) -> bool {
    matches!(
        step.name(),
        "s_getpc_b64" | "s_setprio" | "s_inst_prefetch" | "s_denorm_mode" | "s_round_mode"
    ) || step.name() == "s_sendmsg" && step.immediate() == DEALLOCATE
}

impl Function {
    /// Adds bank switches, waits, NOPs and hints. Its own waits are kept.
    pub fn complete(&mut self, completion: Completion) -> Result<()> {
        if completion.schedule {
            schedule::run(self);
        }
        self.add_required(completion.scope)?;
        delays::insert(self)?;
        self.resolve_addresses(true)
    }

    /// Adds `s_set_vgpr_msb`, if its VGPRs have full numbers.
    pub fn select_banks(&mut self) -> Result<()> {
        if self.is_raised { banks::lower(self, &Settings::default()) } else { Ok(()) }
    }

    fn add_required(&mut self, scope: Scope) -> Result<()> {
        self.select_banks()?;
        waits::insert(self, scope)?;
        hazards::insert(self)?;
        self.drop_broken_clauses();
        Ok(())
    }

    /// Runs the pipeline.
    pub fn optimise(&mut self, level: Level) -> Result<()> {
        let flow = self.flow();
        let reached = || {
            (0..flow.steps.len())
                .filter(|&at| flow.graph.is_reachable(at) || !flow.steps[at].is(Class::OPAQUE))
                .map(|at| flow.steps[at])
        };
        let has_waits = self.has(Class::WAIT);
        // Where the author has waits that may order memory, they stay, and are all the order there is.
        let has_outside =
            self.nodes.iter().any(|node| node.hold == Hold::Outside && node.as_op().is_some());
        let keeps_waits = has_waits
            && (has_outside
                || self.kind != FunctionKind::Kernel
                || reached().any(synchronises)
                || reads_own_stores(&flow));
        let is_understood = !reached().any(|step| step.is(Class::OPAQUE | Class::EXPORT));
        let mut scope = if keeps_waits {
            Scope::PROVABLE | Scope::PRECAUTIONS | Scope::LDS_STORES
        } else {
            Scope::EVERYTHING
        };
        if self.may_be_expert(&flow.steps) {
            scope |= Scope::EXPERT;
        }
        if level == Level::O0 {
            return self.add_required(scope);
        }
        let plain = (level == Level::O3 && has_waits || has_outside).then(|| self.clone());
        let had_clauses = self.has(Class::CLAUSE);
        let stripped = if is_understood {
            self.strip(keeps_waits, level >= Level::O2)
        } else {
            Stripped::default()
        };
        moves::remove_repeated(self);
        if level >= Level::O2 {
            moves::propagate(self);
        }
        dead_code::remove(self, |_| true);
        if level >= Level::O2 {
            schedule::run(self);
        }
        self.add_required(scope)?;
        if is_understood {
            if level >= Level::O2 && (had_clauses || !has_waits) {
                clauses::form(self)?;
            }
            delays::insert(self)?;
        }
        self.restore(stripped);
        if let Some(mut plain) = plain {
            plain.add_required(scope)?;
            let cost = |it: &Self| (it.estimate().weighted(), it.ops().count());
            // Nothing can be repaired outside the region, so no new need may arise there.
            let harms_outside = has_outside && self.check().len() > plain.check().len();
            if harms_outside || level == Level::O3 && cost(&plain) <= cost(self) {
                *self = plain;
            }
        }
        Ok(())
    }

    /// Whether it turns on expert scheduling, or has the waits of code that runs under that.
    fn may_be_expert(&self, steps: &[&Step]) -> bool {
        let is_expert_wait = |step: &&Step| {
            step.wait.get(Counter::VaVdst).or(step.wait.get(Counter::VmVsrc)).is_some()
        };
        self.platform.target.generation() >= Generation::Gfx12
            && (steps.iter().any(|step| step.writes_scheduling_mode())
                || self.kind != FunctionKind::Kernel && steps.iter().any(is_expert_wait))
    }

    /// Takes out what will be rebuilt. Fillers beside an instruction with a side effect may be for
    /// a rule that we lack, and stay.
    fn strip(&mut self, keeps_waits: bool, with_clauses: bool) -> Stripped {
        let mut fillers = Class::S_NOP | Class::V_NOP | Class::WAIT_ALU;
        fillers.set(Class::WAIT, !keeps_waits);
        let mut hints = Class::DELAY;
        hints.set(Class::CLAUSE, with_clauses);
        let is_special =
            |node: &Node| node.is(Class::PINNED | Class::SET_BANKS) && !node.is(Class::BARRIER);
        let is_work =
            |node: &&Node| node.as_op().is_some() && !node.is(fillers | hints | Class::WAIT);
        let mut next_work = vec![None; self.nodes.len()];
        for at in (1..self.nodes.len()).rev() {
            next_work[at - 1] = Some(&self.nodes[at]).filter(is_work).or(next_work[at]);
        }
        let (mut stripped, mut follows_special) =
            (Stripped::default(), self.kind == FunctionKind::Fragment);
        let mut is_stripped = vec![false; self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate() {
            if is_work(&node) {
                follows_special = is_special(node);
            } else if let Some(instruction) = node.free_op().and_then(|op| op.instruction()) {
                let holds = node.is(Class::WAIT_ALU)
                    && node.step().is_some_and(|it| it.wait.get(Counter::Hold).is_some());
                let is_guard = !node.is(Class::WAIT)
                    && (holds || follows_special || next_work[at].is_none_or(is_special));
                is_stripped[at] = node.is(hints) || node.is(fillers) && !is_guard;
                if let Some(place) = next_work[at].and_then(place_of).filter(|_| is_stripped[at]) {
                    stripped.entry((place, *instruction)).or_default().push(node.clone());
                }
            }
        }
        self.remove(|at, _| is_stripped[at]);
        stripped
    }

    /// What has come back in front of the same instruction gets its own text again.
    fn restore(&mut self, mut stripped: Stripped) {
        let mut next = None;
        for node in self.nodes.iter_mut().rev().filter(|node| node.as_op().is_some()) {
            let instruction = node.as_op().and_then(|op| op.instruction()).copied();
            if node.origin.is_some() {
                next = if node.is(Class::WAIT) { next } else { place_of(node) };
            } else if let Some(old) =
                next.zip(instruction).and_then(|key| stripped.get_mut(&key)?.pop())
            {
                *node = old;
            }
        }
    }
}

/// Removed instructions, by the place in the source of what they stood in front of.
type Stripped = FxHashMap<(u32, Instruction), Vec<Node>>;

fn place_of(node: &Node) -> Option<u32> {
    node.origin.as_ref().map(|origin| origin.statement.start)
}
