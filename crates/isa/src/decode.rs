//! From bytes to an instruction.

use std::sync::OnceLock;

use crate::code::Facts;
use crate::slot::{Width, Words, first_two};
use crate::table::{SET_COUNT, Template, Traits};
use crate::{Encoding, Generation, Instruction, MAX_INSTRUCTION_SIZE, Target, WaveSize};

/// Why bytes are not an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The bytes end inside the instruction.
    #[error("the code ends inside an instruction")]
    Truncated,
    /// No instruction of the target has this encoding.
    #[error("{word:#010x} is no {target} instruction")]
    Unknown {
        /// The first dword.
        word: u32,
        /// The target.
        target: Target,
    },
}

/// The top bits of the first dword, which tell the encodings apart.
const PREFIX_SHIFT: u32 = 23;
const PREFIXES: usize = 1 << (32 - PREFIX_SHIFT);
const BUCKET_BITS: u32 = 13;
const END: u16 = u16::MAX;

/// A row that may match, with the identifying bits of its first two dwords at hand.
struct Candidate {
    mask: u64,
    bits: u64,
    template: Template,
    next: u16,
}

impl Candidate {
    fn new(template: Template) -> Self {
        let mask = first_two(&template.form().mask);
        Self { mask, bits: first_two(&template.words()) & mask, template, next: END }
    }
}

/// Finds an instruction set's rows by a hash of the opcode.
struct Index {
    /// For each prefix, the bits of the first dword that identify all of its rows.
    opcode_masks: [u32; PREFIXES],
    buckets: Vec<u16>,
    candidates: Vec<Candidate>,
    dual_y: Vec<Candidate>,
    facts: &'static [Facts; 1024],
}

impl Index {
    #[inline]
    fn of(target: Target) -> &'static Self {
        static INDICES: [OnceLock<Box<Index>>; SET_COUNT] = [const { OnceLock::new() }; SET_COUNT];
        INDICES[target.instruction_set()].get_or_init(|| Box::new(Self::new(target)))
    }

    fn new(target: Target) -> Self {
        let (dual_y, rows): (Vec<_>, Vec<_>) = Template::in_decode_order(target)
            .filter(|template| !template.is(Traits::ASSEMBLE_ONLY))
            .partition(|template| template.is(Traits::DUAL_Y));
        let mut index = Self {
            opcode_masks: [u32::MAX; PREFIXES],
            buckets: vec![END; 1 << BUCKET_BITS],
            candidates: Vec::with_capacity(2 * rows.len()),
            dual_y: dual_y.into_iter().map(Candidate::new).collect(),
            facts: Facts::all(target),
        };
        // Short opcodes leave operand bits in the prefix, so their rows have several.
        for template in rows.into_iter().rev() {
            let (mask, bits) = (template.form().mask[0], template.words()[0]);
            let free = !mask >> PREFIX_SHIFT << PREFIX_SHIFT;
            let mut extra = free;
            loop {
                let bits = bits & mask | extra;
                index.opcode_masks[(bits >> PREFIX_SHIFT) as usize] &= mask | free;
                let plain = Candidate::new(template);
                index.candidates.push(Candidate {
                    mask: plain.mask | u64::from(free),
                    bits: plain.bits | u64::from(extra),
                    ..plain
                });
                if extra == 0 {
                    break;
                }
                extra = (extra - 1) & free;
            }
        }
        for candidate in 0..index.candidates.len() {
            let bucket = index.bucket(index.candidates[candidate].bits as u32);
            index.candidates[candidate].next =
                std::mem::replace(&mut index.buckets[bucket], candidate as u16);
        }
        index
    }

    #[inline]
    fn bucket(&self, word: u32) -> usize {
        let opcode = word & self.opcode_masks[(word >> PREFIX_SHIFT) as usize];
        (opcode.wrapping_mul(0x9e37_79b1) >> (32 - BUCKET_BITS)) as usize
    }
}

