//! Turns one instruction record into a table row and its form.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use crate::layout::Layout;
use crate::names;
use crate::processor::Processor;
use crate::records::{Record, Records};
use crate::slot::Slot;

/// The bits of `TSFlags` that we read (`SIInstrFormats.td`).
#[derive(Clone, Copy)]
pub enum Flag {
    Sop1 = 2,
    Sop2 = 3,
    Sopc = 4,
    Sopk = 5,
    Sopp = 6,
    Vop3 = 10,
    Vop3p = 12,
    Vintrp = 13,
    Sdwa = 14,
    Dpp = 15,
    Mubuf = 17,
    Mtbuf = 18,
    Smem = 19,
    Mimg = 20,
    Vimage = 21,
    Vsample = 22,
    Export = 23,
    Flat = 24,
    Ds = 25,
    LdsDirect = 28,
    Vinterp = 29,
    Vopd3 = 30,
    OpSel = 42,
    Packed = 49,
    Global = 51,
    Mai = 54,
    Dot = 55,
    Scratch = 56,
    AtomicNoReturn = 57,
    AtomicReturn = 58,
    Wmma = 59,
    Swmmac = 63,
}

/// What rows with the same operands in the same places share.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Form {
    pub encoding: &'static str,
    pub dwords: u8,
    pub variant: &'static str,
    pub mask: u128,
    pub traits: BTreeSet<&'static str>,
    pub reads: BTreeSet<&'static str>,
    pub writes: BTreeSet<&'static str>,
    /// The address dwords of an image instruction that come before its coordinates.
    pub extra_addresses: u8,
    pub slots: Vec<Slot>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub mnemonic: String,
    pub operation: String,
    pub form: Form,
    pub bits: u128,
}

/// A record, or one half of a VOPD record, on its way to being a row for one processor.
pub struct Source<'a> {
    pub records: &'a Records,
    pub processor: &'a Processor<'a>,
    pub record: &'a Record,
    /// The assembly string.
    pub syntax: &'a str,
    /// `"X"` or `"Y"` for a half of VOPD, otherwise empty.
    pub half: &'a str,
    pub operation: String,
    /// The types of the result and the sources, where LLVM has a profile.
    pub types: Vec<&'a str>,
    pub layout: Layout,
}

impl<'a> Source<'a> {
    pub fn is(&self, flag: Flag) -> bool {
        self.record["TSFlags"].items()[flag as usize].int() != 0
    }

    pub fn has(&self, feature: &str) -> bool {
        self.processor.has(feature)
    }

    pub fn is_image(&self) -> bool {
        self.encoding() == "Image" && !self.operation.starts_with("tensor")
    }

    pub fn is_buffer(&self) -> bool {
        self.is(Flag::Mubuf) || self.is(Flag::Mtbuf)
    }

    pub fn is_atomic(&self) -> bool {
        self.is(Flag::AtomicReturn) || self.is(Flag::AtomicNoReturn) || self.image_is("Atomic")
    }

    pub fn image_is(&self, property: &str) -> bool {
        self.is_image() && self.records[self.record["BaseOpcode"].text()].is(property)
    }

