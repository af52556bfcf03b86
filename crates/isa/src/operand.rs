//! What an instruction reads and writes: registers and constants.

/// What an operand is for. A role means the same in every encoding of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The vector result. Loads have it, and so do the atomics that return a value.
    Vdst,
    /// A second vector result, as in `v_swap_b32`.
    Vdst1,
    /// The scalar result: of scalar instructions and loads, of `v_readlane_b32` and the like, and
    /// the mask of a compare or a carry, also where the encoding implies VCC. A `v_cmpx` that
    /// writes EXEC alone has none.
    Sdst,
    /// The first source. `s_cmpk_*`, `s_addk_i32` and `s_setreg_b32` have their register here, and
    /// `s_setreg_imm32_b32` its literal.
    Src0,
    /// The second source; the constant of `v_fmamk_f32`.
    Src1,
    /// The third source, also where the encoding implies it: VCC for `v_cndmask_b32` and carries,
    /// the destination for `v_fmac_f32`, the constant for `v_fmaak_f32`, the VGPR for
    /// `v_fmamk_f32`. Each of those multiply-adds is thus `src0 * src1 + src2`.
    Src2,
    /// The fourth source of an export, or the sparsity index of `v_smfmac_*` and `v_swmmac_*`.
    Src3,
    /// The scale of a scaled matrix instruction's A.
    Scale0,
    /// The scale of a scaled matrix instruction's B.
    Scale1,
    /// The vector address, index or offset of a memory instruction, DS included; absent if `off`.
    /// Images may have several.
    Vaddr,
    /// The scalar base of a global or scratch access; absent if `off`.
    Saddr,
    /// The address or buffer descriptor of a scalar memory instruction.
    Sbase,
    /// The scalar offset of a scalar memory or buffer instruction.
    Soffset,
    /// The buffer or image descriptor.
    Srsrc,
    /// The sampler descriptor.
    Ssamp,
    /// What a store or an atomic sends to memory, scalar ones included.
    Data0,
    /// The second datum of a DS instruction.
    Data1,
    /// A group of a tensor descriptor. There are two or four.
    Tensor,
}

/// Whether an operand is read, written or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Only read.
    Read,
    /// Only written.
    Write,
    /// Written, with a result that depends on what it held.
    ReadWrite,
}

/// How an operand's bits are understood, which decides the value of a constant.
///
/// Operands wider than the type, such as matrices, hold several values of it. Destinations and
/// memory operands are plain bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandType {
    /// A 16-bit integer.
    B16,
    /// A half-precision float.
    F16,
    /// A bfloat16.
    Bf16,
    /// A 32-bit integer, or untyped dwords.
    B32,
    /// A single-precision float.
    F32,
    /// A 64-bit integer.
    B64,
    /// A double-precision float.
    F64,
    /// Two 16-bit integers.
    PackedB16,
    /// Two half-precision floats.
    PackedF16,
    /// Two half-precision floats, where an inline constant fills both (`v_pk_fmac_f16` on gfx11
    /// and later).
    SplatF16,
    /// Two bfloat16s.
    PackedBf16,
    /// Two 32-bit integers in a register pair.
    PackedB32,
    /// Two single-precision floats in a register pair.
    PackedF32,
    /// One bit for each lane: one SGPR in wave32 and two in wave64.
    Mask,
}

/// A register that has a name instead of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    /// The vector condition code.
    Vcc,
    /// The mask of active lanes.
    Exec,
    /// The base of the wave's scratch memory.
    FlatScratch,
    /// The mask of lanes whose access is to be replayed.
    XnackMask,
    /// M0.
    M0,
    /// Reads as zero and discards writes, at any width.
    Null,
    /// The scalar condition code.
    Scc,
    /// Whether VCC is zero.
    Vccz,
    /// Whether EXEC is zero.
    Execz,
    /// The start of the LDS aperture.
    SharedBase,
    /// The end of the LDS aperture.
    SharedLimit,
    /// The start of the scratch aperture.
    PrivateBase,
    /// The end of the scratch aperture.
    PrivateLimit,
    /// The base of globally addressable scratch (gfx1250).
    FlatScratchBase,
    /// The id of the last wave to leave primitive-ordered pixel shading.
    PopsExitingWaveId,
    /// The LDS value that M0 addresses.
    LdsDirect,
    /// The MODE register. Only ever implicit.
    Mode,
}

/// A set of registers numbered from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegisterFile {
    /// Scalar registers.
    Sgpr,
    /// Vector registers.
    Vgpr,
    /// Accumulator registers.
    Agpr,
    /// The trap handler's scalar registers.
    Ttmp,
    /// The dwords of a named register: `vcc_hi` is index 1 of [`Special::Vcc`].
    Special(Special),
}

