//! The named fields that follow the operands: `glc`, `offset:16`, `op_sel:[0,1]`.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use wavesmith_isa::{Encoding, Feature, Field, Generation, Instruction, Slot, Syntax, Target};

use super::{buffer_format, dpp, swizzle, temporal_hint};
use crate::cursor::{Parsed, fault};
use crate::expression::Reader;
use crate::text::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// The name alone; `no` before it clears the field.
    Flag,
    Decimal,
    Hex,
    /// One of these words after a prefix, or its index.
    Word(&'static str, &'static [&'static str]),
    /// `[0,1,0]`
    Bits,
    /// The field has a syntax of its own.
    Special,
    /// A part of `format` as gfx9 source may give it.
    FormatPart,
}

#[derive(Debug)]
pub struct Spelling {
    pub name: &'static str,
    pub field: Field,
    pub style: Style,
}

const PARTS: Style =
    Style::Word("", &["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"]);
const FORMATS: Style = Style::Word("MATRIX_FMT_", &["FP8", "BF8", "FP6", "BF6", "FP4"]);
const SCALES: Style = Style::Word("MATRIX_SCALE_", &["ROW0", "ROW1"]);
const SCALE_FORMATS: Style = Style::Word("MATRIX_SCALE_FMT_", &["E8", "E5M3", "E4M3"]);
const DIMENSIONS: [&str; 8] =
    ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"];

macro_rules! spellings {
    ($($name:literal $field:ident $style:expr,)*) => {
        &[$(Spelling { name: $name, field: Field::$field, style: { use Style::*; $style } }),*]
    };
}

/// The first spelling of a field is its usual one.
#[allow(unused_imports)]
static SPELLINGS: &[Spelling] = spellings! {
    "offset" Offset Decimal,
    "inst_offset" Offset Decimal,
    "offset0" Offset0 Decimal,
    "offset1" Offset1 Decimal,
    "gds" Gds Flag,
    "offen" Offen Flag,
    "idxen" Idxen Flag,
    "lds" Lds Flag,
    "tfe" Tfe Flag,
    "format" Format Special,
    "dfmt" Format FormatPart,
    "nfmt" Format FormatPart,
    "glc" Glc Flag,
    "sc0" Glc Flag,
    "slc" Slc Flag,
    "nt" Slc Flag,
    "dlc" Dlc Flag,
    "scc" Scc Flag,
    "sc1" Scc Flag,
    "th" Th Special,
    "scope" Scope Word("SCOPE_", &["CU", "SE", "DEV", "SYS"]),
    "nv" Nv Flag,
    "scale_offset" ScaleOffset Flag,
    "clamp" Clamp Flag,
    "mul" Omod Special,
    "div" Omod Special,
    "op_sel" OpSel Bits,
    "op_sel_hi" OpSelHi Bits,
    "neg_lo" NegLo Bits,
    "neg_hi" NegHi Bits,
    "byte_sel" ByteSel Decimal,
    "scale_sel" ScaleSel Decimal,
    "bitop3" Bitop3 Decimal,
    "quad_perm" DppCtrl Special,
    "row_mask" RowMask Hex,
    "bank_mask" BankMask Hex,
    "bound_ctrl" BoundCtrl Decimal,
    "fi" Fi Decimal,
    "dpp8" Dpp8 Special,
    "dst_sel" DstSel PARTS,
    "dst_unused" DstUnused Word("UNUSED_", &["PAD", "SEXT", "PRESERVE"]),
    "src0_sel" Src0Sel PARTS,
    "src1_sel" Src1Sel PARTS,
    "cbsz" Cbsz Decimal,
    "abid" Abid Decimal,
    "blgp" Blgp Decimal,
    "neg" Blgp Bits,
    "index_key" IndexKey Decimal,
    "matrix_a_fmt" MatrixAFormat FORMATS,
    "matrix_b_fmt" MatrixBFormat FORMATS,
    "matrix_a_scale" MatrixAScale SCALES,
    "matrix_b_scale" MatrixBScale SCALES,
    "matrix_a_scale_fmt" MatrixAScaleFormat SCALE_FORMATS,
    "matrix_b_scale_fmt" MatrixBScaleFormat SCALE_FORMATS,
    "matrix_a_reuse" MatrixAReuse Flag,
    "matrix_b_reuse" MatrixBReuse Flag,
    "dmask" Dmask Hex,
    "dim" Dim Word("SQ_RSRC_IMG_", &DIMENSIONS),
    "unorm" Unorm Flag,
    "da" Da Flag,
    "r128" R128 Flag,
    "a16" A16 Flag,
    "d16" D16 Flag,
    "lwe" Lwe Flag,
    "done" Done Flag,
    "compr" Compr Flag,
    "vm" Vm Flag,
    "row_en" RowEn Flag,
    "high" High Flag,
    "wait_exp" WaitExp Decimal,
    "wait_vdst" WaitVdst Decimal,
    "wait_va_vdst" WaitVdst Decimal,
    "wait_vm_vsrc" WaitVsrc Decimal,
};

/// The usual spelling of a field that is a modifier.
#[inline]
pub fn spelling(field: Field) -> &'static Spelling {
    static FIRST: [u8; 128] = {
        let mut first = [u8::MAX; 128];
        let mut index = SPELLINGS.len();
        while index > 0 {
            index -= 1;
            first[SPELLINGS[index].field as usize] = index as u8;
        }
        first
    };
    &SPELLINGS[usize::from(FIRST[field as usize])]
}

