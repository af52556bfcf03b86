//! Accesses whose lanes each have an offset of their own.

use iced_x86::Code::{self, *};

use super::{EAX, ECX, Emitter, number, result, scratch};
use crate::jit::frame;
use crate::jit::mir::{Class, Cond, FRAME, Inst, Operand, RAX, Transfer};

impl Emitter<'_> {
    /// Scalar loads are twice as fast as Zen 5's gather. Each lane's bytes are read in one piece, so
    /// other cores cannot tear them.
    pub(super) fn collect(&mut self, inst: &Inst, bytes: u8, first_lane: u8, displacement: i32) {
        let (to, xmm, done) = (result(inst), scratch(Class::Vector), self.asm.label());
        self.mask_bits(EAX, inst.operands[1], done);
        let from =
            Operand::Indexed { base: number(inst.operands[0]), index: RAX, scale: 1, displacement };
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
        let (first, insert) = self.isa.pick(
            (EVEX_Vmovups_xmm_k1z_xmmm128, EVEX_Vinserti32x4_zmm_k1z_zmm_xmmm128_imm8),
            (VEX_Vmovups_xmm_xmmm128, VEX_Vinserti128_ymm_ymm_xmmm128_imm8),
        );
        let mut lanes = i32::from(first_lane)..;
        for piece in 0..self.isa.width() as i32 / 4 {
            for (&(code, operands), lane) in loads.iter().zip(&mut lanes) {
                self.asm.op(Mov_r32_rm32, &[EAX, Operand::frame(frame::OFFSETS + 4 * lane)]);
                self.asm.op(code, operands);
            }
            match piece {
                0 => self.asm.op(first, &[to, xmm]),
                _ => self.asm.op(insert, &[to, to, xmm, piece.into()]),
            }
        }
        self.asm.bind(done);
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
