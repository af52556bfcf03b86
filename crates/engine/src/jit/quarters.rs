//! Moves between memory and the 16-byte quarters of a vector, each for AVX-512 and for AVX2.
//!
//! When lanes move one by one, their data lies in as many vectors as a lane has dwords. The data of
//! lanes 4n to 4n + 3 fills the nth quarter of each in turn, so no shuffle has to cross quarters.

use iced_x86::Code::*;

use super::opcodes::Both;

/// The lanes in a quarter.
pub const QUARTER: usize = 4;

pub const LOAD_16: Both = (EVEX_Vmovups_xmm_k1z_xmmm128, VEX_Vmovups_xmm_xmmm128);
pub const LOAD_8: Both = (EVEX_Vmovq_xmm_xmmm64, VEX_Vmovq_xmm_xmmm64);
pub const LOAD_HIGH_8: Both = (EVEX_Vmovhps_xmm_xmm_m64, VEX_Vmovhps_xmm_xmm_m64);
pub const LOAD_4: Both = (EVEX_Vmovd_xmm_rm32, VEX_Vmovd_xmm_rm32);
pub const INSERT_4: Both = (EVEX_Vpinsrd_xmm_xmm_rm32_imm8, VEX_Vpinsrd_xmm_xmm_rm32_imm8);
pub const INSERT_16: Both =
    (EVEX_Vinsertf32x4_zmm_k1z_zmm_xmmm128_imm8, VEX_Vinsertf128_ymm_ymm_xmmm128_imm8);
pub const EXTRACT_16: Both =
    (EVEX_Vextractf32x4_xmmm128_k1z_zmm_imm8, VEX_Vextractf128_xmmm128_ymm_imm8);
pub const STORE_16: Both = (EVEX_Vmovups_xmmm128_k1z_xmm, VEX_Vmovups_xmmm128_xmm);
pub const STORE_8: Both = (EVEX_Vmovq_xmmm64_xmm, VEX_Vmovq_xmmm64_xmm);
pub const STORE_HIGH_8: Both = (EVEX_Vmovhps_m64_xmm, VEX_Vmovhps_m64_xmm);
