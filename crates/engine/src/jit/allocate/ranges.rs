//! Where each virtual register is defined, used and live.
//!
//! Positions count through the blocks in order. A block has one for its parameters, one for each
//! instruction, and one for its terminator.

use std::ops::Range;

use crate::jit::mir::{Block, Program, Terminator, VReg};

/// Added to the distance of a use that the current loop does not hold.
pub const FAR: u32 = 1 << 30;

pub struct Ranges {
    /// By block, and once more for the end.
    pub starts: Vec<u32>,
    pub predecessors: Vec<Vec<usize>>,
    /// By block, the values from earlier blocks that are live there, in order. None has a home.
    pub live_in: Vec<Vec<VReg>>,
    /// By virtual register, from its definition to its last use or the last place where it is live.
    pub hulls: Vec<Range<u32>>,
    /// By block, the innermost loop around it.
    loops: Vec<Option<Range<u32>>>,
    /// By position.
    is_cold: Vec<bool>,
    /// The uses of all virtual registers, each one's in order, and where each one's begin.
    uses: Vec<u32>,
    first_use: Vec<u32>,
}

impl Ranges {
    pub fn new(program: &mut Program) -> Ranges {
        let (count, blocks) = (program.vregs.len(), &mut program.blocks);
        let mut predecessors = vec![Vec::new(); blocks.len()];
        let (mut hulls, mut defined_in) = (vec![0..0; count], vec![usize::MAX; count]);
        let (mut starts, mut is_cold) = (vec![0], Vec::new());
        let mut all_uses: Vec<(VReg, u32)> = Vec::new();
        let mut imports = Vec::new();
        for (index, block) in blocks.iter_mut().enumerate() {
            let (mut position, first) = (starts[index], all_uses.len());
            let mut define = |vreg: VReg, position: u32| {
                (hulls[vreg.index()], defined_in[vreg.index()]) = (position..position + 1, index);
            };
            block.params.iter().for_each(|&param| define(param, position));
            for inst in &mut block.insts {
                position += 1;
                all_uses.extend(inst.uses_mut().map(|vreg| (*vreg, position)));
                inst.def().into_iter().for_each(|def| define(def, position));
            }
            if let Terminator::Jump(_, args) = &block.terminator {
                all_uses.extend(args.iter().map(|&arg| (arg, position + 1)));
            }
            let is_import = |vreg: &VReg| defined_in[vreg.index()] < index;
            imports.extend(
                all_uses[first..]
                    .iter()
                    .map(|&(vreg, _)| vreg)
                    .filter(is_import)
                    .map(|vreg| (vreg, index)),
            );
            block.terminator.successors().iter().for_each(|&next| predecessors[next].push(index));
            starts.push(position + 2);
            is_cold.resize(position as usize + 2, block.cold);
        }

        let mut first_use = vec![0; count + 1];
        all_uses.iter().for_each(|(vreg, _)| first_use[vreg.index()] += 1);
        (0..count).for_each(|index| first_use[index + 1] += first_use[index]);
        let mut uses = vec![0; all_uses.len()];
        for &(vreg, position) in all_uses.iter().rev() {
            first_use[vreg.index()] -= 1;
            uses[first_use[vreg.index()] as usize] = position;
            let hull = &mut hulls[vreg.index()];
            hull.end = hull.end.max(position);
        }

        imports.sort_unstable();
        let mut live_in = vec![Vec::new(); blocks.len()];
        let mut pending = Vec::new();
        for (vreg, block) in imports {
            pending.push(block);
            while let Some(block) = pending.pop() {
                if block == defined_in[vreg.index()] || live_in[block].last() == Some(&vreg) {
                    continue;
                }
                live_in[block].push(vreg);
                for &from in &predecessors[block] {
                    let hull = &mut hulls[vreg.index()];
                    hull.end = hull.end.max(starts[from + 1]);
                    pending.push(from);
                }
            }
        }

        let mut loops = vec![None; blocks.len()];
        for (header, from) in predecessors.iter().enumerate() {
            if let Some(&latch) = from.last().filter(|&&latch| latch >= header) {
                loops[header..=latch].fill(Some(starts[header]..starts[latch + 1]));
            }
        }
        Ranges { starts, predecessors, live_in, hulls, loops, is_cold, uses, first_use }
    }

    /// By virtual register, if it is wanted, where it is live in each block. A hull also spans the
    /// blocks in between, such as a whole loop that lies before an exit from its start.
    pub fn lives(&self, blocks: &[Block], is_wanted: &[bool]) -> Vec<Vec<Range<u32>>> {
        let part = |vreg: VReg, block: usize, start: u32| {
            let end = self.starts[block + 1];
            let is_live_in = |&next: &usize| self.live_in[next].binary_search(&vreg).is_ok();
            if blocks[block].terminator.successors().iter().any(is_live_in) {
                return start..end;
            }
            let uses = self.uses_after(vreg, start).iter().copied();
            start..uses.take_while(|&at| at < end).last().unwrap_or(start + 1)
        };
        let mut lives = vec![Vec::new(); is_wanted.len()];
        for index in (0..is_wanted.len()).filter(|&index| is_wanted[index]) {
            let start = self.hulls[index].start;
            let block = self.starts.partition_point(|&at| at <= start) - 1;
            lives[index].push(part(VReg(index as u32), block, start));
        }
        for (block, live_in) in self.live_in.iter().enumerate() {
            for &vreg in live_in.iter().filter(|vreg| is_wanted[vreg.index()]) {
                lives[vreg.index()].push(part(vreg, block, self.starts[block]));
            }
        }
        lives
    }

    fn uses_after(&self, vreg: VReg, position: u32) -> &[u32] {
        let uses = &self.uses
            [self.first_use[vreg.index()] as usize..self.first_use[vreg.index() + 1] as usize];
        &uses[uses.partition_point(|&at| at <= position)..]
    }

    /// How often the block uses a value after a position, up to `most`.
    pub fn uses_in_block(&self, vreg: VReg, block: usize, position: u32, most: usize) -> usize {
        let later = self.uses_after(vreg, position).iter().take(most);
        later.take_while(|&&at| at < self.starts[block + 1]).count()
    }

    /// When a value is next used after a position, going round the loop if need be.
    pub fn distance(&self, vreg: VReg, block: usize, position: u32) -> u32 {
        let counts = |&at: &u32| !self.is_cold[at as usize] || self.is_cold[position as usize];
        let next = |after: u32| self.uses_after(vreg, after).iter().copied().find(counts);
        let ahead = next(position).unwrap_or(FAR);
        let Some(lap) = self.loops[block].as_ref().filter(|lap| ahead >= lap.end) else {
            return ahead;
        };
        let is_from_outside = self.hulls[vreg.index()].start < lap.start;
        match next(lap.start).filter(|at| is_from_outside && lap.contains(at)) {
            Some(at) => lap.end + (at - lap.start),
            None => ahead + FAR,
        }
    }
}
