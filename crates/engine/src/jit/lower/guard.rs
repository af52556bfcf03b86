//! Tests that a strip's addresses follow their plan, and turns them into a host pointer.
//!
//! The accesses of a block that differ only in their constant offset form a group, with one guard.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use iced_x86::Code::*;
use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_semantics::ir::{Access, Alu, IntCond, Op, Space, Type, Value};
use wavesmith_semantics::set_bits;

use super::{Lowering, scalar};
use crate::jit::frame;
use crate::jit::mir::{Class, Cond, Guard, Inst, Kind, Operand, VReg};
use crate::jit::opcodes::{ADD, AND, BROADCAST, OR, SHL_BY, SHR_BY};
use crate::jit::plan::{Distances, Plan, Shape, Steps};

/// Offsets further apart than this are guarded apart.
const MAX_SPREAD: i64 = 1 << 16;

struct Group {
    /// `mask`, `base`, `low` and `high`. A tabled group's accesses share only `base`.
    args: [Value; 4],
    plan: Plan,
    /// Whether the addresses have 64 bits.
    is_wide: bool,
    /// The bytes that the accesses touch, from each lane's address.
    start: i32,
    end: i64,
    span_slot: usize,
    /// By strip.
    guarded: [Option<Guarded>; 8],
}

#[derive(Default)]
pub(super) struct Groups {
    all: Vec<Group>,
    of: FxHashMap<Value, usize>,
}

impl Groups {
    pub fn index_of(&self, access: Value) -> usize {
        self.of[&access]
    }
}

/// Where one strip of an access is on the host.
#[derive(Clone, Copy)]
pub(super) struct Guarded {
    /// The sink, if the guard failed.
    pub pointer: VReg,
    /// From the pointer to lane 0's bytes, or under a scattered plan to those at offset 0.
    pub displacement: i32,
    /// Under a fixed plan, lane 0's `low` and `high` in every lane, where they need testing.
    origins: [Option<VReg>; 2],
    /// Under a scattered plan, each lane's offset.
    pub offsets: Option<VReg>,
    pub span_slot: Option<usize>,
    /// Whether the memory is known to be there, so that no guard was needed.
    pub is_certain: bool,
}

impl Guarded {
    fn at(pointer: VReg) -> Guarded {
        let (displacement, origins, offsets, span_slot, is_certain) = Default::default();
        Guarded { pointer, displacement, origins, offsets, span_slot, is_certain }
    }
}

/// Guards take slots in turn, so those of one kernel rarely share any.
static NEXT_SPAN_SLOT: AtomicUsize = AtomicUsize::new(0);