    /// The name of the record that describes the operand called `name`.
    pub fn operand_class(&self, name: &str) -> Option<&'a str> {
        let lists = [&self.record["OutOperandList"], &self.record["InOperandList"]];
        let mut operands = lists.into_iter().flat_map(|list| list.arguments());
        operands.find(|operand| operand.1 == name).map(|operand| operand.0.text())
    }

    pub fn has_operand(&self, name: &str) -> bool {
        self.operand_class(name).is_some()
    }

    pub fn is_output(&self, name: &str) -> bool {
        self.record["OutOperandList"].arguments().any(|operand| operand.1 == name)
    }

    /// The operands that must be the same register as `name`.
    pub fn tied_to(&self, name: &str) -> impl Iterator<Item = &'a str> {
        let constraints = self.record["Constraints"].text().split(',');
        constraints.filter_map(move |constraint| {
            let (a, b) = constraint.split_once('=')?;
            let [a, b] = [a, b].map(|side| side.trim().trim_start_matches('$'));
            (a == name).then_some(b).or((b == name).then_some(a))
        })
    }

    pub fn encoding(&self) -> &'static str {
        use Flag::*;
        const BY_FLAG: &[(Flag, &str)] = &[
            (Sop1, "Sop1"),
            (Sop2, "Sop2"),
            (Sopc, "Sopc"),
            (Sopk, "Sopk"),
            (Sopp, "Sopp"),
            (Smem, "Smem"),
            (Vintrp, "Interp"),
            (Vinterp, "Interp"),
            (LdsDirect, "LdsDirect"),
            (Vop3p, "Vop3p"),
            (Mai, "Vop3p"),
            (Vop3, "Vop3"),
            (Ds, "Ds"),
            (Mubuf, "Mubuf"),
            (Mtbuf, "Mtbuf"),
            (Global, "Global"),
            (Scratch, "Scratch"),
            (Flat, "Flat"),
            (Mimg, "Image"),
            (Vimage, "Image"),
            (Vsample, "Image"),
            (Export, "Export"),
        ];
        // DPP and SDWA records do not say which encoding they extend.
        let by_bits = match self.layout.bits as u32 >> 25 {
            _ if !self.half.is_empty() => return "Vopd",
            _ if self.operation.starts_with("tensor") => return "Image",
            0x3f => "Vop1",
            0x3e => "Vopc",
            _ => "Vop2",
        };
        BY_FLAG.iter().find(|(flag, _)| self.is(*flag)).map_or(by_bits, |found| found.1)
    }

    /// Whether the 32-bit encoding stands for VCC where the 64-bit one has an operand.
    fn implies_vcc(&self, list: &str) -> bool {
        let applies = match self.encoding() {
            "Vop2" | "Vopc" => !self.has_operand("sdst"),
            "Vopd" => self.operation == "v_cndmask_b32" && !self.is(Flag::Vopd3),
            _ => false,
        };
        applies && self.record[list].texts().any(|register| register == "VCC")
    }

    fn slots(&mut self, syntax: &str) -> Result<Vec<Slot>> {
        let mut slots = Vec::new();
        let spaced = syntax.replace('$', " $");
        let mut words: Vec<_> =
            spaced.split([' ', ',', '[', ']']).filter(|w| !w.is_empty()).collect();
        // The format is written after the offset register, whatever the string says.
        if let Some(format) = words.iter().position(|&word| word == "$format") {
            words.swap(format, format + 1);
        }
        for word in words {
            match word.strip_prefix('$') {
                Some(name) => match self.fields(name) {
                    Some(fields) => slots.extend(fields),
                    None => slots.push(self.operand(name).with_context(|| format!("${name}"))?),
                },
                None => slots.extend(self.keyword(word)?),
            }
        }
        let vcc = |role| {
            let syntax = if self.half.is_empty() { "Implied" } else { "Hidden" };
            let slot = Slot::operand(role).with("syntax", syntax).with("xor", 106);
            slot.with("ty", "Mask").with("width", "Mask").with("takes", "SGPR")
        };
        let after = |slots: &[Slot], role| slots.iter().position(|s| s.name == role).map(|i| i + 1);
        if self.implies_vcc("Defs") {
            slots.insert(after(&slots, "Vdst").unwrap_or(0), vcc("Sdst").with("access", "Write"));
        }
        if self.implies_vcc("Uses") {
            slots.insert(after(&slots, "Src1").context("no src1")?, vcc("Src2"));
        }
        slots.extend(self.hidden_operands(&slots));
        slots.extend(self.hidden_fields(&slots));
        Ok(slots)
    }

    /// The registers in the record's `Uses` or `Defs` that no operand stands for.
    fn implicit(&self, list: &str) -> BTreeSet<&'static str> {
        const NAMES: [(&str, &str); 6] = [
            ("EXEC", "EXEC"),
            ("VCC", "VCC"),
            ("SCC", "SCC"),
            ("M0", "M0"),
            ("MODE", "MODE"),
            ("FLAT_SCR", "FLAT_SCRATCH"),
        ];
        let listed = |name| self.record[list].texts().any(|register| register == name);
        let mut set: BTreeSet<_> = NAMES.iter().filter(|n| listed(n.0)).map(|n| n.1).collect();
        if self.implies_vcc(list) || !self.half.is_empty() {
            set.remove("VCC");
        }
        // LLVM lists the LDS limit that gfx8 kept in M0. Now only these take an address from it.
        let ds_uses_m0 = ["addtid", "append", "consume", "gws", "ordered"];
        if self.is(Flag::Ds) && !ds_uses_m0.iter().any(|part| self.operation.contains(part)) {
            set.remove("M0");
        }
        if self.is(Flag::Global) {
            set.remove("FLAT_SCRATCH");
        }
        set
    }

    fn traits(&self, spells_suffix: bool, after_mnemonic: &str) -> BTreeSet<&'static str> {
        let [wave32, wave64] = self.processor.admits(self.records, self.record);
        let has_both = self.has("GFX10Insts") && !self.has("GFX1250Insts");
        // With no space after the mnemonic, the printer of the first operand supplies a suffix.
        let is_plain = !self.is(Flag::Dpp) && !self.is(Flag::Sdwa);
        let is_single = is_plain && self.record.is("IsSingle") || !self.operation.starts_with("v_");
        let gets_suffix = after_mnemonic.starts_with('$') && !is_single && self.half.is_empty();
        let stores = self.record.is("mayStore")
            && (!self.record.is("mayLoad") || self.operation.contains("store"));
        let is_memory = self.has_operand("cpol") || self.is(Flag::Ds);
        // A store has no status to return.
        let is_unparsable = self.record["AsmVariantName"].text() == "NonParsable"
            || stores && after_mnemonic.ends_with(" tfe");
        let traits = [
            ("SHOWS_SUFFIX", spells_suffix || gets_suffix),
            ("WAVE32_ONLY", has_both && !wave64),
            ("WAVE64_ONLY", has_both && !wave32),
            ("DECODE_ONLY", is_unparsable),
            ("ASSEMBLE_ONLY", self.record.is("isAsmParserOnly")),
            ("DUAL_X", self.half == "X"),
            ("DUAL_Y", self.half == "Y"),
            ("ATOMIC", self.is_atomic()),
            ("STORE", is_memory && stores && !self.is_atomic()),
            ("DOT", self.is(Flag::Dot)),
            ("MFMA", self.is(Flag::Mai) && self.operation.contains("mfma")),
            ("GATHER", self.image_is("Gather4")),
            ("MSAA", self.image_is("MSAA")),
            ("COORDINATES", self.image_is("Coordinates")),
            ("GRADIENTS", self.image_is("Gradients")),
            ("G16", self.image_is("G16")),
            ("LOD", self.image_is("LodOrClampOrMip")),
        ];
        traits.into_iter().filter(|entry| entry.1).map(|entry| entry.0).collect()
    }

    /// Sets the bits that LLVM's encoder adds to those of the record.
    fn add_default_bits(&mut self) {
        const OP_SEL_HI: [(&str, u8); 3] = [("src0", 59), ("src1", 60), ("src2", 14)];
        let uses_them = ["matrix_b_fmt", "matrix_b_scale", "matrix_b_reuse"];
        let is_packed_encoding = self.is(Flag::Vop3p) && self.half.is_empty()
            || self.operation.starts_with("v_accvgpr") && self.is(Flag::Vop3);
        if is_packed_encoding && !uses_them.iter().any(|name| self.has_operand(name)) {
            for (source, position) in OP_SEL_HI {
                if !(self.has_operand("op_sel_hi") && self.has_operand(source)) {
                    self.layout.bits |= 1 << position;
                }
            }
        }
        if self.operation.starts_with("v_cmpx") && self.is(Flag::Vop3) && !self.has_operand("sdst")
        {
            const EXEC_LO: u128 = 126;
            self.layout.bits |= EXEC_LO;
        }
    }

    /// LLVM requires zeros in place of an operand that the operation lacks; the hardware does not.
    fn ignore_unused_operands(&mut self) {
        let places: &[_] = match self.encoding() {
            "Ds" => &[(32, 32)],
            // The dimensions, the channel mask and the fifth address.
            "Image" if !self.is_image() => &[(0, 3), (22, 4), (56, 8)],
            // This one has no choice of formats, nor of halves.
            "Vop3p"
                if self.operation.ends_with("32x16x128_f4") && self.record["Size"].int() == 8 =>
            {
                &[(14, 1), (41, 18)]
            }
            "Vop3p" if self.operation.ends_with("32x16x128_f4") => &[(78, 1), (41, 18)],
            // LLVM 15 leaves stray `abs` and `neg` bits beside the `op_sel` of these.
            "Vop3" if ["v_permlane16_b32", "v_permlanex16_b32"].contains(&&*self.operation) => {
                &[(8, 3), (41, 18), (61, 3)]
            }
            "Vop3" | "Vop3p" => &[(41, 18)],
            "Vopd" if !self.is(Flag::Vopd3) => &[(9, 8), (41, 8)],
            _ => &[],
        };
        for (position, width) in places {
            self.layout.mask &= !(((1 << width) - 1) << position);
        }
    }

    pub fn into_row(mut self) -> Result<Row> {
        let (mnemonic, spells_suffix, rest) = names::split(self.syntax);
        let mut dwords = self.record["Size"].int() as u8 / 4;
        // A mandatory constant is a literal like any other.
        dwords -= self.layout.variable("imm").len() as u8 / 32;
        if self.is(Flag::Mimg) {
            // The records leave out the addresses that follow the instruction, a byte each.
            let extra = (1..).take_while(|n| self.has_operand(&format!("vaddr{n}"))).count() as u8;
            for bit in 0..extra * 8 {
                self.layout.place(&format!("vaddr{}", bit / 8 + 1), bit % 8, 64 + bit);
            }
            dwords += extra.div_ceil(4);
        }
        self.add_default_bits();
        self.ignore_unused_operands();
        let slots = self.slots(rest)?;
        let form = Form {
            encoding: self.encoding(),
            dwords,
            variant: match self.record["AsmVariantName"].text() {
                "VOP3" => "E64",
                "DPP" => "Dpp",
                "VOP3_DPP" => "E64Dpp",
                "SDWA9" => "Sdwa",
                _ => "E32",
            },
            mask: self.layout.mask,
            traits: self.traits(spells_suffix, rest),
            reads: self.implicit("Uses"),
            writes: self.implicit("Defs"),
            extra_addresses: match self.is_image() {
                true => self.records[self.record["BaseOpcode"].text()]["NumExtraArgs"].int() as u8,
                false => 0,
            },
            slots,
        };
        Ok(Row {
            mnemonic: mnemonic.into(),
            operation: self.operation,
            form,
            bits: self.layout.bits,
        })
    }
}