/// The name that a field has in this instruction, where that is not always the same.
#[inline]
pub fn local_name(field: Field, slot: &Slot, instruction: &Instruction) -> Option<&'static str> {
    let target = instruction.target();
    let pick = |is_new, old, new| Some(if is_new { new } else { old });
    match field {
        Field::Glc => pick(
            target.has(Feature::Cdna3) && instruction.encoding() != Encoding::Smem,
            "glc",
            "sc0",
        ),
        Field::Slc => pick(target.has(Feature::Cdna3), "slc", "nt"),
        Field::Scc => pick(target.has(Feature::Cdna3), "scc", "sc1"),
        Field::Blgp => pick(slot.syntax != Syntax::Modifier, "blgp", "neg"),
        Field::WaitVdst => {
            pick(target.generation() >= Generation::Gfx12, "wait_vdst", "wait_va_vdst")
        }
        _ => None,
    }
}

/// Whether a modifier is printed even when it has its default value.
#[inline]
pub fn is_always_shown(field: Field, slot: &Slot, encoding: Encoding) -> bool {
    use Field::*;
    slot.syntax == Syntax::Required
        || matches!(
            field,
            RowMask
                | BankMask
                | DstSel
                | DstUnused
                | Src0Sel
                | Src1Sel
                | WaitExp
                | WaitVdst
                | WaitVsrc
        )
        || field == OpSelHi && slot.syntax != Syntax::Bits(slot.bit_count() as u8)
        || field == Offset && encoding == Encoding::Smem
}

/// Prints a modifier, and tells whether the text surely stands for its value.
#[inline]
pub fn print(
    out: &mut Text,
    field: Field,
    value: i32,
    slot: &Slot,
    instruction: &Instruction,
) -> bool {
    let (spelling, target, bits) = (spelling(field), instruction.target(), value as u32);
    match field {
        Field::DppCtrl => return dpp::print(out, bits, target),
        Field::Omod => {
            out.put(["", "mul:2", "mul:4", "div:2"][bits as usize]);
            return true;
        }
        _ => out.put(local_name(field, slot, instruction).unwrap_or(spelling.name)),
    };
    if spelling.style == Style::Flag {
        return true;
    }
    out.put(":");
    match (slot.syntax, spelling.style, field) {
        (Syntax::Bits(count), ..) => _ = out.packed_list(bits, 1, count.into()),
        (Syntax::BitsAndResult(count), ..) => {
            _ = out.packed_list(bits & 7 | bits >> 3 << count, 1, u32::from(count) + 1)
        }
        (Syntax::Swizzle, ..) => {
            swizzle::print(out, bits);
            return false;
        }
        (_, _, Field::Offset) if instruction.encoding() == Encoding::Smem => {
            _ = out.signed_hex(value)
        }
        (_, _, Field::Bitop3) if value > 10 => _ = out.hex(bits),
        (_, _, Field::Th) => return temporal_hint::print(out, bits as usize, instruction),
        (_, _, Field::Format) => buffer_format::print(out, bits as usize, target),
        (_, _, Field::Dpp8) => _ = out.packed_list(bits, 3, 8),
        (_, Style::Hex, _) => _ = out.hex(bits),
        (_, Style::Word(prefix, words), _) => match words.get(bits as usize) {
            Some(word) => _ = out.put(prefix).put(word),
            None => {
                out.decimal(value);
                return false;
            }
        },
        _ => _ = out.decimal(value),
    }
    true
}

