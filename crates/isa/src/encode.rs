//! Building an instruction: start from a template, then fill its slots.

use crate::instruction::DUAL_X_PARITY;
use crate::slot::{Codec, Run, Slot, Takes};
use crate::table::{Template, Traits};
use crate::{Half, Instruction, RegisterFile, Special, Target, Value, WaveSize, code};

/// Why an operand or a field does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// The slot takes other kinds of operand.
    #[error("this kind of operand is not allowed here")]
    Kind,
    /// The registers are too many or too few.
    #[error("expected {0} register{s} here", s = if *.0 == 1 { "" } else { "s" })]
    Width(u8),
    /// The encoding has no number for the register.
    #[error("this register cannot be encoded here")]
    Register,
    /// Half a register where the slot takes whole ones, or a half that it cannot select.
    #[error("this operand cannot name that half of a register")]
    Half,
    /// The slot has no bit for `neg`, `abs` or `sext`.
    #[error("this operand cannot have that modifier")]
    Modifier,
    /// The instruction has a different literal already.
    #[error("only one literal value is allowed")]
    SecondLiteral,
    /// The number has too many bits.
    #[error("the value does not fit")]
    Range,
    /// The results of a 64-bit VOPD are both even or both odd.
    #[error("one destination register must be even and the other odd")]
    DualParity,
}

/// What the encoding does to a source before the operation sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SourceModifiers {
    /// Flip the sign, after `abs`.
    pub neg: bool,
    /// Clear the sign.
    pub abs: bool,
    /// Sign-extend the part that SDWA selects.
    pub sext: bool,
}

impl Instruction {
    /// An instruction whose fields have their defaults and whose operands are yet to be set.
    ///
    /// Set its fields first, as the width of an operand may depend on them. After an error, start
    /// again.
    #[inline]
    pub fn new(template: Template, target: Target, wave_size: WaveSize) -> Self {
        let dwords = template.form().dwords;
        Self {
            words: template.words(),
            template,
            partner: None,
            dwords,
            target,
            wave_size,
            banks: 0,
        }
    }

    /// Sets the field in one of its template's slots.
    #[inline]
    pub fn set_field(&mut self, slot: &Slot, value: i64) -> Result<(), EncodeError> {
        slot.write(&mut self.words, value as u32);
        if slot.codec == Codec::Dpp8Fi {
            Run(slot.bits[0].0 - 1, 1, 0).write(&mut self.words, (value == 0).into());
        }
        if i64::from(self.field_in(slot)) == value { Ok(()) } else { Err(EncodeError::Range) }
    }

    /// Sets the operand in one of its template's slots.
    ///
    /// A whole VGPR where the slot takes halves leaves the choice to `op_sel`.
    #[inline]
    pub fn set_operand(
        &mut self,
        slot: &Slot,
        value: Value,
        modifiers: SourceModifiers,
    ) -> Result<(), EncodeError> {
        if !slot.takes.contains(value.needs()) {
            return Err(EncodeError::Kind);
        }
        let mut code = code::of(value, self.target).ok_or(EncodeError::Register)?;
        match value {
            Value::Register(register) => {
                let dwords = self.dwords_in(slot);
                let has_any_width = match register.file {
                    RegisterFile::Special(Special::Null) => true,
                    RegisterFile::Special(_) => {
                        value.needs() == Takes::READ_ONLY && u16::from(dwords) + register.index <= 2
                    }
                    _ => slot.takes.contains(Takes::ANY_WIDTH),
                };
                if register.dwords != dwords && !has_any_width {
                    return Err(EncodeError::Width(dwords));
                }
                if slot.codec != Codec::Plain || register.half.is_some() {
                    code = self.adjust_code(slot, code, register.half)?;
                }
            }
            Value::Literal(bits) => self.set_literal(bits.into(), 1)?,
            Value::Literal64(bits) if self.template.form().dwords == 1 => {
                self.set_literal(bits, 2)?
            }
            Value::Literal64(_) => return Err(EncodeError::Kind),
            // The bit that selects accumulators is the row's, and no part of a constant's code.
            Value::Integer(_) | Value::Float(_) => code |= u32::from(slot.xor) & 512,
        }
        if !slot.write(&mut self.words, code) {
            return Err(EncodeError::Register);
        }
        let SourceModifiers { neg, abs, sext } = modifiers;
        let words = &mut self.words;
        let fits = !(neg | abs | sext)
            || slot.neg.set(words, neg) && slot.abs.set(words, abs) && slot.sext.set(words, sext);
        if fits { Ok(()) } else { Err(EncodeError::Modifier) }
    }

    /// Turns a register's code into what the slot's bits hold.
    fn adjust_code(
        &mut self,
        slot: &Slot,
        code: u32,
        half: Option<Half>,
    ) -> Result<u32, EncodeError> {
        let is_high = half == Some(Half::High);
        match slot.codec {
            _ if half.is_some() && !(code::FIRST_VGPR..2 * code::FIRST_VGPR).contains(&code) => {
                Err(EncodeError::Half)
            }
            Codec::Half if half.is_none() || slot.half.set(&mut self.words, is_high) => Ok(code),
            Codec::Low128 if code < code::FIRST_VGPR => Ok(code),
            Codec::Low128 if code & 0x80 != 0 => Err(EncodeError::Register),
            Codec::Low128 => Ok(code | u32::from(is_high) << 7),
            _ if half.is_some() => Err(EncodeError::Half),
            Codec::SdwaMask if code == code::VCC => Ok(0),
            Codec::SdwaMask if code >= 0x80 => Err(EncodeError::Register),
            Codec::SdwaMask => Ok(code | 0x80),
            Codec::DualResult => {
                DUAL_X_PARITY.set(&mut self.words, code & 1 == 0);
                Ok(code & !1)
            }
            _ => Ok(code),
        }
    }

    fn set_literal(&mut self, bits: u64, dwords: u8) -> Result<(), EncodeError> {
        let start = self.template.form().dwords;
        if self.dwords > start && (self.literal(), self.dwords) != (bits, start + dwords) {
            return Err(EncodeError::SecondLiteral);
        }
        self.words[usize::from(start)] = bits as u32;
        self.words[usize::from(start) + 1] = (bits >> 32) as u32;
        self.dwords = start + dwords;
        Ok(())
    }

    /// Joins the X and Y halves of a VOPD, whose templates have the same size.
    pub fn pair(mut x: Self, y: Self) -> Result<Self, EncodeError> {
        let start = x.template.form().dwords;
        assert!(
            x.template.is(Traits::DUAL_X)
                && y.template.is(Traits::DUAL_Y)
                && y.template.form().dwords == start
        );
        if y.dwords > start {
            x.set_literal(y.literal(), y.dwords - start)?;
        }
        let shares_parity = y.template.slots().any(|slot| slot.codec == Codec::DualResult);
        if shares_parity && DUAL_X_PARITY.get(&x.words) != DUAL_X_PARITY.get(&y.words) {
            return Err(EncodeError::DualParity);
        }
        Ok(Self {
            words: std::array::from_fn(|at| x.words[at] | y.words[at]),
            partner: Some(y.template),
            ..x
        })
    }

    /// Appends its bytes to `code`.
    #[inline]
    pub fn encode(&self, code: &mut Vec<u8>) {
        for word in self.words() {
            code.extend_from_slice(&word.to_le_bytes());
        }
    }
}
