//! Which registers and values can still affect what the program does, and in which lanes.
//!
//! It works on values and not on instructions, so a register that only feeds dead ones is dead. A
//! write under EXEC keeps the old contents alive only if lanes outside that EXEC may be read.

use std::collections::BTreeSet;

use super::Precision;
use super::discover::{Edge, End, Graph, Node};
use super::facts::Facts;
use super::nesting::{NO_LANES, Nesting, NodeTags, Tags};
use crate::Reg;
use crate::ir::{Alu, Function, HelperBody, Op, Stop, Value};
use crate::register::RegSet;

/// Keeps a set of tags from being taken for no need at all, even where a mask is known to be empty.
const SOME_LANES: Tags = NO_LANES >> 1;

/// The live vector registers that matter only in some lanes, in ascending order.
type Confined = Vec<(Reg, Tags)>;

fn lanes_of(confined: &Confined, reg: Reg) -> Tags {
    confined.binary_search_by_key(&reg, |it| it.0).map_or(0, |index| confined[index].1)
}

pub struct Liveness {
    /// By node.
    pub at_start: Vec<RegSet>,
    confined_at_start: Vec<Confined>,
    nesting: Nesting,
    /// By value, the lanes in which it is needed.
    needed: Vec<Tags>,
    /// The registers that are live everywhere.
    always: RegSet,
    /// The registers that are live after the program's end.
    at_program_end: RegSet,
}

impl Liveness {
    pub fn is_needed(&self, value: Value) -> bool {
        self.needed[value.index()] != NO_LANES
    }

    /// Whether a value is a write under EXEC whose other lanes do not matter.
    pub fn overwrites(&self, f: &Function, facts: &Facts, value: Value) -> bool {
        f.matches(value, Op::Alu(Alu::Select)).is_some_and(|[mask, _, _]| {
            facts.is_ones(mask)
                || f[mask].varying && self.needed[value.index()] & self.nesting.tag(mask) != 0
        })
    }

    pub fn along(&self, edge: &Edge) -> RegSet {
        edge.node.map_or(RegSet::ALL, |node| self.at_start[node])
    }

    pub fn at_end(&self, node: &Node) -> RegSet {
        match node.end {
            End::Leave { stop: Stop::End, .. } => self.at_program_end,
            // The host reads M0.
            End::Leave { stop: Stop::Interrupt, .. } => RegSet::ALL,
            _ if node.successors.is_empty() => RegSet::ALL,
            _ => node
                .successors
                .iter()
                .fold(RegSet::EMPTY, |live, edge| live.union(&self.along(edge))),
        }
    }

    /// Whether, after a node, a register matters only in the lanes of one of its values of EXEC.
    pub fn is_confined(&self, (index, node): (usize, &Node), reg: Reg, exec: Value) -> bool {
        self.lanes_at_end(index, node, reg) & self.nesting.tag(exec) != 0
    }

    /// The lanes in which a live register matters after a node.
    fn lanes_at_end(&self, index: usize, node: &Node, reg: Reg) -> Tags {
        let along = |edge: &Edge| match edge.node {
            Some(next) if self.at_start[next].contains(reg) => {
                let NodeTags { own, first, .. } = self.nesting.of_node[next];
                let lanes = lanes_of(&self.confined_at_start[next], reg);
                let is_within_exec = lanes & first != 0;
                lanes & !own
                    | if is_within_exec { self.nesting.of_node[index].around_last } else { 0 }
            }
            Some(_) => NO_LANES,
            None => 0,
        };
        let is_known =
            self.nesting.is_used() && reg.is_vector() && node.end.stop() != Some(Stop::Interrupt);
        node.successors.iter().map(along).reduce(|a, b| a & b).filter(|_| is_known).unwrap_or(0)
    }

