//! Accesses whose lanes each have an offset of their own.

use iced_x86::Code::{self, *};

use super::{EAX, ECX, Emitter, number, result, scratch};
use crate::jit::frame;
use crate::jit::mir::{Base, Class, Cond, FRAME, Inst, Operand, RAX, RCX, Transfer};

impl Emitter<'_> {
    /// It is long, so it is a call to a routine that all accesses of its kind share.
    pub(super) fn collect(&mut self, inst: &Inst, bytes: u8, first_lane: u8, displacement: i32) {
        let done = self.asm.label();
        self.mask_bits(EAX, inst.operands[1], done);
        let pointer = Base::Register(number(inst.operands[0]));
        self.asm.op(Lea_r64_m, &[ECX, Operand::Memory(pointer, displacement)]);
        let routine = *self.routines.entry((bytes, first_lane)).or_insert_with(|| self.asm.label());
        self.asm.call(routine);
        self.copy(Class::Vector, result(inst), scratch(Class::Vector));
        self.asm.bind(done);
    }

    /// Fills the scratch vector from the offsets to `rcx`. Scalar loads are twice as fast as Zen 5's
    /// gather, and read each lane's bytes in one piece, so other cores cannot tear them.
    pub(super) fn collecting_routine(&mut self, bytes: u8, first_lane: u8) {
        let (xmm, from) = (
            scratch(Class::Vector),
            Operand::Indexed { base: RCX, index: RAX, scale: 1, displacement: 0 },
        );
        let loads: &[(Code, &[Operand])] = match bytes {
            4 => &[
                (VEX_Vmovd_xmm_rm32, &[xmm, from]),
                (VEX_Vpinsrd_xmm_xmm_rm32_imm8, &[xmm, xmm, from, 1.into()]),
                (VEX_Vpinsrd_xmm_xmm_rm32_imm8, &[xmm, xmm, from, 2.into()]),
                (VEX_Vpinsrd_xmm_xmm_rm32_imm8, &[xmm, xmm, from, 3.into()]),
            ],
            8 => &[
                (VEX_Vmovq_xmm_xmmm64, &[xmm, from]),
                (VEX_Vmovhps_xmm_xmm_m64, &[xmm, xmm, from]),
            ],
            _ => &[(VEX_Vmovups_xmm_xmmm128, &[xmm, from])],
        };
        let (pieces, staged) =
            (self.isa.width() as i32 / 4, |piece: i32| Operand::frame(frame::STAGED + 16 * piece));
        for piece in (1..pieces).chain([0]) {
            for (&(code, operands), lane) in
                loads.iter().zip(i32::from(first_lane) + piece * loads.len() as i32..)
            {
                self.asm.op(Mov_r32_rm32, &[EAX, Operand::frame(frame::OFFSETS + 4 * lane)]);
                self.asm.op(code, operands);
            }
            if piece != 0 {
                self.asm.op(VEX_Vmovups_xmmm128_xmm, &[staged(piece), xmm]);
            }
        }
        let insert = self
            .isa
            .pick(EVEX_Vinserti32x4_zmm_k1z_zmm_xmmm128_imm8, VEX_Vinserti128_ymm_ymm_xmmm128_imm8);
        (1..pieces).for_each(|piece| self.asm.op(insert, &[xmm, xmm, staged(piece), piece.into()]));
        self.asm.op(Retnq, &[]);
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
        let narrow = |codes: [Code; 4]| codes[bytes.ilog2() as usize];
        let steps: &[(Code, &[Operand])] = match (transfer, bytes) {
            (Transfer::Add, _) => {
                &[(Mov_r32_rm32, &[EAX, staged(0)]), (Add_rm32_r32, &[guest(0), EAX])]
            }
            (Transfer::Store, 16) => &[
                (VEX_Vmovups_xmm_xmmm128, &[xmm, staged(0)]),
                (VEX_Vmovups_xmmm128_xmm, &[guest(0), xmm]),
            ],
            (Transfer::Store, 12) => &[
                (VEX_Vmovups_xmm_xmmm128, &[xmm, staged(0)]),
                (VEX_Vmovq_xmmm64_xmm, &[guest(0), xmm]),
                (VEX_Vpextrd_rm32_xmm_imm8, &[guest(8), xmm, 2.into()]),
            ],
            (Transfer::Store, _) => &[
                (if bytes == 8 { Mov_r64_rm64 } else { Mov_r32_rm32 }, &[EAX, staged(0)]),
                (narrow([Mov_rm8_r8, Mov_rm16_r16, Mov_rm32_r32, Mov_rm64_r64]), &[guest(0), EAX]),
            ],
        };
        steps.iter().for_each(|&(code, operands)| self.asm.op(code, operands));
        self.asm.op(VEX_Blsr_r32_rm32, &[ECX, ECX]);
        self.asm.jump(Cond::NotEqual, again);
        self.asm.bind(done);
    }
}
