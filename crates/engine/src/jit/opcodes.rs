//! The vector instructions for each operation, with AVX-512 and with AVX2.

use iced_x86::Code::{self, *};
use wavesmith_semantics::ir::{Alu, Type};

use crate::jit::Isa;

/// An instruction with AVX-512, and with AVX2.
pub type Both = (Code, Code);

pub const ADD: Both = (EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32, VEX_Vpaddd_ymm_ymm_ymmm256);
pub const SUB: Both = (EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32, VEX_Vpsubd_ymm_ymm_ymmm256);
pub const AND: Both = (EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32, VEX_Vpand_ymm_ymm_ymmm256);
pub const OR: Both = (EVEX_Vpord_zmm_k1z_zmm_zmmm512b32, VEX_Vpor_ymm_ymm_ymmm256);
pub const XOR: Both = (EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32, VEX_Vpxor_ymm_ymm_ymmm256);
pub const AND_NOT: Both = (EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32, VEX_Vpandn_ymm_ymm_ymmm256);
pub const MIN_U: Both = (EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32, VEX_Vpminud_ymm_ymm_ymmm256);
pub const MASK_AND: Both = (VEX_Kandw_kr_kr_kr, AND.1);
pub const MASK_OR: Both = (VEX_Korw_kr_kr_kr, OR.1);
pub const MASK_XOR: Both = (VEX_Kxorw_kr_kr_kr, XOR.1);
pub const MASK_AND_NOT: Both = (VEX_Kandnw_kr_kr_kr, AND_NOT.1);
pub const SHL_BY: Both = (EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8, VEX_Vpslld_ymm_ymm_imm8);
pub const SHR_BY: Both = (EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8, VEX_Vpsrld_ymm_ymm_imm8);
pub const BROADCAST: Both = (EVEX_Vpbroadcastd_zmm_k1z_xmmm32, VEX_Vpbroadcastd_ymm_xmmm32);
pub const WIDEN_WORDS: Both = (EVEX_Vpmovzxwd_zmm_k1z_ymmm256, VEX_Vpmovzxwd_ymm_xmmm128);

/// The one instruction for an operation on dwords, or for a float operation on doubles.
#[rustfmt::skip]
pub fn direct(alu: Alu, is_double: bool) -> Option<Both> {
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
pub fn shifts(alu: Alu) -> [Both; 2] {
    match alu {
        Alu::Shl => [SHL_BY, (EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32, VEX_Vpsllvd_ymm_ymm_ymmm256)],
        Alu::Shr => [SHR_BY, (EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32, VEX_Vpsrlvd_ymm_ymm_ymmm256)],
        Alu::Sar => [(EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8, VEX_Vpsrad_ymm_ymm_imm8), (EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32, VEX_Vpsravd_ymm_ymm_ymmm256)],
        _ => [(EVEX_Vprord_zmm_k1z_zmmm512b32_imm8, INVALID), (EVEX_Vprorvd_zmm_k1z_zmm_zmmm512b32, INVALID)],
    }
}

#[rustfmt::skip]
pub fn fma_forms(isa: Isa, is_double: bool) -> [Code; 3] {
    match (isa, is_double) {
        (Isa::Avx512, false) => [EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er],
        (Isa::Avx512, true) => [EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er, EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er],
        (Isa::Avx2, false) => [VEX_Vfmadd132ps_ymm_ymm_ymmm256, VEX_Vfmadd213ps_ymm_ymm_ymmm256, VEX_Vfmadd231ps_ymm_ymm_ymmm256],
        (Isa::Avx2, true) => [VEX_Vfmadd132pd_ymm_ymm_ymmm256, VEX_Vfmadd213pd_ymm_ymm_ymmm256, VEX_Vfmadd231pd_ymm_ymm_ymmm256],
    }
}

/// The `vcmpps` predicate for each `FloatCond`.
pub const PREDICATES: [i32; 16] = [11, 1, 0, 2, 14, 12, 13, 7, 3, 9, 8, 10, 6, 4, 5, 15];
