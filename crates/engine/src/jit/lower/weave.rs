//! Interleaves the strips of a phase, as far as there are registers for it.
//!
//! One strip after another needs the fewest registers, but a chain of dependent instructions then
//! fills the processor's queues before it reaches the next strip, which could run meanwhile.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Lowering;
use crate::jit::mir::{Class, Inst, VReg};

/// One strip's instructions, and how many of them each IR instruction came to.
#[derive(Default)]
pub(super) struct Strand {
    pub insts: Vec<Inst>,
    pub lengths: Vec<usize>,
}

impl Lowering<'_> {
    /// Appends the strands. Each uses only what the same or an earlier IR instruction defines, in
    /// the same or an earlier strand.
    pub(super) fn weave(&mut self, mut strands: Vec<Strand>) {
        let pressure = self.pressure(strands.last_mut().expect("a wave has strips"));
        // By class. The rest are for what the strips share.
        let room = [8, self.isa.pick(24, 11), 6];
        let fits =
            |count: &usize| pressure.iter().zip(room).all(|(each, room)| each * count <= room);
        let at_once = [4, 2].into_iter().find(fits).unwrap_or(1);
        for group in strands.chunks_mut(at_once) {
            let steps = group[0].lengths.len();
            let mut rests: Vec<_> =
                group.iter_mut().map(|strand| (strand.insts.drain(..), &strand.lengths)).collect();
            for step in 0..steps {
                for (rest, lengths) in &mut rests {
                    self.local.insts.extend(rest.take(lengths[step]));
                }
            }
        }
    }

    /// By class, the most of a strand's own values that wait for a use within it at one time.
    fn pressure(&self, strand: &mut Strand) -> [usize; 3] {
        let mut last_use = FxHashMap::default();
        for (index, inst) in strand.insts.iter_mut().enumerate() {
            last_use.extend(inst.uses_mut().map(|vreg| (*vreg, index)));
        }
        // Masks from elsewhere count throughout, since no instruction takes one from memory.
        let defined: FxHashSet<_> = strand.insts.iter().filter_map(Inst::def).collect();
        let is_foreign_mask = |vreg: &&VReg| {
            self.program.vregs[vreg.index()].class == Class::Mask && !defined.contains(vreg)
        };
        let mut live = [0, 0, last_use.keys().filter(is_foreign_mask).count()];
        let mut peak = live;
        let mut dying = vec![[0; 3]; strand.insts.len()];
        for (index, inst) in strand.insts.iter().enumerate() {
            (0..3).for_each(|class| live[class] -= dying[index][class]);
            if let Some((def, &last)) = inst.def().and_then(|def| Some((def, last_use.get(&def)?)))
            {
                let class = self.program.vregs[def.index()].class as usize;
                live[class] += 1;
                dying[last][class] += 1;
                peak[class] = peak[class].max(live[class]);
            }
        }
        peak
    }
}
