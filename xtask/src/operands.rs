//! The slots of registers and constants.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};

use crate::form::{Flag, Source};
use crate::records::Record;
use crate::slot::Slot;

const VGPR_CODE: u16 = 256;
const AGPR_CODE: u16 = 768;

/// What a register class holds: its width in bits (0 for a lane mask) and its kinds of register.
struct Class {
    bits: u32,
    takes: BTreeSet<&'static str>,
}

const SCALAR: [&str; 6] = ["SGPR", "M0", "EXEC_LO", "EXEC_HI", "NULL", "READ_ONLY"];

fn spell_takes(mut takes: BTreeSet<&'static str>) -> String {
    if SCALAR.iter().all(|kind| takes.contains(kind)) {
        takes.retain(|kind| !SCALAR.contains(kind));
        takes.insert("SCALAR");
    }
    takes.into_iter().collect::<Vec<_>>().join("|")
}

impl Source<'_> {
    /// Reads a class's contents from its name, which LLVM forms systematically.
    fn class(&self, name: &str) -> Result<Class> {
        let mut parts = name.split('_').filter(|&part| part != "LdSt");
        let family = parts.next().unwrap_or_default();
        let bits = parts.next().and_then(|bits| bits.parse().ok()).context("no width")?;
        let mut takes: BTreeSet<_> = match family {
            "VGPR" | "VReg" => ["VGPR"].into(),
            "VRegOrLds" => ["VGPR", "LDS_DIRECT"].into(),
            "AGPR" | "AReg" => ["AGPR"].into(),

            "AV" => ["VGPR", "AGPR"].into(),

            "SReg" if bits > 64 => ["SGPR", "NULL"].into(),
            "SReg" => SCALAR.into(),
            "SRegOrLds" => SCALAR.into_iter().chain(["LDS_DIRECT"]).collect(),
            "VS" => SCALAR.into_iter().chain(["VGPR", "LDS_DIRECT"]).collect(),
            _ => bail!("unknown register class {name}"),
        };
        let excluded = [
            ("M0", name.contains("XM0") || bits == 1),
            ("EXEC_LO", name.contains("XEXEC") && !name.contains("XEXEC_HI")),
            ("EXEC_HI", name.contains("XEXEC")),
            ("NULL", name.contains("XNULL")),
        ];
        takes.retain(|kind| !excluded.contains(&(kind, true)));
        if name.ends_with("Align1") || bits == 96 && self.operation.contains("_tr6_") {
            takes.insert("UNALIGNED");
        }
        Ok(Class { bits: if bits == 1 { 0 } else { bits }, takes })
    }

    /// Our role for LLVM's operand `name`, which has no VOPD suffix.
    fn role(&self, name: &str, is_output: bool, is_scalar: bool) -> Result<&'static str> {
        let constant_is_second = self.operation.contains("mk_");
        Ok(match name {
            "vdst" | "vdata" | "sdst" if is_output && is_scalar => "Sdst",
            "vdst" | "vdata" if is_output => "Vdst",
            "vdst" => "Vdst",
            "sdst" if self.is(Flag::Sopk) => "Src0",
            "sdst" => "Sdst",
            "imm" if self.is(Flag::Sopk) => "Src0",
            "imm" if constant_is_second => "Src1",
            "src1" | "vsrc1" if constant_is_second => "Src2",
            "src2" if self.is(Flag::Swmmac) => "Src3",
            "src0" | "vsrc" => "Src0",
            "src1" | "vsrc1" => "Src1",
            "src2" | "vsrc2" | "imm" => "Src2",
            "src3" | "idx" => "Src3",
            "scale_src0" => "Scale0",
            "scale_src1" => "Scale1",
            "saddr" => "Saddr",
            "sbase" => "Sbase",
            "soffset" => "Soffset",
            "srsrc" | "rsrc" => "Srsrc",
            "ssamp" | "samp" => "Ssamp",
            "vdata" | "sdata" | "data0" => "Data0",
            "data1" => "Data1",
            _ if name.starts_with("vaddr") && is_scalar => "Tensor",
            _ if name.starts_with("vaddr") || name == "addr" => "Vaddr",
            _ => bail!("no role"),
        })
    }

    /// Which two bits of `s_set_vgpr_msb` apply.
    fn bank(&self, role: &str, name: &str) -> Option<u8> {
        Some(match role {
            "Vdst" => 3,
            "Data0" if self.is_buffer() || self.is_image() => 3,
            "Vaddr" => name.trim_start_matches("vaddr").parse().unwrap_or(0),
            "Src0" => 0,
            "Src1" | "Data0" => 1,
            "Src2" | "Src3" | "Data1" => 2,
            _ => return None,
        })
        .filter(|_| !self.is_image() && !self.is(Flag::Export))
    }

    fn operand_type(&self, class: &Record, role: &str) -> Option<&'static str> {
        let own = class["OperandType"].text().rsplit('_').find(|&part| part != "SPLAT");
        let source = role.strip_prefix("Src").and_then(|number| number.parse::<usize>().ok());
        let profile = source.and_then(|source| self.types.get(source + 1)).copied();
        let is_matrix = self.is(Flag::Wmma) || self.is(Flag::Mai);
        let splats = class["OperandType"].text().ends_with("SPLAT") && self.has("GFX11Insts");
        // Registers have no type in LLVM, and some accumulators have a wrong one.
        Some(match (own?, profile.unwrap_or_default()) {
            (_, wide) if is_matrix && wide.ends_with("f32") => "F32",
            (_, wide) if is_matrix && wide.ends_with("i32") => "B32",
            ("V2FP16", _) if splats => "SplatF16",
            ("INT16", _) | ("REGISTER", "i16") => "B16",
            ("KIMM16" | "FP16", _) | ("REGISTER", "f16") => "F16",
            ("BF16", _) | ("REGISTER", "bf16") => "Bf16",
            ("KIMM32" | "FP32", _) | ("REGISTER", "f32") => "F32",
            ("INT64", _) | ("REGISTER", "i64") => "B64",
            ("KIMM64" | "FP64", _) | ("REGISTER", "f64") => "F64",
            ("V2INT16", _) | ("REGISTER", "v2i16") => "PackedB16",
            ("V2FP16", _) | ("REGISTER", "v2f16") => "PackedF16",
            ("V2BF16", _) | ("REGISTER", "v2bf16") => "PackedBf16",
            ("V2INT32", _) => "PackedB32",
            ("V2FP32", _) | ("REGISTER", "v2f32") => "PackedF32",
            ("INT32", _) => "B32",
            _ => return None,
        })
    }

    /// Applies the rules that LLVM's assembler has in code rather than in the operand's class.
    fn restrict(&self, takes: &mut BTreeSet<&'static str>, role: &str, class: &Record) {
        let kind = class["OperandType"].text();
        let is_long = self.is(Flag::Vop3) || self.is(Flag::Vop3p);
        if kind.contains("INLINE_") || kind.contains("_IMM_") {
            takes.extend((!kind.contains("NOINLINE")).then_some("INLINE"));
        }
        // The mixed-precision instructions get their literals through their modifiers' class.
        if (kind.contains("_IMM_") || self.operation.contains("_mix") && role != "Vdst")
            && (!is_long || self.has("VOP3Literal"))
            && !self.is(Flag::Dpp)
        {
            takes.insert("LITERAL");
        }

        let is_reversed = self.operation.contains("rev_") && self.operation != "v_bfrev_b32";
        if role != "Src0" || is_reversed || !self.half.is_empty() || self.is(Flag::Sdwa) {
            takes.remove("LDS_DIRECT");
        }
        let is_memory = self.has_operand("cpol") || self.is(Flag::Ds);
        let only: &[_] = match (self.operation.as_str(), role) {
            (_, "Vdst" | "Data0" | "Data1")
                if is_memory && !self.has("GFX90AInsts") && !self.is(Flag::Smem) =>
            {
                &["VGPR", "UNALIGNED"]
            }
            (_, "Src1") if self.is(Flag::Dpp) && !self.has("DPPSrc1SGPR") => &["VGPR"],
            (_, "Src2") if self.is(Flag::Mai) && self.has("MFMAInlineLiteralBug") => &["AGPR"],
            ("v_accvgpr_write_b32", "Src0") if !self.has("GFX90AInsts") => &["VGPR", "INLINE"],
            (name, "Src0") if name.starts_with("v_movrels") => &["VGPR", "LDS_DIRECT"],
            (name, "Src0") if name.starts_with("s_waitcnt_") && self.has("GFX11") => &["NULL"],
            _ => return,
        };
        takes.retain(|kind| only.contains(kind));
    }

    /// How wide an operand is, where that depends on the instruction's fields.
    fn variable_width(&self, role: &str, name: &str) -> Option<String> {
        let has_formats = self.operation.ends_with("f8f6f4");
        let is_sized_by_fields = self.is_image() && !self.image_is("BVH");
        Some(match role {
            "Src0" if has_formats => "MatrixA".into(),
            "Src1" if has_formats => "MatrixB".into(),
            "Vdst" | "Data0" if is_sized_by_fields => "ImageData".into(),
            "Vaddr" if is_sized_by_fields && self.has("GFX10Insts") => {
                let index: u8 = name.trim_start_matches("vaddr").parse().ok()?;
                match self.has_operand(&format!("vaddr{}", index + 1)) {
                    true => format!("ImageAddress({index})"),
                    false => format!("ImageAddressesFrom({index})"),
                }
            }
            _ if self.is(Flag::Export) => format!("Export({})", role.strip_prefix("Src")?),
            _ => return None,
        })
    }

    /// The slot for the operand that the assembly string calls `spelled`.
    pub fn operand(&self, spelled: &str) -> Result<Slot> {
        let name = spelled.trim_end_matches("_modifiers");
        let class_name = self.operand_class(name).context("no such operand")?;
        let record = &self.records[class_name];
        let plain_name = name.trim_end_matches(['X', 'Y']);
        if plain_name == "imm" {
            return self.constant(record);
        }
        let register_class = match record["RegClass"].text() {
            "" if class_name == "SplitBarrier" => {
                return Ok(Slot::operand("Src0")
                    .at(&self.layout.variable(name))
                    .with("takes", "INLINE"));
            }
            "" => class_name,
            class => class,
        };
        let Class { bits: width, mut takes } = self.class(register_class)?;
        let is_scalar = register_class.starts_with("SReg");
        let is_atomic_data = self.is_atomic() && self.tied_to(name).next().is_some();
        let is_output = self.is_output(name) && !is_atomic_data;
        let role = match is_atomic_data {
            true => "Data0",
            false => self.role(plain_name, is_output, is_scalar)?,
        };
        self.restrict(&mut takes, role, record);
        if is_output || (width == 64 || self.is(Flag::Sop1)) && !takes.contains("INLINE") {
            takes.remove("READ_ONLY");
        }
        let lacks_wide_dpp =
            self.is(Flag::Dpp) && role == "Src0" && width == 64 && !self.has("DPALU_DPP");
        if lacks_wide_dpp || takes.is_subset(&["UNALIGNED"].into()) {
            return Ok(Slot::impossible());
        }
        if role == "Vaddr" && self.is_image() && !self.has("GFX10Insts") {
            takes.insert("ANY_WIDTH");
        }

        let bits = self.layout.variable(name);
        let has_bit = |index| bits.iter().any(|bit| bit.0 == index);
        let is_sdwa_source = self.is(Flag::Sdwa) && role.starts_with("Src") && has_bit(8);
        let xor = match (takes.contains("VGPR"), takes.contains("AGPR")) {
            _ if is_sdwa_source => VGPR_CODE,
            (false, true) if has_bit(8) => AGPR_CODE - VGPR_CODE,
            (false, true) if !has_bit(9) => AGPR_CODE,
            (true, _) | (_, true) if !has_bit(8) => VGPR_CODE,
            _ => 0,
        };
        let codec = match width {
            _ if class_name == "SDWAVopcDst" => Some("SdwaMask"),
            _ if class_name == "VOPDDstYOperand" => Some("DualResult"),
            _ if register_class.ends_with("Lo128") => Some("Low128"),
            16 => Some("Half"),
            _ => None,
        };
        let mut slot = Slot::operand(role)
            .at(&bits)
            .with("takes", spell_takes(takes))
            .with_some("xor", (xor != 0).then_some(xor))
            .with_some("codec", codec)
            .with_some("bank", self.bank(role, name).filter(|_| !is_scalar))
            .with_some("access", self.access(name, role));
        slot = match (width, self.operand_type(record, role)) {
            (0, _) => slot.with("ty", "Mask").with("width", "Mask"),
            (_, Some(ty)) => slot.with("ty", ty),
            (16, None) => slot.with("ty", "B16"),
            (64, None) => slot.with("ty", "B64"),
            _ => slot,
        };
        if width > 32 {
            slot = slot.with("width", format!("Dwords({})", width / 32));
        }
        if self.is(Flag::Export) {
            slot = slot.with("syntax", "ExportSource");
        } else if role == "Vaddr" && self.is_image() && self.has_operand("vaddr1") {
            slot = slot.with("syntax", "ListedAddress");
        }
        if codec == Some("Half") {
            slot = slot.with_some(
                "half",
                match role {
                    "Vdst" => self.layout.position("src0_modifiers", 3),
                    _ => self.layout.position(&format!("{name}_modifiers"), 2),
                },
            );
        }
        slot = slot.with_some("width", self.variable_width(role, name));
        Ok(if name == spelled { slot } else { self.with_modifiers(slot, spelled) })
    }

    fn with_modifiers(&self, slot: Slot, modifiers: &str) -> Slot {
        let position = |bit| self.layout.position(modifiers, bit);
        let printer =
            self.operand_class(modifiers).map(|class| self.records[class]["PrintMethod"].text());
        match printer {
            Some("printOperandAndFPInputMods") => {
                slot.with_some("neg", position(0)).with_some("abs", position(1))
            }
            _ => slot.with_some("sext", position(4)),
        }
    }

    /// The literal that some instructions always have.
    fn constant(&self, class: &Record) -> Result<Slot> {
        let role = self.role("imm", false, false)?;
        let slot = Slot::operand(role).with("takes", "LITERAL");
        Ok(match self.operand_type(class, role) {
            None => slot.with("xor", 255).with("syntax", "RawConstant"),
            Some("F64") => {
                let slot = slot.with("ty", "F64").with("width", "Dwords(2)");
                slot.with("xor", 254).with("syntax", "Constant")
            }
            Some(ty) => slot.with("ty", ty).with("xor", 255).with("syntax", "Constant"),
        })
    }

    /// Whether a 16-bit result that is spelled as a whole register leaves the rest of it alone.
    /// gfx9 clears it, except in the instructions that can choose a half and in the multiply-adds.
    fn keeps_other_half(&self, result: &str) -> bool {
        let names_half = self.operand_class(result).is_some_and(|class| class.contains("t16"));
        let is_narrow = matches!(self.types.first(), Some(&("i16" | "f16" | "bf16")))
            && !names_half
            && !self.is(Flag::Sdwa);
        let is_multiply_add =
            matches!(&*self.operation, "v_mac_f16" | "v_madak_f16" | "v_madmk_f16");
        is_narrow && (self.has("GFX10Insts") || self.is(Flag::OpSel) || is_multiply_add)
    }

    fn access(&self, name: &str, role: &str) -> Option<&'static str> {
        // LLVM leaves these untied although they keep part or all of the old value.
        let keeps_old =
            ["s_cmov", "s_bitset"].iter().any(|prefix| self.operation.starts_with(prefix))
                || self.operation.contains("_d16") && !self.operation.contains("format_d16_xy");
        let keeps_old = keeps_old || role == "Vdst" && self.keeps_other_half(name);
        let tied = self.tied_to(name).next();
        match role {
            // It holds the address in LDS.
            "Vdst" if self.operation.contains("_load_async_to_lds_") => Some("Read"),
            "Vdst" | "Sdst" => {
                let has_source_slot = tied.is_some_and(|other| other.starts_with("src"));
                Some(if keeps_old || tied.is_some() && !has_source_slot {
                    "ReadWrite"
                } else {
                    "Write"
                })
            }
            "Vaddr" if tied.is_some() => Some("ReadWrite"),
            _ => None,
        }
    }

    /// The second roles of registers that the syntax names once.
    pub fn hidden_operands(&self, slots: &[Slot]) -> Vec<Slot> {
        let find = |role| slots.iter().find(|slot| slot.name == role);
        let alias = |of: Option<&Slot>, role, access| {
            let slot = of?.renamed(role).with("syntax", "Hidden").with("access", access);
            Some(slot.without(&["neg", "abs", "sext"]))
        };
        let result = ["vdst", "sdst"].map(|name| format!("{name}{}", self.half));
        let tied_source =
            result.iter().flat_map(|name| self.tied_to(name)).find(|t| t.starts_with("src"));
        let mut hidden = Vec::new();
        if let Some(tied) = tied_source.or((self.operation == "v_pk_fmac_f16").then_some("src2")) {
            let role = match tied {
                "src0" => "Src0",
                "src1" => "Src1",
                _ => "Src2",
            };
            let ty =
                self.operand_class(tied).and_then(|c| self.operand_type(&self.records[c], role));
            let source = alias(find("Vdst").or(find("Sdst")), role, "Read");
            hidden.extend(source.map(|slot| slot.with_some("ty", ty)));
        }
        if self.tied_to("src0").any(|other| other == "vdst1" || other == "src0_out") {
            hidden.extend(alias(find("Src0"), "Vdst1", "Write"));
        }
        if self.is_atomic() && find("Vdst").is_none() {
            let role = if self.is(Flag::Smem) { "Sdst" } else { "Vdst" };
            let result = alias(find("Data0"), role, "Write");
            if self.is_image() {
                hidden.extend(result.map(|slot| slot.with("width", "ImageResult")));
            } else if self.is(Flag::AtomicReturn) {
                // A compare-and-swap returns half of what it sends.
                hidden.extend(result.map(|slot| match slot.get("width") {
                    _ if !self.operation.contains("cmpswap") => slot,
                    "Dwords(4)" => slot.with("width", "Dwords(2)"),
                    _ => slot.without(&["width", "ty"]),
                }));
            }
        }
        hidden
    }
}
