//! What branches show about SGPRs.
//!
//! Hand-written code skips a load and its wait under the same condition, and peels a loop's last
//! trips by its counter. So an operation in flight remembers which values the SGPRs that branches
//! test may have, and does not follow an edge that none of them takes.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use smallvec::SmallVec;
use wavesmith_isa::{Register, RegisterFile, Role, Special};

use crate::{Block, Class, Control, Destination, Routine, Span, Step};

/// How many SGPRs are followed.
const SLOTS: usize = 16;

/// A set of values. Each of [`SMALL`] has a bit, between one for all below and one for all above.
type Values = u16;
const SMALL: RangeInclusive<i32> = -3..=10;

/// The lowest and the highest value that a bit stands for.
fn bounds(bit: u32) -> [i32; 2] {
    match SMALL.start() - 1 + bit as i32 {
        value if SMALL.contains(&value) => [value; 2],
        value if value < 0 => [i32::MIN, value],
        value => [value, i32::MAX],
    }
}

fn bit_of(value: i32) -> u32 {
    (value.clamp(SMALL.start() - 1, SMALL.end() + 1) - SMALL.start() + 1) as u32
}

fn plus(values: Values, addend: i32) -> Values {
    let from = |value| Values::MAX << bit_of(value);
    let up_to = |value| Values::MAX >> (Values::BITS - 1 - bit_of(value));
    (0..Values::BITS).filter(|bit| values >> bit & 1 != 0).fold(0, |sums, bit| {
        let [low, high] = bounds(bit).map(|it| it.wrapping_add(addend));
        sums | if low <= high { from(low) & up_to(high) } else { from(low) | up_to(high) }
    })
}

/// The values that each followed SGPR may have at the start of the current block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Facts([Values; SLOTS]);

impl Facts {
    pub const NONE: Self = Self([Values::MAX; SLOTS]);

    /// What holds whichever of the two does.
    pub fn or(self, other: Self) -> Self {
        Self(std::array::from_fn(|slot| self.0[slot] | other.0[slot]))
    }

    /// Whether they allow all that `other` does.
    pub fn cover(self, other: Self) -> bool {
        self.or(other) == self
    }
}

#[derive(Clone, Copy)]
enum Change {
    Add(i32),
    Become(Values),
}

/// A branch on a comparison of an SGPR with a constant.
#[derive(Clone, Copy)]
struct Test {
    register: Span,
    /// The values with which it may fall through, and those with which it may be taken.
    outcomes: [Values; 2],
}

/// What a block does to the followed SGPRs, and what its branch shows of one of them.
#[derive(Default)]
pub(super) struct Passage {
    changes: SmallVec<[(u8, Change); 2]>,
    test: Option<(usize, [Values; 2])>,
}

impl Passage {
    pub fn is_plain(&self) -> bool {
        self.changes.is_empty() && self.test.is_none()
    }

    /// The facts at the next block, unless they rule that one out.
    pub fn apply(&self, mut facts: Facts, is_taken: bool) -> Option<Facts> {
        for &(slot, change) in &self.changes {
            let values = &mut facts.0[usize::from(slot)];
            *values = match change {
                Change::Add(addend) => plus(*values, addend),
                Change::Become(new) => new,
            };
        }
        let Some((slot, outcomes)) = self.test else { return Some(facts) };
        facts.0[slot] &= outcomes[usize::from(is_taken)];
        (facts.0[slot] != 0).then_some(facts)
    }

    fn change(&mut self, slot: u8, new: Change) {
        match (self.changes.iter_mut().find(|it| it.0 == slot), new) {
            (None, _) => self.changes.push((slot, new)),
            (Some((_, Change::Add(old))), Change::Add(more)) => *old = old.wrapping_add(more),
            (Some((_, Change::Become(old))), Change::Add(more)) => *old = plus(*old, more),
            (Some((_, old)), Change::Become(_)) => *old = new,
        }
    }
}

/// A literal does not count: it may stand for a symbol whose value is not known yet.
fn inline_constant(step: &Step, role: Role) -> Option<i32> {
    Some(step.instruction.filter(|it| it.size() == 4)?.operand(role)?.constant_bits()? as i32)
}

fn change_by(step: &Step, register: Span) -> Change {
    let addend =
        || inline_constant(step, Role::Src1).filter(|_| step.span(Role::Src0) == Some(register));
    let known = match step.name() {
        "s_mov_b32" => inline_constant(step, Role::Src0).map(|it| Change::Become(1 << bit_of(it))),
        "s_add_u32" | "s_add_i32" => addend().map(Change::Add),
        "s_sub_u32" | "s_sub_i32" => addend().map(|it| Change::Add(it.wrapping_neg())),
        _ => None,
    };
    known.unwrap_or(Change::Become(Values::MAX))
}

