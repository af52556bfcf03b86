//! Gives spilled values their places in the frame.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::ranges::Ranges;
use crate::jit::mir::{Block, Class, Terminator, VRegInfo};
use crate::jit::{Isa, frame};

/// The displacement of each value's slot, and last that of a spare one.
///
/// A parameter shares its slot with its arguments where their lives allow, so that a loop does
/// not copy its spilled values from slot to slot.
pub fn assign(
    blocks: &[Block],
    vregs: &[VRegInfo],
    ranges: &Ranges,
    needs_slot: &[bool],
    isa: Isa,
    reserved: i32,
) -> Vec<Option<i32>> {
    let mut passes = Vec::new();
    for (index, block) in blocks.iter().enumerate() {
        let Terminator::Jump(target, args) = &block.terminator else { continue };
        let passed = blocks[*target].params.iter().zip(args);
        let spilled = passed.filter(|(param, _)| needs_slot[param.index()]);
        passes.extend(spilled.map(|(param, arg)| (param.index(), arg.index(), index)));
    }
    let mut may_share = vec![false; vregs.len()];
    for &(param, arg, _) in passes.iter().filter(|pass| needs_slot[pass.1]) {
        (may_share[param], may_share[arg]) = (true, true);
    }
    // When each group of values occupies its slot. A group is named by one of its members.
    let mut lives = ranges.lives(blocks, &may_share);
    for index in (0..vregs.len()).filter(|&index| needs_slot[index] && !may_share[index]) {
        lives[index].push(ranges.hulls[index].clone());
    }
    for &(param, _, from) in &passes {
        lives[param].push(ranges.starts[from + 1] - 1..ranges.starts[from + 1]);
    }
    let mut merged_into: Vec<usize> = (0..vregs.len()).collect();
    let group = |merged_into: &[usize], mut index: usize| {
        while merged_into[index] != index {
            index = merged_into[index];
        }
        index
    };
    for (param, arg, _) in passes.into_iter().rev().filter(|pass| needs_slot[pass.1]) {
        let (param, arg) = (group(&merged_into, param), group(&merged_into, arg));
        if param == arg {
            continue;
        }
        let mut both = [&lives[param][..], &lives[arg]].concat();
        both.sort_by_key(|part| (part.start, part.end));
        if both.array_windows().all(|[first, next]| first.end <= next.start) {
            (lives[param], lives[arg], merged_into[arg]) = (both, Vec::new(), param);
        }
    }

    let bounds = |(index, life): (usize, &Vec<Range<u32>>)| {
        Some((
            life.iter().map(|part| part.start).min()?,
            life.iter().map(|part| part.end).max()?,
            index,
        ))
    };
    let mut groups: Vec<_> = lives.iter().enumerate().filter_map(bounds).collect();
    groups.sort_unstable();
    let vector_bytes = 4 * isa.width() as i32;
    let mut slots = vec![None; vregs.len()];
    // Slots by the end of their occupant's life: small ones, and those for vectors.
    let mut taken: [BinaryHeap<Reverse<(u32, i32)>>; 2] = Default::default();
    let mut lowest = -reserved - vector_bytes;
    for (start, end, index) in groups {
        let is_vector = vregs[index].class == Class::Vector;
        let taken = &mut taken[usize::from(is_vector)];
        if taken.peek().is_none_or(|&Reverse((free_from, _))| free_from > start) {
            lowest -= vector_bytes;
            let size = if is_vector { vector_bytes } else { 8 };
            taken.extend(
                (lowest..lowest + vector_bytes)
                    .step_by(size as usize)
                    .map(|slot| Reverse((0, slot))),
            );
        }
        let Reverse((_, slot)) = taken.pop().expect("one is free");
        taken.push(Reverse((end, slot)));
        slots[index] = Some(slot);
    }
    assert!(
        lowest.unsigned_abs() as usize <= frame::SPILL_BYTES,
        "a region's size limits its spills"
    );
    let own = (0..vregs.len()).map(|index| slots[group(&merged_into, index)]);
    own.chain([Some(-reserved - vector_bytes)]).collect()
}
