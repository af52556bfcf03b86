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
    // When each group of values occupies its slot. A group is named by one of its members.
    let hull =
        |index: usize| Vec::from_iter(needs_slot[index].then(|| ranges.hulls[index].clone()));
    let mut lives: Vec<Vec<Range<u32>>> = (0..vregs.len()).map(hull).collect();
    let mut merged_into: Vec<usize> = (0..vregs.len()).collect();
    let group = |merged_into: &[usize], mut index: usize| {
        while merged_into[index] != index {
            index = merged_into[index];
        }
        index
    };
    let mut passes = Vec::new();
    for (index, block) in blocks.iter().enumerate() {
        let Terminator::Jump(target, args) = &block.terminator else { continue };
        let end = ranges.starts[index + 1];
        for (param, arg) in
            blocks[*target].params.iter().zip(args).filter(|(param, _)| needs_slot[param.index()])
        {
            lives[param.index()].push(end - 1..end);
            passes.extend(needs_slot[arg.index()].then_some((param.index(), arg.index())));
        }
    }
    for (param, arg) in passes.into_iter().rev() {
        let (param, arg) = (group(&merged_into, param), group(&merged_into, arg));
        let overlap = |a: &Range<u32>, b: &Range<u32>| a.start < b.end && b.start < a.end;
        if param != arg && !lives[param].iter().any(|a| lives[arg].iter().any(|b| overlap(a, b))) {
            let life = std::mem::take(&mut lives[arg]);
            lives[param].extend(life);
            merged_into[arg] = param;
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
