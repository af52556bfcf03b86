//! Loads that transpose what neighbouring lanes read, to feed matrix instructions.

use wavesmith_isa::{Field, Generation, Role};

use crate::Cause;
use crate::ir::{Expr, Space, Type};
use crate::lift::bits::pack_dwords;
use crate::lift::memory::{Location, flat, lds};
use crate::lift::{Lifter, Rule, rule};

/// What a transposing load does.
#[derive(Clone, Copy, Debug)]
pub struct Transposition {
    /// The width of an element.
    pub bits: u32,
    /// How many bytes each lane reads, and receives.
    pub bytes: u8,
    /// Gives the lane that read a lane's element. Of the `count` that that lane read, it is the
    /// one at `lane % count`.
    pub reader: fn(lane: u32, element: u32) -> u32,
}

impl Transposition {
    /// That of the operation with this name (CDNA 4 ISA, 11.4; CDNA 5 ISA, 10.9.2 and 11.2.4).
    pub fn of(name: &str) -> Option<Transposition> {
        let (bits, bytes, reader): (u32, u8, fn(u32, u32) -> u32) = match name {
            "ds_read_b64_tr_b16" => {
                (16, 8, |lane, element| lane & !15 | element << 2 | lane >> 2 & 3)
            }
            "ds_read_b64_tr_b8" => {
                (8, 8, |lane, element| lane & !15 | element << 1 | lane >> 3 & 1)
            }
            "ds_read_b64_tr_b4" => (4, 8, |lane, element| lane & !15 | element),
            "ds_read_b96_tr_b6" => (6, 12, |lane, element| lane & !15 | element),
            "ds_load_tr16_b128" | "global_load_tr_b128" => {
                (16, 16, |lane, element| lane & !7 | element)
            }
            "ds_load_tr8_b64" | "global_load_tr_b64" => (8, 8, |lane, element| {
                lane & !15 | (element & 4) << 1 | lane >> 1 & 4 | element & 3
            }),
            "ds_load_tr6_b96" | "global_load_tr6_b96" => {
                (6, 12, |lane, element| (element & 12) << 1 | lane >> 2 & 4 | element & 3)
            }
            "ds_load_tr4_b64" | "global_load_tr4_b64" => {
                (4, 8, |lane, element| (element & 8) << 1 | lane >> 1 & 8 | element & 7)
            }
            _ => return None,
        };
        Some(Transposition { bits, bytes, reader })
    }

    /// The elements that each lane receives, given the dwords that each has read.
    fn apply<'a>(self, l: &Lifter<'a>, read: &[Expr<'a>]) -> Vec<Expr<'a>> {
        let Transposition { bits, bytes, reader } = self;
        let (count, received) =
            (u32::from(bytes) * 8 / bits, l.dwords(Role::Vdst) as u32 * 32 / bits);
        let table =
            |of_lane: &dyn Fn(u32) -> u32| l.builder.table(Type::I32, |lane| of_lane(lane as u32));
        let start = table(&|lane| lane % count * bits);
        let element = |element: u32| {
            let readers = table(&|lane| match received < count {
                // In RDNA 4's wave of 64, the upper half takes over the later elements of the lower.
                true => reader(lane % 32, element + lane / 32 * received),
                false => reader(lane, element),
            });
            let pick = |skipped: usize| {
                let candidates = read.iter().skip(skipped).map(|it| it.permute(readers)).zip(0..);
                let choose = |(found, _), (it, at)| ((start >> 5).equals(at).select(it, found), at);
                candidates.reduce(choose).map_or(l.constant(0), |(found, _)| found)
            };
            match 32 % bits {
                0 => pick(0) >> start,
                _ => (pick(0).pack(pick(1)) >> (start & 31)).low(),
            }
        };
        (0..received).map(element).collect()
    }
}

pub fn find(name: &str) -> Option<Rule> {
    let transposition @ Transposition { bits, bytes, .. } = Transposition::of(name)?;
    let is_global = name.starts_with("global");
    rule(move |l| {
        let is_active = l.exec().any();
        if is_global || l.generation() != Generation::Gfx1250 {
            let cause = Cause::Illegal(l.instruction.mnemonic(), " with some lanes inactive");
            l.builder.fault_if(is_active & (!l.exec()).any(), cause);
        }
        let location = match is_global {
            true => flat::locate(l, Space::Global, bytes),
            false => lds::locate(l, l.read_all_lanes(Role::Vaddr, 0), l.field(Field::Offset)),
        };
        let readers = if is_global { 32 } else { 64 };
        let lanes = is_active & l.builder.lane_id().lt_u(readers);
        let elements = transposition.apply(l, &Location { lanes, ..location }.load(l, bytes));
        for (index, dword) in pack_dwords(bits, &elements).into_iter().enumerate() {
            l.write_lanes(Role::Vdst, index, dword, || is_active);
        }
    })
}
