//! Conversions that change a value's width.

use iced_x86::Code::*;
use wavesmith_semantics::ir::Alu;

use super::{Lowering, Strip};
use crate::jit::Isa;
use crate::jit::mir::{Class, VReg};
use crate::jit::opcodes::{AND, Both, WIDEN_WORDS};

impl Lowering<'_> {
    /// Conversions between floats of different widths, or doubles and dwords.
    pub(super) fn convert(&mut self, alu: Alu, a: Strip) -> Strip {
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
                let known = self.local.narrowed.get(&a[0]).copied();
                let words = known.unwrap_or_else(|| self.low_words(a[0]));
                [self.vector_op(
                    (EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae, VEX_Vcvtph2ps_ymm_xmmm128),
                    &[words.into()],
                ); 2]
            }
            Alu::F32ToF16 => {
                let codes =
                    (EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae, VEX_Vcvtps2ph_xmmm128_ymm_imm8);
                let words = self.vector_op(codes, &[a[0].into(), 0.into()]);
                let dwords = self.vector_op(WIDEN_WORDS, &[words.into()]);
                self.local.narrowed.insert(dwords, words);
                [dwords; 2]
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
