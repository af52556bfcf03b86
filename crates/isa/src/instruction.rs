//! An instruction, and how to read its operands and fields.

use crate::slot::{Bit, Codec, Kind, Slot, Syntax, Words, first_two};
use crate::table::{Operation, Template};
use crate::{Encoding, Field, Half, Operand, RegisterFile, Role, Target, Value, WaveSize, code};

/// The most bytes that an instruction takes.
pub const MAX_INSTRUCTION_SIZE: usize = 20;

/// The lowest bit of the X result of a 64-bit VOPD.
pub(crate) const DUAL_X_PARITY: Bit = Bit(56);

/// One machine instruction: its bits, and the table row that explains them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// Zero past the end of the instruction.
    pub(crate) words: Words,
    pub(crate) template: Template,
    /// The Y half of a VOPD pair, of which `template` is then the X half.
    pub(crate) partner: Option<Template>,
    pub(crate) dwords: u8,
    pub(crate) target: Target,
    pub(crate) wave_size: WaveSize,
    pub(crate) banks: u8,
}

impl Instruction {
    /// The target that it belongs to.
    #[inline]
    pub fn target(&self) -> Target {
        self.target
    }

    /// The wave size that it was decoded for.
    #[inline]
    pub fn wave_size(&self) -> WaveSize {
        self.wave_size
    }

    /// Its length in bytes, with any literal.
    #[inline]
    pub fn size(&self) -> usize {
        usize::from(self.dwords) * 4
    }

    /// Its encoding, with any literal.
    #[inline]
    pub fn words(&self) -> &[u32] {
        &self.words[..self.dwords.into()]
    }

    /// Its row of the tables.
    #[inline]
    pub fn template(&self) -> Template {
        self.template
    }

