//! Scalar memory instructions.

use wavesmith_isa::{Field, Generation, Role};

use super::action::Datum;
use super::buffer::Descriptor;
use super::location::Bounds;
use super::{Action, Location, fence_if_coherent};
use crate::ir::{Address, Expr, Space};
use crate::lift::{Lifter, Rule, rule};

pub fn find(name: &str) -> Option<Rule> {
    let (is_buffer, name) = name.strip_prefix("buffer_").map_or((false, name), |name| (true, name));
    match Action::parse(name.strip_prefix("scratch_").unwrap_or(name))? {
        Action::Load(datum) if !is_buffer => rule(move |l| load(l, datum)),
        Action::Load(datum) => rule(move |l| {
            each_dword(l, true, datum, |location, dword| {
                let data = Datum { bytes: datum.bytes.min(4), ..datum }.load(l, location);
                l.write(Role::Sdst, dword, data[0].permute(0));
            });
        }),
        Action::Store(datum) => rule(move |l| {
            each_dword(l, is_buffer, datum, |location, dword| {
                location.store(l, 4, &[l.read(Role::Data0, dword)])
            });
        }),
        Action::Atomic(update) => rule(move |l| {
            let location = as_first_lane(l, is_buffer, update.bytes(), 0);
            let old =
                update.perform(l, &location, [(Role::Data0, 0), (Role::Data0, 1)]).zero_extend();
            for (dword, old) in [old.low(), old.high()].into_iter().enumerate() {
                if dword < l.dwords(Role::Sdst).min(usize::from(update.bytes() / 4)) {
                    l.write(Role::Sdst, dword, old.permute(0));
                }
            }
        }),
        Action::LoadLds(_) => None,
    }
}

/// Each part of an address loses the bits that would misalign it.
fn address<'a>(l: &Lifter<'a>, base: Expr<'a>, bytes: u8) -> Address<'a> {
    let aligned = !(u64::from(bytes.min(4)) - 1);
    // The base of these is a global address, where 64 lanes take turns.
    let is_scratch = l.instruction.operation().name().starts_with("s_scratch_");
    let scale = match l.flag(Field::ScaleOffset) {
        true => bytes.into(),
        false if is_scratch => 64,
        false => 1,
    };
    let index = (l.uniform(l.read(Role::Soffset, 0)).zero_extend() * scale) & aligned;
    let offset = (l.field(Field::Offset) & aligned as u32) as i32;
    Address { space: Space::Global, base: Some(l.uniform(base) & aligned), index, offset }
}

fn load(l: &Lifter<'_>, datum: Datum) {
    let address = address(l, l.read_pair(Role::Sbase, 0), datum.bytes);
    if l.has_failed() {
        return;
    }
    fence_if_coherent(l);
    let load = l.builder.scalar_load(address, datum.bytes);
    for dword in 0..usize::from(datum.bytes.div_ceil(4)) {
        let value = load.part(dword);
        let bits = u32::from(datum.bytes) * 8;
        l.write(Role::Sdst, dword, if datum.signed { value.signed_field(0, bits) } else { value });
    }
}

/// The rarer instructions are carried out as vector accesses by lane 0, whatever EXEC is.
fn as_first_lane<'a>(
    l: &Lifter<'a>,
    is_buffer: bool,
    bytes: u8,
    extra_offset: i32,
) -> Location<'a> {
    let descriptor = is_buffer.then(|| Descriptor::of(l, Role::Sbase));
    let base = descriptor.as_ref().map_or_else(|| l.read_pair(Role::Sbase, 0), Descriptor::base);
    let address = address(l, base, bytes);
    let address = Address { offset: address.offset + extra_offset, ..address };
    let bounds = descriptor.map(|descriptor| {
        let counts_bytes = l.generation() == Generation::Gfx1250;
        let record = if counts_bytes { l.constant(1) } else { descriptor.stride().max_u(1) };
        let limit = descriptor.records() * record.zero_extend() - address.offset as u64;
        Bounds {
            candidates: l.builder.bool(true),
            offset: address.index.low(),
            limit,
            checks_start_only: true,
        }
    });
    Location { address, lanes: l.builder.lane_id().equals(0), bounds }
}

fn each_dword<'a>(
    l: &Lifter<'a>,
    is_buffer: bool,
    datum: Datum,
    access: impl Fn(&Location<'a>, usize),
) {
    for dword in 0..datum.bytes.div_ceil(4) {
        access(&as_first_lane(l, is_buffer, datum.bytes, i32::from(dword) * 4), dword.into());
    }
}
