//! A workgroup's whole state as bytes, for checkpoints.

use wavesmith_semantics::Reg;

use crate::workgroup::Turns;
use crate::{Shape, Workgroup};

impl Workgroup {
    /// Everything but its shape.
    pub fn save(&self) -> Vec<u8> {
        let Workgroup { registers, lds, scratch, turns, .. } = self;
        let Turns { ready, at_barrier, has_written: _ } = turns;
        let registers: Vec<u8> = registers.iter().flat_map(|word| word.to_le_bytes()).collect();
        [&ready.to_le_bytes()[..], &at_barrier.to_le_bytes(), &registers, lds, scratch].concat()
    }

    /// The workgroup that [`save`](Self::save) gave these bytes for, if one of this shape could.
    pub fn restore(shape: Shape, bytes: &[u8]) -> Option<Workgroup> {
        let mut group = Workgroup::new(shape);
        let (ready, bytes) = bytes.split_first_chunk()?;
        let (at_barrier, bytes) = bytes.split_first_chunk()?;
        let (registers, bytes) = bytes.split_at_checked(4 * group.registers.len())?;
        let (lds, scratch) = bytes.split_at_checked(group.lds.len())?;
        let (ready, at_barrier) = (u64::from_le_bytes(*ready), u64::from_le_bytes(*at_barrier));
        let waves = u64::MAX >> (64 - shape.waves);
        if scratch.len() != group.scratch.len() || (ready | at_barrier) & !waves != 0 {
            return None;
        }
        group.turns = Turns { ready, at_barrier: at_barrier & !ready, has_written: true };
        for (word, bytes) in group.registers.iter_mut().zip(registers.as_chunks().0) {
            *word = u32::from_le_bytes(*bytes);
        }
        group.lds.copy_from_slice(lds);
        group.scratch.copy_from_slice(scratch);
        for wave in 0..shape.waves {
            group.wave_mut(wave).scalars_mut()[Reg::SCC.index()] &= 1;
        }
        Some(group)
    }
}
