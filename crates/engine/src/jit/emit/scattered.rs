//! Accesses whose lanes each have an offset of their own.

use iced_x86::Code::{self, *};

use super::{EAX, ECX, Emitter, number, result, scratch};
use crate::jit::assembler::Label;
use crate::jit::mir::{Base, Class, Cond, FRAME, Inst, Operand, RAX, RCX, Transfer};
use crate::jit::opcodes::{ADD, BROADCAST, Both, XOR};
use crate::jit::quarters::*;
use crate::jit::{Isa, frame};

impl Emitter<'_> {
    fn either(&mut self, (avx512, avx2): Both, operands: &[Operand]) {
        self.asm.op(self.isa.pick(avx512, avx2), operands);
    }

    /// Loads a lane's offset, and gives its bytes.
    fn lane(&mut self, base: u8, displacement: i32, lane: usize) -> Operand {
        self.asm.op(Mov_r32_rm32, &[EAX, Operand::frame(frame::OFFSETS + 4 * lane as i32)]);
        Operand::Indexed { base, index: RAX, scale: 1, displacement }
    }

    /// The same for stores, which must ask for every lane in order. On Zen 3 a load of offsets waits
    /// for the address of the store before it, so they are loaded in pairs.
    fn lane_of_pair(&mut self, base: u8, displacement: i32, lane: usize, spare: u8) -> Operand {
        self.next_dword(EAX, frame::OFFSETS, lane);
        let index = if lane.is_multiple_of(2) {
            self.asm.op(Mov_r32_rm32, &[Operand::gpr(spare), EAX]);
            spare
        } else {
            RAX
        };
        Operand::Indexed { base, index, scale: 1, displacement }
    }

    /// Brings a lane's dword of an array in the frame to the low half of a register. An even lane
    /// leaves the next one's in the high half.
    fn next_dword(&mut self, to: Operand, array: i32, lane: usize) {
        if lane.is_multiple_of(2) {
            self.asm.op(Mov_r64_rm64, &[to, Operand::frame(array + 4 * lane as i32)]);
        } else {
            self.asm.op(Shr_rm64_imm8, &[to, 32.into()]);
        }
    }

    /// Gives the lanes' dwords if they are adjacent, and jumps otherwise. An access that wraps round
    /// a ring or is clamped at an edge breaks its pattern too often for a fixed plan, but still
    /// follows it in most strips.
    fn adjacent(&mut self, base: u8, displacement: i32, otherwise: Label) -> Operand {
        let (last, offsets) = (4 * (self.isa.width() as i32 - 1), Operand::frame(frame::OFFSETS));
        self.asm.op(Mov_r32_rm32, &[EAX, Operand::frame(frame::OFFSETS + last)]);
        self.asm.op(Sub_rm32_imm32, &[EAX, last.into()]);
        self.asm.jump(Cond::Below, otherwise);
        self.asm.op(Cmp_r32_rm32, &[EAX, offsets]);
        self.asm.jump(Cond::NotEqual, otherwise);
        let (expected, strays) = (scratch(Class::Vector), scratch(Class::Mask));
        self.either(BROADCAST, &[expected, offsets]);
        self.either(ADD, &[expected, expected, self.row]);
        self.either(XOR, &[expected, expected, offsets]);
        if self.isa == Isa::Avx512 {
            self.asm.op(EVEX_Vptestmd_kr_k1_zmm_zmmm512b32, &[strays, expected, expected]);
            self.asm.op(VEX_Kortestw_kr_kr, &[strays, strays]);
        } else {
            self.asm.op(VEX_Vptest_ymm_ymmm256, &[expected, expected]);
        }
        self.asm.jump(Cond::NotEqual, otherwise);
        Operand::Indexed { base, index: RAX, scale: 1, displacement }
    }

    /// Scalar loads are twice as fast as Zen 5's gather, and read each lane's bytes in one piece, so
    /// other cores cannot tear them.
    pub(super) fn collect(&mut self, inst: &Inst, bytes: u8, first_lane: u8, displacement: i32) {
        let (done, base) = (self.asm.label(), number(inst.operands[0]));
        let (whole, xmm) = (result(inst), scratch(Class::Vector));
        if !matches!(inst.operands[1], Operand::Immediate(_)) {
            self.mask_bits(EAX, inst.operands[1], done);
        }
        if bytes == 4 {
            // It is long, so it is a call to a routine that all such accesses share.
            self.asm.op(Lea_r64_m, &[ECX, Operand::Memory(Base::Register(base), displacement)]);
            let routine = *self.collector.get_or_insert_with(|| self.asm.label());
            self.asm.call(routine);
            self.copy(Class::Vector, whole, xmm);
            return self.asm.bind(done);
        }
        for quarter in 0..self.isa.width() / QUARTER {
            let (lane, to) =
                (quarter * QUARTER + usize::from(first_lane), [whole, xmm][quarter.min(1)]);
            let mut part = self.lane(base, displacement, lane);
            if bytes == 8 {
                self.either(LOAD_8, &[to, part]);
                let next = self.lane(base, displacement, lane + 1);
                self.either(LOAD_HIGH_8, &[to, to, next]);
                part = to;
            }
            match (quarter, bytes) {
                (0, 8) => {}
                (0, _) => self.either(LOAD_16, &[whole, part]),
                _ => self.either(INSERT_16, &[whole, whole, part, (quarter as i32).into()]),
            }
        }
        self.asm.bind(done);
    }

    /// Fills the scratch vector with the dwords at the offsets to `rcx`.
    pub(super) fn collecting_routine(&mut self) {
        let (xmm, quarters) = (scratch(Class::Vector), self.isa.width() / QUARTER);
        let staged = |quarter: usize| Operand::frame(frame::STAGED + 16 * quarter as i32);
        let apart = self.asm.label();
        let whole = self.adjacent(RCX, 0, apart);
        self.copy(Class::Vector, xmm, whole);
        self.asm.op(Retnq, &[]);
        self.asm.bind(apart);
        for quarter in (1..quarters).chain([0]) {
            for place in 0..QUARTER {
                let from = self.lane(RCX, 0, quarter * QUARTER + place);
                match place {
                    0 => self.asm.op(LOAD_4.1, &[xmm, from]),
                    _ => self.asm.op(INSERT_4.1, &[xmm, xmm, from, (place as i32).into()]),
                }
            }
            if quarter != 0 {
                self.asm.op(STORE_16.1, &[staged(quarter), xmm]);
            }
        }
        for quarter in 1..quarters {
            self.either(INSERT_16, &[xmm, xmm, staged(quarter), (quarter as i32).into()]);
        }
        self.asm.op(Retnq, &[]);
    }

    /// Stores in the order of the lanes, so that the highest wins where they collide.
    pub(super) fn deposit(&mut self, inst: &Inst, displacement: i32) {
        let (base, vectors) = (number(inst.operands[0]), &inst.operands[1..]);
        let (xmm, each) = (scratch(Class::Vector), QUARTER / vectors.len());
        for lane in 0..self.isa.width() {
            let (quarter, place, whole) =
                (lane / QUARTER, lane % each, vectors[lane % QUARTER / each]);
            if quarter != 0 && place == 0 {
                self.either(EXTRACT_16, &[xmm, whole, (quarter as i32).into()]);
            }
            let store = if each == 1 { STORE_16 } else { [STORE_8, STORE_HIGH_8][place] };
            let to = self.lane_of_pair(base, displacement, lane, RCX);
            self.either(store, &[to, [whole, xmm][quarter.min(1)]]);
        }
    }

    /// A scalar loop does as well as the hardware's scatter, serves every width and both
    /// instruction sets, and writes each lane's bytes in one piece.
    pub(super) fn each_lane(
        &mut self,
        inst: &Inst,
        transfer: Transfer,
        bytes: u8,
        displacement: i32,
    ) {
        if bytes <= 4 && inst.operands[1] == Operand::Immediate((1 << self.isa.width()) - 1) {
            return self.every_lane(inst, transfer, bytes, displacement);
        }
        let (offset, done) = (result(inst), self.asm.label());
        self.mask_bits(ECX, inst.operands[1], done);
        let again = self.asm.here();
        let by_lane =
            |scale, displacement| Operand::Indexed { base: FRAME, index: RAX, scale, displacement };
        self.asm.op(Tzcnt_r32_rm32, &[EAX, ECX]);
        self.asm.op(Mov_r32_rm32, &[offset, by_lane(4, frame::OFFSETS)]);
        if bytes > 8 {
            self.asm.op(Add_r32_rm32, &[EAX, EAX]);
        }
        let staged = |skip: i32| by_lane(bytes.clamp(4, 8), frame::STAGED + skip);
        let guest = |skip: i32| Operand::Indexed {
            base: number(inst.operands[0]),
            index: number(offset),
            scale: 1,
            displacement: displacement + skip,
        };
        let xmm = scratch(Class::Vector);
        let steps: &[(Code, &[Operand])] = match (transfer, bytes) {
            (Transfer::Store, 16) => &[
                (VEX_Vmovups_xmm_xmmm128, &[xmm, staged(0)]),
                (VEX_Vmovups_xmmm128_xmm, &[guest(0), xmm]),
            ],
            (Transfer::Store, 12) => &[
                (VEX_Vmovups_xmm_xmmm128, &[xmm, staged(0)]),
                (VEX_Vmovq_xmmm64_xmm, &[guest(0), xmm]),
                (VEX_Vpextrd_rm32_xmm_imm8, &[guest(8), xmm, 2.into()]),
            ],
            _ => &[
                (if bytes == 8 { Mov_r64_rm64 } else { Mov_r32_rm32 }, &[EAX, staged(0)]),
                (scalar_transfer(transfer, bytes), &[guest(0), EAX]),
            ],
        };
        steps.iter().for_each(|&(code, operands)| self.asm.op(code, operands));
        self.asm.op(VEX_Blsr_r32_rm32, &[ECX, ECX]);
        self.asm.jump(Cond::NotEqual, again);
        self.asm.bind(done);
    }

    /// The same, unrolled, for a full strip of dwords or less.
    fn every_lane(&mut self, inst: &Inst, transfer: Transfer, bytes: u8, displacement: i32) {
        let (base, done) = (number(inst.operands[0]), self.asm.label());
        if (transfer, bytes) == (Transfer::Store, 4) {
            let apart = self.asm.label();
            let whole = self.adjacent(base, displacement, apart);
            self.copy(Class::Vector, whole, Operand::frame(frame::STAGED));
            self.asm.jump(None, done);
            self.asm.bind(apart);
        }
        for lane in 0..self.isa.width() {
            let to = self.lane_of_pair(base, displacement, lane, number(result(inst)));
            self.next_dword(ECX, frame::STAGED, lane);
            self.asm.op(scalar_transfer(transfer, bytes), &[to, ECX]);
        }
        self.asm.bind(done);
    }
}

fn scalar_transfer(transfer: Transfer, bytes: u8) -> Code {
    match transfer {
        Transfer::Add => Add_rm32_r32,
        Transfer::Store => {
            [Mov_rm8_r8, Mov_rm16_r16, Mov_rm32_r32, Mov_rm64_r64][bytes.ilog2() as usize]
        }
    }
}