/// One half of a VGPR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Half {
    /// Bits 0 to 15.
    Low,
    /// Bits 16 to 31.
    High,
}

/// A run of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    /// Where they are.
    pub file: RegisterFile,
    /// The first one.
    pub index: u16,
    /// How many there are.
    pub dwords: u8,
    /// The half that a 16-bit VGPR operand names on gfx11 and later. In VOP3 this is the same bit
    /// as the operand's [`Field::OpSel`](crate::Field::OpSel), which also applies to scalars.
    pub half: Option<Half>,
}

impl Register {
    /// Whole registers.
    pub const fn new(file: RegisterFile, index: u16, dwords: u8) -> Self {
        Self { file, index, dwords, half: None }
    }

    /// The first `dwords` of a named register.
    pub const fn special(special: Special, dwords: u8) -> Self {
        Self::new(RegisterFile::Special(special), 0, dwords)
    }
}

/// The floats that need no literal, in the order of their codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InlineFloat {
    /// 0.5
    Half,
    /// -0.5
    MinusHalf,
    /// 1.0
    One,
    /// -1.0
    MinusOne,
    /// 2.0
    Two,
    /// -2.0
    MinusTwo,
    /// 4.0
    Four,
    /// -4.0
    MinusFour,
    /// 1 / (2 pi)
    InverseTwoPi,
}

impl InlineFloat {
    /// All of them, in the order of their codes.
    pub const ALL: [Self; 9] = [
        Self::Half,
        Self::MinusHalf,
        Self::One,
        Self::MinusOne,
        Self::Two,
        Self::MinusTwo,
        Self::Four,
        Self::MinusFour,
        Self::InverseTwoPi,
    ];

    /// The bits that an operand of type `ty` receives.
    ///
    /// 16-bit integer operands get the single-precision pattern, and packed operands get one
    /// element, in their low half.
    pub fn bits(self, ty: OperandType) -> u64 {
        use OperandType::*;
        const MAGNITUDES: [(u16, u32, u64); 5] = [
            (0x3800, 0x3f00_0000, 0x3fe0 << 48),
            (0x3c00, 0x3f80_0000, 0x3ff0 << 48),
            (0x4000, 0x4000_0000, 0x4000 << 48),
            (0x4400, 0x4080_0000, 0x4010 << 48),
            (0x3118, 0x3e22_f983, 0x3fc4_5f30_6dc9_c882),
        ];
        let (half, single, double) = MAGNITUDES[self as usize / 2];
        let sign = self as u64 & 1;
        let half = u64::from(half) | sign << 15;
        let single = u64::from(single) | sign << 31;
        match ty {
            F16 | PackedF16 => half,
            SplatF16 => half | half << 16,
            Bf16 | PackedBf16 => single >> 16,
            B16 | B32 | F32 | PackedB16 | PackedB32 | PackedF32 | Mask => single,
            B64 | F64 => double | sign << 63,
        }
    }
}

/// What an operand refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// Registers.
    Register(Register),
    /// An inline constant from -16 to 64.
    Integer(i8),
    /// An inline floating-point constant.
    Float(InlineFloat),
    /// The dword that follows the instruction.
    Literal(u32),
    /// The two dwords that follow the instruction (gfx1250).
    Literal64(u64),
}

/// An operand of a decoded instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// What it is for.
    pub role: Role,
    /// What it refers to.
    pub value: Value,
    /// How its bits are understood.
    pub ty: OperandType,
    /// How many dwords wide it is, also when it is a constant.
    pub dwords: u8,
    /// Whether it is read or written.
    pub access: Access,
    /// Flip the sign, after `abs`. Packed operands use [`Field::NegLo`](crate::Field::NegLo) and
    /// [`Field::NegHi`](crate::Field::NegHi) instead.
    pub neg: bool,
    /// Clear the sign.
    pub abs: bool,
    /// Sign-extend the part that SDWA selects.
    pub sext: bool,
}

impl Operand {
    /// The registers, unless this is a constant.
    pub fn register(&self) -> Option<Register> {
        match self.value {
            Value::Register(register) => Some(register),
            _ => None,
        }
    }

    /// The bits of a constant, before `neg` and `abs`; use as many low bits as the type has.
    ///
    /// Inline integers are sign-extended. A 32-bit literal is the high half of a double, and is
    /// otherwise zero-extended: signed 64-bit operations must extend [`Value::Literal`] themselves.
    pub fn constant_bits(&self) -> Option<u64> {
        Some(match self.value {
            Value::Register(_) => return None,
            Value::Integer(integer) => i64::from(integer) as u64,
            Value::Float(float) => float.bits(self.ty),
            Value::Literal(high) if self.ty == OperandType::F64 => u64::from(high) << 32,
            Value::Literal(bits) => bits.into(),
            Value::Literal64(bits) => bits,
        })
    }
}
