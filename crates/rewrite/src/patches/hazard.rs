//! Integer matrix products, which keep their registers for 8 vector instructions on A0 and 4 on B0.
//!
//! The missing slots go right after the product, so that they serve every path from it.

use rustc_hash::FxHashSet;
use wavesmith_analysis::Control;
use wavesmith_isa::{Instruction, Register, RegisterFile, Role};

use super::draft::LONGEST_PRODUCT;
use super::{Draft, Outcome, Patch, is_matrix, may_need_patch};
use crate::program::{Goal, Program};

/// How many instructions are searched for a conflict before one is assumed.
const SEARCH_LIMIT: usize = 1024;

/// Whether two runs may share a VGPR, whichever their banks.
fn may_overlap(a: &Register, b: &Register) -> bool {
    let reaches =
        |a: &Register, b: &Register| b.index.wrapping_sub(a.index) % 256 < a.dwords.into();
    (a.file, b.file) == (RegisterFile::Vgpr, RegisterFile::Vgpr) && (reaches(a, b) || reaches(b, a))
}

fn conflicts(product: &Instruction, later: &Instruction) -> bool {
    let effects = later.effects();
    product.operands().any(|operand| {
        let reads = if operand.role == Role::Vdst { &effects.reads[..] } else { &[] };
        let mut touched = reads.iter().chain(&effects.writes);
        operand.register().is_some_and(|ours| touched.any(|theirs| may_overlap(&ours, theirs)))
    }) || effects.reads_indexed
        || effects.writes_indexed
}

/// The most slots that some path from `start` lacks. It is all that remain where the path is lost.
fn missing_slots(program: &Program, product: &Instruction, start: u64) -> u8 {
    let mut missing = 0;
    let mut seen = FxHashSet::default();
    let mut pending = vec![(start, LONGEST_PRODUCT)];
    while let Some((address, left)) = pending.pop() {
        if left <= missing || !seen.insert((address, left)) {
            continue;
        }
        let place = program.find(address).filter(|_| seen.len() < SEARCH_LIMIT);
        let found = place.and_then(|(function, offset)| {
            let function = &program.functions[function];
            Some((function.instruction(offset)?, function.goal(offset)))
        });
        let Some((instruction, goal)) = found else {
            missing = left;
            continue;
        };
        let (name, control) = (instruction.mnemonic(), Control::of(&instruction));
        let is_vector = name.starts_with("v_");
        // The bodies of these may open with vector instructions on any free register.
        let may_borrow = may_need_patch(&instruction)
            && (is_vector && !is_matrix(&instruction)
                || name.contains("_scale16_")
                || name.starts_with("ds_"));
        if may_borrow || is_vector && !is_matrix(&instruction) && conflicts(product, &instruction) {
            missing = left;
        } else if !is_matrix(&instruction) {
            match goal {
                _ if matches!(control, Control::Next | Control::End) => {}
                Goal::Address(destination) => pending.push((destination, left)),
                _ => missing = left,
            }
            if control.falls_through() {
                pending.push((address + instruction.size() as u64, left - u8::from(is_vector)));
            }
        }
    }
    missing
}

pub fn pad(d: &mut Draft) -> Outcome {
    let (product, next) = (d.instruction, d.function.address_of(d.span.end));
    let missing = missing_slots(d.scratch.program, &product, next);
    if missing == 0 {
        return Ok(None);
    }
    d.copy(&product);
    d.idle(missing);
    Ok(Some(Patch::IntegerHazard))
}
