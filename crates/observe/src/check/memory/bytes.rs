//! From the bytes of a line back to the lanes of an access, and to the data that those move.

use wavesmith_semantics::ir::Space;
use wavesmith_semantics::set_bits;

use super::footprint::LINE;
use super::model::Kind;
use super::site::{Member, Visit};
use crate::check::group::Group;
use crate::check::undefined::{Origin, garbage_in, nonzero_bytes};

impl Visit<'_> {
    /// The lanes that touch some bytes of a line, each with those of its own bytes that are meant.
    pub fn lanes_at(
        &self,
        member: &Member,
        line: u64,
        bytes: u64,
    ) -> impl Iterator<Item = (usize, u64)> {
        set_bits(self.mask).filter_map(move |lane| {
            let distance = self.address(member, lane).wrapping_sub(line * LINE) as i64;
            let own = match distance {
                0..64 => bytes >> distance,
                -63..0 => bytes << -distance,
                _ => 0,
            } & u64::MAX >> (64 - self.bytes());
            (own != 0).then_some((lane, own))
        })
    }

    /// Whether a store leaves some bytes of a line, which now holds `contents`, as they are.
    pub fn keeps(
        &self,
        member: &Member,
        line: u64,
        bytes: u64,
        contents: impl Fn(u64) -> Option<u8>,
    ) -> bool {
        self.site.kind == Kind::Write
            && self.lanes_at(member, line, bytes).all(|(lane, own)| {
                set_bits(own).all(|byte| {
                    let new = self.data[byte / 4][lane].to_le_bytes()[byte % 4];
                    contents(self.address(member, lane) + byte as u64) == Some(new)
                })
            })
    }

    /// Gives garbage to the twins of what a load reads from some bytes of a line.
    #[cold]
    pub fn load_undefined(&mut self, group: &mut Group, index: u32, line: u64, bytes: u64) {
        let (member, dwords) = (self.member(index), self.site.access.dwords());
        let lanes = Vec::from_iter(self.lanes_at(member, line, bytes));
        let Some(&(first, _)) = lanes.first().filter(|_| self.site.returns) else { return };
        for &(lane, own) in &lanes {
            for dword in 0..dwords {
                let place = self.address(member, lane) / 4 + dword as u64;
                let output = (self.members.start + index as usize) * dwords + dword;
                let (output, lane) =
                    if self.site.access.scalar { (0, dword) } else { (output, lane) };
                self.outputs[output][lane] |= garbage_in(own >> (4 * dword), place);
            }
        }
        let lanes = lanes.iter().fold(0, |all, &(lane, _)| all | 1 << lane);
        self.note_origin(
            group,
            member,
            if self.site.access.scalar { u64::MAX } else { lanes },
            first,
        );
    }

    pub fn note_origin(&self, group: &mut Group, member: &Member, lanes: u64, first: usize) {
        let address = self.address(member, first);
        let space = self.space_of(address);
        let address = if space == Space::Global { address } else { address & u64::from(u32::MAX) };
        group.waves[self.wave].origins.add(Origin { pc: member.pc, space, lanes, address });
    }

    /// The bytes of a line that a store or an atomic leaves uninitialised.
    pub fn stored_undefined(&self, member: &Member, line: u64) -> u64 {
        let lanes = set_bits(self.undefined & self.mask).map(|lane| {
            let dwords = self.differences.iter().rev();
            let own = match self.site.kind {
                Kind::Write => dwords.fold(0, |own, dword| own << 4 | nonzero_bytes(dword[lane])),
                _ => u64::MAX >> (64 - self.bytes()),
            };
            match self.address(member, lane).wrapping_sub(line * LINE) as i64 {
                distance @ 0..64 => own << distance,
                distance @ -63..0 => own >> -distance,
                _ => 0,
            }
        });
        lanes.fold(0, |all, bytes| all | bytes)
    }
}
