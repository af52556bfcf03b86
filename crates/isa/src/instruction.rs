//! An instruction, and how to read its operands and fields.

use crate::slot::{Bit, Codec, Kind, Slot, Syntax, Words};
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
        self.template.slots().filter_map(|slot| self.operand_in(slot))
    }

    /// The (first) operand in `role`.
    pub fn operand(&self, role: Role) -> Option<Operand> {
        self.operand_in(self.template.slot(Kind::Operand(role))?)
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
        if self.banks != 0
            && let (Value::Register(register), Some(bank)) = (&mut value, slot.bank)
            && register.file == RegisterFile::Vgpr
        {
            register.index += u16::from(self.banks >> (2 * bank) & 3) << 8;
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

    /// What an operand's bits name, if anything.
    #[inline(always)]
    pub(crate) fn value_in(&self, slot: &Slot, dwords: u8) -> Option<Value> {
        let mut code = slot.read(&self.words);
        let mut is_high = None;
        match slot.codec {
            Codec::Plain | Codec::Signed | Codec::Dpp8Fi => {}
            Codec::Half => is_high = Some(slot.half.get(&self.words)),
            Codec::Low128 if code >= code::FIRST_VGPR => {
                is_high = Some(code & 0x80 != 0);
                code &= !0x80;
            }
            Codec::Low128 => {}
            Codec::SdwaMask => code = if code & 0x80 == 0 { code::VCC } else { code & 0x7f },
            Codec::DualResult => code |= u32::from(!DUAL_X_PARITY.get(&self.words)),
        }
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
