//! Buffer instructions, whose addresses and bounds come from a descriptor.

use wavesmith_isa::{Feature, Field, Generation, Role};

use super::location::Bounds;
use super::{Action, Location, lds};
use crate::aperture;
use crate::ir::{Address, Expr, Space};
use crate::lift::{Lifter, Rule, rule};

/// A limit that no offset reaches.
const UNLIMITED: u64 = 1 << 48;

/// How far below zero compiled code lets a lane's part of a scratch offset go: as far as the
/// immediate can bring it back.
const SCRATCH_SLACK: u64 = 1 << 12;

pub fn find(name: &str) -> Option<Rule> {
    if name == "store_lds_dword" {
        return rule(|l| locate(l, Some(4)).store(l, 4, &lds::by_lane(l, 4).load(l, 4)));
    }
    let action = Action::parse(name)?;
    rule(move |l| action.perform(l, &locate(l, Some(action.bytes()))))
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

    fn swizzles(&self) -> Expr<'a> {
        match self.generation {
            Generation::Gfx9 | Generation::Gfx10 => self.words[1].has(1 << 31),
            Generation::Gfx11 | Generation::Gfx12 => self.words[1].has(3 << 30),
            Generation::Gfx1250 => self.words[3].has(1 << 28),
        }
    }

    /// Whether the lane's number is added to the index.
    fn adds_lane(&self) -> Expr<'a> {
        self.words[3].has(if self.generation == Generation::Gfx1250 { 0 } else { 1 << 23 })
    }

    /// The logarithms of the bytes that stay together when records are swizzled, and of the number
    /// of records that take turns.
    fn swizzle(&self) -> [Expr<'a>; 2] {
        let records = self.words[3].field(21, 2) + 3;
        match self.generation {
            Generation::Gfx9 | Generation::Gfx10 => [records.like(2), records],
            Generation::Gfx11 | Generation::Gfx12 => [(self.words[1] >> 30) + 1, records],
            Generation::Gfx1250 => [records.like(4), records.like(5)],
        }
    }

    /// The lanes whose index is in range, and the limit of their offsets.
    fn bounds(&self, record: &Record<'a>, scalar_offset: Expr<'a>) -> (Expr<'a>, Expr<'a>) {
        let (records, stride) = (self.records(), record.stride.zero_extend());
        let (always, unlimited) = (records.builder.bool(true), records.like(UNLIMITED));
        let (raw, exists) = (records - scalar_offset, record.index.lt_u(records.low()));
        match self.generation {
            Generation::Gfx9 if record.is_given => {
                let is_raw = stride.equals(0);
                (is_raw | exists, is_raw.select(raw, unlimited))
            }
            Generation::Gfx9 => (always, record.adds_lane.select(unlimited, raw)),
            Generation::Gfx1250 => {
                let within_record =
                    self.words[3].has(1 << 29).select(stride - scalar_offset, unlimited);
                (always, record.swizzles.select(unlimited, raw.min_s(within_record)))
            }
            _ => {
                let select = self.words[3].field(28, 2);
                let is_structured = record.swizzles & select.equals(3) & stride.differs(0);
                let select = is_structured.select(select.like(0), select);
                let by_records = select.equals(0).select(stride, unlimited);
                let limit = select.equals(3).select(raw, records.differs(0).select(by_records, 0));
                let has_index = record.adds_lane | u64::from(record.is_given);
                (!has_index | select.ge_u(2) | exists, limit)
            }
        }
    }
}

/// Each lane's record.
struct Record<'a> {
    index: Expr<'a>,
    /// Whether the instruction has an index.
    is_given: bool,
    stride: Expr<'a>,
    adds_lane: Expr<'a>,
    swizzles: Expr<'a>,
}

