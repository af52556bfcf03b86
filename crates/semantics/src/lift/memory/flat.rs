//! Flat, global and scratch instructions.

use wavesmith_isa::{Field, Generation, Role};

use super::action::Datum;
use super::{Action, Location};
use crate::ir::{Address, Expr, Space};
use crate::lift::bits::ones;
use crate::lift::registers::FLAT_SCRATCH_BASE;
use crate::lift::{Lifter, Rule, rule};
use crate::{Cause, aperture, set_bits};

pub fn find(space: &str, name: &str) -> Option<Rule> {
    let space = match space {
        "flat" => Space::Flat,
        "scratch" => Space::Scratch,
        // A workgroup that is in no cluster loads for itself.
        _ => Space::Global,
    };
    if let Some(size) = name.strip_prefix("load_async_to_lds_") {
        let bytes = Datum::parse(size)?.bytes;
        return rule(move |l| {
            lds_side(l, Role::Vdst).store(l, bytes, &locate(l, space, bytes).load(l, bytes))
        });
    }
    if let Some(size) = name.strip_prefix("store_async_from_lds_") {
        let bytes = Datum::parse(size)?.bytes;
        return rule(move |l| {
            locate(l, space, bytes).store(l, bytes, &lds_side(l, Role::Data0).load(l, bytes))
        });
    }
    if let Some(name) = name.strip_suffix("_addtid") {
        let action = Action::parse(name)?;
        return rule(move |l| action.perform(l, &by_lane(l)));
    }
    match name {
        "load_block" => rule(move |l| {
            each_in_block(l, space, Role::Vdst, |location, dword| {
                l.write_lanes(Role::Vdst, dword, location.load(l, 4)[0], || location.lanes)
            });
        }),
        "store_block" => rule(move |l| {
            each_in_block(l, space, Role::Data0, |location, dword| {
                location.store(l, 4, &[l.read(Role::Data0, dword)])
            });
        }),
        _ => {
            let action = Action::parse(name)?;
            rule(move |l| action.perform(l, &locate(l, space, action.bytes())))
        }
    }
}

fn immediate(l: &Lifter<'_>) -> i32 {
    l.field(Field::Offset) as i32
}

pub fn locate<'a>(l: &Lifter<'a>, space: Space, bytes: u8) -> Location<'a> {
    let scale = if l.flag(Field::ScaleOffset) { bytes.into() } else { 1 };
    let is_gfx1250 = l.generation() == Generation::Gfx1250;
    let base = || Some(l.uniform(l.read_pair(Role::Saddr, 0)));
    let (base, index) = match space {
        Space::Scratch => (None, l.read(Role::Saddr, 0) + l.read(Role::Vaddr, 0) * scale),
        _ if l.dwords(Role::Vaddr) == 2 => (None, l.read_pair(Role::Vaddr, 0)),
        _ if is_gfx1250 => (base(), l.read(Role::Vaddr, 0).sign_extend() * scale),
        _ => (base(), l.read(Role::Vaddr, 0)),
    };
    let (base, index) = match space {
        Space::Flat if is_gfx1250 => (None, into_aperture(base.map_or(index, |base| index + base))),
        _ => (base, index),
    };
    Location::new(l, Address { space, base, index, offset: immediate(l) })
}

/// On gfx1250 a flat address of scratch names its lane. Only the lane's own is recognised; another
/// lane's is a fault, as an unmapped address.
fn into_aperture(address: Expr<'_>) -> Expr<'_> {
    let own = (address.builder.lane_id() << 20) + (FLAT_SCRATCH_BASE >> 32);
    let high = address.high();
    address.low().pack(high.equals(own).select(high.like(aperture::SCRATCH >> 32), high))
}

fn by_lane<'a>(l: &Lifter<'a>) -> Location<'a> {
    let (base, index) = (Some(l.uniform(l.read_pair(Role::Saddr, 0))), l.builder.lane_id() << 2);
    Location::new(l, Address { space: Space::Global, base, index, offset: immediate(l) })
}

/// The immediate applies to both sides of an asynchronous copy.
fn lds_side<'a>(l: &Lifter<'a>, role: Role) -> Location<'a> {
    Location::new(
        l,
        Address { space: Space::Lds, base: None, index: l.read(role, 0), offset: immediate(l) },
    )
}

/// M0 has a bit for each of 32 registers, whose places in memory do not depend on it.
fn each_in_block<'a>(
    l: &Lifter<'a>,
    space: Space,
    data: Role,
    transfer: impl Fn(Location<'a>, usize),
) {
    let first_register = l.operand(data).and_then(|it| it.register()).map_or(0, |it| it.index);
    let existing = ones(l.context.registers.count.saturating_sub(first_register).min(32).into());
    let possible = l.m0().constant().unwrap_or_else(|| {
        let (index, count) = (l.context.registers.count.into(), l.context.registers.count.into());
        l.builder.fault_if(l.m0().has(!existing), Cause::MissingRegister { index, count });
        existing
    });
    let first = locate(l, space, 4);
    for dword in set_bits(possible) {
        let address = Address { offset: first.address.offset + 4 * dword as i32, ..first.address };
        transfer(Location { address, lanes: first.lanes & l.m0().has(1 << dword), ..first }, dword);
    }
}
