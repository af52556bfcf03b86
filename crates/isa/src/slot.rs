//! Slots: the places in an encoding that hold an operand or a field.

use crate::{Access, Field, OperandType, Role};

/// An instruction's dwords. There is room for any position that a byte can name.
pub(crate) type Words = [u32; 8];

#[inline]
pub(crate) fn first_two(words: &[u32]) -> u64 {
    u64::from(words[0]) | u64::from(words[1]) << 32
}

/// What a slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A register or a constant.
    Operand(Role),
    /// An immediate or a modifier.
    Field(Field),
    /// Nothing: the operand that other forms have here is `off`.
    Absent,
}

/// How a slot is written in assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// A register or a constant.
    Operand,
    /// VCC where the encoding has no choice. It may be left out.
    Implied,
    /// The word `off`.
    Off,
    /// One of the addresses in an image instruction's brackets.
    ListedAddress,
    /// A VGPR, or `off` if the export does not enable it.
    ExportSource,
    /// A number that is a literal whatever its value.
    Constant,
    /// Likewise, but printed as if it were inline where it could be.
    RawConstant,
    /// A number, in decimal if small.
    Immediate,
    /// A number in hexadecimal.
    Hex,
    /// A label, or a distance in dwords.
    Branch,
    /// `vmcnt(0) lgkmcnt(1)`
    Waitcnt,
    /// `depctr_va_vdst(0)`
    Depctr,
    /// `instid0(VALU_DEP_1) | instskip(NEXT)`
    DelayAlu,
    /// `hwreg(HW_REG_MODE, 0, 4)`
    Hwreg,
    /// `sendmsg(MSG_INTERRUPT)`
    Sendmsg,
    /// `gpr_idx(SRC0,DST)`
    GprIdx,
    /// `UC_VERSION_GFX11|UC_VERSION_W32_BIT`
    Version,
    /// A number that is left out if zero.
    Endpgm,
    /// `p10`, `p20` or `p0`.
    InterpSlot,
    /// `attr3.x`, which includes [`Field::AttrChan`].
    Attribute,
    /// `mrt0`, with no comma after it.
    ExportTarget,
    /// A name, or `name:value`, after the operands. It may be left out.
    Modifier,
    /// A modifier that selects this form, and so must be written.
    Required,
    /// `name:[0,1]` with a bit for each of so many sources.
    Bits(u8),
    /// Likewise, followed by bit 3, for the result.
    BitsAndResult(u8),
    /// `offset:swizzle(SWAP,1)`
    Swizzle,
    /// Not written: another slot implies it.
    Hidden,
}

impl Syntax {
    /// Whether it is found by its place among the operands rather than by a name.
    pub fn is_positional(self) -> bool {
        use Syntax::*;
        !matches!(self, Modifier | Required | Bits(_) | BitsAndResult(_) | Swizzle | Hidden)
    }
}

bitflags::bitflags! {
    /// What an operand may be.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Takes: u16 {
        /// VGPRs.
        const VGPR = 1;
        /// AGPRs.
        const AGPR = 1 << 1;
        /// SGPRs, and those that behave like them: TTMPs, VCC, FLAT_SCRATCH and XNACK_MASK.
        const SGPR = 1 << 2;
        /// M0.
        const M0 = 1 << 3;
        /// EXEC, or its low half.
        const EXEC_LO = 1 << 4;
        /// The high half of EXEC.
        const EXEC_HI = 1 << 5;
        /// The null register.
        const NULL = 1 << 6;
        /// SCC, the apertures and the like.
        const READ_ONLY = 1 << 7;
        /// Any scalar register.
        const SCALAR = 0b1111_1100;
        /// `lds_direct`.
        const LDS_DIRECT = 1 << 8;
        /// Inline constants.
        const INLINE = 1 << 9;
        /// A literal.
        const LITERAL = 1 << 10;
        /// VGPR tuples may start anywhere, even where the target aligns others.
        const UNALIGNED = 1 << 11;
        /// The encoding does not say how many registers there are (gfx9 image addresses).
        const ANY_WIDTH = 1 << 12;
    }
}

/// How many dwords an operand has. None means that it is absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Width {
    Dwords(u8),
    /// One bit for each lane.
    Mask,
    /// Depends on the matrix's number format.
    MatrixA,
    MatrixB,
    /// Depends on the channels, `d16` and `tfe`.
    ImageData,
    /// What an image atomic returns, if anything.
    ImageResult,
    /// This dword of the image address, if the address is that long.
    ImageAddress(u8),
    /// The rest of the image address.
    ImageAddressesFrom(u8),
    /// This source of an export, if enabled.
    Export(u8),
}

