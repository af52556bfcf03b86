//! A workgroup's whole state as bytes, for checkpoints.

use bytemuck::{Zeroable, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};
use wavesmith_semantics::Reg;

use crate::barriers::Barriers;
use crate::workgroup::Turns;
use crate::{Shape, Workgroup, wave};

impl Workgroup {
    /// Everything but its shape.
    pub fn save(&self) -> Vec<u8> {
        let Workgroup { registers, lds, scratch, turns, barriers, .. } = self;
        let Turns { ready, at_barrier, held_up, passed, has_requested, .. } = *turns;
        let barriers = if has_requested { **barriers } else { Barriers::zeroed() };
        let sets = [ready, at_barrier, held_up, passed];
        // Shadow registers, and what tells the engine where a wave goes on, mean nothing elsewhere.
        let own_words = self.shape.wave_words();
        let own = registers.chunks(self.wave_words).flat_map(|words| &words[..own_words]);
        let mut registers = Vec::from_iter(own.copied());
        registers.chunks_mut(own_words).for_each(|words| words[wave::LINK..wave::VECTORS].fill(0));
        [bytes_of(&sets), bytes_of(&barriers), cast_slice(&registers), lds, scratch].concat()
    }

    /// The workgroup that [`save`](Self::save) gave these bytes for, if one of this shape could.
    pub fn restore(shape: Shape, bytes: &[u8]) -> Option<Workgroup> {
        let mut group = Workgroup::new(shape);
        let (sets, bytes) = bytes.split_at_checked(size_of::<[u64; 4]>())?;
        let (barriers, bytes) = bytes.split_at_checked(size_of::<Barriers>())?;
        let (registers, bytes) = bytes.split_at_checked(4 * group.registers.len())?;
        let (lds, scratch) = bytes.split_at_checked(group.lds.len())?;
        let [ready, at_barrier, held_up, passed]: [u64; 4] = pod_read_unaligned(sets);
        let waves = u64::MAX >> (64 - shape.waves);
        *group.barriers = pod_read_unaligned(barriers);
        if scratch.len() != group.scratch.len()
            || (ready | at_barrier | held_up) & !waves != 0
            || group.barriers.held_up() != held_up
        {
            return None;
        }
        let at_barrier = at_barrier & !ready;
        group.turns = Turns {
            ready,
            at_barrier,
            held_up,
            passed,
            has_requested: true,
            has_written: true,
            shuffle: None,
        };
        cast_slice_mut(&mut group.registers).copy_from_slice(registers);
        group.lds.copy_from_slice(lds);
        group.scratch.copy_from_slice(scratch);
        for wave in 0..shape.waves {
            group.wave_mut(wave).scalars_mut()[Reg::SCC.index()] &= 1;
        }
        Some(group)
    }
}
