//! The compute registers that PM4 packets set, and the dispatch that they describe.

use std::array::from_fn;

use wavesmith_isa::{Feature, Generation, Target};
use wavesmith_object::KernelDescriptor;
use wavesmith_object::descriptor as field;

use super::unmodelled;
use crate::QueueError;
use crate::dispatch::Source;
use crate::packet::Launch;

/// Where the `COMPUTE_*` registers start among those of `SET_SH_REG`. The offsets below are from there.
const FIRST: usize = 0x200;
const COUNT: usize = 0x80;
const START: usize = 0x04;
const NUM_THREAD: usize = 0x07;
const PGM_LO: usize = 0x0c;
const PGM_HI: usize = 0x0d;
const PGM_RSRC1: usize = 0x12;
const PGM_RSRC2: usize = 0x13;
const TMPRING_SIZE: usize = 0x18;
const PGM_RSRC3: usize = 0x28;
const PGM_RSRC3_GFX9: usize = 0x2d;
const USER_DATA: usize = 0x40;

/// Bits of `COMPUTE_DISPATCH_INITIATOR`.
const SHADER_ENABLE: u32 = 1;
const PARTIAL_WORKGROUPS: u32 = 1 << 1;
const START_AT_ZERO: u32 = 1 << 2;
const SIZES_ARE_WORK_ITEMS: u32 = 1 << 5;
const WAVE32: u32 = 1 << 15;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Registers([u32; COUNT]);

impl Default for Registers {
    fn default() -> Self {
        Self([0; COUNT])
    }
}

/// The unit of `RSRC2`'s LDS size.
fn lds_granule(target: Target) -> u32 {
    match target.lds_bytes() >> 10 {
        320 => 2048,
        160 => 1280,
        _ => 512,
    }
}

impl Registers {
    pub fn set(&mut self, first: usize, values: &[u32]) -> Result<(), QueueError> {
        let place = first.checked_sub(FIRST).and_then(|at| self.0.get_mut(at..at + values.len()));
        let Some(place) = place else { return unmodelled(format_args!("the register {first:#x}")) };
        place.copy_from_slice(values);
        Ok(())
    }

    /// What a dispatch of this size starts, unless that is nothing.
    pub fn launch(
        &self,
        target: Target,
        size: [u32; 3],
        initiator: u32,
    ) -> Result<Option<(Launch, Source<'_>)>, QueueError> {
        if initiator & SHADER_ENABLE == 0 || size.contains(&0) {
            return Ok(None);
        }
        if initiator & START_AT_ZERO == 0 && self.0[START..][..3] != [0; 3] {
            return unmodelled("a grid that does not start at 0");
        }
        let workgroup = from_fn(|axis| self.0[NUM_THREAD + axis] as u16 & 0x1fff);
        let work_items = |axis: usize| {
            let (whole, partial) = (u32::from(workgroup[axis]), self.0[NUM_THREAD + axis] >> 16);
            let last =
                if initiator & PARTIAL_WORKGROUPS != 0 && partial != 0 { partial } else { whole };
            let counted =
                (size[axis] - 1).checked_mul(whole).and_then(|items| items.checked_add(last));
            let items =
                if initiator & SIZES_ARE_WORK_ITEMS != 0 { Some(size[axis]) } else { counted };
            items
                .ok_or_else(|| QueueError::Packet(format!("{size:?} workgroups overflow the grid")))
        };

        let mut descriptor = KernelDescriptor::default();
        let rsrc3 =
            if target.generation() == Generation::Gfx9 { PGM_RSRC3_GFX9 } else { PGM_RSRC3 };
        descriptor.set(field::RSRC1, self.0[PGM_RSRC1]);
        descriptor.set(field::RSRC2, self.0[PGM_RSRC2]);
        descriptor.set(field::RSRC3, self.0[rsrc3]);
        descriptor.set(field::WAVEFRONT_SIZE32, (initiator & WAVE32 != 0).into());
        let entry = (u64::from(self.0[PGM_HI] & 0xff) << 32 | u64::from(self.0[PGM_LO])) << 8;
        let launch = Launch {
            lds_bytes: (self.0[PGM_RSRC2] >> 15 & 0x1ff) * lds_granule(target),
            scratch_bytes: self.scratch_bytes(target, &descriptor)?,
            ..Launch::new(entry, [work_items(0)?, work_items(1)?, work_items(2)?], workgroup)
        };
        Ok(Some((launch, Source::Registers { descriptor, user_data: &self.0[USER_DATA..] })))
    }

    fn scratch_bytes(
        &self,
        target: Target,
        descriptor: &KernelDescriptor,
    ) -> Result<u32, QueueError> {
        let unit = if target.generation() < Generation::Gfx11 { 1024 } else { 256 };
        let wave_bytes =
            (self.0[TMPRING_SIZE] >> 12) * unit * descriptor.get(field::ENABLE_PRIVATE_SEGMENT);
        // There the kernel would use the caller's buffer, in which our waves have no places.
        if wave_bytes > 0 && !target.has(Feature::ArchitectedFlatScratch) {
            return unmodelled(format_args!("scratch for a PM4 dispatch on {target}"));
        }
        Ok(wave_bytes / descriptor.wave_size(target).lanes())
    }
}