/// What a slot's bits mean, beyond a plain number or operand code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    Plain,
    /// Two's complement.
    Signed,
    /// A VGPR is 16 bits wide, and [`Slot::half`] says which half.
    Half,
    /// A VGPR is 16 bits wide and below 128, and bit 7 of its number says which half.
    Low128,
    /// VCC if bit 7 is clear, else the register in the other bits.
    SdwaMask,
    /// VOPD's Y result has the opposite parity of X's.
    DualResult,
    /// The bit below holds the complement.
    Dpp8Fi,
}

/// Adjacent bits within a dword: their position, their number and their place in the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run(pub u8, pub u8, pub u8);

/// The position of one bit. No optional bit is ever the first, so zero stands for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bit(pub u8);

impl Bit {
    pub fn exists(self) -> bool {
        self.0 != 0
    }

    #[inline]
    pub fn get(self, words: &Words) -> bool {
        self.exists() & (words[usize::from(self.0 / 32)] >> (self.0 % 32) & 1 != 0)
    }

    /// Fails if the bit is to be set but does not exist.
    #[inline]
    pub fn set(self, words: &mut Words, value: bool) -> bool {
        if self.exists() {
            Run(self.0, 1, 0).write(words, value.into());
        }
        self.exists() || !value
    }
}

impl Run {
    #[inline]
    fn ones(self) -> u32 {
        (1 << self.1) - 1
    }

    #[inline]
    fn read(self, words: &Words) -> u32 {
        (words[usize::from(self.0 / 32)] >> (self.0 % 32) & self.ones()) << self.2
    }

    #[inline]
    pub fn write(self, words: &mut Words, value: u32) {
        let word = &mut words[usize::from(self.0 / 32)];
        let position = self.0 % 32;
        *word = *word & !(self.ones() << position) | (value >> self.2 & self.ones()) << position;
    }
}

/// A place in an encoding that holds an operand or a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// What it holds.
    pub kind: Kind,
    /// How it is written.
    pub syntax: Syntax,
    /// An operand's type.
    pub ty: OperandType,
    /// What an operand may be.
    pub takes: Takes,
    pub(crate) access: Access,
    pub(crate) width: Width,
    pub(crate) codec: Codec,
    pub(crate) bits: [Run; 3],
    /// Flips bits of the value, which supplies those that the encoding implies.
    pub(crate) xor: u16,
    pub(crate) neg: Bit,
    pub(crate) abs: Bit,
    pub(crate) sext: Bit,
    pub(crate) half: Bit,
    /// Which pair of bits of `s_set_vgpr_msb` extends a VGPR's number.
    pub(crate) bank: Option<u8>,
}

impl Slot {
    pub(crate) const DEFAULT: Self = Self {
        kind: Kind::Absent,
        syntax: Syntax::Hidden,
        ty: OperandType::B32,
        takes: Takes::empty(),
        access: Access::Read,
        width: Width::Dwords(1),
        codec: Codec::Plain,
        bits: [Run(0, 0, 0); 3],
        xor: 0,
        neg: Bit(0),
        abs: Bit(0),
        sext: Bit(0),
        half: Bit(0),
        bank: None,
    };

    /// Whether the encoding can negate the operand.
    pub fn has_neg(&self) -> bool {
        self.neg.exists()
    }

    /// Whether a VGPR here is half a register.
    pub fn has_halves(&self) -> bool {
        matches!(self.codec, Codec::Half | Codec::Low128)
    }

    /// Whether a field may be negative.
    pub fn is_signed(&self) -> bool {
        self.codec == Codec::Signed
    }

    /// The bits of a field's value that the encoding has.
    pub fn value_mask(&self) -> u32 {
        self.bits.iter().fold(0, |mask, run| mask | run.ones() << run.2)
    }

    /// How many bits a field's value has.
    pub fn bit_count(&self) -> u32 {
        self.bits.iter().map(|run| u32::from(run.1 + run.2)).max().unwrap_or(0)
    }

    #[inline(always)]
    pub(crate) fn read(&self, words: &Words) -> u32 {
        let [first, second, third] = self.bits;
        let rest = if third.1 == 0 { 0 } else { third.read(words) };
        (first.read(words) | second.read(words) | rest) ^ u32::from(self.xor)
    }

    /// Fails if the slot cannot hold `value`.
    #[inline]
    pub(crate) fn write(&self, words: &mut Words, value: u32) -> bool {
        let mut rest = value ^ u32::from(self.xor);
        for run in self.bits.iter().take_while(|run| run.1 != 0) {
            run.write(words, rest);
            rest &= !(run.ones() << run.2);
        }
        rest == 0
    }

    #[inline]
    pub(crate) fn read_field(&self, words: &Words) -> i32 {
        let value = self.read(words) as i32;
        let spare = if self.is_signed() { 32 - self.bit_count() } else { 0 };
        value << spare >> spare
    }
}
