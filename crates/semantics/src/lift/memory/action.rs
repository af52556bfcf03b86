//! Loads, stores and atomics, in whichever space.

use wavesmith_isa::{Feature, Field, Generation, Role};

use super::atomic::Update;
use super::location::Dwords;
use super::{Location, is_coherent, lds};
use crate::ir::{Expr, Space};
use crate::lift::Lifter;
use crate::lift::name::Integer;

/// The data of a load or store.
#[derive(Clone, Copy)]
pub struct Datum {
    pub bytes: u8,
    pub signed: bool,
    /// The offset of the half that holds it, if it does not take a whole register.
    pub half: Option<u32>,
}

impl Datum {
    /// Parses `dwordx2`, `sbyte_d16_hi`, `b96`, `u16` and the like.
    pub fn parse(name: &str) -> Option<Datum> {
        let (size, half) = match name.split_once("_d16") {
            Some((size, "")) => (size, Some(0)),
            Some((size, "_hi")) => (size, Some(16)),
            _ => (name, None),
        };
        let (bytes, signed) = match size {
            "byte" | "ubyte" | "sbyte" => (1, size == "sbyte"),
            "short" | "ushort" | "sshort" => (2, size == "sshort"),
            "dword" => (4, false),
            _ => match size.strip_prefix("dwordx") {
                Some(dwords) => (dwords.parse::<u8>().ok()? * 4, false),
                None => Integer::parse(size).map(|ty| ((ty.bits / 8) as u8, ty.signed))?,
            },
        };
        Some(Datum { bytes, signed, half })
    }

    /// Loads, and extends what is less than a dword.
    pub fn load<'a>(self, l: &Lifter<'a>, location: &Location<'a>) -> Dwords<'a> {
        let may_race = matches!(location.address.space, Space::Global | Space::Flat);
        let mut dwords = if may_race && is_coherent(l) {
            location.load_coherently(l, self.bytes)
        } else {
            location.load(l, self.bytes)
        };
        if self.signed {
            dwords[0] = dwords[0].signed_field(0, u32::from(self.bytes) * 8);
        }
        dwords
    }

    /// Loads into the destination, from its dword `first` on.
    pub fn load_registers<'a>(self, l: &Lifter<'a>, location: &Location<'a>, first: usize) {
        let dwords = self.load(l, location);
        match self.half {
            Some(offset) => l.set_loaded_half(offset, dwords[0]),
            None => {
                (first..).zip(dwords).for_each(|(dword, value)| l.write(Role::Vdst, dword, value))
            }
        }
    }

    /// Loads into consecutive places in LDS, from M0 plus the instruction's offset on.
    pub fn load_lds<'a>(self, l: &Lifter<'a>, location: &Location<'a>) {
        let dwords = self.load(l, location);
        let bytes = self.bytes.max(4);
        lds::by_lane(l, bytes.next_power_of_two()).store(l, bytes, &dwords);
    }

    pub fn store<'a>(self, l: &Lifter<'a>, location: &Location<'a>, role: Role) {
        let offset = u64::from(self.half.unwrap_or(0));
        let dwords = 0..usize::from(self.bytes.div_ceil(4));
        location.store(
            l,
            self.bytes,
            &dwords.map(|dword| l.read(role, dword) >> offset).collect::<Dwords>(),
        );
    }
}

impl<'a> Lifter<'a> {
    /// Writes the result of a `d16` load. Registers with error correction are written whole.
    pub fn set_loaded_half(&self, offset: u32, value: Expr<'a>) {
        if self.has(Feature::Accumulators) || self.generation() == Generation::Gfx1250 {
            self.write(Role::Vdst, 0, self.constant(0).with_field(offset, 16, value));
        } else {
            self.set_result_field(offset, 16, value);
        }
    }
}

/// What a flat, global, scratch or buffer instruction does at its address.
#[derive(Clone, Copy)]
pub enum Action {
    Load(Datum),
    LoadLds(Datum),
    Store(Datum),
    Atomic(Update),
}

impl Action {
    /// Parses what follows the name of the space.
    pub fn parse(name: &str) -> Option<Action> {
        let (verb, rest) = name.split_once('_')?;
        Some(match (verb, rest.split_once('_')) {
            ("load", Some(("lds", rest))) => Action::LoadLds(Datum::parse(rest)?),
            // Monitoring a line only lets `s_monitor_sleep` end early.
            ("load", Some(("monitor", rest))) => Action::Load(Datum::parse(rest)?),
            ("load", _) => Action::Load(Datum::parse(rest)?),
            ("store", _) => Action::Store(Datum::parse(rest)?),
            ("atomic", _) => Action::Atomic(Update::parse(rest)?),
            _ => return None,
        })
    }

    /// The bytes that a lane accesses.
    pub fn bytes(self) -> u8 {
        match self {
            Action::Load(datum) | Action::LoadLds(datum) | Action::Store(datum) => datum.bytes,
            Action::Atomic(update) => update.bytes(),
        }
    }

    pub fn perform<'a>(self, l: &Lifter<'a>, location: &Location<'a>) {
        match self {
            Action::Load(datum) if l.flag(Field::Lds) => datum.load_lds(l, location),
            Action::Load(datum) => datum.load_registers(l, location, 0),
            Action::LoadLds(datum) => datum.load_lds(l, location),
            Action::Store(datum) => datum.store(l, location, Role::Data0),
            Action::Atomic(update) => {
                let old = update.perform(l, location, [(Role::Data0, 0), (Role::Data0, 1)]);
                if l.operand(Role::Vdst).is_some() {
                    l.write(Role::Vdst, 0, old);
                }
            }
        }
    }
}
