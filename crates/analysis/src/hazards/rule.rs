//! The language in which hazards are stated.

use wavesmith_isa::{RegisterFile, Role, Special};

use super::Caution;
use crate::platform::Family;
use crate::waits::Wait;
use crate::{Class, Step, Use};

/// No gap has more wait states.
pub(super) const LONGEST_GAP: u8 = 20;

/// Chooses some of an instruction's registers.
pub(super) type Pick = fn(&Use) -> bool;

/// How far apart two instructions must be.
#[derive(Clone, Copy)]
pub(super) enum Gap {
    Fixed(u8),
    /// Depends on the two, of which the first is a matrix instruction.
    Matrix(fn(&Step, &Step, Family) -> u8),
    /// No distance is enough: only [`Rule::until`] ends the hazard.
    Endless,
}

/// What a gap is counted in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    WaitStates,
    Instructions(Class),
    ScalarResults,
}

/// What must lie between the two instructions for there to be a hazard.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Between {
    Anything,
    One(Class),
    AtMostOne(Class),
    /// A scalar write of EXEC, and then a result that the second instruction also reads.
    ExecAndResult,
}

#[derive(Clone, Copy)]
pub(super) enum Remedy {
    /// As many wait states as are missing.
    Nops,
    /// Any one instruction.
    Break,
    /// As many `v_nop` as are missing.
    VectorNops,
    Wait(Wait),
    /// A vector instruction that is not discarded.
    VectorWork,
    /// A scalar instruction that is not program control.
    ScalarWork,
}

/// A hazard: `second` must not follow `first` too closely if their registers are linked.
pub(super) struct Rule {
    pub name: &'static str,
    pub description: &'static str,
    pub on: Family,
    /// Classes of which an instruction has any, and classes of which it has none.
    pub first: (Class, Class),
    pub second: (Class, Class),
    /// Registers of the two that overlap, and that one of them writes. With no links, any pair is a hazard.
    pub links: &'static [(Pick, Pick)],
    /// A further condition on the pair.
    pub when: fn(&Step, &Step) -> bool,
    pub gap: Gap,
    pub measure: Measure,
    pub between: Between,
    /// What ends the hazard early, apart from a remedy's wait.
    pub until: Option<fn(&Step) -> bool>,
    pub remedy: Remedy,
    pub needs_xnack: bool,
    /// The sources disagree, so we insert the remedy but do not report its absence.
    pub is_disputed: bool,
}

impl Rule {
    pub const USUAL: Self = Self {
        name: "",
        description: "",
        on: Family::empty(),
        first: (Class::VALU, Class::empty()),
        second: (Class::VALU, Class::empty()),
        links: &[],
        when: |_, _| true,
        gap: Gap::Endless,
        measure: Measure::WaitStates,
        between: Between::Anything,
        until: None,
        remedy: Remedy::Nops,
        needs_xnack: false,
        is_disputed: false,
    };

    /// Whether an instruction may be the first of the two, and whether the second.
    pub fn parts(&self, class: Class, uses: &[Use]) -> [bool; 2] {
        let fits = |(any, none): (Class, Class), pick: fn(&(Pick, Pick)) -> Pick| {
            class.intersects(any)
                && !class.intersects(none)
                && (self.links.is_empty()
                    || self.links.iter().any(|link| uses.iter().any(pick(link))))
        };
        [fits(self.first, |link| link.0), fits(self.second, |link| link.1)]
    }

    /// The most wait states that its gap ever has, if it is counted in those.
    pub fn longest_gap(&self) -> Option<u8> {
        match (self.gap, self.measure) {
            (Gap::Fixed(gap), Measure::WaitStates) => Some(gap),
            (Gap::Matrix(_), Measure::WaitStates) => Some(LONGEST_GAP),
            _ => None,
        }
    }

    /// The gap that the pair needs, which is zero if the rule does not concern it.
    #[inline]
    pub fn gap(&self, first: &Step, second: &Step, family: Family) -> u8 {
        let is_linked = |(ours, theirs): &(Pick, Pick)| {
            let mut pairs = first.uses.iter().flat_map(|a| second.uses.iter().map(move |b| (a, b)));
            pairs.any(|(a, b)| a.span.overlaps(b.span) && ours(a) && theirs(b))
        };
        let applies = second.is(self.second.0)
            && !second.is(self.second.1)
            && (self.links.is_empty()
                || first.may_clash(second) && self.links.iter().any(is_linked))
            && (self.when)(first, second);
        match self.gap {
            _ if !applies => 0,
            Gap::Fixed(gap) => gap,
            Gap::Matrix(gap) => gap(first, second, family),
            Gap::Endless => 1,
        }
    }

