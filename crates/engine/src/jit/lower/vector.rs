//! Varying values, a strip at a time, and float operations on uniform ones.

use iced_x86::Code::{self, *};
use wavesmith_semantics::ir::{Alu, Op, Type, Value};

use super::{Lowering, Strip};
use crate::jit::mir::{Class, Inst, Kind, Operand, VReg};
use crate::jit::opcodes::{AND, AND_NOT, BROADCAST, Both, OR, SUB, direct, fma_forms, shifts};
use crate::jit::{Isa, frame};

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

    fn splat(&mut self, value: Value) -> VReg {
        let ty = self.f[value].ty;
        match (self.f.constant(value), ty) {
            (Some(holds), Type::Bool) => self.constant_mask(|_| holds != 0),
            (Some(bits), Type::I32) => self.constant(|_| bits as u32),
            (Some(bits), Type::I64) => self.constant(|lane| (bits >> (lane % 2 * 32)) as u32),
            (None, Type::Bool) => {
                let flag = self.gpr(value);
                let bits = self.tied(Neg_rm32, flag, &[]);
                match self.isa {
                    Isa::Avx512 => self.bits_to_mask(bits),
                    Isa::Avx2 => self.broadcast(bits, Type::I32),
                }
            }
            (None, _) if let Op::Argument(index) = self.f[value].op => {
                self.vector_op(BROADCAST, &[Operand::frame(frame::kernel_argument(index))])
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
            Op::Part(part) => self.product_part(inst.args[0], part, strip).unwrap_or_else(|| {
                self.load(inst.args[0], strip);
                self.vector(value, strip)
            }),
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
    pub(super) fn and_not(&self, alu: Alu, args: &[Value]) -> Option<[Value; 2]> {
        let inverted = |index: usize| {
            let inverse = self.f.inverse_of(args[index]).filter(|_| self.is_local(args[index]))?;
            Some([inverse, args[1 - index]])
        };
        (alu == Alu::And).then(|| inverted(0).or(inverted(1)))?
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
            Alu::MulHiU | Alu::MulHiS => {
                [self.multiply_high(alu, [values[0], values[1]], strip); 2]
            }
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

    fn multiply_high(&mut self, alu: Alu, factors: [Value; 2], strip: usize) -> VReg {
        let multiply = match alu {
            Alu::MulHiU => (EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64, VEX_Vpmuludq_ymm_ymm_ymmm256),
            _ => (EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64, VEX_Vpmuldq_ymm_ymm_ymmm256),
        };
        let odd_lanes = (EVEX_Vmovshdup_zmm_k1z_zmmm512, VEX_Vmovshdup_ymm_ymmm256);
        let [(a, odd_a), (b, odd_b)] = factors.map(|factor| {
            let (all, is_varying) = (self.vector(factor, strip), self.f[factor].varying);
            (all, if is_varying { self.vector_op(odd_lanes, &[all.into()]) } else { all })
        });
        let [even, odd] = [self.binary(multiply, a, b), self.binary(multiply, odd_a, odd_b)];
        if self.isa == Isa::Avx512 {
            return self.shuffle(&[even, odd], |lane| Some((lane % 2, lane | 1)));
        }
        // A general shuffle would take up to eight times as long.
        let even = self.vector_op(odd_lanes, &[even.into()]);
        self.shuffle(&[even, odd], |lane| Some((lane % 2, lane)))
    }
}
