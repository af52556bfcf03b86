//! Loads that transpose what neighbouring lanes read, to feed matrix instructions.

use wavesmith_isa::{Field, Role};

use crate::ir::{Space, Type};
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
    /// That of the operation with this name.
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
            _ => return None,
        };
        Some(Transposition { bits, bytes, reader })
    }
}

pub fn find(name: &str) -> Option<Rule> {
    let transposition @ Transposition { bytes, .. } = Transposition::of(name)?;
    let is_global = name.starts_with("global");
    rule(move |l| {
        let location = match is_global {
            true => flat::locate(l, Space::Global, bytes),
            false => lds::locate(l, l.read(Role::Vaddr, 0), l.field(Field::Offset)),
        };
        transpose(l, &location, transposition);
    })
}

fn transpose<'a>(l: &Lifter<'a>, location: &Location<'a>, transposition: Transposition) {
    let Transposition { bits, bytes, reader } = transposition;
    if l.dwords(Role::Vdst) * 4 != usize::from(bytes) {
        return l.unmodelled("64 lanes");
    }
    // What inactive lanes would contribute is not specified.
    l.builder.fault_if(l.exec().any() & (!l.exec()).any(), l.unmodelled_cause("inactive lanes"));
    let (read, count) = (location.load(l, bytes), u32::from(bytes) * 8 / bits);
    let table =
        |of_lane: &dyn Fn(u32) -> u32| l.builder.table(Type::I32, |lane| of_lane(lane as u32));
    let start = table(&|lane| lane % count * bits);
    let element = |element: u32| {
        let readers = table(&|lane| reader(lane, element));
        let pick = |skipped: usize| {
            let candidates = read.iter().skip(skipped).zip(0..);
            candidates.fold(l.constant(0), |found, (it, at)| {
                (start >> 5).equals(at).select(it.permute(readers), found)
            })
        };
        match 32 % bits {
            0 => pick(0) >> start,
            _ => (pick(0).pack(pick(1)) >> (start & 31)).low(),
        }
    };
    l.write_packed(bits, &(0..count).map(element).collect::<Vec<_>>());
}