    /// Its name on this target, without a suffix such as `_e32`.
    pub fn mnemonic(&self) -> &'static str {
        self.template.mnemonic()
    }

    /// What it does. For a VOPD pair, ask its [`halves`](Self::halves).
    pub fn operation(&self) -> Operation {
        self.template.operation()
    }

    /// The family of its encoding.
    #[inline]
    pub fn encoding(&self) -> Encoding {
        self.template.encoding()
    }

    /// The X and Y operations of a VOPD pair. Both read their sources before either writes.
    #[inline]
    pub fn halves(&self) -> Option<[Self; 2]> {
        let half = |template| Self { template, partner: None, ..*self };
        Some([half(self.template), half(self.partner?)])
    }

    /// The same instruction under the VGPR banks that the low byte of `s_set_vgpr_msb` selects:
    /// its operands then have their full register numbers.
    pub fn with_vgpr_banks(self, banks: u8) -> Self {
        Self { banks, ..self }
    }

    /// All its operands, in the order of the assembly syntax; hidden ones come last.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = Operand> {
        self.template.form().operands().filter_map(|slot| self.operand_in(slot))
    }

    /// The (first) operand in `role`.
    pub fn operand(&self, role: Role) -> Option<Operand> {
        self.operand_in(
            self.template.form().operands().find(|slot| slot.kind == Kind::Operand(role))?,
        )
    }

    /// The value of `field`, if this form has it.
    pub fn field(&self, field: Field) -> Option<i32> {
        self.template.slot(Kind::Field(field)).map(|slot| self.field_in(slot))
    }

    /// Whether this form has `field`, and it is not zero.
    pub fn flag(&self, field: Field) -> bool {
        self.field(field).is_some_and(|value| value != 0)
    }

    /// For a branch or `s_call_b64`: the distance in bytes from its own start to its destination.
    #[inline]
    pub fn branch_offset(&self) -> Option<i64> {
        if !matches!(self.encoding(), Encoding::Sopp | Encoding::Sopk) {
            return None;
        }
        let slot = self.template.slots().find(|slot| slot.syntax == Syntax::Branch)?;
        Some(4 + 4 * i64::from(self.field_in(slot) as i16))
    }

    /// Whether the bits that mean nothing are as an assembler leaves them.
    #[inline]
    pub fn has_default_padding(&self) -> bool {
        let y = self.partner.unwrap_or(self.template);
        let (ignored, y_ignored) = (&self.template.form().ignored, &y.form().ignored);
        let defaults = self.template.words();
        let mut stray = 0;
        for index in 0..ignored.len() {
            stray |= (self.words[index] ^ defaults[index]) & ignored[index] & y_ignored[index];
        }
        stray == 0
    }

    /// The same instruction, but for those of `flips` that mean nothing in its first two dwords.
    pub fn with_padding_flipped(mut self, flips: u64) -> Self {
        let ignored = self.template.form().ignored;
        if self.partner.is_none() {
            self.words[0] ^= flips as u32 & ignored[0];
            self.words[1] ^= (flips >> 32) as u32 & ignored[1];
        }
        self
    }

    /// The bits of its first two dwords that mean nothing, and those of them that an assembler
    /// would set differently.
    #[inline]
    pub fn padding(&self) -> (u64, u64) {
        let ignored = first_two(&self.template.form().ignored);
        (ignored, (first_two(&self.words) ^ first_two(&self.template.words())) & ignored)
    }

    /// The value of the field in one of its template's slots.
    #[inline]
    pub fn field_in(&self, slot: &Slot) -> i32 {
        slot.read_field(&self.words)
    }

    /// The operand in one of its template's slots, unless that holds a field or nothing.
    #[inline]
    pub fn operand_in(&self, slot: &Slot) -> Option<Operand> {
        let Kind::Operand(role) = slot.kind else { return None };
        let dwords = self.dwords_in(slot);
        let mut value = self.value_in(slot, dwords).filter(|_| dwords != 0)?;
        if let Value::Register(register) = &mut value
            && register.file == RegisterFile::Vgpr
        {
            register.index += u16::from(self.bank_in(slot)) << 8;
        }
        Some(Operand {
            role,
            value,
            ty: slot.ty,
            dwords,
            access: slot.access,
            neg: slot.neg.get(&self.words),
            abs: slot.abs.get(&self.words),
            sext: slot.sext.get(&self.words),
        })
    }

    /// A number that is the same for two operands only if they have the same value, width and
    /// modifiers. It is quick to get, so callers can key a cache on it. A literal has none.
    #[inline(always)]
    pub fn operand_key(&self, slot: &Slot) -> Option<u32> {
        let (code, is_high) = self.code_in(slot);
        let bit = |bit: Bit, place| u32::from(bit.get(&self.words)) << place;
        let modifiers = bit(slot.neg, 12) | bit(slot.abs, 13) | bit(slot.sext, 14);
        let half = u32::from(is_high.is_some()) << 10 | u32::from(is_high == Some(true)) << 11;
        // The type matters to an inline float alone.
        let ty = slot.ty as u32 * u32::from(code & 0x1f0 == 0xf0);
        let bank = u32::from(self.bank_in(slot)) * (code >> 8 & 1);
        let key =
            code | half | modifiers | ty << 15 | bank << 20 | u32::from(self.dwords_in(slot)) << 22;
        (code | 1 != code::LITERAL).then_some(key)
    }

    /// The bank that a VGPR in `slot` lies in.
    #[inline(always)]
    fn bank_in(&self, slot: &Slot) -> u8 {
        (u32::from(self.banks) >> (2 * slot.bank.unwrap_or(4))) as u8 & 3
    }

    /// An operand's code and, if a VGPR there is half a register, whether it is the high one.
    #[inline(always)]
    pub(crate) fn code_in(&self, slot: &Slot) -> (u32, Option<bool>) {
        let code = slot.read(&self.words);
        if slot.codec == Codec::Plain {
            return (code, None);
        }
        match slot.codec {
            Codec::Half => (code, Some(slot.half.get(&self.words))),
            Codec::Low128 => {
                let is_high = code & code >> 1 & 0x80;
                (code ^ is_high, Some(is_high != 0))
            }
            Codec::SdwaMask => (if code & 0x80 == 0 { code::VCC } else { code & 0x7f }, None),
            _ => (code | u32::from(!DUAL_X_PARITY.get(&self.words)), None),
        }
    }

    /// What an operand's bits name, if anything.
    #[inline(always)]
    pub(crate) fn value_in(&self, slot: &Slot, dwords: u8) -> Option<Value> {
        let (code, is_high) = self.code_in(slot);
        let mut value = code::value(code, dwords, self.target, || self.literal())?;
        if let (Value::Register(register), Some(is_high)) = (&mut value, is_high)
            && register.file == RegisterFile::Vgpr
        {
            register.half = Some(if is_high { Half::High } else { Half::Low });
        }
        Some(value)
    }

    /// The two dwords after the instruction proper.
    pub(crate) fn literal(&self) -> u64 {
        let at = usize::from(self.template.form().dwords);
        u64::from(self.words[at]) | u64::from(self.words[at + 1]) << 32
    }
}
