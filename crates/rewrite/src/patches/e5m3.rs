//! Conversions to and from E5M3, which `clamp` selects on B0 and A0 ignores.
//!
//! The format has no sign, five bits of exponent with a bias of 15, and three of fraction. The last
//! code is NaN. All the work is on integers, so it rounds once and whatever MODE says.

use wavesmith_isa::{Field, Half, Operand, Register, Role, Variant};

use super::{Draft, Outcome, Patch};
use crate::body::{Body, emit};

const NAN: i32 = 0xff;
/// The bits of an f32's fraction that the format lacks.
const DROPPED: i32 = 20;
/// The f32 exponent of the least normal number.
const LEAST_NORMAL: i32 = 113;
const F32_INFINITY: i32 = 0x7f80_0000;
const F32_SIGN: i32 = i32::MIN;
/// `hwreg(HW_REG_WAVE_MODE, 23, 1)`, which makes overflow give the largest number instead of NaN.
const SATURATES: i32 = 1 | 23 << 6;

pub fn convert(d: &mut Draft) -> Outcome {
    if !d.instruction.flag(Field::Clamp) {
        return Ok(None);
    }
    if d.instruction.template().variant() == Variant::E64Dpp {
        return Err("conversions of E5M3 with DPP are not supported");
    }
    d.resolve_banks()?;
    match d.instruction.mnemonic() {
        "v_cvt_f32_fp8" => widen(d)?,
        name => narrow(d, name == "v_cvt_sr_fp8_f32")?,
    }
    Ok(Some(Patch::E5m3))
}

fn widen(d: &mut Draft) -> Result<(), &'static str> {
    /// The value of the fraction's last bit in denormal numbers, 2^-17, as an f32.
    const UNIT: i32 = (LEAST_NORMAL - 3) << 23;
    /// The NaN that the conversions of small floats give.
    const F32_NAN: i32 = 0xffc0_0000_u32 as i32;
    let (result, source, byte) =
        (d.register(Role::Vdst)?, d.value(Role::Src0)?, d.field(Field::ByteSel));
    let (condition, code, denormal) = (d.sgpr()?, d.vgprs(1)?, d.vgprs(1)?);
    emit!(d, "v_bfe_u32", code, source, 8 * byte, 8);
    emit!(d, "v_cvt_f32_u32", denormal, code);
    emit!(d, "v_mul_f32", denormal, UNIT, denormal);
    emit!(d, "v_lshl_add_u32", result, code, DROPPED, (LEAST_NORMAL - 1) << 23);
    emit!(d, "v_cmp_gt_u32", condition, 8, code);
    emit!(d, "v_cndmask_b32", result, result, denormal, condition);
    emit!(d, "v_cmp_eq_u32", condition, NAN, code);
    emit!(d, "v_cndmask_b32", result, result, F32_NAN, condition);
    Ok(())
}

/// The working registers of one conversion from f32.
struct Encoder {
    /// One if overflow gives the code before NaN.
    saturates: Register,
    shift: Register,
    spare: Register,
}

impl Encoder {
    /// Puts the code of `source` in the low byte of `code`.
    fn encode(&self, body: &mut Body, code: Register, source: &Operand, random: Option<Operand>) {
        let Self { saturates, shift, spare } = *self;
        let load = |body: &mut Body, to: Register| emit!(body, "v_mov_b32", to, source.value);
        load(body, code);
        if source.abs {
            emit!(body, "v_and_b32", code, !F32_SIGN, code);
        }
        if source.neg {
            emit!(body, "v_xor_b32", code, F32_SIGN, code);
        }
        emit!(body, "v_max_i32", code, 0, code);

        // Rebiasing leaves a denormal result's significand, which needs a longer shift.
        emit!(body, "v_lshrrev_b32", shift, 23, code);
        emit!(body, "v_min_u32", shift, LEAST_NORMAL, shift);
        emit!(body, "v_sub_nc_u32", spare, 1, shift);
        emit!(body, "v_lshl_add_u32", code, spare, 23, code);
        let at_once = if random.is_some() { 0 } else { DROPPED };
        emit!(body, "v_sub_nc_u32", shift, LEAST_NORMAL + at_once, shift);
        emit!(body, "v_min_u32", shift, 31, shift);
        if let Some(random) = random {
            emit!(body, "v_lshrrev_b32", code, shift, code);
            emit!(body, "v_lshrrev_b32", spare, 32 - DROPPED, random.value);
            emit!(body, "v_add_nc_u32", code, spare, code);
            emit!(body, "v_lshrrev_b32", code, DROPPED, code);
        } else {
            // Just under half of the last place, and that place's own bit, round ties to even.
            emit!(body, "v_bfe_u32", spare, code, shift, 1);
            emit!(body, "v_add_nc_u32", code, spare, code);
            emit!(body, "v_bfm_b32", spare, shift, 0);
            emit!(body, "v_lshrrev_b32", spare, 1, spare);
            emit!(body, "v_add_nc_u32", code, spare, code);
            emit!(body, "v_lshrrev_b32", code, shift, code);
        }
        emit!(body, "v_sub_nc_u32", spare, NAN, saturates);
        emit!(body, "v_min_u32", code, spare, code);

        load(body, spare);
        emit!(body, "v_and_b32", spare, !F32_SIGN, spare);
        emit!(body, "v_sub_nc_u32", spare, F32_INFINITY, spare);
        emit!(body, "v_ashrrev_i32", spare, 31, spare);
        emit!(body, "v_or_b32", code, spare, code);
    }
}

fn narrow(d: &mut Draft, is_stochastic: bool) -> Result<(), &'static str> {
    let operand = |role| d.instruction.operand(role).ok_or("an operand is missing");
    let (first, second) = (operand(Role::Src0)?, operand(Role::Src1)?);
    let result = d.register(Role::Vdst)?;
    let byte = match result.half {
        _ if is_stochastic => d.field(Field::ByteSel),
        Some(Half::High) => 2,
        _ => 0,
    };
    let result = Register { half: None, ..result };
    let (saturates, shift, spare, code) = (d.sgpr()?, d.vgprs(1)?, d.vgprs(1)?, d.vgprs(1)?);
    let next_code = (!is_stochastic).then(|| d.vgprs(1)).transpose()?;
    let encoder = Encoder { saturates, shift, spare };
    emit!(d, "s_getreg_b32", saturates; Simm16 = SATURATES);
    encoder.encode(d, code, &first, is_stochastic.then_some(second));
    let mut selectors = [0, 1, 2, 3];
    selectors[byte as usize] = 4;
    if let Some(next_code) = next_code {
        encoder.encode(d, next_code, &second, None);
        emit!(d, "v_perm_b32", code, next_code, code, 0x0400);
        selectors[byte as usize + 1] = 5;
    }
    emit!(d, "v_perm_b32", result, code, result, i32::from_le_bytes(selectors));
    Ok(())
}
