//! Copies between registers, slots and homes.

use iced_x86::Code::*;

use super::{Emitter, scratch};
use crate::jit::allocate::Move;
use crate::jit::mir::{Class, Operand};

impl Emitter<'_> {
    /// `from`, or a copy of it in the class's scratch register.
    pub(super) fn in_register(&mut self, class: Class, from: Operand) -> Operand {
        if let Operand::Register(..) = from {
            return from;
        }
        let scratch = scratch(class);
        self.copy(class, scratch, from);
        scratch
    }

    /// Copies a value and keeps the flags.
    pub(super) fn copy(&mut self, class: Class, to: Operand, from: Operand) {
        let is_dword_home = matches!(from, Operand::Memory(..));
        let (to, from) = (self.allocation.place(to), self.allocation.place(from));
        let (load, store) = match class {
            Class::Gpr => (Mov_r64_rm64, Mov_rm64_r64),
            Class::Mask => (VEX_Kmovw_kr_km16, VEX_Kmovw_m16_kr),
            Class::Vector => self.isa.pick(
                (EVEX_Vmovups_zmm_k1z_zmmm512, EVEX_Vmovups_zmmm512_k1z_zmm),
                (VEX_Vmovups_ymm_ymmm256, VEX_Vmovups_ymmm256_ymm),
            ),
        };
        let load = match from {
            Operand::Immediate(bits) if u32::try_from(bits).is_ok() => Mov_r32_imm32,
            Operand::Immediate(_) => Mov_r64_imm64,
            Operand::Memory(..) if class == Class::Gpr && is_dword_home => Mov_r32_rm32,
            _ => load,
        };
        let through = match (to, from) {
            _ if to == from => return,
            (Operand::Register(..), _) => return self.asm.op(load, &[to, from]),
            (_, Operand::Register(..)) => from,
            _ => {
                let scratch = scratch(class);
                self.asm.op(load, &[scratch, from]);
                scratch
            }
        };
        self.asm.op(store, &[to, through]);
    }

    /// Makes copies as if all at once.
    pub(super) fn parallel_move(&mut self, mut moves: Vec<Move>) {
        let allocation = self.allocation;
        let overwrites =
            |one: &Move, other: &Move| allocation.place(one.to) == allocation.place(other.from);
        while !moves.is_empty() {
            let before = moves.len();
            for index in (0..before).rev() {
                if !moves.iter().any(|other| overwrites(&moves[index], other)) {
                    let Move { class, to, from } = moves.swap_remove(index);
                    self.copy(class, to, from);
                }
            }
            if moves.len() == before {
                // Only cycles are left. One opens up when a source moves out of the way.
                self.copy(moves[0].class, allocation.parking(), moves[0].from);
                moves[0].from = allocation.parking();
            }
        }
    }
}