impl Lowering<'_> {
    pub(super) fn group_accesses(&mut self, body: &[Value]) {
        let mut by_key = FxHashMap::default();
        for &value in body {
            let inst = &self.f[value];
            let Some((shape, plan)) = Shape::new(self.f, value, self.isa).zip(self.plan(value))
            else {
                continue;
            };
            let Access { offset, bytes, space, scale, .. } = shape.access;
            let args = [0, 1, 2, 3].map(|index| inst.args[index]);
            let kin = match plan {
                Plan::Outcall => continue,
                // Its lanes' offsets do not follow from another access's by adding a constant.
                Plan::Scattered(Space::Scratch) => i64::from(offset) << 8 | i64::from(bytes),
                _ => (i64::from(offset) + MAX_SPREAD / 2).div_euclid(MAX_SPREAD),
            };
            let (least, greatest, shared) = match plan {
                Plan::Tabled(_) => {
                    let lanes = set_bits(self.possible_lanes(args[0]));
                    let offsets = lanes.map(|lane| shape.lane_offset(self.f, lane));
                    let bounds = |(least, greatest): (i32, i32), one: i32| {
                        (one.min(least), one.max(greatest))
                    };
                    let (least, greatest) = offsets.fold((i32::MAX, 0), bounds);
                    (least.min(greatest), greatest, [args[1]; 4])
                }
                _ => (0, 0, args),
            };
            let scale = if args == shared { scale } else { 0 };
            let Groups { all, of } = &mut self.local.groups;
            let index = *by_key
                .entry((shared, plan, space, scale, kin, inst.varying))
                .or_insert_with(|| {
                    let span_slot = NEXT_SPAN_SLOT.fetch_add(1, Relaxed) % frame::SPAN_SLOTS;
                    let is_wide = matches!(space, Space::Global | Space::Flat);
                    all.push(Group {
                        args,
                        plan,
                        is_wide,
                        start: i32::MAX,
                        end: i64::MIN,
                        span_slot,
                        guarded: [None; 8],
                    });
                    all.len() - 1
                });
            let group = &mut all[index];
            group.start = group.start.min(offset + least);
            group.end = group.end.max(i64::from(offset + greatest) + i64::from(shape.reach(&plan)));
            if !matches!(inst.op, Op::Load(_)) {
                // The upper slots hold only writable spans.
                group.span_slot |= frame::SPAN_SLOTS;
            }
            of.insert(value, index);
        }
    }

    pub(super) fn guard(&mut self, value: Value, access: &Access, strip: usize) -> Guarded {
        let index = self.local.groups.index_of(value);
        let Group { args, plan, is_wide, start, end, span_slot, guarded } =
            self.local.groups.all[index];
        let (Plan::Fixed(space, ..) | Plan::Tabled(space) | Plan::Scattered(space)) = plan else {
            unreachable!("it has no guard")
        };
        let guarded = guarded[strip].unwrap_or_else(|| {
            let span = match space {
                Space::Lds => frame::LDS,
                Space::Scratch => frame::SCRATCH,
                _ => frame::span(span_slot),
            };
            let (Access { scale, bytes, .. }, extent) = (*access, (end - i64::from(start)) as i32);
            let target = Target { args, space, span, is_wide, scale, bytes, start, extent };
            let mut guarded = match (plan, guarded[0]) {
                (Plan::Tabled(_), first) => first.unwrap_or_else(|| self.guard_base(&target)),
                (Plan::Fixed(_, distances, Some(steps)), Some(first)) => {
                    self.follow(&target, first, &distances, steps[strip], strip)
                }
                (Plan::Fixed(_, distances, steps), _) => {
                    self.guard_fixed(&target, &distances, &steps.unwrap_or_default(), strip)
                }
                _ => self.guard_scattered(&target, strip),
            };
            if space == Space::Scratch && guarded.offsets.is_none() {
                guarded.displacement = (4 * strip * self.width) as i32;
            }
            Guarded { span_slot: (space == Space::Global).then_some(span_slot), ..guarded }
        });
        self.local.groups.all[index].guarded[strip] = Some(guarded);
        let scale = if space == Space::Scratch { self.f.lanes as i32 } else { 1 };
        Guarded { displacement: guarded.displacement + (access.offset - start) * scale, ..guarded }
    }

    /// Marks the place after the last instruction that asks whether a guard has failed.
    pub(super) fn settle_guards(&mut self) {
        let is_guard = |inst: &&Inst| matches!(inst.kind, Kind::Guard(_));
        let guards: FxHashSet<_> =
            self.local.insts.iter().filter(is_guard).filter_map(Inst::def).collect();
        let mut settled = FxHashSet::default();
        let mut insts = Vec::with_capacity(self.local.insts.len());
        for mut inst in std::mem::take(&mut self.local.insts).into_iter().rev() {
            let asked = match inst.kind {
                Kind::OnMiss { .. } => inst.operands[0].vreg().copied(),
                // Nothing else asks if its accesses have turned out to have no lanes.
                Kind::Guard(_) => inst.def(),
                Kind::Check(_) => inst.tied.filter(|pointer| guards.contains(pointer)),
                _ => None,
            };
            if asked.is_some_and(|pointer| settled.insert(pointer)) {
                insts.push(Inst::new(Kind::Settle, &[]));
            }
            insts.push(inst);
        }
        insts.reverse();
        self.local.insts = insts;
    }

    /// A strip of a mask, unless it is known to be full.
    pub(super) fn partial_mask(&mut self, mask: Value, strip: usize) -> Option<VReg> {
        let mask = (!self.f.is_ones(mask)).then(|| self.vector(mask, strip));
        mask.filter(|&mask| self.as_whole(mask) != Some(true))
    }

    /// The lanes of the wave that a mask may have, as bits.
    pub(super) fn possible_lanes(&self, mask: Value) -> u64 {
        let (f, all) = (self.f, self.f.mask_type().ones());
        match (f.table(mask), f.matches::<2>(mask, Op::Alu(Alu::And))) {
            (Some(lanes), _) => {
                all & (0..).zip(lanes).map(|(lane, &set)| u64::from(set) << lane).sum::<u64>()
            }
            (_, Some(both)) if f.table(both[0]).or(f.table(both[1])).is_some() => {
                both.into_iter().fold(all, |lanes, mask| lanes & self.possible_lanes(mask))
            }
            _ => all,
        }
    }

    /// Guards the bytes of a tabled group.
    fn guard_base(&mut self, target: &Target) -> Guarded {
        let base = target.args[1];
        let (start, end) =
            (i64::from(target.start), i64::from(target.start) + i64::from(target.extent));
        if !target.is_wide
            && self.f.constant(base) == Some(0)
            && start >= 0
            && end <= self.f.lds_bytes.into()
        {
            let host = Operand::frame(frame::LDS + frame::SPAN_HOST);
            let pointer = self.op(Class::Gpr, Mov_r64_rm64, &[host]);
            return Guarded {
                displacement: target.start,
                is_certain: true,
                ..Guarded::at(pointer)
            };
        }
        let address = self.gpr(base);
        let address = self.displaced(target, address, target.start);
        let guard = Guard {
            tests_flags: false,
            span: target.span,
            is_offset: !target.is_wide,
            extent: target.extent,
            spread: (0, 0),
            interleave: 0,
        };
        let inst = Inst { tied: Some(address), ..Inst::new(Kind::Guard(guard), &[]) };
        Guarded::at(self.push(Class::Gpr, inst))
    }

    fn displaced(&mut self, target: &Target, address: VReg, bytes: i32) -> VReg {
        let add = if target.is_wide { Add_rm64_imm32 } else { Add_rm32_imm32 };
        if bytes == 0 { address } else { self.tied(add, address, &[bytes.into()]) }
    }

    /// Masks of the active lanes whose index is not at its distance from the `origins`.
    fn strays(
        &mut self,
        target: &Target,
        origins: [Option<VReg>; 2],
        distance: impl Fn(usize) -> i32,
        strip: usize,
    ) -> Vec<VReg> {
        let [mask, _, low, high] = target.args;
        let stray = |(index, (half, origin)): (usize, (Value, Option<VReg>))| {
            let (mut expected, actual) = (origin?, self.vector(half, strip));
            if index == 0 && (0..self.width).any(|lane| distance(lane) != 0) {
                let distances = self.constant(|lane| (distance(lane) >> target.scale) as u32);
                expected = self.binary(ADD, expected, distances);
            }
            let within = self.partial_mask(mask, strip);
            Some(self.differ(expected, actual, within))
        };
        [low, high].into_iter().zip(origins).enumerate().filter_map(stray).collect()
    }

    /// Guards a strip that should lie `step` bytes from the first.
    fn follow(
        &mut self,
        target: &Target,
        first: Guarded,
        distances: &Distances,
        step: i32,
        strip: usize,
    ) -> Guarded {
        let strays = self.strays(target, first.origins, |lane| step + distances[lane], strip);
        let mut pointer = first.pointer;
        if !strays.is_empty() {
            let check = Inst::new(Kind::Check(self.any(&strays)), &[]);
            pointer = self.push(Class::Gpr, Inst { tied: Some(pointer), ..check });
        }
        Guarded { pointer, displacement: first.displacement + step, ..first }
    }

    /// Guards a strip, and finds the memory for strips at these steps from it too.
    fn guard_fixed(
        &mut self,
        target: &Target,
        distances: &Distances,
        steps: &Steps,
        strip: usize,
    ) -> Guarded {
        let [_, base, low, high] = target.args;
        let bounds = |all: &[i32]| {
            all.iter().fold((0, 0), |(least, greatest), &one| (one.min(least), one.max(greatest)))
        };
        let (within_strip, among_strips) = (bounds(distances), bounds(steps));
        let (least, greatest) = (within_strip.0 + among_strips.0, within_strip.1 + among_strips.1);
        let [(first_low, low_origin), (first_high, high_origin)] =
            [(low, least != greatest), (high, false)].map(|(half, must_differ)| {
                if !self.f[half].varying && !must_differ {
                    return (self.gpr(half), None);
                }
                let actual = self.vector(half, strip);
                (
                    self.first_lane(actual, Type::I32),
                    Some(self.vector_op(BROADCAST, &[actual.into()])),
                )
            });
        let origins = [low_origin, high_origin];
        let strays = self.strays(target, origins, |lane| distances[lane], strip);
        let mut address = first_low;
        if target.is_wide && self.f.constant(high) != Some(0) {
            address = self.pack_scalars(first_low, first_high);
        }
        if target.scale != 0 {
            address = self.tied(Shl_rm64_imm8, address, &[i32::from(target.scale).into()]);
        }
        if self.home(address) == Some(Operand::Immediate(0)) {
            address = self.gpr(base);
        } else if self.f.constant(base) != Some(0) {
            address = self.arithmetic(&scalar::ADD, address, base);
        }
        for addend in [target.start, least] {
            address = self.displaced(target, address, addend);
        }
        if !strays.is_empty() {
            self.any(&strays);
        }
        let is_scratch = target.space == Space::Scratch;
        let guard = Guard {
            tests_flags: !strays.is_empty(),
            span: target.span,
            is_offset: !target.is_wide,
            extent: target.extent + greatest - least,
            spread: (least >> target.scale, greatest >> target.scale),
            interleave: if is_scratch { self.f.lanes.ilog2() as u8 } else { 0 },
        };
        let may_wrap = target.is_wide && least != greatest;
        let inst = Inst::new(Kind::Guard(guard), &[first_low.into()][..usize::from(may_wrap)]);
        let pointer = self.push(Class::Gpr, Inst { tied: Some(address), ..inst });
        Guarded { displacement: -least, origins, ..Guarded::at(pointer) }
    }

    fn guard_scattered(&mut self, target: &Target, strip: usize) -> Guarded {
        let [mask, base, low, high] = target.args;
        let (within, low) = (self.partial_mask(mask, strip), self.vector(low, strip));
        let mut strays = Vec::new();
        // Nothing may change the span between the reads of its three fields.
        let field = |field: i32| Operand::frame(target.span + field);
        let mut offsets = if target.is_wide {
            let (high, base) = (self.vector(high, strip), self.gpr(base));
            let (low, high) = self.scaled(low, high, target.scale);
            let shift = self.tied(Add_rm64_imm32, base, &[target.start.into()]);
            let shift = self.tied(Sub_r64_rm64, shift, &[field(frame::SPAN_START)]);
            let shift_high = self.tied(Shr_rm64_imm8, shift, &[32.into()]);
            let [shift, shift_high] =
                [shift, shift_high].map(|half| self.broadcast(half, Type::I32));
            let (offsets, upper) =
                (self.binary(ADD, low, shift), self.binary(ADD, high, shift_high));
            // With the carry, the upper half must come to zero.
            let carry = self.compare(IntCond::LtU, offsets, low, None);
            let minus_carry = self.mask_to_vector(carry);
            strays.push(self.differ(upper, minus_carry, within));
            offsets
        } else if self.f.constant(base) != Some(0) {
            let base = self.gpr(base);
            let shift = self.displaced(target, base, target.start);
            let shift = self.broadcast(shift, Type::I32);
            self.binary(ADD, low, shift)
        } else if target.start == 0 {
            low
        } else {
            let start = self.constant(|_| target.start as u32);
            self.binary(ADD, low, start)
        };
        let (len, zero) =
            (self.op(Class::Gpr, Mov_r64_rm64, &[field(frame::SPAN_LEN)]), self.immediate(0));
        let limit = self.tied(Sub_rm64_imm32, len, &[(target.extent - 1).into()]);
        let limit = self.tied(Cond::Below.conditional_move(), limit, &[zero.into()]);
        let limit = self.broadcast(limit, Type::I32);
        strays.push(self.compare(IntCond::LeU, limit, offsets, within));
        if target.space == Space::Scratch {
            offsets = self.interleave_scratch(offsets, target.bytes, strip, within, &mut strays);
        }
        let host = self.op(Class::Gpr, Mov_r64_rm64, &[field(frame::SPAN_HOST)]);
        let missed = self.any(&strays);
        let pointer =
            self.push(Class::Gpr, Inst { tied: Some(host), ..Inst::new(Kind::Check(missed), &[]) });
        Guarded { offsets: Some(offsets), ..Guarded::at(pointer) }
    }

    fn scaled(&mut self, low: VReg, high: VReg, scale: u8) -> (VReg, VReg) {
        if scale == 0 {
            return (low, high);
        }
        let carried = self.vector_op(SHR_BY, &[low.into(), (32 - i32::from(scale)).into()]);
        let [low, high] =
            [low, high].map(|half| self.vector_op(SHL_BY, &[half.into(), i32::from(scale).into()]));
        (low, self.binary(OR, high, carried))
    }

    /// Where each lane's scratch offset is among the wave's. No lane may straddle dwords.
    fn interleave_scratch(
        &mut self,
        offsets: VReg,
        bytes: u8,
        strip: usize,
        within: Option<VReg>,
        strays: &mut Vec<VReg>,
    ) -> VReg {
        let mut keep = |bits: u32| {
            let bits = self.constant(|_| bits);
            self.binary(AND, offsets, bits)
        };
        let (misalignment, dword, byte) = (keep(u32::from(bytes.min(4)) - 1), keep(!3), keep(3));
        let zero = self.constant(|_| 0);
        strays.push(self.differ(misalignment, zero, within));
        let row = self.vector_op(SHL_BY, &[dword.into(), (self.f.lanes.ilog2() as i32).into()]);
        let first_lane = strip * self.width;
        let column = self.constant(|lane| 4 * (first_lane + lane) as u32);
        let place = self.binary(OR, row, byte);
        self.binary(OR, place, column)
    }
}

/// What a guard must vouch for.
struct Target {
    args: [Value; 4],
    space: Space,
    /// The span's displacement in the frame.
    span: i32,
    is_wide: bool,
    scale: u8,
    /// The size of one of the accesses.
    bytes: u8,
    /// The offset of the first byte from each lane's address, and the number of bytes.
    start: i32,
    extent: i32,
}