#[inline]
fn matches(template: Template, words: &Words) -> bool {
    let (mask, bits) = (&template.form().mask, template.words());
    (0..mask.len()).fold(0, |wrong, index| wrong | (words[index] ^ bits[index]) & mask[index]) == 0
}

impl Instruction {
    /// The length in dwords with any literal, unless an operand is one that its slot cannot take.
    #[inline(always)]
    fn checked_dwords(&self, facts: &[Facts; 1024]) -> Option<u8> {
        let form = self.template.form();
        let mut is_valid = form
            .dpp8_marker
            .is_none_or(|position| matches!(self.words[usize::from(position / 32)] & 3, 1 | 2));
        let mut literal_dwords = 0;
        for slot in form.operands() {
            let (facts, dwords) =
                (facts[self.code_in(slot).0 as usize % 1024], self.dwords_in(slot));
            is_valid &=
                (dwords == 0) | (slot.takes.intersects(facts.needs) & facts.has_width(dwords));
            literal_dwords = literal_dwords.max(facts.literal_dwords);
        }
        // Only later generations let the last of several image addresses be a tuple.
        if form.encoding == Encoding::Image && self.target.generation() == Generation::Gfx10 {
            is_valid &= !form.operands().any(|slot| {
                matches!(slot.width, Width::ImageAddressesFrom(1..)) && self.dwords_in(slot) > 1
            });
        }
        (is_valid & ((literal_dwords < 2) | (form.dwords == 1)))
            .then_some(form.dwords + literal_dwords)
    }
}

/// Decodes the instruction at the start of `bytes`.
#[inline]
pub fn decode(
    target: Target,
    wave_size: WaveSize,
    bytes: &[u8],
) -> Result<Instruction, DecodeError> {
    let mut words = Words::default();
    let available = &bytes[..bytes.len().min(MAX_INSTRUCTION_SIZE)];
    match bytes.first_chunk::<MAX_INSTRUCTION_SIZE>() {
        Some(all) => fill(&mut words, all),
        None => fill(&mut words, available),
    }
    let index = Index::of(target);
    let mut is_truncated = bytes.len() < 4;
    let start = first_two(&words);
    let mut next = index.buckets[index.bucket(words[0])];
    while let Some(candidate) = index.candidates.get(usize::from(next)) {
        next = candidate.next;
        let template = candidate.template;
        let wrong = start & candidate.mask ^ candidate.bits;
        if wrong != 0
            || !template.supports(wave_size)
            || template.size() > 8 && !matches(template, &words)
        {
            is_truncated |= bytes.len() < MAX_INSTRUCTION_SIZE
                && wrong as u32 == 0
                && template.size() > bytes.len();
            continue;
        }
        let mut instruction =
            Instruction { words, template, partner: None, dwords: 0, target, wave_size, banks: 0 };
        let mut dwords = instruction.checked_dwords(index.facts);
        if template.is(Traits::DUAL_X) {
            instruction.partner = index
                .dual_y
                .iter()
                .find(|y| start & y.mask == y.bits && matches(y.template, &words))
                .map(|y| y.template);
            dwords = dwords
                .zip(instruction.halves().and_then(|[_, y]| y.checked_dwords(index.facts)))
                .map(|(x, y)| x.max(y));
        }
        match dwords {
            Some(dwords) if usize::from(dwords) * 4 > bytes.len() => is_truncated = true,
            Some(dwords) => {
                instruction.dwords = dwords;
                instruction.words =
                    std::array::from_fn(|at| if at < dwords.into() { words[at] } else { 0 });
                return Ok(instruction);
            }
            None => {}
        }
    }
    Err(if is_truncated {
        DecodeError::Truncated
    } else {
        DecodeError::Unknown { word: words[0], target }
    })
}

#[inline(always)]
fn fill(words: &mut Words, bytes: &[u8]) {
    for (word, bytes) in words.iter_mut().zip(bytes.as_chunks().0) {
        *word = u32::from_le_bytes(*bytes);
    }
}