    /// The lanes in which a value needs its argument at `index`.
    fn lanes_of_argument(&self, f: &Function, value: Value, index: usize) -> Tags {
        let (inst, needed) = (&f[value], self.needed[value.index()]);
        let within =
            |mask: usize| if index == mask { 0 } else { self.nesting.around(inst.args[mask]) };
        match inst.op {
            _ if !inst.varying || !f[inst.args[index]].varying => 0,
            Op::Alu(Alu::Select) if index == 1 && f[inst.args[0]].varying => needed | within(0),
            // Each side could excuse the other, so only EXEC may.
            Op::Alu(Alu::And) if self.nesting.tag(inst.args[index]) == 0 => {
                let is_exec =
                    self.nesting.tag(inst.args[1 - index]) != 0 && f[inst.args[1 - index]].varying;
                needed | if is_exec { within(1 - index) } else { 0 }
            }
            Op::Alu(_) => needed,
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) => within(0),
            Op::Call(helper) if matches!(helper.0.body, HelperBody::Lane(_)) => within(0),
            _ => 0,
        }
    }

    fn transfer(
        &mut self,
        f: &Function,
        facts: &Facts,
        index: usize,
        node: &Node,
    ) -> (RegSet, Confined) {
        let after = self.at_end(node);
        let mut live = after;
        node.sets.iter().for_each(|&(reg, _)| live.set(reg, false));
        let (passed, mut read) = (live, Confined::new());
        let mut need = |needed: &mut [Tags], value: Value, lanes: Tags| match f[value].op {
            _ if lanes == NO_LANES => {}
            Op::Get(reg) => {
                live.set(reg, true);
                read.extend(reg.is_vector().then_some((reg, lanes)));
            }
            _ => needed[value.index()] &= lanes,
        };
        for &(reg, value) in node.sets.iter().filter(|&&(reg, _)| after.contains(reg)) {
            let lanes = self.lanes_at_end(index, node, reg) & SOME_LANES;
            need(&mut self.needed, value, lanes);
        }
        match node.end {
            End::Goto => {}
            End::Branch(condition) => need(&mut self.needed, condition, 0),
            End::Leave { pc, mode, .. } => {
                [pc, mode].into_iter().for_each(|value| need(&mut self.needed, value, 0))
            }
        }
        for &value in node.body.iter().rev() {
            let inst = &f[value];
            if inst.op.has_effect() {
                self.needed[value.index()] = 0;
            }
            if self.is_needed(value) {
                // The mask stays needed: the region that runs this code may know less about it.
                let used = if self.overwrites(f, facts, value) { 2 } else { inst.args.len() };
                for arg in 0..used {
                    let lanes = self.lanes_of_argument(f, value, arg) & SOME_LANES;
                    need(&mut self.needed, inst.args[arg], lanes);
                }
            }
        }
        let mut confined = Confined::new();
        if self.nesting.is_used() && self.always != RegSet::ALL && after != RegSet::ALL {
            let vectors = passed.iter().filter(|reg| reg.is_vector());
            read.extend(vectors.map(|reg| (reg, self.lanes_at_end(index, node, reg))));
            read.sort_unstable();
            let common = |uses: &[(Reg, Tags)]| {
                (uses[0].0, uses.iter().fold(SOME_LANES, |lanes, &(_, more)| lanes & more))
            };
            confined.extend(read.chunk_by(|a, b| a.0 == b.0).map(common).filter(|it| it.1 != 0));
        }
        (live.union(&self.always), confined)
    }
}

pub fn analyse(f: &Function, graph: &Graph, facts: &Facts, precision: Precision) -> Liveness {
    let (always, at_program_end) = match precision {
        Precision::Live => {
            // EXEC chooses the translation in which a wave resumes, and the other says when.
            let mut always = RegSet::exec(f.lanes);
            always.set(Reg::SIGNALLED, true);
            (always, RegSet::EMPTY)
        }
        Precision::Exact | Precision::Step => (RegSet::ALL, RegSet::ALL),
    };
    let mut liveness = Liveness {
        at_start: vec![always; graph.nodes.len()],
        confined_at_start: vec![Confined::new(); graph.nodes.len()],
        nesting: super::nesting::analyse(f, graph, facts),
        needed: vec![NO_LANES; f.insts.len()],
        always,
        at_program_end,
    };
    let mut predecessors = vec![Vec::new(); graph.nodes.len()];
    for (index, node) in graph.nodes.iter().enumerate() {
        for next in node.successors.iter().filter_map(|edge| edge.node) {
            predecessors[next].push(index);
        }
    }
    let mut pending = BTreeSet::from_iter(0..graph.nodes.len());
    while let Some(index) = pending.pop_last() {
        let (live, confined) = liveness.transfer(f, facts, index, &graph.nodes[index]);
        if live != liveness.at_start[index] || confined != liveness.confined_at_start[index] {
            (liveness.at_start[index], liveness.confined_at_start[index]) = (live, confined);
            pending.extend(&predecessors[index]);
        }
    }
    liveness
}
