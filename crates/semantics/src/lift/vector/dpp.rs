//! Data-parallel primitives: the first source comes from another lane.

use wavesmith_isa::{Field, Generation};

use crate::ir::{Expr, Type};
use crate::lift::Lifter;

/// The lanes of a row.
const ROW: usize = 16;

/// An instruction's lane pattern.
#[derive(Clone, Copy)]
pub struct Dpp<'a> {
    /// The lane that each lane reads.
    sources: Expr<'a>,
    /// The lanes that get what they read, and not zero.
    delivered: Expr<'a>,
    /// The lanes that write their result.
    pub written: Expr<'a>,
}

impl<'a> Dpp<'a> {
    pub fn of(l: &Lifter<'a>) -> Option<Dpp<'a>> {
        let table = |of_lane: &dyn Fn(usize) -> usize| {
            l.builder.table(Type::I32, |lane| of_lane(lane) as u32)
        };
        let mask = |of_lane: &dyn Fn(usize) -> bool| {
            l.builder.table(Type::Bool, |lane| of_lane(lane).into())
        };
        let fetchable =
            |sources| if l.flag(Field::Fi) { l.builder.bool(true) } else { l.is_active(sources) };
        if let Some(selects) = l.instruction.field(Field::Dpp8) {
            let sources = table(&|lane| lane & !7 | selects as usize >> (lane % 8 * 3) & 7);
            return Some(Dpp { sources, delivered: fetchable(sources), written: l.exec() });
        }
        let control = l.instruction.field(Field::DppCtrl)? as usize;
        let Some(pattern) = pattern(control, l.generation()) else {
            l.unmodelled(&format!("the DPP control {control:#x}"));
            return None;
        };
        let sources = table(&|lane| pattern(lane, control).unwrap_or(lane));
        let valid = mask(&|lane| pattern(lane, control).is_some()) & fetchable(sources);
        let (rows, banks) = (l.field(Field::RowMask), l.field(Field::BankMask));
        let enabled =
            l.exec() & mask(&|lane| (rows >> (lane / ROW)) & (banks >> (lane / 4 % 4)) & 1 != 0);
        Some(match l.flag(Field::BoundCtrl) {
            true => Dpp { sources, delivered: valid, written: enabled },
            false => Dpp { sources, delivered: l.builder.bool(true), written: enabled & valid },
        })
    }

    pub fn exchange(self, value: Expr<'a>) -> Expr<'a> {
        self.delivered.select(value.permute(self.sources), 0)
    }
}

impl<'a> Lifter<'a> {
    /// For each lane, whether the lane that it names is active.
    pub fn is_active(&self, lanes: Expr<'a>) -> Expr<'a> {
        self.exec().as_flag().permute(lanes).differs(0)
    }
}

/// Gives the lane that a lane reads under a control, if there is one.
type Pattern = fn(usize, usize) -> Option<usize>;

fn pattern(control: usize, generation: Generation) -> Option<Pattern> {
    fn in_row(lane: usize, place: usize) -> Option<usize> {
        (place < ROW).then(|| lane - lane % ROW + place)
    }
    let spans_rows = generation == Generation::Gfx9;
    Some(match control {
        0..=0xff => |lane, selects| Some(lane & !3 | selects >> (lane % 4 * 2) & 3),
        0x101..=0x10f => |lane, by| in_row(lane, lane % ROW + by % ROW),
        0x111..=0x11f => |lane, by| in_row(lane, (lane % ROW).checked_sub(by % ROW)?),
        0x121..=0x12f => |lane, by| in_row(lane, lane.wrapping_sub(by) % ROW),
        0x130 if spans_rows => |lane, _| (lane < 63).then_some(lane + 1),
        0x134 if spans_rows => |lane, _| Some((lane + 1) % 64),
        0x138 if spans_rows => |lane, _| lane.checked_sub(1),
        0x13c if spans_rows => |lane, _| Some((lane + 63) % 64),
        0x140 => |lane, _| Some(lane ^ 15),
        0x141 => |lane, _| Some(lane ^ 7),
        0x142 if spans_rows => |lane, _| (lane & !15).checked_sub(1),
        0x143 if spans_rows => |lane, _| (lane & !31).checked_sub(1),
        0x150..=0x15f => |lane, shared| in_row(lane, shared % ROW),
        0x160..=0x16f if !spans_rows => |lane, flipped| Some(lane ^ (flipped % ROW)),
        _ => return None,
    })
}
