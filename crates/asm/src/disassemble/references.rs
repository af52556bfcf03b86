//! Finds what code and data refer to, so that the listing can use labels.

use std::collections::BTreeMap;

use wavesmith_isa::{Encoding, Instruction, Register, Role, Value, decode};
use wavesmith_object::relocation::{self, Place, Referent};
use wavesmith_object::{CodeObject, Section};

/// Bytes whose value is made from an address.
pub struct Reference {
    pub referent: Referent,
    pub specifier: &'static str,
    pub addend: i64,
    pub bytes: usize,
    /// The value is a distance from these bytes, and as data must say so.
    pub is_distance: bool,
}

#[derive(Default)]
pub struct References {
    /// By the place of the bytes.
    pub by_place: BTreeMap<Place, Reference>,
    /// The destinations of branches, each with the place of the branch.
    pub branches: Vec<(Place, Place)>,
}

/// The top bits of the encodings that hold branches and `s_getpc_b64`: SOPK, SOP1 and SOPP.
fn may_refer(word: u32) -> bool {
    word >> 28 == 0xb && word >> 23 != 0x17e
}

impl References {
    pub fn find(object: &CodeObject, sections: &[Section]) -> wavesmith_object::Result<Self> {
        let mut references = Self::default();
        for found in object.relocations()? {
            let (specifier, bytes, is_distance) = match found.kind {
                relocation::ABS64 | relocation::RELATIVE64 => ("@abs64", 8, false),
                relocation::ABS32_LO | relocation::ABS32 => ("@abs32@lo", 4, false),
                relocation::ABS32_HI => ("@abs32@hi", 4, false),
                relocation::REL32_LO | relocation::REL32 => ("@rel32@lo", 4, true),
                relocation::REL32_HI => ("@rel32@hi", 4, true),
                relocation::REL64 => ("@rel64", 8, true),
                relocation::GOTPCREL32_LO => ("@gotpcrel32@lo", 4, true),
                relocation::GOTPCREL32_HI => ("@gotpcrel32@hi", 4, true),
                other => {
                    return Err(wavesmith_object::Error::Unsupported(format!(
                        "relocation type {other} has no spelling in assembly"
                    )));
                }
            };
            let is_listed = |place: &Place| {
                sections
                    .iter()
                    .any(|section| section.index == place.section && place.offset <= section.size)
            };
            if !matches!(&found.referent, Referent::Place(place) if !is_listed(place)) {
                references.by_place.insert(
                    found.place,
                    Reference {
                        referent: found.referent,
                        specifier,
                        addend: found.addend,
                        bytes,
                        is_distance,
                    },
                );
            }
        }
        for section in sections.iter().filter(|section| section.executable) {
            references.scan(object, section, sections);
        }
        Ok(references)
    }

    /// Looks at every dword rather than every instruction, which is much quicker. A literal that
    /// happens to look like a branch costs only a needless label.
    fn scan(&mut self, object: &CodeObject, section: &Section, sections: &[Section]) {
        let target = object.target();
        let at = |offset: usize| {
            decode(target, target.default_wave_size(), section.bytes.get(offset..)?).ok()
        };
        let words = section.bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        for (offset, _) in (0..).step_by(4).zip(words).filter(|&(_, word)| may_refer(word)) {
            let Some(instruction) = at(offset) else { continue };
            let place = |offset| Place { section: section.index, offset };
            if let Some(distance) = instruction.branch_offset() {
                let destination = (offset as u64)
                    .checked_add_signed(distance)
                    .filter(|&destination| destination <= section.size);
                self.branches.extend(
                    destination.map(|destination| (place(destination), place(offset as u64))),
                );
            } else if object.is_linked()
                && instruction.encoding() == Encoding::Sop1
                && instruction.operation().name() == "s_getpc_b64"
                && let Some((distance, literals)) = added_to_pc(&instruction, offset + 4, at)
                && let Some(referent) = object.place_of(
                    section.address.wrapping_add(offset as u64 + 4).wrapping_add(distance),
                )
                && sections.iter().any(|section| section.index == referent.section)
            {
                for (literal, specifier, bytes) in literals {
                    let addend = (literal - offset - 4) as i64;
                    let reference = Reference {
                        referent: Referent::Place(referent),
                        specifier,
                        addend,
                        bytes,
                        is_distance: true,
                    };
                    self.by_place.entry(place(literal as u64)).or_insert(reference);
                }
            }
        }
    }
}

/// The offset of a literal, its specifier and its length.
type Literal = (usize, &'static str, usize);

/// What the instructions from `offset` on add to the result of an `s_getpc_b64`, and with which
/// literals: compilers follow it with a 64-bit addition, or with one of each half.
fn added_to_pc(
    getpc: &Instruction,
    mut offset: usize,
    at: impl Fn(usize) -> Option<Instruction>,
) -> Option<(u64, Vec<Literal>)> {
    const MAX_BETWEEN: usize = 6;
    let pc = getpc.operand(Role::Sdst)?.register()?;
    let mut low = None;
    for _ in 0..MAX_BETWEEN {
        let instruction = at(offset)?;
        let adds_to = |index, dwords| {
            instruction.operand(Role::Src0).and_then(|source| source.register())
                == Some(Register { index, dwords, ..pc })
        };
        match (
            instruction.operation().name(),
            instruction.operand(Role::Src1).map(|source| source.value),
            low,
        ) {
            ("s_add_u64", Some(Value::Literal64(distance)), None) if adds_to(pc.index, 2) => {
                return Some((distance, vec![(offset + 4, "@rel64", 8)]));
            }
            ("s_add_u32", Some(Value::Literal(bits)), None) if adds_to(pc.index, 1) => {
                low = Some((bits, offset + 4))
            }
            ("s_addc_u32", Some(Value::Literal(high)), Some((bits, literal)))
                if adds_to(pc.index + 1, 1) =>
            {
                return Some((
                    u64::from(high) << 32 | u64::from(bits),
                    vec![(literal, "@rel32@lo", 4), (offset + 4, "@rel32@hi", 4)],
                ));
            }
            _ => {}
        }
        offset += instruction.size();
    }
    None
}
