//! Scratch, which only its lane uses. It keeps exactly how each dword differs from its twin.

use wavesmith_semantics::{aperture, set_bits};

use super::footprint::Placed;
use super::model::Kind;
use super::site::Visit;
use crate::check::group::Group;
use crate::check::undefined::garbage;

impl Group {
    pub fn access_scratch(&mut self, visit: &mut Visit, placed: &Placed) {
        let (rows, dwords) = (&mut self.waves[visit.wave].scratch, visit.site.access.dwords());
        let end = (placed.extent.end - aperture::SCRATCH).div_ceil(4);
        rows.extend((rows.len() as u64..end).map(|row| [garbage(row); _]));
        for index in 0..visit.members.len() {
            let (member, first) =
                (visit.member(index as u32), (visit.members.start + index) * dwords);
            let (rows, mut undefined) = (&mut self.waves[visit.wave].scratch, 0u64);
            for lane in set_bits(visit.mask) {
                let offset = (visit.address(member, lane) - aperture::SCRATCH) as usize;
                // Whole dwords where they are aligned, and else bytes.
                let step = if (offset as u64 | visit.bytes()).is_multiple_of(4) { 4 } else { 1 };
                let bits = u32::MAX >> (32 - 8 * step);
                for byte in (0..visit.bytes() as usize).step_by(step) {
                    let cell = &mut rows[(offset + byte) / 4][lane];
                    let (there, here) = ((offset + byte) % 4 * 8, byte % 4 * 8);
                    if visit.site.kind == Kind::Write {
                        let new = visit.differences[byte / 4][lane] >> here & bits;
                        *cell = *cell & !(bits << there) | new << there;
                    } else if visit.site.returns {
                        visit.outputs[first + byte / 4][lane] |= (*cell >> there & bits) << here;
                        undefined |= u64::from(*cell >> there & bits != 0) << lane;
                    }
                }
            }
            if undefined != 0 {
                visit.note_origin(self, member, undefined, undefined.trailing_zeros() as usize);
            }
        }
    }
}
