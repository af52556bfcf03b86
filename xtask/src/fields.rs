//! The slots of immediates and modifiers.

use anyhow::{Result, bail};

use crate::form::{Flag, Source};
use crate::layout::Bits;
use crate::slot::Slot;

/// LLVM's operands that are one of our fields and need nothing more, with their defaults.
const PLAIN: &[(&str, &str, u32)] = &[
    ("a16", "A16", 0),
    ("abid", "Abid", 0),
    ("bank_mask", "BankMask", 0xf),
    ("bitop3", "Bitop3", 0),
    ("bound_ctrl", "BoundCtrl", 0),
    ("byte_sel", "ByteSel", 0),
    ("cbsz", "Cbsz", 0),
    ("clamp", "Clamp", 0),
    ("compr", "Compr", 0),
    ("d16", "D16", 0),
    ("da", "Da", 0),
    ("dmask", "Dmask", 0),
    ("dst_sel", "DstSel", 6),
    ("dst_unused", "DstUnused", 2),
    ("high", "High", 0),
    ("index_key_8bit", "IndexKey", 0),
    ("index_key_16bit", "IndexKey", 0),
    ("index_key_32bit", "IndexKey", 0),
    ("lwe", "Lwe", 0),
    ("matrix_a_fmt", "MatrixAFormat", 0),
    ("matrix_a_reuse", "MatrixAReuse", 0),
    ("matrix_a_scale", "MatrixAScale", 0),
    ("matrix_a_scale_fmt", "MatrixAScaleFormat", 0),
    ("matrix_b_fmt", "MatrixBFormat", 0),
    ("matrix_b_reuse", "MatrixBReuse", 0),
    ("matrix_b_scale", "MatrixBScale", 0),
    ("matrix_b_scale_fmt", "MatrixBScaleFormat", 0),
    ("offset0", "Offset0", 0),
    ("offset1", "Offset1", 0),
    ("omod", "Omod", 0),
    ("row_mask", "RowMask", 0xf),
    ("scale_sel", "ScaleSel", 0),
    ("src0_sel", "Src0Sel", 6),
    ("src1_sel", "Src1Sel", 6),
    ("tfe", "Tfe", 0),
    ("unorm", "Unorm", 0),
    ("vm", "Vm", 0),
    ("waitexp", "WaitExp", 0),
    ("waitvdst", "WaitVdst", 0),
    ("waitvsrc", "WaitVsrc", 0),
];

/// Classes of operand that are a field with a syntax of its own.
const BY_CLASS: &[(&str, &str, &str)] = &[
    ("DepCtr", "Simm16", "Depctr"),
    ("Dim", "Dim", "Required"),
    ("Endpgm", "Simm16", "Endpgm"),
    ("GPRIdxMode", "Simm16", "GprIdx"),
    ("InterpAttr", "Attr", "Attribute"),
    ("InterpAttrChan", "AttrChan", "Hidden"),
    ("InterpSlot", "InterpSlot", "InterpSlot"),
    ("SDelayALU", "Simm16", "DelayAlu"),
    ("SOPPBrTarget", "Simm16", "Branch"),
    ("SWaitCnt", "Simm16", "Waitcnt"),
    ("SendMsg", "Simm16", "Sendmsg"),
    ("Swizzle", "Offset", "Swizzle"),
    ("VersionImm", "Simm16", "Version"),
    ("dpp8", "Dpp8", "Required"),
    ("dpp_ctrl", "DppCtrl", "Required"),
    ("exp_tgt", "ExportTarget", "ExportTarget"),
    ("hwreg", "Simm16", "Hwreg"),
    ("i16imm", "Simm16", "Immediate"),
    ("i32imm", "Simm16", "Immediate"),
    ("i8imm", "Simm16", "Immediate"),
    ("s16imm", "Simm16", "Hex"),
    ("u16imm", "Simm16", "Hex"),
];

/// A flag that the opcode bits of the row set.
fn fixed_flag(field: &'static str) -> Slot {
    Slot::field(field).with("syntax", "Required").with("xor", 1)
}

