//! Varying values, a strip at a time, and float operations on uniform ones.

use iced_x86::Code::{self, *};
use wavesmith_semantics::ir::{Alu, FloatCond, IntCond, Op, Type, Value};

use super::{Lowering, Strip};
use crate::jit::Isa;
use crate::jit::mir::{Class, Cond, Inst, Kind, Operand, VReg};

/// An instruction with AVX-512, and with AVX2.
pub(super) type Both = (Code, Code);

pub(super) const ADD: Both = (EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32, VEX_Vpaddd_ymm_ymm_ymmm256);
const SUB: Both = (EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32, VEX_Vpsubd_ymm_ymm_ymmm256);
pub(super) const AND: Both = (EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32, VEX_Vpand_ymm_ymm_ymmm256);
pub(super) const OR: Both = (EVEX_Vpord_zmm_k1z_zmm_zmmm512b32, VEX_Vpor_ymm_ymm_ymmm256);
const XOR: Both = (EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32, VEX_Vpxor_ymm_ymm_ymmm256);
const AND_NOT: Both = (EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32, VEX_Vpandn_ymm_ymm_ymmm256);
const MIN_U: Both = (EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32, VEX_Vpminud_ymm_ymm_ymmm256);
pub(super) const MASK_AND: Both = (VEX_Kandw_kr_kr_kr, AND.1);
pub(super) const MASK_OR: Both = (VEX_Korw_kr_kr_kr, OR.1);
const MASK_XOR: Both = (VEX_Kxorw_kr_kr_kr, XOR.1);
const MASK_AND_NOT: Both = (VEX_Kandnw_kr_kr_kr, AND_NOT.1);
pub(super) const SHL_BY: Both = (EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8, VEX_Vpslld_ymm_ymm_imm8);
pub(super) const SHR_BY: Both = (EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8, VEX_Vpsrld_ymm_ymm_imm8);
pub(super) const BROADCAST: Both = (EVEX_Vpbroadcastd_zmm_k1z_xmmm32, VEX_Vpbroadcastd_ymm_xmmm32);
pub(super) const WIDEN_WORDS: Both = (EVEX_Vpmovzxwd_zmm_k1z_ymmm256, VEX_Vpmovzxwd_ymm_xmmm128);

/// The one instruction for an operation on dwords, or for a float operation on doubles.
#[rustfmt::skip]
fn direct(alu: Alu, is_double: bool) -> Option<Both> {
    Some(match (alu, is_double) {
        (Alu::Add, _) => ADD,
        (Alu::Sub, _) => SUB,
        (Alu::And, _) => AND,
        (Alu::Or, _) => OR,
        (Alu::Xor, _) => XOR,
        (Alu::MinU, _) => MIN_U,
        (Alu::Mul, _) => (EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32, VEX_Vpmulld_ymm_ymm_ymmm256),
        (Alu::MaxU, _) => (EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32, VEX_Vpmaxud_ymm_ymm_ymmm256),
        (Alu::MinS, _) => (EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32, VEX_Vpminsd_ymm_ymm_ymmm256),
        (Alu::MaxS, _) => (EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32, VEX_Vpmaxsd_ymm_ymm_ymmm256),
        (Alu::FAdd, false) => (EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er, VEX_Vaddps_ymm_ymm_ymmm256),
        (Alu::FAdd, true) => (EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er, VEX_Vaddpd_ymm_ymm_ymmm256),
        (Alu::FSub, false) => (EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er, VEX_Vsubps_ymm_ymm_ymmm256),
        (Alu::FSub, true) => (EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er, VEX_Vsubpd_ymm_ymm_ymmm256),
        (Alu::FMul, false) => (EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er, VEX_Vmulps_ymm_ymm_ymmm256),
        (Alu::FMul, true) => (EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er, VEX_Vmulpd_ymm_ymm_ymmm256),
        (Alu::FDiv, false) => (EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er, VEX_Vdivps_ymm_ymm_ymmm256),
        (Alu::FDiv, true) => (EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er, VEX_Vdivpd_ymm_ymm_ymmm256),
        (Alu::FSqrt, false) => (EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er, VEX_Vsqrtps_ymm_ymmm256),
        (Alu::FSqrt, true) => (EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er, VEX_Vsqrtpd_ymm_ymmm256),
        (Alu::FRound(_), false) => (EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae, VEX_Vroundps_ymm_ymmm256_imm8),
        (Alu::FRound(_), true) => (EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae, VEX_Vroundpd_ymm_ymmm256_imm8),
        (Alu::FloatToInt, false) => (EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae, VEX_Vcvttps2dq_ymm_ymmm256),
        (Alu::IntToFloat(Type::I32), _) => (EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er, VEX_Vcvtdq2ps_ymm_ymmm256),
        _ => return None,
    })
}