impl<'a> Record<'a> {
    fn of(
        l: &Lifter<'a>,
        descriptor: &Descriptor<'a>,
        is_scratch: Expr<'a>,
        is_typed: bool,
    ) -> Self {
        let is_plain = (is_scratch | !(descriptor.swizzles() | descriptor.adds_lane())).likely();
        let (adds_lane, swizzles) =
            (!is_plain & descriptor.adds_lane(), !is_plain & descriptor.swizzles());
        let is_given = l.flag(Field::Idxen);
        let given = if is_given { l.read(Role::Vaddr, 0) } else { l.constant(0) };
        let mut stride = descriptor.scaled_stride();
        if l.generation() == Generation::Gfx9 && !is_typed {
            // The data format's bits then extend the stride.
            stride = stride | adds_lane.select(descriptor.words[3].field(15, 4) << 14, 0);
        }
        let index = given + adds_lane.select(l.builder.lane_id(), 0);
        Record { index, is_given, stride, adds_lane, swizzles }
    }

    /// How far swizzling moves a byte of the record (RDNA 3 ISA, 9.4.2).
    fn displacement(&self, [element, records]: [Expr<'a>; 2], byte: Expr<'a>) -> Expr<'a> {
        let (group, elements) = (self.index >> records << records, byte >> element << element);
        let (member, spread) = (self.index - group, (elements << records) - elements);
        self.swizzles.select(spread + (member << element) - member * self.stride, 0)
    }
}

/// An access without a size has a data format.
pub fn locate<'a>(l: &Lifter<'a>, bytes: Option<u8>) -> Location<'a> {
    if l.flag(Field::Tfe) && l.operand(Role::Vdst).is_some() {
        // All memory is resident, so the status that follows the data is zero.
        l.write(Role::Vdst, l.dwords(Role::Vdst) - 1, l.constant(0));
    }
    let (descriptor, lanes) = (Descriptor::of(l, Role::Srsrc), l.builder.lanes());
    let may_be_scratch = !l.has(Feature::ArchitectedFlatScratch) && !l.flag(Field::Idxen);
    let is_scratch = descriptor.words[1].equals(u64::from(aperture::scratch_descriptor(lanes)[1]))
        & u64::from(may_be_scratch);
    let record = Record::of(l, &descriptor, is_scratch, bytes.is_none());
    let has_offset = l.flag(Field::Offen);
    let mut offset =
        if has_offset { l.read(Role::Vaddr, record.is_given.into()) } else { l.constant(0) };
    let (scalar_offset, immediate) = (l.uniform(l.read(Role::Soffset, 0)), l.field(Field::Offset));

    let (mut space, mut base) = (Space::Global, descriptor.base() + scalar_offset.zero_extend());
    let (candidates, mut limit) = descriptor.bounds(&record, scalar_offset.zero_extend());
    if may_be_scratch {
        let frame = (descriptor.words[0] + scalar_offset) >> u64::from(lanes.ilog2());
        let slack = if has_offset { SCRATCH_SLACK } else { 0 };
        offset = offset + is_scratch.select(l.constant(slack as u32), 0);
        base = is_scratch.select(frame.zero_extend() + (aperture::SCRATCH - slack), base);
        limit = is_scratch.select(limit.like(UNLIMITED), limit);
        space = Space::Flat;
    }

    let (is_gfx1250, swizzle) = (l.generation() == Generation::Gfx1250, descriptor.swizzle());
    if let Some(bytes @ 5..) = bytes {
        let straddles = record.swizzles & (l.constant(1) << swizzle[0]).lt_u(u64::from(bytes));
        l.builder.fault_if(straddles, l.unmodelled_cause("more data than a swizzled element"));
    }
    let byte =
        offset + u64::from(immediate) + if is_gfx1250 { scalar_offset } else { l.constant(0) };
    let linear = record.index * record.stride + offset;
    let bounds = Bounds {
        candidates,
        offset: if is_gfx1250 { linear } else { offset },
        limit: limit - u64::from(immediate),
        checks_start_only: l.generation() == Generation::Gfx9,
    };
    let index = linear + record.displacement(swizzle, byte);
    let address = Address { space, base: Some(base), index, offset: immediate as i32 };
    Location { address, lanes: l.exec(), bounds: Some(bounds) }
}