impl Source<'_> {
    /// The slot of a word that the assembly string spells out.
    pub fn keyword(&self, word: &str) -> Result<Option<Slot>> {
        Ok(Some(match word {
            "vcc" | "vcc_lo" => return Ok(None),
            "off" => Slot::off(),
            "m0" => Slot::operand("Src0").with("takes", "M0").with("xor", 125),
            "offen" => fixed_flag("Offen"),
            "idxen" => fixed_flag("Idxen"),
            "lds" => fixed_flag("Lds"),
            "gds" => fixed_flag("Gds"),
            "tfe" => fixed_flag("Tfe"),
            "done" => fixed_flag("Done"),
            "row_en" => fixed_flag("RowEn"),
            _ => bail!("unknown word {word:?}"),
        }))
    }

    /// The slots of the operand `name`, unless it is a register or a constant.
    pub fn fields(&mut self, name: &str) -> Option<Vec<Slot>> {
        let class = self.operand_class(name)?;
        let bits = self.layout.variable(name);
        let field = |field| Slot::field(field).at(&bits);
        let slot = match (name, class) {
            ("cpol", _) => return Some(self.cache_policy()),
            ("imm", _) => return None,
            (_, "op_sel0") => self.per_source("OpSel", 2),
            (_, "op_sel_hi0") => self.per_source("OpSelHi", 3),
            ("neg_lo", _) => self.per_source("NegLo", 0),
            ("neg_hi", _) => self.per_source("NegHi", 1),
            ("a16", _) if bits.is_empty() => self.image_is("A16").then(|| fixed_flag("A16")),
            ("r128", _) if !self.is_image() => None,
            ("r128", _) => Some(field(if self.has("R128A16") { "A16" } else { "R128" })),
            ("gds", _) if !self.has("GDS") => {
                bits.iter().for_each(|bit| self.layout.fix(bit.1, false));
                None
            }
            ("gds", _) => Some(field("Gds")),
            ("blgp", _) if self.has("GFX940Insts") && self.operation.starts_with("v_mfma_f64") => {
                Some(field("Blgp").with("syntax", "Bits(3)"))
            }
            ("blgp", _) => Some(field("Blgp")),
            ("format", _) => {
                self.layout.set_default(&bits, 1);
                Some(field("Format"))
            }
            ("fi", "Dpp8FI") => Some(self.dpp8_marker(&bits)),
            ("fi", _) => Some(field("Fi")),
            (_, "SMEMOffset") => {
                Some(field("Offset").with("syntax", "Hex").with("codec", "Signed"))
            }
            (_, "SMEMOffsetMod") => {
                Some(field("Offset").with("syntax", "Required").with("codec", "Signed"))
            }
            (_, "OptSMEMOffsetMod") => Some(field("Offset").with("codec", "Signed")),
            (_, "Offset" | "flat_offset") => {
                let is_signed = self.is(Flag::Global)
                    || self.is(Flag::Scratch)
                    || self.has("GFX12") && !self.is(Flag::Ds);
                Some(field("Offset").with_some("codec", is_signed.then_some("Signed")))
            }
            _ => match PLAIN.iter().find(|plain| plain.0 == name) {
                Some(&(_, name, default)) => {
                    self.layout.set_default(&bits, default);
                    (!bits.is_empty()).then(|| field(name))
                }
                None => {
                    let &(_, name, syntax) = BY_CLASS.iter().find(|entry| entry.0 == class)?;
                    Some(field(name).with("syntax", syntax))
                }
            },
        };
        Some(slot.into_iter().collect())
    }

    pub fn hidden_fields(&self, slots: &[Slot]) -> Option<Slot> {
        // A scalar source has a half too, although no syntax shows it.
        if slots.iter().any(|slot| !slot.get("half").is_empty())
            && slots.iter().all(|slot| slot.name != "OpSel")
        {
            let mut bits = self.source_bits(2, 3);
            bits.extend(self.layout.position("src0_modifiers", 3).map(|position| (3, position)));
            return Some(Slot::field("OpSel").with("syntax", "Hidden").at(&bits));
        }
        let enable = Slot::field("ExportEnable").with("syntax", "Hidden");
        self.is(Flag::Export).then(|| enable.at(&self.layout.variable("en")))
    }

    /// DPP8 is announced by 0xe9 in place of the first source, or by 0xea if it has `fi`.
    fn dpp8_marker(&mut self, bits: &Bits) -> Slot {
        for &(index, position) in bits.iter().filter(|bit| bit.0 >= 2) {
            self.layout.fix(position, 0xe9 >> index & 1 != 0);
        }
        self.layout.set_default(bits, 0xe9);
        Slot::field("Fi").at(&self.layout.part("fi", 1, 1)).with("codec", "Dpp8Fi")
    }

    fn cache_policy(&self) -> Vec<Slot> {
        let returns = self.is(Flag::AtomicReturn) && self.layout.position("cpol", 0).is_none();
        let scales_offset = if self.is(Flag::Smem) {
            !self.operation.starts_with("s_buffer")
        } else {
            self.is(Flag::Flat)
                && self.has_operand("vaddr")
                && (self.is(Flag::Scratch) || self.has_operand("saddr"))
        };
        let is_gfx1250 = self.has("GFX1250Insts");
        let parts: &[_] = if self.has("GFX12") {
            &[
                ("ScaleOffset", 11, 1, is_gfx1250 && scales_offset),
                ("Th", 0, 3, true),
                ("Scope", 3, 2, true),
                ("Nv", 5, 1, is_gfx1250),
            ]
        } else {
            &[
                ("Glc", 0, 1, true),
                ("Slc", 1, 1, true),
                ("Dlc", 2, 1, self.has("GFX10Insts")),
                ("Scc", 4, 1, self.has("GFX90AInsts")),
            ]
        };
        let slots = parts.iter().filter(|part| part.3).filter_map(|&(field, first, count, _)| {
            let bits = self.layout.part("cpol", first, count);
            match returns && first == 0 {
                true => Some(fixed_flag(field).at(&bits)),
                false => (!bits.is_empty()).then(|| Slot::field(field).at(&bits)),
            }
        });
        slots.collect()
    }

    /// A list such as `op_sel:[0,1]`, which LLVM spreads over bit `bit` of each source's modifiers.
    fn per_source(&mut self, field: &'static str, bit: u8) -> Option<Slot> {
        let selects = field.starts_with("OpSel");
        if selects && self.is(Flag::Dot) && self.has("GFX940Insts") {
            // These have no choice of halves, but keep the usual default.
            let bits = self.source_bits(bit, 3);
            self.layout.set_default(&bits, if field == "OpSelHi" { 7 } else { 0 });
            return None;
        }
        let is_permlane16 =
            ["v_permlane16", "v_permlanex16"].iter().any(|p| self.operation.starts_with(p));
        let sources = if is_permlane16 {
            2
        } else if self.is(Flag::Wmma) || self.is(Flag::Swmmac) || self.has_operand("src2") {
            3
        } else {
            1 + u8::from(self.has_operand("src1"))
        };
        // A scaled instruction's lists are about its two scales, though they show three bits.
        let mut bits = self.source_bits(bit, if self.is(Flag::Mai) { 2 } else { sources });
        let has_result = self.has_operand("vdst") || self.has_operand("sdst");
        if field == "OpSel" && self.is(Flag::OpSel) && has_result && !is_permlane16 {
            bits.extend(self.layout.position("src0_modifiers", 3).map(|position| (3, position)));
            return Some(
                Slot::field(field).at(&bits).with("syntax", format!("BitsAndResult({sources})")),
            );
        }
        let slot = Slot::field(field).at(&bits).with("syntax", format!("Bits({sources})"));
        if field == "OpSelHi" && self.is(Flag::Packed) && !self.has_operand("scale_src0") {
            self.layout.set_default(&bits, 7);
        }
        Some(slot)
    }

    fn source_bits(&self, bit: u8, sources: u8) -> Bits {
        let position = |source| self.layout.position(&format!("src{source}_modifiers"), bit);
        (0..sources).filter_map(|source| Some((source, position(source)?))).collect()
    }
}