/// A shift by a constant, and by a vector.
#[rustfmt::skip]
pub(super) fn shifts(alu: Alu) -> [Both; 2] {
    match alu {
        Alu::Shl => [SHL_BY, (EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32, VEX_Vpsllvd_ymm_ymm_ymmm256)],
        Alu::Shr => [SHR_BY, (EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32, VEX_Vpsrlvd_ymm_ymm_ymmm256)],
        Alu::Sar => [(EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8, VEX_Vpsrad_ymm_ymm_imm8), (EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32, VEX_Vpsravd_ymm_ymm_ymmm256)],
        _ => [(EVEX_Vprord_zmm_k1z_zmmm512b32_imm8, INVALID), (EVEX_Vprorvd_zmm_k1z_zmm_zmmm512b32, INVALID)],
    }
}

#[rustfmt::skip]
fn fma_forms(isa: Isa, is_double: bool) -> [Code; 3] {
    match (isa, is_double) {
        (Isa::Avx512, false) => [EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er],
        (Isa::Avx512, true) => [EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er, EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er],
        (Isa::Avx2, false) => [VEX_Vfmadd132ps_ymm_ymm_ymmm256, VEX_Vfmadd213ps_ymm_ymm_ymmm256, VEX_Vfmadd231ps_ymm_ymm_ymmm256],
        (Isa::Avx2, true) => [VEX_Vfmadd132pd_ymm_ymm_ymmm256, VEX_Vfmadd213pd_ymm_ymm_ymmm256, VEX_Vfmadd231pd_ymm_ymm_ymmm256],
    }
}

/// The `vcmpps` predicate for each [`FloatCond`].
const PREDICATES: [i32; 16] = [11, 1, 0, 2, 14, 12, 13, 7, 3, 9, 8, 10, 6, 4, 5, 15];

