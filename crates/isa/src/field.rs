//! The numbers in an instruction that are not operands: immediates, offsets and modifiers.

/// A named number in an encoding. Read it with [`Instruction::field`](crate::Instruction::field).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// The immediate of SOPK and SOPP instructions, zero-extended: a constant, a branch distance in
    /// dwords, wait counts, a hardware register or a message. Also the immediates that
    /// `s_set_gpr_idx_on`, `s_sendmsg_rtn_*` and `s_atc_probe` keep in an operand's place.
    Simm16,
    /// The byte offset of a memory instruction, sign-extended where it is signed; the pattern of
    /// `ds_swizzle_b32`.
    Offset,
    /// The first offset of a two-address DS instruction, in elements.
    Offset0,
    /// The second offset of a two-address DS instruction, in elements.
    Offset1,
    /// A DS instruction goes to the global data share.
    Gds,
    /// The buffer address holds an offset (after the index, if both).
    Offen,
    /// The buffer address holds an index.
    Idxen,
    /// A buffer load writes LDS instead of registers.
    Lds,
    /// One more destination register receives the fault status.
    Tfe,
    /// The data format of a typed buffer instruction.
    Format,
    /// Cache policy `glc`, which CDNA 3 calls `sc0`.
    Glc,
    /// Cache policy `slc`, which CDNA 3 calls `nt`.
    Slc,
    /// Cache policy `dlc`.
    Dlc,
    /// Cache policy `scc`, which CDNA 3 calls `sc1`.
    Scc,
    /// The temporal hint of gfx12.
    Th,
    /// The coherence scope of gfx12: 0 CU, 1 shader engine, 2 device, 3 system.
    Scope,
    /// The data is non-volatile (gfx1250).
    Nv,
    /// The register offset counts elements instead of bytes (gfx1250).
    ScaleOffset,
    /// Saturate the result.
    Clamp,
    /// Scale the result: 0 not at all, 1 by 2, 2 by 4, 3 by 0.5.
    Omod,
    /// Bits 0 to 2 select the high half of each source, and bit 3 that of the destination.
    OpSel,
    /// For each source of a packed instruction, the half that feeds the high result.
    OpSelHi,
    /// For each source of a packed instruction, whether the low result negates it.
    NegLo,
    /// For each source of a packed instruction, whether the high result negates it.
    NegHi,
    /// The byte that an 8-bit float conversion reads or writes.
    ByteSel,
    /// Which scales a scaled conversion uses.
    ScaleSel,
    /// The truth table of `v_bitop3_*`.
    Bitop3,
    /// The DPP16 lane pattern. Present exactly in DPP16 forms.
    DppCtrl,
    /// The rows that DPP16 writes.
    RowMask,
    /// The banks that DPP16 writes.
    BankMask,
    /// Invalid source lanes read as zero instead of disabling the write.
    BoundCtrl,
    /// Inactive source lanes are read too.
    Fi,
    /// Eight 3-bit lane numbers. Present exactly in DPP8 forms.
    Dpp8,
    /// The part of the destination that SDWA writes: bytes 0 to 3, words 4 and 5, or all, 6.
    DstSel,
    /// What SDWA does with the rest: 0 clears, 1 sign-extends, 2 preserves.
    DstUnused,
    /// The part of the first source that SDWA reads. Present exactly in SDWA forms.
    Src0Sel,
    /// The part of the second source that SDWA reads.
    Src1Sel,
    /// MFMA: the size of A's broadcast, or A's format.
    Cbsz,
    /// MFMA: the block of A that is broadcast.
    Abid,
    /// MFMA: B's lane pattern, B's format, or on CDNA 3 which doubles are negated.
    Blgp,
    /// SWMMAC: the part of the index register to use.
    IndexKey,
    /// WMMA: A's format.
    MatrixAFormat,
    /// WMMA: B's format.
    MatrixBFormat,
    /// WMMA: the lanes that hold A's scales.
    MatrixAScale,
    /// WMMA: the lanes that hold B's scales.
    MatrixBScale,
    /// WMMA: the format of A's scales.
    MatrixAScaleFormat,
    /// WMMA: the format of B's scales.
    MatrixBScaleFormat,
    /// WMMA: a hint that A is used again.
    MatrixAReuse,
    /// WMMA: a hint that B is used again.
    MatrixBReuse,
    /// The channels of an image access.
    Dmask,
    /// An image's dimensionality.
    Dim,
    /// Image coordinates are not normalised.
    Unorm,
    /// The image is an array (gfx9).
    Da,
    /// The image descriptor has 128 bits.
    R128,
    /// Image addresses have 16 bits.
    A16,
    /// Image data has 16 bits.
    D16,
    /// Report level-of-detail warnings.
    Lwe,
    /// Where an export goes.
    ExportTarget,
    /// Which of an export's sources are enabled.
    ExportEnable,
    /// The last export of its kind.
    Done,
    /// Export sources hold two 16-bit values each.
    Compr,
    /// EXEC is the exported valid mask.
    Vm,
    /// The export is for the row in M0.
    RowEn,
    /// The attribute to interpolate.
    Attr,
    /// The attribute's channel.
    AttrChan,
    /// The parameter that `v_interp_mov_f32` reads.
    InterpSlot,
    /// Interpolate the attribute's high half.
    High,
    /// Wait until this few exports are outstanding.
    WaitExp,
    /// Wait until this few vector results are outstanding.
    WaitVdst,
    /// Whether to go on while memory instructions still read their sources.
    WaitVsrc,
}

/// The families of encodings. DPP and SDWA forms belong to the family that they extend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// Scalar, one source.
    Sop1,
    /// Scalar, two sources.
    Sop2,
    /// Scalar compare.
    Sopc,
    /// Scalar with a 16-bit immediate.
    Sopk,
    /// Program control.
    Sopp,
    /// Scalar memory.
    Smem,
    /// Vector, one source.
    Vop1,
    /// Vector, two sources.
    Vop2,
    /// Vector compare.
    Vopc,
    /// Vector, with modifiers and up to three sources.
    Vop3,
    /// Packed, mixed-precision, dot-product and matrix instructions.
    Vop3p,
    /// Two vector operations issued together.
    Vopd,
    /// Parameter interpolation.
    Interp,
    /// Parameter and direct loads from LDS.
    LdsDirect,
    /// Local data share.
    Ds,
    /// Untyped buffer.
    Mubuf,
    /// Typed buffer.
    Mtbuf,
    /// Memory through a generic address.
    Flat,
    /// Global memory.
    Global,
    /// Scratch memory.
    Scratch,
    /// Images, and tensor transfers.
    Image,
    /// Export.
    Export,
}

impl Field {
    /// The value with which SDWA selects all of a register.
    pub const WHOLE_DWORD: i32 = 6;
}