    /// A gap that is enough for anything that may follow `first`.
    pub fn reach(&self, first: &Step) -> u8 {
        match self.gap {
            Gap::Fixed(gap) => gap,
            Gap::Matrix(_) if first.is(Class::DGEMM) => 19,
            Gap::Matrix(_) => first.timing.latency as u8 + 4,
            Gap::Endless => 1,
        }
    }

    /// How much of the gap `step` fills.
    #[inline]
    pub fn progress(&self, step: &Step, caution: Caution) -> u8 {
        let holds_up_second = step.is(Class::MFMA) && self.second.0 == Class::MFMA;
        match (self.gap, self.measure) {
            (Gap::Endless, _) => 0,
            // The next MFMA waits until this one has made its passes. Tensile counts on that, and
            // LLVM does not.
            (_, Measure::WaitStates) if holds_up_second && caution == Caution::Required => {
                super::matrix::passes(step)
            }
            (_, Measure::WaitStates) => step.wait_states(),
            (_, Measure::Instructions(class)) => step.is(class).into(),
            (_, Measure::ScalarResults) => {
                (step.is(Class::SALU | Class::VALU) && step.uses.iter().any(scalar_result)).into()
            }
        }
    }
}

pub(super) const fn any(class: Class) -> (Class, Class) {
    (class, Class::empty())
}

fn is(it: &Use, special: Special) -> bool {
    it.file == RegisterFile::Special(special)
}

fn is_scalar(it: &Use) -> bool {
    !it.span.is_vector() && !is(it, Special::Scc) && !is(it, Special::Mode)
}

pub(super) fn result(it: &Use) -> bool {
    it.writes && it.role.is_some()
}

pub(super) fn source(it: &Use) -> bool {
    it.reads && it.role.is_some()
}

/// Leaves out the old contents of a destination.
pub(super) fn pure_source(it: &Use) -> bool {
    source(it) && !it.writes
}

pub(super) fn vector(it: &Use) -> bool {
    it.span.is_vector()
}

pub(super) fn vector_result(it: &Use) -> bool {
    it.writes && vector(it)
}

pub(super) fn vector_source(it: &Use) -> bool {
    it.reads && vector(it)
}

pub(super) fn vgpr_result(it: &Use) -> bool {
    it.writes && it.file == RegisterFile::Vgpr
}

pub(super) fn scalar_result(it: &Use) -> bool {
    it.writes && is_scalar(it)
}

/// Implicit ones included.
pub(super) fn scalar_source(it: &Use) -> bool {
    it.reads && is_scalar(it)
}

pub(super) fn constant_source(it: &Use) -> bool {
    source(it) && is_scalar(it) && !it.is_mask
}

pub(super) fn mask_source(it: &Use) -> bool {
    it.reads && it.is_mask
}

pub(super) fn exec_result(it: &Use) -> bool {
    it.writes && is(it, Special::Exec)
}

pub(super) fn exec_source(it: &Use) -> bool {
    it.reads && is(it, Special::Exec)
}

pub(super) fn m0_result(it: &Use) -> bool {
    it.writes && is(it, Special::M0)
}

pub(super) fn data(it: &Use) -> bool {
    it.role == Some(Role::Data0)
}

pub(super) fn second_source(it: &Use) -> bool {
    it.role == Some(Role::Src1)
}

/// The matrix C, which a sparse multiplication takes from its destination.
pub(super) fn addend(it: &Use) -> bool {
    it.role == Some(Role::Src2) || it.role == Some(Role::Vdst) && it.reads
}

/// The matrices A and B, and the sparsity index.
pub(super) fn factor(it: &Use) -> bool {
    matches!(it.role, Some(Role::Src0 | Role::Src1 | Role::Src3))
}

pub(super) fn factor_or_scale(it: &Use) -> bool {
    source(it) && !addend(it)
}