impl Lowering<'_> {
    /// One strip of any value. A uniform one is spread over the lanes.
    pub(super) fn strip(&mut self, value: Value, strip: usize) -> Strip {
        if !self.f[value].varying {
            if let Some(&known) = self.local.splats.get(&value) {
                return known;
            }
            let is_computed_here = self.is_vector_operation(value) && self.is_local(value);
            let splat =
                if is_computed_here { self.compute(value, 0) } else { [self.splat(value); 2] };
            self.local.splats.insert(value, splat);
            return splat;
        }
        self.known(value, strip).unwrap_or_else(|| {
            let computed = self.compute(value, strip);
            self.define(value, strip, computed)
        })
    }

    /// One strip of a mask or of dwords.
    pub(super) fn vector(&mut self, value: Value, strip: usize) -> VReg {
        self.strip(value, strip)[0]
    }

    pub(super) fn constant(&mut self, of_lane: impl Fn(usize) -> u32) -> VReg {
        self.pool((0..self.width).map(of_lane).collect())
    }

    pub(super) fn constant_mask(&mut self, holds: impl Fn(usize) -> bool) -> VReg {
        match self.isa {
            Isa::Avx512 => {
                self.pool([(0..16).map(|lane| u32::from(holds(lane)) << lane).sum()][..].into())
            }
            Isa::Avx2 => self.constant(|lane| u32::from(holds(lane)).wrapping_neg()),
        }
    }

    fn splat(&mut self, value: Value) -> VReg {
        let ty = self.f[value].ty;
        match (self.f.constant(value), ty) {
            (Some(holds), Type::Bool) => self.constant_mask(|_| holds != 0),
            (Some(bits), Type::I32) => self.constant(|_| bits as u32),
            (Some(bits), Type::I64) => self.constant(|lane| (bits >> (lane % 2 * 32)) as u32),
            (None, Type::Bool) => {
                let flag = self.gpr(value);
                let bits = self.tied(Neg_rm32, flag, &[]);
                self.bits_to_mask(bits)
            }
            (None, _) => {
                let gpr = self.gpr(value);
                self.broadcast(gpr, ty)
            }
        }
    }

    pub(super) fn broadcast(&mut self, gpr: VReg, ty: Type) -> VReg {
        let is_wide = ty == Type::I64;
        match self.isa {
            Isa::Avx512 => {
                let code = if is_wide {
                    EVEX_Vpbroadcastq_zmm_k1z_r64
                } else {
                    EVEX_Vpbroadcastd_zmm_k1z_r32
                };
                self.op(Class::Vector, code, &[gpr.into()])
            }
            Isa::Avx2 => {
                let code = if is_wide { VEX_Vmovq_xmm_rm64 } else { VEX_Vmovd_xmm_rm32 };
                let first = self.op(Class::Vector, code, &[gpr.into()]);
                self.op(
                    Class::Vector,
                    if is_wide { VEX_Vpbroadcastq_ymm_xmmm64 } else { BROADCAST.1 },
                    &[first.into()],
                )
            }
        }
    }

    /// A strip's mask from the low bits of a general register.
    fn bits_to_mask(&mut self, bits: VReg) -> VReg {
        if self.isa == Isa::Avx512 {
            return self.op(Class::Mask, VEX_Kmovw_kr_r32, &[bits.into()]);
        }
        let (spread, own_bit) = (self.broadcast(bits, Type::I32), self.constant(|lane| 1 << lane));
        let picked = self.binary(AND, spread, own_bit);
        self.compare(IntCond::Eq, picked, own_bit, None)
    }

    pub(super) fn code(&self, (avx512, avx2): Both) -> Code {
        self.isa.pick(avx512, avx2)
    }

    pub(super) fn vector_op(&mut self, codes: Both, operands: &[Operand]) -> VReg {
        self.op(Class::Vector, self.code(codes), operands)
    }

    /// An operation on two vectors, or on two masks.
    pub(super) fn binary(&mut self, codes: Both, a: VReg, b: VReg) -> VReg {
        self.op(self.program.vregs[a.index()].class, self.code(codes), &[a.into(), b.into()])
    }

    fn compute(&mut self, value: Value, strip: usize) -> Strip {
        let (f, first_lane) = (self.f, strip * self.width);
        let inst = &f[value];
        let single = match inst.op {
            Op::Get(reg) => self.entry_value(reg, strip),
            Op::Table(index) => {
                let table = &f.tables[index as usize][first_lane..];
                match inst.ty {
                    Type::Bool => self.constant_mask(|lane| table[lane] != 0),
                    _ => self.constant(|lane| table[lane]),
                }
            }
            Op::Part(_) => {
                self.load(inst.args[0], strip);
                self.vector(value, strip)
            }
            Op::ToMask => {
                let mut bits = self.gpr(inst.args[0]);
                if strip > 0 {
                    bits = self.op(
                        Class::Gpr,
                        VEX_Rorx_r64_rm64_imm8,
                        &[bits.into(), (first_lane as i32).into()],
                    );
                }
                self.bits_to_mask(bits)
            }
            Op::Permute => self.permute(inst.args[0], inst.args[1], strip),
            Op::Alu(alu) if inst.ty == Type::Bool => self.condition(alu, &inst.args, strip),
            Op::Alu(alu) => return self.alu(alu, &inst.args, strip),
            op => unreachable!("{op:?} has been lowered in its turn"),
        };
        [single; 2]
    }

    /// For `!x & y`: `x` and `y`.
    fn and_not(&self, alu: Alu, args: &[Value]) -> Option<[Value; 2]> {
        let inverted = |index: usize| {
            let inverse = self.f.inverse_of(args[index]).filter(|_| self.is_local(args[index]))?;
            Some([inverse, args[1 - index]])
        };
        (alu == Alu::And).then(|| inverted(0).or(inverted(1)))?
    }

    fn condition(&mut self, alu: Alu, args: &[Value], strip: usize) -> VReg {
        if let Some(args) = self.and_not(alu, args) {
            let [inverted, other] = args.map(|arg| self.vector(arg, strip));
            return self.binary(MASK_AND_NOT, inverted, other);
        }
        let [a, b] = [args[0], args[1]].map(|arg| self.strip(arg, strip));
        match alu {
            Alu::Xor if self.f.is_ones(args[1]) => self.invert(a[0]),
            Alu::And => self.binary(MASK_AND, a[0], b[0]),
            Alu::Or => self.binary(MASK_OR, a[0], b[0]),
            Alu::Xor => self.binary(MASK_XOR, a[0], b[0]),
            Alu::Compare(cond) => self.compare(cond, a[0], b[0], None),
            Alu::FCompare(cond) => self.compare_floats(cond, a, b, self.f[args[0]].ty),
            _ => unreachable!("{alu:?} gives no condition"),
        }
    }

    fn invert(&mut self, mask: VReg) -> VReg {
        if self.isa == Isa::Avx512 {
            return self.op(Class::Mask, VEX_Knotw_kr_kr, &[mask.into()]);
        }
        let ones = self.constant(|_| u32::MAX);
        self.binary(XOR, mask, ones)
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
        let code = self.isa.pick(VEX_Kortestw_kr_kr, VEX_Vtestps_ymm_ymmm256);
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
            return self.op(
                Class::Vector,
                VEX_Vblendvps_ymm_ymm_ymmm256_ymm,
                &[otherwise.into(), then.into(), mask.into()],
            );
        }
        let inst = Inst::new(Kind::X86(avx512), &[otherwise.into(), then.into()]);
        self.push(Class::Vector, Inst { mask: Some(mask.into()), ..inst })
    }

    fn select(&mut self, args: &[Value], strip: usize) -> Strip {
        let [[mask, _], then, otherwise] = [0, 1, 2].map(|index| self.strip(args[index], strip));
        if self.f[args[1]].ty == Type::I32 {
            return [self.blend(mask, then[0], otherwise[0]); 2];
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

    /// Applies `each` to both halves of a strip of doubles, or once to a strip of dwords.
    fn per_half(
        &mut self,
        args: &[Strip],
        mut each: impl FnMut(&mut Self, &[Operand]) -> VReg,
    ) -> Strip {
        let mut half = |half: usize| {
            let operands: arrayvec::ArrayVec<Operand, 3> =
                args.iter().map(|arg| arg[half].into()).collect();
            each(self, &operands)
        };
        let first = half(0);
        [first, if args.iter().all(|arg| arg[0] == arg[1]) { first } else { half(1) }]
    }

    fn alu(&mut self, alu: Alu, values: &[Value], strip: usize) -> Strip {
        if alu == Alu::Select {
            return self.select(values, strip);
        }
        let is_double = self.f[values[0]].ty == Type::I64;
        let and_not = self.and_not(alu, values);
        let values = and_not.as_ref().map_or(values, |args| args);
        if matches!(alu, Alu::Shl | Alu::Shr | Alu::Sar | Alu::Rotr) {
            return [self.shift(alu, values[0], values[1], strip); 2];
        }
        let mut args: arrayvec::ArrayVec<Strip, 3> =
            values.iter().map(|&arg| self.strip(arg, strip)).collect();
        if alu.commutes()
            && and_not.is_none()
            && self.home(args[1][0]).is_none()
            && self.home(args[0][0]).is_some()
        {
            // Only the last operand can come straight from memory.
            args.swap(0, 1);
        }
        if let Some(codes) = and_not.map(|_| AND_NOT).or(direct(alu, is_double)) {
            return self.per_half(&args, |l, operands| match alu {
                Alu::FRound(rounding) => {
                    l.vector_op(codes, &[operands[0], (rounding as i32).into()])
                }
                _ => l.vector_op(codes, operands),
            });
        }
        let a = args[0];
        match alu {
            Alu::Fma => {
                let kind = Kind::Fma(fma_forms(self.isa, is_double));
                self.per_half(&args, |l, operands| l.push(Class::Vector, Inst::new(kind, operands)))
            }
            Alu::Pack => [0, 1].map(|half| self.interleave(&[a[0], args[1][0]], half)),
            Alu::Low => [self.deinterleave(&a, 0); 2],
            Alu::High => [self.deinterleave(&a, 1); 2],
            Alu::MulHiU | Alu::MulHiS => [self.multiply_high(alu, a[0], args[1][0]); 2],
            _ => self.convert(alu, a),
        }
    }

    fn shift(&mut self, alu: Alu, value: Value, amount: Value, strip: usize) -> VReg {
        let a = self.vector(value, strip);
        let known = self.f.constant(amount).map(|bits| bits as i32 & 31);
        let by = match known {
            Some(bits) => Operand::from(bits),
            None => {
                let (amount, limit) = (self.vector(amount, strip), self.constant(|_| 31));
                self.binary(AND, amount, limit).into()
            }
        };
        let form = usize::from(known.is_none());
        if alu != Alu::Rotr || self.isa == Isa::Avx512 {
            return self.vector_op(shifts(alu)[form], &[a.into(), by]);
        }
        let back = known.map(|bits| Operand::from(32 - bits)).unwrap_or_else(|| {
            let width = self.constant(|_| 32);
            self.vector_op(SUB, &[width.into(), by]).into()
        });
        let low = self.vector_op(shifts(Alu::Shr)[form], &[a.into(), by]);
        let high = self.vector_op(shifts(Alu::Shl)[form], &[a.into(), back]);
        self.binary(OR, low, high)
    }

    fn multiply_high(&mut self, alu: Alu, a: VReg, b: VReg) -> VReg {
        let multiply = match alu {
            Alu::MulHiU => (EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64, VEX_Vpmuludq_ymm_ymm_ymmm256),
            _ => (EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64, VEX_Vpmuldq_ymm_ymm_ymmm256),
        };
        let odd_lanes = (EVEX_Vmovshdup_zmm_k1z_zmmm512, VEX_Vmovshdup_ymm_ymmm256);
        let [odd_a, odd_b] = [a, b].map(|factor| self.vector_op(odd_lanes, &[factor.into()]));
        let products = [self.binary(multiply, a, b), self.binary(multiply, odd_a, odd_b)];
        self.shuffle(&products, |lane| Some((lane % 2, lane | 1)))
    }

    /// Conversions between floats of different widths, or doubles and dwords.
    fn convert(&mut self, alu: Alu, a: Strip) -> Strip {
        let widen = |l: &mut Self, codes: Both| {
            let extract =
                (EVEX_Vextracti64x4_ymmm256_k1z_zmm_imm8, VEX_Vextracti128_xmmm128_ymm_imm8);
            let upper = l.vector_op(extract, &[a[0].into(), 1.into()]);
            [a[0], upper].map(|half| l.vector_op(codes, &[half.into()]))
        };
        let narrow = |l: &mut Self, codes: Both| {
            let insert =
                (EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8, VEX_Vinserti128_ymm_ymm_xmmm128_imm8);
            let [lower, upper] = a.map(|half| l.vector_op(codes, &[half.into()]));
            [l.vector_op(insert, &[lower.into(), upper.into(), 1.into()]); 2]
        };
        match alu {
            Alu::IntToFloat(_) => {
                widen(self, (EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er, VEX_Vcvtdq2pd_ymm_xmmm128))
            }
            Alu::F32ToF64 => {
                widen(self, (EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae, VEX_Vcvtps2pd_ymm_xmmm128))
            }
            Alu::FloatToInt => {
                narrow(self, (EVEX_Vcvttpd2dq_ymm_k1z_zmmm512b64_sae, VEX_Vcvttpd2dq_xmm_ymmm256))
            }
            Alu::F64ToF32 => {
                narrow(self, (EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er, VEX_Vcvtpd2ps_xmm_ymmm256))
            }
            Alu::F16ToF32 => {
                let words = self.low_words(a[0]);
                [self.vector_op(
                    (EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae, VEX_Vcvtph2ps_ymm_xmmm128),
                    &[words.into()],
                ); 2]
            }
            Alu::F32ToF16 => {
                let codes =
                    (EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae, VEX_Vcvtps2ph_xmmm128_ymm_imm8);
                let words = self.vector_op(codes, &[a[0].into(), 0.into()]);
                [self.vector_op(WIDEN_WORDS, &[words.into()]); 2]
            }
            _ => unreachable!("the builder expands {alu:?} on varying values"),
        }
    }

    /// The low 16 bits of each lane, side by side.
    fn low_words(&mut self, a: VReg) -> VReg {
        if self.isa == Isa::Avx512 {
            return self.op(Class::Vector, EVEX_Vpmovdw_ymmm256_k1z_zmm, &[a.into()]);
        }
        let low = self.constant(|_| 0xffff);
        let words = self.binary(AND, a, low);
        let packed = self.op(Class::Vector, VEX_Vpackusdw_ymm_ymm_ymmm256, &[words.into(); 2]);
        self.op(Class::Vector, VEX_Vpermq_ymm_ymmm256_imm8, &[packed.into(), 0b1000.into()])
    }
}
