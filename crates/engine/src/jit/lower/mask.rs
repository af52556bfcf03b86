//! Masks: comparing, combining, and choosing by them.

use iced_x86::Code::{self, *};
use wavesmith_semantics::ir::{Alu, FloatCond, IntCond, Op, Type, Value};

use super::{Lowering, Strip};
use crate::jit::Isa;
use crate::jit::mir::{Base, Class, Cond, Inst, Kind, Operand, VReg};
use crate::jit::opcodes::{
    ADD, AND, AND_NOT, Both, MASK_AND, MASK_AND_NOT, MASK_OR, MASK_XOR, MIN_U, PREDICATES, SUB, XOR,
};

impl Lowering<'_> {
    pub(super) fn constant_mask(&mut self, holds: impl Fn(usize) -> bool) -> VReg {
        match self.isa {
            Isa::Avx512 => {
                self.pool([(0..16).map(|lane| u32::from(holds(lane)) << lane).sum()][..].into())
            }
            Isa::Avx2 => self.constant(|lane| u32::from(holds(lane)).wrapping_neg()),
        }
    }

    /// Whether a strip of a mask is full, if it is known to be full or empty.
    pub(super) fn as_whole(&mut self, mask: VReg) -> Option<bool> {
        let Operand::Memory(Base::Pool, _) = self.home(mask)? else { return None };
        [false, true].into_iter().find(|&is_full| self.constant_mask(|_| is_full) == mask)
    }

    /// A strip's mask from the low bits of a general register.
    pub(super) fn bits_to_mask(&mut self, bits: VReg) -> VReg {
        if self.isa == Isa::Avx512 {
            return self.op(Class::Mask, VEX_Kmovw_kr_r32, &[bits.into()]);
        }
        let (spread, own_bit) = (self.broadcast(bits, Type::I32), self.constant(|lane| 1 << lane));
        let picked = self.binary(AND, spread, own_bit);
        self.compare(IntCond::Eq, picked, own_bit, None)
    }

    pub(super) fn condition(&mut self, alu: Alu, args: &[Value], strip: usize) -> VReg {
        if let Some(args) = self.and_not(alu, args) {
            let [inverted, other] = args.map(|arg| self.vector(arg, strip));
            return self.keep(inverted, false, other);
        }
        let [a, b] = [args[0], args[1]].map(|arg| self.strip(arg, strip));
        let direct = self.carry_of_constant(alu, args, b[0]);
        if let Some(mask) = direct.or_else(|| self.compare_directly(alu, args, [a[0], b[0]])) {
            return mask;
        }
        match alu {
            Alu::Xor if self.f.is_ones(args[1]) => self.invert(a[0]),
            Alu::And | Alu::Or => {
                let is_neutral = alu == Alu::And;
                match [a[0], b[0]].map(|mask| self.as_whole(mask)) {
                    [Some(is_full), _] => {
                        if is_full == is_neutral {
                            b[0]
                        } else {
                            a[0]
                        }
                    }
                    [_, Some(is_full)] => {
                        if is_full == is_neutral {
                            a[0]
                        } else {
                            b[0]
                        }
                    }
                    _ if alu == Alu::Or => self.binary(MASK_OR, a[0], b[0]),
                    _ if self.local.inverses.contains_key(&b[0]) => self.keep(b[0], true, a[0]),
                    _ => self.keep(a[0], true, b[0]),
                }
            }
            Alu::Xor => self.binary(MASK_XOR, a[0], b[0]),
            Alu::Compare(cond) => self.compare(cond, a[0], b[0], None),
            Alu::FCompare(cond) => self.compare_floats(cond, a, b, self.f[args[0]].ty),
            _ => unreachable!("{alu:?} gives no condition"),
        }
    }

    /// `c`, if `to` is `from + c`.
    fn constant_step(&self, from: Value, to: Value) -> Option<u64> {
        let [_, step] = self.f.matches(to, Op::Alu(Alu::Add)).filter(|&[term, _]| term == from)?;
        self.f.constant(step)
    }

    /// `x + c < x` is `-c <= x`, which needs neither the sum nor, with AVX2, an inversion.
    fn carry_of_constant(&mut self, alu: Alu, args: &[Value], term: VReg) -> Option<VReg> {
        if alu != Alu::Compare(IntCond::LtU) {
            return None;
        }
        let step = self.constant_step(args[1], args[0]).filter(|&step| step != 0)? as u32;
        let least = self.constant(|_| step.wrapping_neg());
        Some(self.compare(if step == 1 { IntCond::Eq } else { IntCond::LeU }, least, term, None))
    }

    /// AVX2 has unsigned `<` and signed `<=` only as inverses of other comparisons, but moving a constant
    /// by one turns them into those.
    fn compare_directly(&mut self, alu: Alu, args: &[Value], mut sides: [VReg; 2]) -> Option<VReg> {
        let (cond, least) = match (self.isa, alu) {
            (Isa::Avx2, Alu::Compare(IntCond::LtU)) => (IntCond::LeU, 0),
            (Isa::Avx2, Alu::Compare(IntCond::LeS)) => (IntCond::LtS, i32::MIN as u32),
            _ => return None,
        };
        let (side, bits) =
            (0..2).find_map(|side| Some((side, self.f.constant(args[side])? as u32)))?;
        let moved = match (side == 0) == (cond == IntCond::LeU) {
            true => (bits ^ least).checked_add(1)? ^ least,
            false => (bits ^ least).checked_sub(1)? ^ least,
        };
        sides[side] = self.constant(|_| moved);
        Some(self.compare(cond, sides[0], sides[1], None))
    }

    /// The lanes of `within`, or of all, in which dwords differ. It is good only for [`Self::any`].
    pub(super) fn differ(&mut self, a: VReg, b: VReg, within: Option<VReg>) -> VReg {
        match (self.isa, within) {
            (Isa::Avx2, None) => self.binary(XOR, a, b),
            _ => self.compare(IntCond::Ne, a, b, within),
        }
    }

    fn invert(&mut self, mask: VReg) -> VReg {
        if self.isa == Isa::Avx512 {
            return self.op(Class::Mask, VEX_Knotw_kr_kr, &[mask.into()]);
        }
        let ones = self.constant(|_| u32::MAX);
        let inverse = self.binary(XOR, mask, ones);
        self.local.inverses.insert(inverse, mask);
        inverse
    }

    /// Compares dwords, in the lanes of `within` or in all.
    pub(super) fn compare(
        &mut self,
        cond: IntCond,
        a: VReg,
        b: VReg,
        within: Option<VReg>,
    ) -> VReg {
        use IntCond::*;
        if self.isa == Isa::Avx512 {
            let signed = EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8;
            let code = if matches!(cond, LtU | LeU) {
                EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8
            } else {
                signed
            };
            let predicate = match cond {
                Eq => 0,
                LtU | LtS => 1,
                LeU | LeS => 2,
                Ne => 4,
            };
            let inst = Inst::new(Kind::X86(code), &[a.into(), b.into(), predicate.into()]);
            return self.push(Class::Mask, Inst { mask: within.map(Operand::from), ..inst });
        }
        let (code, a, b, is_inverse) = match cond {
            Eq | Ne => (VEX_Vpcmpeqd_ymm_ymm_ymmm256, a, b, cond == Ne),
            LtS => (VEX_Vpcmpgtd_ymm_ymm_ymmm256, b, a, false),
            LeS => (VEX_Vpcmpgtd_ymm_ymm_ymmm256, a, b, true),
            LeU => (VEX_Vpcmpeqd_ymm_ymm_ymmm256, self.binary(MIN_U, a, b), a, false),
            LtU => (VEX_Vpcmpeqd_ymm_ymm_ymmm256, self.binary(MIN_U, a, b), b, true),
        };
        let found = self.op(Class::Vector, code, &[a.into(), b.into()]);
        match within {
            Some(within) => self.binary(if is_inverse { AND_NOT } else { AND }, found, within),
            None if is_inverse => self.invert(found),
            None => found,
        }
    }

    fn compare_floats(&mut self, cond: FloatCond, a: Strip, b: Strip, ty: Type) -> VReg {
        let compare = |l: &mut Self, codes: Both, half: usize| {
            let operands = [a[half].into(), b[half].into(), PREDICATES[usize::from(cond.0)].into()];
            l.op(l.class_of(Type::Bool), l.code(codes), &operands)
        };
        if ty == Type::I32 {
            return compare(
                self,
                (EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae, VEX_Vcmpps_ymm_ymm_ymmm256_imm8),
                0,
            );
        }
        let codes = (EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae, VEX_Vcmppd_ymm_ymm_ymmm256_imm8);
        let halves = [0, 1].map(|half| compare(self, codes, half));
        match self.isa {
            Isa::Avx512 => {
                self.op(Class::Mask, VEX_Kunpckbw_kr_kr_kr, &[halves[1].into(), halves[0].into()])
            }
            Isa::Avx2 => self.deinterleave(&halves, 0),
        }
    }

    /// Sets the flags by whether any of these masks has a lane.
    pub(super) fn any(&mut self, masks: &[VReg]) -> Cond {
        if masks.len() > self.isa.pick(2, 1) {
            let fewer: Vec<_> = masks
                .chunks(2)
                .map(|pair| self.binary(MASK_OR, pair[0], pair[pair.len() - 1]))
                .collect();
            return self.any(&fewer);
        }
        let code = self.isa.pick(VEX_Kortestw_kr_kr, VEX_Vptest_ymm_ymmm256);
        self.effect(code, &[masks[0].into(), masks[masks.len() - 1].into()]);
        Cond::NotEqual
    }

    /// A mask as 0 and -1 in a vector.
    pub(super) fn mask_to_vector(&mut self, mask: VReg) -> VReg {
        match self.isa {
            Isa::Avx512 => self.op(Class::Vector, EVEX_Vpmovm2d_zmm_kr, &[mask.into()]),
            Isa::Avx2 => mask,
        }
    }

    /// The lanes whose sign is set. With AVX2 it is good only for blends and masked moves.
    pub(super) fn signs(&mut self, vector: VReg) -> VReg {
        match self.isa {
            Isa::Avx512 => self.op(Class::Mask, EVEX_Vpmovd2m_kr_zmm, &[vector.into()]),
            Isa::Avx2 => vector,
        }
    }

    pub(super) fn blend(&mut self, mask: VReg, then: VReg, otherwise: VReg) -> VReg {
        self.blend_with(EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32, mask, then, otherwise)
    }

    fn blend_with(&mut self, avx512: Code, mask: VReg, then: VReg, otherwise: VReg) -> VReg {
        if self.isa == Isa::Avx2 {
            if let Some(&inverse) = self.local.inverses.get(&mask) {
                return self.blend(inverse, otherwise, then);
            }
            return self.op(
                Class::Vector,
                VEX_Vblendvps_ymm_ymm_ymmm256_ymm,
                &[otherwise.into(), then.into(), mask.into()],
            );
        }
        let inst = Inst::new(Kind::X86(avx512), &[otherwise.into(), then.into()]);
        self.push(Class::Vector, Inst { mask: Some(mask.into()), ..inst })
    }

    /// With AVX2 a mask is a vector of 0 and -1, so carries and zeroing need no blend.
    fn select_dwords(
        &mut self,
        mask: VReg,
        values: [Value; 2],
        then: VReg,
        otherwise: VReg,
    ) -> VReg {
        let f = self.f;
        let step = self.constant_step(values[1], values[0]).map(|step| step as i32);
        let inverse = self.local.inverses.get(&mask).copied().filter(|_| !f[values[0]].varying);
        match (self.isa, step, values.map(|value| f.constant(value))) {
            (Isa::Avx2, Some(1), _) if let Some(inverse) = inverse => {
                self.binary(ADD, inverse, then)
            }
            (Isa::Avx2, Some(1), _) => self.binary(SUB, otherwise, mask),
            (Isa::Avx2, Some(-1), _) => self.binary(ADD, otherwise, mask),
            (Isa::Avx2, _, [Some(0), _]) => self.keep(mask, false, otherwise),
            (Isa::Avx2, _, [_, Some(0)]) => self.keep(mask, true, then),
            _ => self.blend(mask, then, otherwise),
        }
    }

    /// A mask in the lanes where another is set, or where it is clear. With AVX2 it may be any vector.
    fn keep(&mut self, mask: VReg, if_set: bool, kept: VReg) -> VReg {
        let inverse = self.local.inverses.get(&mask).copied();
        let code = if if_set == inverse.is_none() { MASK_AND } else { MASK_AND_NOT };
        self.binary(code, inverse.unwrap_or(mask), kept)
    }

    pub(super) fn select(&mut self, args: &[Value], strip: usize) -> Strip {
        let [[mask, _], then, otherwise] = [0, 1, 2].map(|index| self.strip(args[index], strip));
        if let Some(is_full) = self.as_whole(mask) {
            return if is_full { then } else { otherwise };
        }
        if self.f[args[1]].ty == Type::I32 {
            return [self.select_dwords(mask, [args[1], args[2]], then[0], otherwise[0]); 2];
        }
        let masks = match self.isa {
            Isa::Avx512 => {
                [mask, self.op(Class::Mask, VEX_Kshiftrw_kr_kr_imm8, &[mask.into(), 8.into()])]
            }
            Isa::Avx2 => [0, 1].map(|half| self.interleave(&[mask, mask], half)),
        };
        let code = EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64;
        [0, 1].map(|half| self.blend_with(code, masks[half], then[half], otherwise[half]))
    }
}
