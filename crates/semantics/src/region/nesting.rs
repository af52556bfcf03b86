//! Which values of EXEC each mask lies within.
//!
//! Every value that EXEC has in a node gets a tag, which stands for that value as it was when the node
//! last ran. Tags are bits, and are used again: running a node voids what its bits meant before.

use super::discover::{Graph, Node};
use super::facts::Facts;
use crate::Reg;
use crate::ir::{Alu, Function, Op, Value};

/// A set of tags, which stands for the lanes that all of them have.
pub type Tags = u64;

/// No lane at all.
pub const NO_LANES: Tags = Tags::MAX;

/// The later values of EXEC in one node go untagged.
const MAX_TAGS_IN_NODE: usize = 16;

/// By scalar register, the tags within which its part of a mask lies.
type Bounds = [Tags; Reg::OWN_SCALARS];

/// The tags that have to do with one node.
#[derive(Clone, Copy, Default)]
pub struct NodeTags {
    /// All that it gives out, and the one for EXEC at its start.
    pub own: Tags,
    pub first: Tags,
    /// Those within which EXEC lies at its end.
    pub around_last: Tags,
}

pub struct Nesting {
    pub of_node: Vec<NodeTags>,
    /// By value: its own tag if it is a value of EXEC, and all that it lies within.
    own: Vec<Tags>,
    around: Vec<Tags>,
    is_used: bool,
}

impl Nesting {
    /// Whether EXEC may be partial anywhere.
    pub fn is_used(&self) -> bool {
        self.is_used
    }

    pub fn tag(&self, exec: Value) -> Tags {
        self.own[exec.index()]
    }

    pub fn around(&self, mask: Value) -> Tags {
        self.around[mask.index()]
    }

    fn transfer(&mut self, f: &Function, index: usize, node: &Node, mut bounds: Bounds) -> Bounds {
        let (NodeTags { own, first, .. }, halves) = (self.of_node[index], f.lanes / 32);
        bounds.iter_mut().for_each(|tags| *tags &= !own);
        (0..halves).for_each(|half| bounds[Reg::EXEC.index() + half] |= first);
        let of = |around: &[Tags], value: Value| match f[value].op {
            Op::Const(0) => NO_LANES,
            Op::Get(reg) if halves == 1 => bounds.get(reg.index()).copied().unwrap_or(0),
            _ => around[value.index()],
        };
        // In a wave of 64, a dword must keep to its half of a mask.
        let as_half = |around: &[Tags], value: Value, half: usize| match f[value].op {
            _ if halves == 1 => of(around, value),
            Op::Const(0) => NO_LANES,
            Op::Get(reg) if reg.index() % 2 == half => {
                bounds.get(reg.index()).copied().unwrap_or(0)
            }
            Op::Alu(alu) if alu == [Alu::Low, Alu::High][half] => of(around, f[value].args[0]),
            _ => 0,
        };
        for &value in &node.body {
            let (inst, around) = (&f[value], &self.around[..]);
            let arg = |index: usize| of(around, inst.args[index]);
            let tags = match inst.op {
                Op::Alu(Alu::And) => arg(0) | arg(1),
                Op::Alu(Alu::Or | Alu::Xor) => arg(0) & arg(1),
                Op::Alu(Alu::Select) if !inst.varying => arg(1) & arg(2),
                Op::Alu(Alu::Pack) if halves == 2 => {
                    as_half(around, inst.args[0], 0) & as_half(around, inst.args[1], 1)
                }
                Op::ToBits | Op::ToMask => arg(0),
                _ => 0,
            };
            self.around[value.index()] = tags | self.tag(value);
        }
        let mut after = bounds;
        for &(reg, value) in node.sets.iter().filter(|(reg, _)| reg.index() < Reg::OWN_SCALARS) {
            after[reg.index()] = as_half(&self.around, value, reg.index() % 2);
        }
        let exec = &after[Reg::EXEC.index()..][..halves];
        self.of_node[index].around_last = exec.iter().fold(NO_LANES, |tags, half| tags & half);
        after
    }
}

pub fn analyse(f: &Function, graph: &Graph, facts: &Facts) -> Nesting {
    let (own, around) = (vec![0; f.insts.len()], vec![0; f.insts.len()]);
    let mut nesting = Nesting { of_node: Vec::new(), own, around, is_used: false };
    let mut next: Tags = 1;
    for node in &graph.nodes {
        let mut tags = NodeTags::default();
        for &(place, exec) in node.execs.iter().take(MAX_TAGS_IN_NODE) {
            if f[exec].op.is_floating() || facts.is_ones(exec) {
                continue;
            }
            // An integer that EXEC was set to is as good as the mask, for whatever saves it.
            let bits = f.matches(exec, Op::ToMask).map(|[bits]| bits);
            for value in bits.filter(|&bits| !f[bits].op.is_floating()).into_iter().chain([exec]) {
                nesting.own[value.index()] |= next;
            }
            (tags.own, tags.first) = (tags.own | next, if place == 0 { next } else { tags.first });
            next = next.rotate_left(1);
        }
        nesting.of_node.push(tags);
    }
    nesting.is_used = nesting.of_node.iter().any(|tags| tags.own != 0);
    if !nesting.is_used {
        return nesting;
    }
    graph.solve_forward(
        [0; _],
        |index, node, before| nesting.transfer(f, index, node, before),
        |known: Bounds, after| std::array::from_fn(|reg| known[reg] & after[reg]),
    );
    nesting
}
