//! Keeps branches and addresses made from the program counter right while code moves.
//!
//! Distances that are written as numbers get hidden labels, and are worked out again at the end.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_analysis::{Addend, Class, PC_REACH, Span, addend, distance_added};
use wavesmith_isa::{Field, Role, Value};

use crate::{Error, Function, Hold, Item, Node, Op, Result};

/// A literal that is a distance in the code.
#[derive(Clone, Debug, Default)]
pub(crate) struct Address {
    /// Whether the assembler works it out.
    pub is_symbolic: bool,
    /// For a number: its label, and how far that lay from the end of the `s_getpc_b64`.
    target: Option<(Box<str>, i64)>,
    /// For an expression that is relative to its own place: how far that was from there.
    gap: Option<i64>,
    /// What to add to the expression, now that the gap has changed.
    pub correction: i64,
    is_adjustable: bool,
}

impl Address {
    pub fn symbolic() -> Self {
        Self { is_symbolic: true, ..Self::default() }
    }
}

/// Whether a label is one of ours, which no text shows.
pub(crate) fn is_hidden(label: &str) -> bool {
    label.starts_with('\0')
}

pub(crate) fn is_getpc(node: &Node) -> bool {
    node.is(Class::PINNED) && node.step().is_some_and(|step| step.name() == "s_getpc_b64")
}

fn is_add_pc(op: &Op) -> bool {
    op.step.is(Class::BRANCH) && op.step.name() == "s_add_pc_i64"
}

impl Function {
    /// The offset of each node, and of the end.
    pub(crate) fn offsets(&self) -> Vec<i64> {
        let mut end = 0;
        let ends = self.nodes.iter().map(|node| {
            end += node.size() as i64;
            end
        });
        std::iter::once(0).chain(ends).collect()
    }

    fn op_mut(&mut self, index: usize) -> &mut Op {
        match &mut self.nodes[index].item {
            Item::Op(op) => op,
            _ => unreachable!("the caller has seen an instruction here"),
        }
    }

    pub(crate) fn link_addresses(&mut self, text_of: impl Fn(&Node) -> String) {
        let offsets = self.offsets();
        let labels: FxHashSet<Box<str>> =
            self.nodes.iter().filter_map(Node::as_label).map(Box::from).collect();
        let (mut wanted, mut rigid, mut tables) = (Vec::new(), Vec::new(), Vec::new());
        let mut label_at = |offset: i64| {
            let index = offsets.partition_point(|&start| start < offset);
            let name: Box<str> = format!("\0{offset}").into();
            (offsets.get(index) == Some(&offset)).then(|| {
                wanted.push((index, name.clone()));
                name
            })
        };
        for index in 0..self.nodes.len() {
            let Some(op) = self.nodes[index].as_op().filter(|op| op.destination.is_none()) else {
                continue;
            };
            let start = offsets[index + 1];
            if op.step.is(Class::BRANCH | Class::CALL)
                && let Some(distance) = op.instruction().and_then(|it| it.branch_offset())
            {
                self.op_mut(index).destination = label_at(offsets[index] + distance);
                continue;
            } else if !is_getpc(&self.nodes[index]) && !is_add_pc(op) {
                continue;
            }
            let (pc, first) = (op.step.span(Role::Sdst), index + usize::from(!is_add_pc(op)));
            let (mut label, mut last) = (None, index);
            let (mut distance, mut is_indexed) = (None, false);
            let followers =
                (first..self.nodes.len()).filter(|&at| self.nodes[at].as_op().is_some());
            for at in followers.take(PC_REACH).collect::<Vec<_>>() {
                let text = text_of(&self.nodes[at]);
                if at != index && is_getpc(&self.nodes[at]) {
                    break;
                }
                let op = self.op_mut(at);
                if let Some(address) =
                    op.extra.as_mut().and_then(|it| it.address.as_mut()).filter(|it| it.is_symbolic)
                {
                    let mut words =
                        text.split(|c: char| !c.is_alphanumeric() && !"_.$".contains(c));
                    let named = words.by_ref().find(|&word| labels.contains(word));
                    // A difference of two labels does not depend on where it stands.
                    if !words.any(|word| labels.contains(word)) {
                        (address.gap, address.is_adjustable) =
                            (Some(offsets[at] - start), text.contains('@'));
                    }
                    (label, last) = (label.or(named.map(Box::from)), at);
                } else if last == index
                    && op.instruction().is_some()
                    && let Some(distance) = distance_added(&op.step, pc)
                {
                    (label, last) = (label_at(start.wrapping_add(distance)), at);
                    let target = label.clone().map(|label| (label, distance));
                    op.extra_mut().address = Some(Address { target, ..Address::default() });
                }
                if last == at && !pc.is_some_and(|pc| op.step.writes(pc)) {
                    distance = op.step.span(Role::Sdst);
                }
                match pc
                    .filter(|_| op.address().is_none())
                    .and_then(|pc| addend(&op.step, pc, distance))
                {
                    // An inline constant cannot be brought up to date.
                    Some(Addend::Constant(bytes)) if last == index => {
                        (label, last) = (label_at(start + bytes), at);
                        let other = offsets.partition_point(|&it| it < start + bytes);
                        rigid.push(other.min(index) + 1..other.max(index));
                    }
                    Some(Addend::Index) => is_indexed = true,
                    _ => {}
                }
                let jumps_there = |pc: Span| {
                    op.step.is(Class::BRANCH | Class::CALL) && op.step.span(Role::Src0) == Some(pc)
                };
                if is_indexed && pc.is_some_and(jumps_there) {
                    tables.push((index, at, label.clone()));
                } else if pc.is_none_or(jumps_there) {
                    op.destination = label.clone();
                }
                if pc.is_none() {
                    break;
                }
            }
            self.nodes[index..=last].iter_mut().for_each(|node| node.restrict(Hold::Fixed));
        }
        rigid.extend(
            tables.iter().map(|(getpc, jump, label)| self.table(*getpc, *jump, label.as_deref())),
        );
        for range in rigid {
            let nodes = self.nodes.iter_mut().take(range.end).skip(range.start);
            nodes.for_each(|node| node.restrict(Hold::Glued));
        }
        wanted.sort();
        wanted.dedup();
        let holds: Vec<Hold> =
            self.nodes.iter_mut().map(|node| std::mem::take(&mut node.hold)).collect();
        let hidden = wanted.into_iter().map(|(index, name)| (index, Node::label(&name)));
        self.insert(hidden.collect()).expect("no node is held");
        let originals =
            self.nodes.iter_mut().filter(|node| !node.as_label().is_some_and(is_hidden));
        originals.zip(holds).for_each(|(node, hold)| node.hold = hold);
    }

