//! The gaps after matrix instructions, which grow with their length.

use wavesmith_isa::Role;

use super::rule::addend;
use crate::platform::Family;
use crate::timing::{WMMA_FORMATS, has_bytes};
use crate::{Class, Step};

/// How many passes an MFMA makes.
pub(super) fn passes(mfma: &Step) -> u8 {
    mfma.timing.latency as u8
}

/// How many vector instructions may issue while a WMMA of gfx1250 runs.
pub(super) fn slots(wmma: &Step) -> u8 {
    wmma.timing.latency as u8
        / if wmma.is(Class::SPARSE) || wmma.timing.latency == 4 { 4 } else { 2 }
}

/// Likewise on its A0 stepping, whose figures LLVM 22 has for all.
pub(super) fn early_slots(wmma: &Step) -> u8 {
    match wmma.instruction.is_some_and(|it| has_bytes(&it, WMMA_FORMATS)) {
        true => 8,
        false if wmma.timing.latency == 4 => 4,
        false => slots(wmma),
    }
}

/// Whether `second` adds to exactly what `first` gives, which the hardware forwards.
pub(super) fn is_chain(first: &Step, second: &Step) -> bool {
    second.uses.iter().any(|it| addend(it) && Some(it.span) == first.span(Role::Vdst))
}

/// CDNA 4 takes a cycle longer for all but the shortest.
fn extra(first: &Step, family: Family) -> u8 {
    (family == Family::CDNA4 && passes(first) != 2).into()
}

pub(super) fn result_to_addend(first: &Step, second: &Step, family: Family) -> u8 {
    let (passes, is_cdna2) = (passes(first), family == Family::CDNA2);
    let both = first.class & second.class;
    if is_chain(first, second) {
        match passes {
            4 if both.contains(Class::DGEMM) && second.timing.latency == 4 => 4,
            2 if !is_cdna2 => 2,
            _ => 0,
        }
    } else if second.is(Class::XDL) && !first.is(Class::XDL) {
        0
    } else if first.is(Class::DGEMM) {
        if passes == 4 { 4 } else { passes + 1 }
    } else if is_cdna2 {
        passes + u8::from(second.is(Class::DGEMM))
    } else if both.contains(Class::XDL) {
        passes + 1 + u8::from(family == Family::CDNA4)
    } else if first.is(Class::XDL) {
        passes + 1 + extra(first, family)
    } else {
        passes
    }
}

pub(super) fn result_to_writer(first: &Step, _: &Step, family: Family) -> u8 {
    if first.is(Class::DGEMM) {
        if passes(first) == 4 { 6 } else { 11 }
    } else if first.is(Class::XDL) {
        passes(first) + 3 + extra(first, family)
    } else {
        passes(first) + 2
    }
}

pub(super) fn result_to_reader(first: &Step, second: &Step, family: Family) -> u8 {
    match (first.is(Class::DGEMM), second.is(Class::VALU), passes(first)) {
        (true, false, 4) => 9,
        (true, false, _) => 18,
        (true, true, 16) => 19,
        _ => result_to_writer(first, second, family),
    }
}
