//! Operand codes: the numbering of registers and constants that every encoding draws on.
//!
//! Codes below 256 are scalar registers and constants, and the VGPRs follow. We put the AGPRs at
//! 768, as LLVM does.

use std::sync::OnceLock;

use crate::slot::Takes;
use crate::table::SET_COUNT;
use crate::{Feature, Generation, InlineFloat, Register, RegisterFile, Special, Target, Value};

pub const VCC: u32 = 106;
const FIRST_TTMP: u32 = 108;
const TTMP_COUNT: u32 = 16;
const ZERO: u32 = 128;
const SIXTY_FOUR: u32 = 192;
const FIRST_FLOAT: u32 = 240;
pub const LITERAL64: u32 = 254;
pub const LITERAL: u32 = 255;
pub const FIRST_VGPR: u32 = 256;
const FIRST_AGPR: u32 = 768;

const SPECIALS: [Special; 16] = {
    use Special::*;
    [
        Vcc,
        Exec,
        M0,
        Null,
        Scc,
        FlatScratch,
        XnackMask,
        Vccz,
        Execz,
        SharedBase,
        SharedLimit,
        PrivateBase,
        PrivateLimit,
        FlatScratchBase,
        PopsExitingWaveId,
        LdsDirect,
    ]
};

/// The code of a named register and how many codes it has, if `target` has the register.
#[inline]
fn place(special: Special, target: Target) -> Option<(u32, u32)> {
    use Generation::*;
    let generation = target.generation();
    Some(match special {
        Special::FlatScratch if generation == Gfx9 => (102, 2),
        Special::XnackMask if generation == Gfx9 => (104, 2),
        Special::Vcc => (VCC, 2),
        Special::M0 => (if generation < Gfx11 { 124 } else { 125 }, 1),
        Special::Null if generation > Gfx9 => (if generation < Gfx11 { 125 } else { 124 }, 1),
        Special::Exec => (126, 2),
        Special::FlatScratchBase if generation == Gfx1250 => (230, 2),
        Special::SharedBase => (235, 1),
        Special::SharedLimit => (236, 1),
        Special::PrivateBase => (237, 1),
        Special::PrivateLimit => (238, 1),
        Special::PopsExitingWaveId if generation < Gfx11 => (239, 1),
        Special::Vccz if generation < Gfx11 => (251, 1),
        Special::Execz if generation < Gfx11 => (252, 1),
        Special::Scc => (253, 1),
        Special::LdsDirect if generation < Gfx11 && !target.has(Feature::UnifiedAccumulators) => {
            (254, 1)
        }
        _ => return None,
    })
}

impl Register {
    /// The numbers of registers that a tuple can have.
    pub const WIDTHS: [u8; 14] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 16, 32];

    /// Whether `target` has these registers, aligned as scalar tuples must be.
    #[inline]
    pub fn exists_on(&self, target: Target) -> bool {
        let (first, count) = (u32::from(self.index), u32::from(self.dwords));
        let is_aligned = || first & (count.next_power_of_two().min(4) - 1) == 0;
        match self.file {
            // A tuple may run on into the next bank.
            RegisterFile::Vgpr => {
                first + count <= 256 || first < 256 && target.has(Feature::VgprBanks)
            }
            RegisterFile::Agpr => first + count <= 256 && target.has(Feature::Accumulators),
            RegisterFile::Sgpr => first + count <= target.addressable_sgprs() && is_aligned(),
            RegisterFile::Ttmp => {
                first + count <= TTMP_COUNT && count.is_power_of_two() && is_aligned()
            }
            RegisterFile::Special(special) => {
                place(special, target).is_some_and(|(_, codes)| match special {
                    Special::Null => true,
                    Special::M0 | Special::LdsDirect => count == 1,
                    _ => first + count <= 2 && first < codes,
                })
            }
        }
    }
}

impl Value {
    /// The flag that a slot needs in order to take this.
    #[inline]
    pub fn needs(&self) -> Takes {
        match self {
            Self::Register(register) => match register.file {
                RegisterFile::Vgpr => Takes::VGPR,
                RegisterFile::Agpr => Takes::AGPR,
                RegisterFile::Sgpr | RegisterFile::Ttmp => Takes::SGPR,
                RegisterFile::Special(special) => match special {
                    Special::Vcc | Special::FlatScratch | Special::XnackMask => Takes::SGPR,
                    Special::M0 => Takes::M0,
                    Special::Null => Takes::NULL,
                    Special::Exec if register.index == 0 => Takes::EXEC_LO,
                    Special::Exec => Takes::EXEC_HI,
                    Special::LdsDirect => Takes::LDS_DIRECT,
                    _ => Takes::READ_ONLY,
                },
            },
            Self::Integer(_) | Self::Float(_) => Takes::INLINE,
            Self::Literal(_) | Self::Literal64(_) => Takes::LITERAL,
        }
    }
}

