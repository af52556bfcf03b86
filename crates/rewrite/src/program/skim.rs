//! The one pass that sees every instruction. It keeps only what later stages need to find their way.

use std::ops::Range;

use wavesmith_analysis::{Banks, Control};
use wavesmith_isa::{Encoding, Instruction, RegisterFile};

use super::bits::Offsets;
use super::decode::{decode, is_scale_prefix, target};
use super::jumps::{self, Goal};
use crate::patches;

pub const S_NOP: u32 = 0xbf80_0000;
pub const S_CODE_END: u32 = 0xbf9f_0000;

/// What one function holds. Places are offsets from its start.
#[derive(Default)]
pub struct Outline {
    /// Where instructions start, padding aside.
    pub starts: Offsets,
    /// Those that transfer control, set the VGPR banks, may need a patch or cannot be decoded.
    pub notable: Vec<u32>,
    /// Those that may need a patch.
    pub candidates: Vec<u32>,
    /// Where each jump, branch and call leads.
    pub transfers: Vec<(u32, Goal)>,
    /// Instructions that compute a jump's destination.
    pub address_arithmetic: Vec<u32>,
    /// Runs of one filler that nothing falls into.
    pub padding: Vec<Range<usize>>,
    /// One more than the highest SGPR that it names.
    pub sgprs: u16,
    pub facts: Facts,
    /// Whether its last instruction goes on to whatever follows.
    pub falls_off: bool,
}

/// What holds for an instruction, or for some instruction of a function.
#[derive(Clone, Copy, Default)]
pub struct Facts(u8);

impl Facts {
    pub const UNDECODABLE: Self = Self(1);
    pub const SETS_BANKS: Self = Self(2);
    pub const MATRIX: Self = Self(4);
    const CANDIDATE: Self = Self(8);
    const TRANSFER: Self = Self(16);
    const STOPS: Self = Self(32);
    const READS_PC: Self = Self(64);

    pub fn has(self, fact: Self) -> bool {
        self.0 & fact.0 != 0
    }
}

#[derive(Clone, Copy, Default)]
struct Summary {
    /// Zero in an empty slot of the cache.
    bytes: u8,
    sgprs: u8,
    facts: Facts,
}

impl Summary {
    fn of(instruction: &Instruction) -> Self {
        let (name, control) = (instruction.mnemonic(), Control::of(instruction));
        let parts = instruction.halves().unwrap_or([*instruction; 2]);
        let parts = &parts[..1 + usize::from(instruction.encoding() == Encoding::Vopd)];
        let registers = parts.iter().flat_map(|it| it.operands()).filter_map(|it| it.register());
        let named = registers
            .filter(|register| register.file == RegisterFile::Sgpr)
            .map(|register| register.index as u8 + register.dwords);
        let indexed = name.starts_with("s_movrel").then(|| target().addressable_sgprs() as u8);
        let facts = [
            (
                Facts::SETS_BANKS,
                Banks::set_by(instruction).is_some() || name.starts_with("s_setreg_imm"),
            ),
            (Facts::MATRIX, patches::is_matrix(instruction)),
            (Facts::CANDIDATE, patches::may_need_patch(instruction)),
            (Facts::TRANSFER, !matches!(control, Control::Next | Control::End)),
            (Facts::STOPS, !control.falls_through()),
            (Facts::READS_PC, name == "s_get_pc_i64"),
        ];
        Self {
            bytes: instruction.size() as u8,
            sgprs: named.chain(indexed).max().unwrap_or(0),
            facts: Facts(facts.iter().map(|&(fact, holds)| fact.0 * u8::from(holds)).sum()),
        }
    }
}

/// Skims functions. Compiled code repeats itself so much that most instructions need no decoding:
/// their first one or two dwords find the summary of an earlier one.
pub struct Skimmer {
    cache: Vec<(u64, Summary)>,
}

impl Skimmer {
    /// A skimmer for about this many bytes of code.
    pub fn new(bytes: usize) -> Self {
        Self { cache: vec![Default::default(); (bytes / 8).clamp(2, 1 << 18).next_power_of_two()] }
    }

    #[inline]
    fn summary(&mut self, code: &[u8]) -> Summary {
        let Some(&pair) = code.first_chunk() else { return Self::decoded(code).0 };
        let pair = u64::from_le_bytes(pair);
        let is_long = pair >> 30 & 3 == 3;
        let key = if is_long { pair } else { pair & 0xffff_ffff };
        let slot =
            (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & (self.cache.len() - 1);
        let (known, summary) = self.cache[slot];
        if known == key && summary.bytes != 0 && usize::from(summary.bytes) <= code.len() {
            return summary;
        }
        let (summary, significant_bytes) = Self::decoded(code);
        if significant_bytes <= 4 << usize::from(is_long) && !is_scale_prefix(key as u32) {
            self.cache[slot] = (key, summary);
        }
        summary
    }

    /// Also tells how many of the instruction's bytes the summary depends on.
    fn decoded(code: &[u8]) -> (Summary, usize) {
        let Some(instruction) = decode(code) else {
            return (Summary { bytes: 4, sgprs: 0, facts: Facts::UNDECODABLE }, usize::MAX);
        };
        let significant_bytes = match instruction.encoding() {
            // Their last dword holds a vector address and an offset.
            Encoding::Global | Encoding::Flat | Encoding::Scratch | Encoding::Mubuf => 8,
            _ => instruction.template().size(),
        };
        (Summary::of(&instruction), significant_bytes)
    }

    /// Skims the code at `address`. Unless it `is_entered` at its start, it may open with padding.
    pub fn skim(&mut self, address: u64, code: &[u8], is_entered: bool) -> Outline {
        let mut outline = Outline { starts: Offsets::new(code.len()), ..Outline::default() };
        let mut computed = Vec::new();
        let mut offset = if is_entered { 0 } else { skip_padding(code, 0, &mut outline) };
        while offset < code.len() {
            let Summary { bytes, sgprs, facts } = self.summary(&code[offset..]);
            let here = offset;
            outline.starts.insert(here);
            outline.sgprs = outline.sgprs.max(sgprs.into());
            outline.falls_off = !facts.has(Facts::STOPS);
            offset += usize::from(bytes);
            if facts.0 == 0 {
                continue;
            }
            outline.facts.0 |= facts.0;
            if facts.0 != Facts::MATRIX.0 {
                outline.notable.push(here as u32);
            }
            if facts.has(Facts::CANDIDATE) {
                outline.candidates.push(here as u32);
            }
            if facts.has(Facts::READS_PC) {
                computed.extend(jumps::follow_pc(address, code, here, &mut outline));
            }
            if facts.has(Facts::TRANSFER) {
                let goal = match computed.pop_if(|(jump, _)| *jump == here) {
                    Some((_, destination)) => Goal::Address(destination),
                    None => Goal::of(address + here as u64, &code[here..]),
                };
                outline.transfers.push((here as u32, goal));
            }
            if facts.has(Facts::STOPS) {
                offset = skip_padding(code, offset, &mut outline);
            }
        }
        outline
    }
}

fn skip_padding(code: &[u8], mut offset: usize, outline: &mut Outline) -> usize {
    loop {
        let mut words = code[offset..].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        let Some(filler @ (S_NOP | S_CODE_END | 0)) = words.next() else { return offset };
        let end = offset + 4 + 4 * words.take_while(|&word| word == filler).count();
        outline.padding.push(offset..end);
        offset = end;
    }
}