/// A modifier as the source has it.
#[derive(Clone, Copy, Debug)]
pub struct Modifier {
    pub spelling: &'static Spelling,
    pub value: i64,
    /// The length of a list, or how a temporal hint is spelled.
    pub detail: u8,
    pub at: usize,
}

impl Modifier {
    /// Whether it asks for nothing, and so does no harm to a form that lacks its field.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.value == 0
            && (self.spelling.style == Style::Flag || self.spelling.field == Field::OpSel)
    }
}

/// The modifier with this lower-case name, and whether `no` negates it.
#[inline]
pub fn find(name: &str) -> Option<(&'static Spelling, bool)> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Spelling>> = LazyLock::new(|| {
        let patterns = dpp::PATTERNS.iter().map(|pattern| (pattern.name, spelling(Field::DppCtrl)));
        SPELLINGS.iter().map(|spelling| (spelling.name, spelling)).chain(patterns).collect()
    });
    match BY_NAME.get(name) {
        Some(spelling) => Some((spelling, false)),
        None => Some((
            *BY_NAME.get(name.strip_prefix("no")?).filter(|found| found.style == Style::Flag)?,
            true,
        )),
    }
}

/// Parses what follows a modifier's `name`, which began at `at`.
#[inline]
pub fn parse(
    reader: &mut Reader,
    name: &str,
    (spelling, is_negated): (&'static Spelling, bool),
    at: usize,
    target: Target,
) -> Parsed<Modifier> {
    let modifier = |value, detail| Ok(Modifier { spelling, value, detail, at });
    match (spelling.style, spelling.field) {
        (Style::Flag, _) => return modifier((!is_negated).into(), 0),
        (_, Field::DppCtrl) => return modifier(dpp::parse(reader, name, at, target)?, 0),
        _ => reader.expect(b':')?,
    }
    let value = match (spelling.style, spelling.field) {
        (_, Field::Offset) if reader.eat_call("swizzle") => {
            return modifier(swizzle::parse(reader)?.into(), 1);
        }
        (Style::Bits, _) => {
            return reader
                .packed_list(1, 1..=4)
                .and_then(|(bits, count)| modifier(bits, count as u8));
        }
        (_, Field::Th) => {
            return temporal_hint::parse(reader).and_then(|(hint, detail)| modifier(hint, detail));
        }
        (Style::FormatPart, _) => reader.number_in(0..=if name == "dfmt" { 15 } else { 7 })?,
        (_, Field::Format) => buffer_format::parse(reader, target)?,
        (_, Field::Dpp8) => reader.packed_list(3, 8..=8)?.0,
        (_, Field::Omod) => match (name, reader.number()?) {
            (_, 1) => 0,
            ("mul", 2) => 1,
            ("mul", 4) => 2,
            ("div", 2) => 3,
            _ => return fault(at, "the result can be scaled by mul:2, mul:4 or div:2"),
        },
        // Older source sets the bit with `bound_ctrl:0`, so before gfx11 both values set it.
        (_, Field::BoundCtrl) => {
            reader.number_in(0..=1)? | i64::from(target.generation() < Generation::Gfx11)
        }
        (_, Field::Dim) if let Some(index) = reader.eat_one_of("", &DIMENSIONS) => index as i64,
        (Style::Word(prefix, words), _) => match reader.eat_one_of(prefix, words) {
            Some(index) => index as i64,
            None if spelling.field != Field::Dim
                && (!reader.peek().is_ascii_alphabetic()
                    || reader.symbols.is_defined(reader.word())) =>
            {
                reader.number_in(0..=words.len() as i64 - 1)?
            }
            None => {
                return reader.fail(format!(
                    "expected one of {prefix}{}",
                    words.join(&format!(", {prefix}"))
                ));
            }
        },
        _ => reader.number()?,
    };
    modifier(value, 0)
}