/// What `code` stands for in an operand `dwords` wide. `literal` is what follows the instruction.
#[inline]
pub fn value(
    code: u32,
    dwords: u8,
    target: Target,
    literal: impl FnOnce() -> u64,
) -> Option<Value> {
    let register = |file, first: u32| {
        Some(Value::Register(Register::new(file, (code - first) as u16, dwords)))
    };
    match code {
        FIRST_VGPR..512 => register(RegisterFile::Vgpr, FIRST_VGPR),
        0..VCC if code < target.addressable_sgprs() => register(RegisterFile::Sgpr, 0),
        ZERO..=SIXTY_FOUR => Some(Value::Integer((code - ZERO) as i8)),
        193..=208 => Some(Value::Integer(-((code - SIXTY_FOUR) as i8))),
        FIRST_FLOAT..=248 => Some(Value::Float(InlineFloat::ALL[(code - FIRST_FLOAT) as usize])),
        LITERAL => Some(Value::Literal(literal() as u32)),
        LITERAL64 if target.generation() == Generation::Gfx1250 => {
            Some(Value::Literal64(literal()))
        }
        FIRST_AGPR.. => register(RegisterFile::Agpr, FIRST_AGPR),
        FIRST_TTMP..124 => register(RegisterFile::Ttmp, FIRST_TTMP),
        // The bit that selects accumulators has no effect on constants.
        512..FIRST_AGPR => constant(code - 512, target),
        _ => SPECIALS.iter().find_map(|&special| {
            let (first, count) = place(special, target)?;
            (first..first + count)
                .contains(&code)
                .then(|| register(RegisterFile::Special(special), first))?
        }),
    }
}

fn constant(code: u32, target: Target) -> Option<Value> {
    fn no_literal() -> u64 {
        0
    }
    value(code, 1, target, no_literal).filter(|value| value.needs() == Takes::INLINE)
}

/// The code of `value`, if `target` has one.
#[inline]
pub fn of(value: Value, target: Target) -> Option<u32> {
    Some(match value {
        Value::Register(register) => {
            let first = match register.file {
                RegisterFile::Vgpr => FIRST_VGPR,
                RegisterFile::Agpr => FIRST_AGPR,
                RegisterFile::Sgpr => 0,
                RegisterFile::Ttmp => FIRST_TTMP,
                RegisterFile::Special(special) => place(special, target)?.0,
            };
            register.exists_on(target).then_some(first + u32::from(register.index))?
        }
        Value::Integer(integer @ 0..=64) => ZERO + integer as u32,
        Value::Integer(integer @ -16..0) => SIXTY_FOUR + u32::from(integer.unsigned_abs()),
        Value::Integer(_) => return None,
        Value::Float(float) => FIRST_FLOAT + float as u32,
        Value::Literal(_) => LITERAL,
        Value::Literal64(_) => (target.generation() == Generation::Gfx1250).then_some(LITERAL64)?,
    })
}

/// What there is to know of a code without making a [`Value`] of it.
#[derive(Clone, Copy)]
pub struct Facts {
    /// Bit n - 1 is set if an operand of n dwords can have this code.
    widths: u32,
    pub needs: Takes,
    pub literal_dwords: u8,
}

impl Facts {
    /// The facts of every code. Checking operands with these takes no branches.
    #[inline]
    pub fn all(target: Target) -> &'static [Self; 1024] {
        static BY_SET: [OnceLock<Box<[Facts; 1024]>>; SET_COUNT] =
            [const { OnceLock::new() }; SET_COUNT];
        BY_SET[target.instruction_set()]
            .get_or_init(|| Box::new(std::array::from_fn(|code| Self::of(code as u32, target))))
    }

    fn of(code: u32, target: Target) -> Self {
        let Some(value) = value(code, 1, target, || 0) else {
            return Self { widths: 0, needs: Takes::empty(), literal_dwords: 0 };
        };
        let (widths, literal_dwords) = match value {
            Value::Register(register) => {
                let exists = |&dwords: &u8| Register { dwords, ..register }.exists_on(target);
                (
                    Register::WIDTHS
                        .into_iter()
                        .filter(exists)
                        .map(|dwords| 1 << (dwords - 1))
                        .sum(),
                    0,
                )
            }
            Value::Literal(_) => (!0, 1),
            Value::Literal64(_) => (!0, 2),
            _ => (!0, 0),
        };
        Self { widths, needs: value.needs(), literal_dwords }
    }

    #[inline]
    pub fn has_width(self, dwords: u8) -> bool {
        self.widths.wrapping_shr(u32::from(dwords).wrapping_sub(1)) & 1 != 0
    }
}
