//! Buffer instructions, whose addresses and bounds come from a descriptor.

use wavesmith_isa::{Feature, Field, Generation, Role};

use super::location::Bounds;
use super::{Action, Location};
use crate::aperture;
use crate::ir::{Address, Expr, Space};
use crate::lift::{Lifter, Rule, rule};

/// A limit that no offset reaches.
const UNLIMITED: u64 = 1 << 48;

/// How far below zero compiled code lets a lane's part of a scratch offset go: as far as the
/// immediate can bring it back.
const SCRATCH_SLACK: u64 = 1 << 12;

pub fn find(name: &str) -> Option<Rule> {
    let action = Action::parse(name)?;
    rule(move |l| action.perform(l, &locate(l)))
}

/// The fields of a buffer descriptor.
pub struct Descriptor<'a> {
    words: [Expr<'a>; 4],
    generation: Generation,
}

impl<'a> Descriptor<'a> {
    pub fn of(l: &Lifter<'a>, role: Role) -> Self {
        Descriptor {
            words: [0, 1, 2, 3].map(|word| l.uniform(l.read(role, word))),
            generation: l.generation(),
        }
    }

    pub fn base(&self) -> Expr<'a> {
        let high_bits = if self.generation == Generation::Gfx1250 { 25 } else { 16 };
        self.words[0].pack(self.words[1].field(0, high_bits))
    }

    /// In 64 bits.
    pub fn records(&self) -> Expr<'a> {
        let [_, second, third, fourth] = self.words;
        match self.generation {
            Generation::Gfx1250 => {
                third.pack(fourth.field(0, 6)) << 7 | (second >> 25).zero_extend()
            }
            _ => third.zero_extend(),
        }
    }

    pub fn stride(&self) -> Expr<'a> {
        match self.generation {
            Generation::Gfx1250 => self.words[3].field(12, 14),
            _ => self.words[1].field(16, 14),
        }
    }

    /// gfx12 can multiply the stride by 4, 8 or 32.
    fn scaled_stride(&self) -> Expr<'a> {
        let scale = match self.generation {
            Generation::Gfx12 => self.words[3].field(18, 2),
            Generation::Gfx1250 => self.words[3].field(26, 2),
            _ => return self.stride(),
        };
        self.stride() << (scale.like(0x5320) >> (scale << 2) & 15)
    }

    /// Whether it swizzles, or adds the lane's number to the index.
    fn interleaves(&self) -> Expr<'a> {
        let swizzle = match self.generation {
            Generation::Gfx9 | Generation::Gfx10 => 1 << 31,
            Generation::Gfx11 | Generation::Gfx12 => 3 << 30,
            Generation::Gfx1250 => return self.words[3].has(1 << 28),
        };
        (self.words[1] & swizzle | self.words[3] & 1 << 23).differs(0)
    }

    /// The lanes whose index is in range, and the limit of their offsets.
    fn bounds(&self, index: Option<Expr<'a>>, scalar_offset: Expr<'a>) -> (Expr<'a>, Expr<'a>) {
        let (records, stride) = (self.records(), self.scaled_stride().zero_extend());
        let (always, unlimited) = (records.builder.bool(true), records.like(UNLIMITED));
        let raw = records - scalar_offset;
        match (self.generation, index) {
            (Generation::Gfx9, None) => (always, raw),
            (Generation::Gfx9, Some(index)) => {
                let is_raw = stride.equals(0);
                (is_raw | index.lt_u(records.low()), is_raw.select(raw, unlimited))
            }
            (Generation::Gfx1250, _) => {
                let within_record =
                    self.words[3].has(1 << 29).select(stride - scalar_offset, unlimited);
                (always, raw.min_s(within_record))
            }
            (_, index) => {
                let select = self.words[3].field(28, 2);
                let by_records = select.equals(0).select(stride, unlimited);
                let limit = select.equals(3).select(raw, records.differs(0).select(by_records, 0));
                (index.map_or(always, |index| select.ge_u(2) | index.lt_u(records.low())), limit)
            }
        }
    }
}

pub fn locate<'a>(l: &Lifter<'a>) -> Location<'a> {
    if l.flag(Field::Tfe) {
        l.unmodelled("tfe");
    }
    let descriptor = Descriptor::of(l, Role::Srsrc);
    let index = l.flag(Field::Idxen).then(|| l.read(Role::Vaddr, 0));
    let has_offset = l.flag(Field::Offen);
    let mut offset =
        if has_offset { l.read(Role::Vaddr, index.is_some().into()) } else { l.constant(0) };
    let (scalar_offset, immediate) = (l.uniform(l.read(Role::Soffset, 0)), l.field(Field::Offset));

    let (mut space, mut base) = (Space::Global, descriptor.base() + scalar_offset.zero_extend());
    let (candidates, mut limit) = descriptor.bounds(index, scalar_offset.zero_extend());
    let mut is_unmodelled = descriptor.interleaves();
    if !l.has(Feature::ArchitectedFlatScratch) && index.is_none() {
        let lanes = l.builder.lanes();
        let is_scratch =
            descriptor.words[1].equals(u64::from(aperture::scratch_descriptor(lanes)[1]));
        let frame = (descriptor.words[0] + scalar_offset) >> u64::from(lanes.ilog2());
        let slack = if has_offset { SCRATCH_SLACK } else { 0 };
        offset = offset + is_scratch.select(l.constant(slack as u32), 0);
        base = is_scratch.select(frame.zero_extend() + (aperture::SCRATCH - slack), base);
        limit = is_scratch.select(limit.like(UNLIMITED), limit);
        is_unmodelled = is_unmodelled & !is_scratch;
        space = Space::Flat;
    }
    l.builder
        .fault_if(is_unmodelled, l.unmodelled_cause("a descriptor that swizzles or adds the lane"));

    let place = index.map_or(offset, |index| index * descriptor.scaled_stride() + offset);
    let bounds = Bounds {
        candidates,
        offset: if l.generation() == Generation::Gfx1250 { place } else { offset },
        limit: limit - u64::from(immediate),
        checks_start_only: l.generation() == Generation::Gfx9,
    };
    let address = Address { space, base: Some(base), index: place, offset: immediate as i32 };
    Location { address, lanes: l.exec(), bounds: Some(bounds) }
}
