//! Branches that repeat a test.
//!
//! Hand-written code often skips a load and its wait under the same condition. An operation in
//! flight remembers how such tests came out, and does not follow an edge that says otherwise.

use wavesmith_isa::{Register, RegisterFile, Role, Special};

use crate::{Block, Class, Control, Routine, Span, Step};

/// For each test, a bit for "equal" and above it one for "not equal".
pub(super) type Facts = u128;

const MAX_TESTS: usize = Facts::BITS as usize / 2;

/// A comparison of an SGPR with a constant.
type Test = (Span, u32);

/// What taking a branch, or not, shows.
#[derive(Clone, Copy, Default)]
pub(super) struct Outcome {
    pub holds: Facts,
    pub denies: Facts,
}

pub(super) struct Conditions {
    tests: Vec<Test>,
    /// For each block, the test that its branch depends on, and whether it is taken on equality.
    branches: Vec<Option<(usize, bool)>>,
}

fn test_of(block: &Block, steps: &[&Step]) -> Option<(Test, bool)> {
    let (branch, before) = steps[block.statements.clone()].split_last()?;
    if block.control != Control::Branch || block.successors().len() != 2 {
        return None;
    }
    let on_set = branch.name().strip_prefix("s_cbranch_scc")? == "1";
    let scc = Span::of(Register::special(Special::Scc, 1));
    let at = before.iter().rposition(|step| step.writes(scc) || step.is(Class::PINNED))?;
    let sets_if_equal = match before[at].name() {
        "s_cmp_eq_u32" | "s_cmp_eq_i32" => true,
        "s_cmp_lg_u32" | "s_cmp_lg_i32" => false,
        _ => return None,
    };
    let operand = |role| before[at].instruction?.operand(role);
    let register = operand(Role::Src0)?.register().filter(|it| it.file == RegisterFile::Sgpr)?;
    let test = (Span::of(register), operand(Role::Src1)?.constant_bits()? as u32);
    // A literal may stand for a symbol, whose value is not known yet.
    let is_inline = before[at].instruction?.size() == 4;
    (is_inline && !before[at..].iter().any(|step| step.writes(test.0)))
        .then_some((test, on_set == sets_if_equal))
}

impl Conditions {
    pub fn new(routine: &Routine) -> Self {
        let mut tests = Vec::new();
        let mut number = |test: Test| {
            tests.iter().position(|&it| it == test).or_else(|| {
                (tests.len() < MAX_TESTS).then(|| tests.push(test)).map(|()| tests.len() - 1)
            })
        };
        let branch = |block| {
            test_of(block, routine.steps)
                .and_then(|(test, on_equal)| Some((number(test)?, on_equal)))
        };
        let branches = routine.graph.blocks().iter().map(branch).collect();
        Self { tests, branches }
    }

    fn bits(&self, bits: Facts, is_chosen: impl Fn(&Test) -> bool) -> Facts {
        let chosen = self.tests.iter().enumerate().filter(|it| is_chosen(it.1));
        chosen.fold(0, |all, (number, _)| all | bits << (2 * number))
    }

    /// What the edge from `block` to `next` shows, if anything.
    pub fn outcome(&self, block: usize, next: usize) -> Option<Outcome> {
        let (number, on_equal) = self.branches[block]?;
        let (equal, unequal, test) = (1 << (2 * number), 2 << (2 * number), self.tests[number]);
        Some(if on_equal == (next != block + 1) {
            let others = self.bits(1, |it| it.0 == test.0 && *it != test);
            Outcome { holds: equal | others << 1, denies: unequal | others }
        } else {
            Outcome { holds: unequal, denies: equal }
        })
    }

    /// The facts that `step` may make untrue.
    pub fn spoilt_by(&self, step: &Step) -> Facts {
        if step.is(Class::CALL | Class::OPAQUE | Class::INDEXED) {
            return Facts::MAX;
        }
        let results = step.uses.iter().filter(|it| it.writes && it.file == RegisterFile::Sgpr);
        results.fold(0, |all, it| all | self.bits(3, |test| test.0.overlaps(it.span)))
    }
}