    /// The nodes whose places matter to a jump into a table of code. That starts at `label`, or
    /// else depends on the distance from `getpc`, and is taken to end at the next destination.
    fn table(&self, getpc: usize, jump: usize, label: Option<&str>) -> Range<usize> {
        let named =
            label.and_then(|it| self.nodes.iter().position(|node| node.as_label() == Some(it)));
        let destinations: FxHashSet<&str> =
            self.ops().filter_map(|op| op.destination.as_deref()).collect();
        let ends = |node: &Node| node.as_label().is_some_and(|it| destinations.contains(it));
        let first = named.unwrap_or(jump) + 1;
        let end = first + self.nodes[first..].iter().take_while(|it| !ends(it)).count();
        named.unwrap_or(getpc) + 1..end
    }

    /// An instruction that reaches outside the function by a number, which only its layout keeps right.
    pub(crate) fn numeric_reference(&self) -> Option<&Node> {
        self.nodes.iter().find(|node| {
            let Some(op) = node.as_op() else { return false };
            let is_relative = op.step.is(Class::BRANCH | Class::CALL)
                && op.instruction().is_some_and(|it| it.branch_offset().is_some());
            is_relative && op.destination.is_none()
                || op.address().is_some_and(|it| !it.is_symbolic && it.target.is_none())
        })
    }

    /// Brings distances up to date: those that are numbers in the text, or all.
    pub(crate) fn resolve_addresses(&mut self, all: bool) -> Result<()> {
        let offsets = self.offsets();
        let labels = self
            .nodes
            .iter()
            .zip(&offsets)
            .filter_map(|(node, &at)| Some((Box::from(node.as_label()?), at)));
        let labels: FxHashMap<Box<str>, i64> = labels.collect();
        let mut start = 0;
        for (index, node) in self.nodes.iter_mut().enumerate() {
            if is_getpc(node) || node.as_op().is_some_and(is_add_pc) {
                start = offsets[index + 1];
            }
            let line = node.line();
            let error = |message: String| Error { line, message };
            let Item::Op(op) = &mut node.item else { continue };
            let old = op.step.instruction;
            let is_relative =
                op.destination.is_some() && old.is_some_and(|it| it.branch_offset().is_some());
            if let Some(label) = op.destination.clone().filter(|_| is_relative) {
                let is_ours = all || is_hidden(&label);
                match labels
                    .get(&label)
                    .map(|place| i16::try_from((place - offsets[index + 1]) / 4))
                {
                    Some(Ok(dwords)) if is_ours => {
                        op.set_field(Field::Simm16, (dwords as u16).into());
                    }
                    Some(Err(_)) => {
                        return Err(error("the branch no longer reaches its destination".into()));
                    }
                    None if is_ours => return Err(error(format!("there is no label {label}"))),
                    _ => {}
                }
            }
            let Some(address) = op.extra.as_mut().and_then(|it| it.address.as_mut()) else {
                node.is_edited |= !all && op.step.instruction != old;
                continue;
            };
            if let Some(gap) = address.gap {
                address.correction = offsets[index] - start - gap;
                if address.correction != 0 && !address.is_adjustable {
                    return Err(error("an instruction is needed between s_getpc_b64 and this one, whose address it would spoil".into()));
                }
            } else if let Some((label, distance)) = &mut address.target {
                let new = labels.get(label).map_or(*distance, |place| place - start);
                let change = new - std::mem::replace(distance, new);
                let mut operands = op.operands();
                for operand in &mut operands {
                    match &mut operand.value {
                        Value::Literal(bits) => *bits = bits.wrapping_add(change as u32),
                        Value::Literal64(bits) => *bits = bits.wrapping_add(change as u64),
                        _ => {}
                    }
                }
                node.is_edited |= change != 0 && op.set_operands(operands);
            }
        }
        Ok(())
    }
}
