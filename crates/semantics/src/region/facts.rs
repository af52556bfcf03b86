//! What is known about registers where each node starts.

use super::discover::{Graph, Node};
use super::{Entry, Fact, Specifics};
use crate::Reg;
use crate::ir::{Alu, Function, Op, Value};
use crate::register::RegSet;

/// What is known at one point.
#[derive(Clone, Copy, PartialEq)]
pub struct Known {
    /// Scalar registers that surely have every bit set: a full EXEC and its copies.
    pub ones: RegSet,
    /// Scalar registers that probably hold a mask. A wrong guess costs only time.
    pub masks: RegSet,
    /// Vector registers that probably hold a double, together with the next one.
    pub doubles: RegSet,
}

impl Known {
    fn meet(self, other: &Known) -> Known {
        Known {
            ones: self.ones.intersection(&other.ones),
            masks: self.masks.union(&other.masks),
            doubles: self.doubles.union(&other.doubles),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Traits {
    ones: bool,
    mask: bool,
}

pub struct Facts {
    pub on_entry: Known,
    /// By node; `None` where the entry does not lead.
    pub at_start: Vec<Option<Known>>,
    /// By value.
    traits: Vec<Traits>,
}

impl Facts {
    /// Whether a value that a node computes surely has every bit set.
    pub fn is_ones(&self, value: Value) -> bool {
        self.traits[value.index()].ones
    }

    fn transfer(&mut self, f: &Function, node: &Node, before: Known) -> Known {
        let of = |traits: &[Traits], value: Value| match f[value].op {
            Op::Get(reg) => {
                Traits { ones: before.ones.contains(reg), mask: before.masks.contains(reg) }
            }
            Op::Const(_) => Traits { ones: f.is_ones(value), mask: false },
            _ => traits[value.index()],
        };
        for &value in &node.body {
            let inst = &f[value];
            let args = |skip| inst.args[skip..].iter().map(|&arg| of(&self.traits, arg));
            let joined = |skip| Traits {
                ones: args(skip).all(|arg| arg.ones),
                mask: args(skip).any(|arg| arg.mask),
            };
            self.traits[value.index()] = match inst.op {
                Op::Alu(Alu::And | Alu::Pack | Alu::Low | Alu::High) | Op::ToMask | Op::Any => {
                    joined(0)
                }
                Op::Alu(Alu::Select) => joined(1),
                Op::Alu(Alu::Or) => Traits { ones: args(0).any(|arg| arg.ones), ..joined(0) },
                Op::Alu(Alu::Xor) => Traits { ones: false, ..joined(0) },
                Op::ToBits => Traits { mask: true, ..joined(0) },
                _ => Traits::default(),
            };
        }
        let mut after = before;
        for &(reg, value) in &node.sets {
            if reg.is_vector() {
                after.doubles.set(reg, is_low_half(f, value));
            } else {
                let Traits { ones, mask } = of(&self.traits, value);
                after.ones.set(reg, ones);
                after.masks.set(reg, mask && reg != Reg::SCC);
            }
        }
        after
    }
}

/// Whether `value` writes the low half of a double.
fn is_low_half(f: &Function, value: Value) -> bool {
    match f.matches(value, Op::Alu(Alu::Select)) {
        Some([_, then, _]) => is_low_half(f, then),
        None => f[value].op == Op::Alu(Alu::Low) && f[value].varying,
    }
}

pub fn analyse(
    f: &Function,
    graph: &Graph,
    entry: &Entry,
    specifics: Option<&Specifics<'_>>,
) -> Facts {
    let exec = RegSet::exec(f.lanes);
    let mut ones = if entry.full_exec { exec } else { RegSet::EMPTY };
    for (reg, fact) in specifics.iter().flat_map(|specifics| specifics.premises.iter()) {
        if !reg.is_vector() && *fact == Fact::Constant(u32::MAX) {
            ones.set(reg, true);
        }
    }
    let on_entry = Known { ones, masks: exec, doubles: RegSet::EMPTY };
    let mut facts =
        Facts { on_entry, at_start: Vec::new(), traits: vec![Traits::default(); f.insts.len()] };
    facts.at_start = graph.solve_forward(
        on_entry,
        |_, node, before| facts.transfer(f, node, before),
        |known, after| known.meet(after),
    );
    facts
}