fn hides_writes(step: &Step) -> bool {
    step.is(Class::CALL | Class::OPAQUE | Class::INDEXED)
}

fn test_of(block: &Block, steps: &[&Step]) -> Option<Test> {
    let (branch, before) = steps[block.statements.clone()].split_last()?;
    if block.control != Control::Branch || block.successors().len() != 2 {
        return None;
    }
    let on_set = branch.name().strip_prefix("s_cbranch_scc")? == "1";
    let scc = Span::of(Register::special(Special::Scc, 1));
    let decides = |step: &&Step| {
        step.writes(scc) || hides_writes(step) || step.is(Class::SETREG | Class::BARRIER)
    };
    let at = before.iter().rposition(decides)?;
    let (relation, kind) = before[at].name().strip_prefix("s_cmp_")?.split_once('_')?;
    let widen = match kind {
        "i32" => |value| i64::from(value),
        "u32" => |value: i32| i64::from(value as u32),
        _ => return None,
    };
    let constant = widen(inline_constant(before[at], Role::Src1)?);
    let source = before[at].uses.iter().find(|it| it.role == Some(Role::Src0));
    let register = source.filter(|it| it.file == RegisterFile::Sgpr)?.span;
    let mut outcomes = [0; 2];
    for bit in 0..Values::BITS {
        let [low, high] = bounds(bit).map(widen);
        for value in [low, high, constant.clamp(low, high)] {
            let is_set = match relation {
                "eq" => value == constant,
                "lg" => value != constant,
                "gt" => value > constant,
                "ge" => value >= constant,
                "lt" => value < constant,
                _ => value <= constant,
            };
            outcomes[usize::from(is_set == on_set)] |= 1 << bit;
        }
    }
    (!before[at..].iter().any(|step| step.writes(register))).then_some(Test { register, outcomes })
}

/// The passage of each block.
pub(super) fn passages(routine: &Routine) -> Vec<Passage> {
    let blocks = routine.graph.blocks();
    // A computed jump may bring any values to any label. A callee's is its return.
    let jumps_anywhere = |block: &Block| {
        block.is_reachable
            && block.control == Control::Jump
            && !matches!(block.destination, Some(Destination::Inside(_)))
    };
    let is_traceable = routine.is_callee || !blocks.iter().any(jumps_anywhere);
    let test = |block| test_of(block, routine.steps).filter(|_| is_traceable);
    let tests: Vec<Option<Test>> = blocks.iter().map(test).collect();
    let mut tested: Vec<Span> = tests.iter().flatten().map(|test| test.register).collect();
    tested.sort_unstable();
    let mut runs: Vec<&[Span]> = tested.chunk_by(Span::eq).collect();
    runs.sort_by_key(|run| Reverse(run.len()));
    let followed: Vec<Span> = runs.iter().take(SLOTS).map(|run| run[0]).collect();
    let signature = followed.iter().fold(0, |bits, span| bits | span.signature());

    let passage = |(block, test): (&Block, Option<Test>)| {
        let slot_of = |test: Test| followed.iter().position(|&it| it == test.register);
        let test = test.and_then(|test| Some((slot_of(test)?, test.outcomes)));
        let mut passage = Passage { test, ..Passage::default() };
        for step in &routine.steps[block.statements.clone()] {
            let is_hidden = hides_writes(step);
            let is_scalar = |it: &&crate::Use| it.writes && it.file == RegisterFile::Sgpr;
            if is_hidden {
                (0..followed.len() as u8)
                    .for_each(|slot| passage.change(slot, Change::Become(Values::MAX)));
            } else if step.written & signature != 0 {
                for result in step.uses.iter().filter(is_scalar) {
                    for (slot, &span) in
                        (0..).zip(&followed).filter(|it| it.1.overlaps(result.span))
                    {
                        passage.change(slot, change_by(step, span));
                    }
                }
            }
        }
        passage
    };
    blocks.iter().zip(tests).map(passage).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_is_among_the_values_of_the_sums() {
        let edges = [i32::MIN, i32::MIN + 1, -70, 70, i32::MAX - 1, i32::MAX];
        for value in (-20..20).chain(edges) {
            for addend in -64..=64 {
                let sums = plus(1 << bit_of(value), addend);
                assert!(sums >> bit_of(value.wrapping_add(addend)) & 1 != 0, "{value} + {addend}");
                assert!(!SMALL.contains(&value) || sums.is_power_of_two());
            }
        }
    }
}
