//! What branches show about SGPRs.
//!
//! Hand-written code skips a load and its wait under the same condition, and peels a loop's last
//! trips by its counter. So an operation in flight remembers which values the SGPRs that branches
//! test may have, and does not follow an edge that none of them takes.

mod values;

use std::cmp::Reverse;

use smallvec::SmallVec;
pub(super) use values::Facts;
use values::{BY_PARITY, Change, SLOTS, Values, bit_of, bounds};
use wavesmith_isa::{Register, RegisterFile, Role, Special};

use crate::{Block, Class, Control, Destination, Routine, Span, Step};

const FORGET: Change = Change::Become(Values::MAX);

/// A branch on a comparison of an SGPR with a constant, or on its lowest bit.
#[derive(Clone, Copy)]
struct Test {
    register: Span,
    /// The values with which it may fall through, and those with which it may be taken.
    outcomes: [Values; 2],
    /// For a test of the lowest bit, whether it is taken if that is set.
    on_odd: Option<bool>,
}

/// What a block does to the followed SGPRs, and what its branch shows of one of them.
#[derive(Default)]
pub(super) struct Passage {
    changes: SmallVec<[(u8, Change); 2]>,
    test: Option<(usize, Test)>,
}

impl Passage {
    pub fn is_plain(&self) -> bool {
        self.changes.is_empty() && self.test.is_none()
    }

    /// The facts at the next block, unless they rule that one out.
    pub fn apply(&self, mut facts: Facts, is_taken: bool) -> Option<Facts> {
        self.changes.iter().for_each(|&(slot, change)| facts.change(slot.into(), change));
        let Some((slot, test)) = self.test else { return Some(facts) };
        let is_odd = test.on_odd.map(|on_odd| on_odd == is_taken);
        facts.assume(slot, test.outcomes[usize::from(is_taken)], is_odd)
    }

    fn add(&mut self, slot: u8, change: Change) {
        let concerns = |it: &&(u8, Change)| it.0 == slot || it.1 == Change::Copy(slot);
        if change != FORGET || self.changes.iter().rfind(concerns) != Some(&(slot, FORGET)) {
            self.changes.push((slot, change));
        }
    }
}

/// A literal does not count: it may stand for a symbol whose value is not known yet.
fn inline_constant(step: &Step, role: Role) -> Option<i32> {
    Some(step.instruction.filter(|it| it.size() == 4)?.operand(role)?.constant_bits()? as i32)
}

fn change_by(step: &Step, register: Span, followed: &[Span]) -> Change {
    let addend =
        || inline_constant(step, Role::Src1).filter(|_| step.span(Role::Src0) == Some(register));
    let known = match step.name() {
        "s_mov_b32" => match followed.iter().position(|&it| step.span(Role::Src0) == Some(it)) {
            Some(source) => Some(Change::Copy(source as u8)),
            None => inline_constant(step, Role::Src0).map(|it| Change::Become(1 << bit_of(it))),
        },
        "s_add_u32" | "s_add_i32" => addend().map(Change::Add),
        "s_sub_u32" | "s_sub_i32" => addend().map(|it| Change::Add(it.wrapping_neg())),
        _ => None,
    };
    known.unwrap_or(FORGET)
}

fn hides_writes(step: &Step) -> bool {
    step.is(Class::CALL | Class::OPAQUE | Class::INDEXED)
}

/// The values that clear SCC in a comparison with a constant, and those that set it.
fn comparison(step: &Step) -> Option<[Values; 2]> {
    let (relation, kind) = step.name().strip_prefix("s_cmp_")?.split_once('_')?;
    let widen = match kind {
        "i32" => |value| i64::from(value),
        "u32" => |value: i32| i64::from(value as u32),
        _ => return None,
    };
    let constant = widen(inline_constant(step, Role::Src1)?);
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
            outcomes[usize::from(is_set)] |= 1 << bit;
        }
    }
    Some(outcomes)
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
    let (step, after) = before[before.iter().rposition(decides)?..].split_first()?;
    let source = step.uses.iter().find(|it| it.reads && it.file == RegisterFile::Sgpr)?;
    let has = |constant| {
        [Role::Src0, Role::Src1].iter().any(|&it| inline_constant(step, it) == Some(constant))
    };
    let (mut outcomes, on_odd) = match step.name() {
        "s_and_b32" if has(1) => (BY_PARITY, Some(on_set)),
        "s_bitcmp1_b32" if has(0) && source.role == Some(Role::Src0) => (BY_PARITY, Some(on_set)),
        _ => (comparison(step)?, None),
    };
    if !on_set {
        outcomes.reverse();
    }
    let survives = !step.writes(source.span) && !after.iter().any(|it| it.writes(source.span));
    survives.then_some(Test { register: source.span, outcomes, on_odd })
}

