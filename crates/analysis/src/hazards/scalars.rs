//! Stale SGPRs on RDNA 3 and 4.
//!
//! Once a VALU has read an SGPR, a later write of it may not reach the next reader without an
//! `s_wait_alu`, however long ago that first read was. On RDNA 3 only lane masks of wave64 are
//! affected; on RDNA 4 every read is, by pairs of registers.

use wavesmith_isa::{RegisterFile, Special, WaveSize};

use super::Hazard;
use crate::platform::Family;
use crate::waits::{Counter, Wait};
use crate::{Class, Destination, Finding, Platform, Problem, Repair, Routine, Span, Step, Use};

pub(super) const HAZARD: Hazard = Hazard {
    name: "stale-sgpr",
    description: "an SGPR that a VALU once read is rewritten, and then read without s_wait_alu",
};

/// VCC takes the place of its operand code.
const VCC: u128 = 3 << 106;
const EVEN: u128 = u128::MAX / 3;

/// Sets of scalar registers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Scalars {
    masks_only: bool,
    read_by_valu: u128,
    written_by_salu: u128,
    written_by_valu: u128,
}

fn bits(it: &Use) -> u128 {
    let numbers = it.span.numbers();
    let first = match it.file {
        RegisterFile::Sgpr | RegisterFile::Ttmp => numbers.start,
        RegisterFile::Special(Special::Vcc) => {
            106 + numbers.start - Span::special(Special::Vcc).numbers().start
        }
        _ => return 0,
    };
    ((1 << numbers.len().min(32)) - 1) << first
}

fn union(step: &Step, pick: impl Fn(&Use) -> bool) -> u128 {
    step.uses.iter().filter(|it| pick(it)).fold(0, |set, it| set | bits(it))
}

impl Scalars {
    pub fn new(platform: Platform, is_callee: bool) -> Option<Self> {
        let family = Family::of(platform.target);
        let masks_only = family.intersects(Family::RDNA3 | Family::RDNA35)
            && platform.wave_size == WaveSize::Wave64;
        let read_by_valu = if is_callee && !masks_only { u128::MAX } else { 0 };
        let state = Self { masks_only, read_by_valu, written_by_salu: 0, written_by_valu: 0 };
        (masks_only || family == Family::RDNA4).then_some(state)
    }

    pub fn join(&mut self, other: &Self) -> bool {
        let old = *self;
        self.read_by_valu |= other.read_by_valu;
        self.written_by_salu |= other.written_by_salu;
        self.written_by_valu |= other.written_by_valu;
        *self != old
    }

    pub fn wait(&mut self, wait: Wait) {
        if wait.get(Counter::SaSdst) == Some(0) {
            self.written_by_salu = 0;
        }
        for (counter, registers) in [(Counter::VaSdst, !VCC), (Counter::VaVcc, VCC)] {
            if wait.get(counter) == Some(0) {
                self.written_by_valu &= !registers;
            }
        }
    }

    pub fn pass(&mut self, routine: &Routine, at: usize) -> Option<Finding> {
        let step = routine.steps[at];
        let (mut reads, mut writes) = (0, 0);
        for it in step.uses.iter().filter(|it| !it.span.is_vector()) {
            reads |= if it.reads { bits(it) } else { 0 };
            writes |= if it.writes { bits(it) } else { 0 };
        }
        if reads | writes == 0 && !step.is(Class::SMEM | Class::CALL | Class::BRANCH) {
            return None;
        }
        if !step.is(Class::SALU | Class::VALU) {
            if self.masks_only {
                self.read_by_valu &= !writes;
            } else if step.is(Class::SMEM | Class::BUFFER | Class::IMAGE) {
                (self.written_by_salu, self.written_by_valu) = (0, 0);
            }
            return None;
        }
        let block = || &routine.graph.blocks()[routine.graph.block_of(at)];
        let leaves = step.is(Class::CALL)
            || step.is(Class::BRANCH)
                && !matches!(block().destination, Some(Destination::Inside(_)));
        // A scalar read of VCC, or of any SGPR, waits for all results of that kind.
        for kind in [VCC, !VCC] {
            if step.is(Class::SALU) && !leaves && reads & kind != 0 {
                self.written_by_valu &= !kind;
            }
        }
        let exposed = if leaves { u128::MAX } else { reads };
        let mut wait = Wait::NONE;
        for (counter, registers) in [
            (Counter::SaSdst, self.written_by_salu),
            (Counter::VaSdst, self.written_by_valu & !VCC),
            (Counter::VaVcc, self.written_by_valu & VCC),
        ] {
            if exposed & registers != 0 {
                wait.add(counter, 0);
            }
        }
        self.wait(wait);

        let read_before = self.read_by_valu;
        if step.is(Class::VALU) && self.masks_only {
            self.read_by_valu |= union(step, |it| it.reads && it.is_mask);
        } else if step.is(Class::VALU) {
            self.read_by_valu |= ((reads | reads >> 1) & EVEN) * 3;
        } else if step.is(Class::CALL) && !self.masks_only {
            self.read_by_valu = u128::MAX;
        }
        let stale = writes & if self.masks_only { read_before } else { self.read_by_valu };
        if stale & VCC != 0 && !self.masks_only {
            self.written_by_salu &= !VCC;
            self.written_by_valu &= !VCC;
        }
        *if step.is(Class::SALU) {
            &mut self.written_by_salu
        } else {
            &mut self.written_by_valu
        } |= stale;
        if self.masks_only {
            self.read_by_valu &= !writes;
        }
        (wait != Wait::NONE).then(|| {
            let repair = Repair::Wait(wait);
            Finding { at, cause: None, problem: Problem::Hazard(HAZARD), repair }
        })
    }
}
