//! Which registers and values can still affect what the program does.
//!
//! It works on values and not on instructions, so a register that only feeds dead ones is dead,
//! and a write under a full EXEC does not keep the old contents alive.

use super::Precision;
use super::discover::{Edge, End, Graph, Node};
use super::facts::Facts;
use crate::Reg;
use crate::ir::{Alu, Function, Op, Stop, Value};
use crate::register::RegSet;

pub struct Liveness {
    /// By node.
    pub at_start: Vec<RegSet>,
    /// By value.
    needed: Vec<bool>,
    /// The registers that are live everywhere.
    always: RegSet,
    /// The registers that are live after the program's end.
    at_program_end: RegSet,
}

impl Liveness {
    pub fn is_needed(&self, value: Value) -> bool {
        self.needed[value.index()]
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

    fn transfer(&mut self, f: &Function, facts: &Facts, node: &Node) -> RegSet {
        let after = self.at_end(node);
        let mut live = after;
        node.sets.iter().for_each(|&(reg, _)| live.set(reg, false));
        let mut need = |needed: &mut [bool], value: Value| match f[value].op {
            Op::Get(reg) => live.set(reg, true),
            _ => needed[value.index()] = true,
        };
        for &(_, value) in node.sets.iter().filter(|&&(reg, _)| after.contains(reg)) {
            need(&mut self.needed, value);
        }
        match node.end {
            End::Goto => {}
            End::Branch(condition) => need(&mut self.needed, condition),
            End::Leave { pc, mode, .. } => {
                [pc, mode].into_iter().for_each(|v| need(&mut self.needed, v))
            }
        }
        for &value in node.body.iter().rev() {
            let inst = &f[value];
            self.needed[value.index()] |= inst.op.has_effect();
            if self.is_needed(value) {
                let overwrites = inst.op == Op::Alu(Alu::Select) && facts.is_ones(inst.args[0]);
                let used = if overwrites { &inst.args[..2] } else { &inst.args };
                used.iter().for_each(|&arg| need(&mut self.needed, arg));
            }
        }
        live.union(&self.always)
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
    let at_start = vec![always; graph.nodes.len()];
    let mut liveness =
        Liveness { at_start, needed: vec![false; f.insts.len()], always, at_program_end };
    let mut predecessors = vec![Vec::new(); graph.nodes.len()];
    for (index, node) in graph.nodes.iter().enumerate() {
        for next in node.successors.iter().filter_map(|edge| edge.node) {
            predecessors[next].push(index);
        }
    }
    let mut pending = std::collections::BTreeSet::from_iter(0..graph.nodes.len());
    while let Some(index) = pending.pop_last() {
        let live = liveness.transfer(f, facts, &graph.nodes[index]);
        if std::mem::replace(&mut liveness.at_start[index], live) != live {
            pending.extend(&predecessors[index]);
        }
    }
    liveness
}