/// Whether a computed jump, other than a return, may bring any values to any label.
fn jumps_anywhere(routine: &Routine) -> bool {
    let last = |block: &Block| routine.steps[block.statements.end - 1];
    let blocks = || routine.graph.blocks().iter().filter(|block| block.is_reachable);
    let calls = blocks().filter(|block| block.control == Control::Call);
    let return_addresses: Vec<Span> = calls.filter_map(|it| last(it).span(Role::Sdst)).collect();
    let is_computed = |block: &&Block| {
        block.control == Control::Jump && !matches!(block.destination, Some(Destination::Inside(_)))
    };
    let returns =
        |block| last(block).span(Role::Src0).is_some_and(|it| return_addresses.contains(&it));
    !routine.is_callee && !blocks().filter(is_computed).all(returns)
}

/// The SGPRs whose parity is tested and those that they are copies of, then the most tested.
fn choose(tests: &[Option<Test>], steps: &[&Step]) -> Vec<Span> {
    let tests = || tests.iter().flatten();
    let mut wanted: Vec<Span> =
        tests().filter(|it| it.on_odd.is_some()).map(|it| it.register).collect();
    wanted.dedup();
    wanted.truncate(2);
    for copy in wanted.clone() {
        let moves = steps.iter().filter(|it| it.writes(copy) && it.name() == "s_mov_b32");
        let sources =
            moves.flat_map(|it| &it.uses).filter(|it| it.reads && it.file == RegisterFile::Sgpr);
        wanted.extend(sources.map(|it| it.span));
    }
    let mut tested: Vec<Span> = tests().map(|test| test.register).collect();
    tested.sort_unstable();
    let mut runs: Vec<&[Span]> = tested.chunk_by(Span::eq).collect();
    runs.sort_by_key(|run| Reverse(run.len()));
    let mut followed = Vec::new();
    for span in wanted.into_iter().chain(runs.iter().map(|run| run[0])) {
        if followed.len() < SLOTS && !followed.contains(&span) {
            followed.push(span);
        }
    }
    followed
}

/// The passage of each block.
pub(super) fn passages(routine: &Routine) -> Vec<Passage> {
    let (blocks, is_traceable) = (routine.graph.blocks(), !jumps_anywhere(routine));
    let test = |block| test_of(block, routine.steps).filter(|_| is_traceable);
    let tests: Vec<Option<Test>> = blocks.iter().map(test).collect();
    let followed = choose(&tests, routine.steps);
    let signature = followed.iter().fold(0, |bits, span| bits | span.signature());
    let passage = |(block, test): (&Block, Option<Test>)| {
        let slot_of = |test: Test| followed.iter().position(|&it| it == test.register);
        let test = test.and_then(|test| Some((slot_of(test)?, test)));
        let mut passage = Passage { test, ..Passage::default() };
        for step in &routine.steps[block.statements.clone()] {
            if hides_writes(step) {
                (0..followed.len() as u8).for_each(|slot| passage.add(slot, FORGET));
            } else if step.written & signature != 0 {
                for result in
                    step.uses.iter().filter(|it| it.writes && it.file == RegisterFile::Sgpr)
                {
                    for (slot, &span) in
                        (0..).zip(&followed).filter(|it| it.1.overlaps(result.span))
                    {
                        passage.add(slot, change_by(step, span, &followed));
                    }
                }
            }
        }
        passage
    };
    blocks.iter().zip(tests).map(passage).collect()
}
