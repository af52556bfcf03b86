//! Instructions on the local data share.

use wavesmith_isa::{Field, Role};

use super::Location;
use super::action::Datum;
use super::atomic::{ARRIVE, Update};
use crate::ir::{Address, Atomic, Expr, Space};
use crate::lift::{Lifter, Rule, rule};

pub fn find(name: &str) -> Option<Rule> {
    let (verb, rest) = name.split_once('_').unwrap_or((name, ""));
    match (verb, rest) {
        ("append", _) => return rule(|l| count_lanes(l, 1)),
        ("consume", _) => return rule(|l| count_lanes(l, u64::MAX)),
        ("atomic", "async_barrier_arrive_b64") => return rule(|l| _ = arrive(l, l.builder.u64(1))),
        ("atomic", "barrier_arrive_rtn_b64") => {
            return rule(|l| l.write(Role::Vdst, 0, arrive(l, l.read_pair(Role::Data0, 0))));
        }
        ("read", "addtid_b32") => {
            return rule(|l| l.write(Role::Vdst, 0, by_lane(l, 4).load(l, 4)[0]));
        }
        ("write", "addtid_b32") => {
            return rule(|l| by_lane(l, 4).store(l, 4, &[l.read(Role::Data0, 0)]));
        }
        _ => {}
    }
    if let Some(ty) = rest.strip_prefix("src2_") {
        let update =
            Update::parse(&format!("{}_{ty}", if verb == "write" { "wrxchg" } else { verb }))?;
        return rule(move |l| combine(l, update));
    }
    let (verb, accesses): (_, &[Access]) = match verb.split_once('2') {
        Some((verb, "")) if verb != "condxchg3" => {
            (verb, &[(Field::Offset0, 1, Role::Data0), (Field::Offset1, 1, Role::Data1)])
        }
        Some((verb, "st64")) => {
            (verb, &[(Field::Offset0, 64, Role::Data0), (Field::Offset1, 64, Role::Data1)])
        }
        _ => (verb, &[(Field::Offset, 0, Role::Data0)]),
    };
    match verb {
        "read" => {
            let datum = Datum::parse(rest)?;
            rule(move |l| {
                each(l, accesses, datum.bytes, |at, _, first| datum.load_registers(l, at, first))
            })
        }
        "write" => {
            let datum = Datum::parse(rest)?;
            rule(move |l| each(l, accesses, datum.bytes, |at, role, _| datum.store(l, at, role)))
        }
        _ => {
            let update = Update::parse(&format!("{verb}_{rest}"))?;
            rule(move |l| {
                each(l, accesses, update.bytes(), |at, role, first| {
                    let old = update.perform(l, at, [(role, 0), (Role::Data1, 0)]);
                    if l.operand(Role::Vdst).is_some() {
                        l.write(Role::Vdst, first, old);
                    }
                });
            })
        }
    }
}

/// The field that holds an offset, how many data its unit has (none if it counts bytes), and the
/// operand that holds what is written.
type Access = (Field, u32, Role);

/// Calls `perform` with each access's location, its data and the first dword of its result.
fn each<'a>(
    l: &Lifter<'a>,
    accesses: &[Access],
    bytes: u8,
    perform: impl Fn(&Location<'a>, Role, usize),
) {
    for (number, &(field, data, role)) in accesses.iter().enumerate() {
        let offset = l.field(field) * (data * u32::from(bytes)).max(1);
        perform(&locate(l, l.read(Role::Vaddr, 0), offset), role, number * usize::from(bytes / 4));
    }
}

pub fn locate<'a>(l: &Lifter<'a>, index: Expr<'a>, offset: u32) -> Location<'a> {
    if l.flag(Field::Gds) {
        l.unmodelled("the global data share");
    }
    Location::new(l, Address { space: Space::Lds, base: None, index, offset: offset as i32 })
}

/// Updates one place with what another holds. The distance counts dwords, and is in the offset or,
/// if that says so, in the upper bits of the address.
fn combine(l: &Lifter<'_>, update: Update) {
    let (address, offset) = (l.read(Role::Vaddr, 0), l.field(Field::Offset));
    let (address, distance) = match offset >> 15 {
        0 => (address, l.constant(offset).signed_field(0, 15)),
        _ => (address.field(0, 17), address.sar(17)),
    };
    let operand = match locate(l, address + (distance << 2), 0).load(l, update.bytes())[..] {
        [low, high] => low.pack(high),
        ref dwords => dwords[0],
    };
    update.apply(l, &locate(l, address, 0), operand, || operand);
}

fn arrive<'a>(l: &Lifter<'a>, arrivals: Expr<'a>) -> Expr<'a> {
    locate(l, l.read(Role::Vaddr, 0), l.field(Field::Offset)).update(l, ARRIVE, &[arrivals])
}

fn m0_address<'a>(l: &Lifter<'a>) -> Expr<'a> {
    l.m0() & u64::from(l.context.target.lds_bytes().next_power_of_two() - 1)
}

/// Consecutive places, from M0 plus the instruction's offset on.
pub fn by_lane<'a>(l: &Lifter<'a>, stride: u8) -> Location<'a> {
    locate(l, m0_address(l) + l.builder.lane_id() * u64::from(stride), l.field(Field::Offset))
}

/// Adds `step` for each active lane to a counter, and gives them all its old value.
fn count_lanes(l: &Lifter<'_>, step: u64) {
    let first = l.first_active_lane();
    let counter = locate(l, m0_address(l), l.field(Field::Offset));
    let counter = Location { lanes: l.builder.lane_id().equals(first), ..counter };
    let old = counter.update(l, Atomic::Add, &[l.exec().to_bits().count_ones() * step]);
    l.write(Role::Vdst, 0, old.permute(first));
}
