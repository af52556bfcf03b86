//! The instructions of a listing.

use std::io;
use std::ops::Range;

use wavesmith_isa::{Encoding, Feature, Field, Instruction, WaveSize, decode};
use wavesmith_object::Section;
use wavesmith_object::relocation::Place;

use super::Writer;
use crate::symbols::{PADDING, takes_padding};

/// Where the comment with an instruction's address starts.
const COMMENT_COLUMN: usize = 64;

impl Writer<'_, '_> {
    /// Writes the instructions in `range`, which no symbol interrupts.
    pub(super) fn code(
        &mut self,
        section: &Section,
        range: Range<u64>,
        wave_size: WaveSize,
    ) -> io::Result<()> {
        let (outline, target) = (self.outline, self.target);
        let place = |offset: usize| Place { section: section.index, offset: offset as u64 };
        let (mut offset, end) = (range.start as usize, range.end as usize);
        let mut labels = outline
            .labels
            .range(place(offset)..place(end))
            .filter(|(at, _)| at.offset != range.start)
            .peekable();
        let mut references =
            outline.references.by_place.range(place(offset)..place(end)).peekable();
        let other_size =
            if wave_size == WaveSize::Wave32 { WaveSize::Wave64 } else { WaveSize::Wave32 };
        let has_banks = target.has(Feature::VgprBanks);
        // The offset of the next label or reference, so that most instructions ask about neither.
        let mut next_event = 0;
        while offset < end {
            let bytes = &section.bytes[offset..end];
            let decoded = decode(target, wave_size, bytes).ok();
            let decoded = decoded.or_else(|| {
                target.supports(other_size).then(|| decode(target, other_size, bytes).ok())?
            });
            let size = decoded.map_or(bytes.len().min(4), |instruction| instruction.size());
            let mut operand = None;
            if next_event < offset + size {
                while let Some((at, labels)) = labels.next_if(|(at, _)| **at < place(offset + size))
                {
                    self.labels(labels, at.offset - offset as u64);
                }
                if let Some((at, reference)) =
                    references.next_if(|(at, _)| **at < place(offset + size))
                {
                    let is_literal = |instruction: &Instruction| {
                        *at == place(offset + instruction.template().size())
                            && at.offset as usize + reference.bytes == offset + size
                    };
                    if !decoded.is_some_and(|instruction| {
                        is_literal(&instruction) && instruction.halves().is_none()
                    }) {
                        let stop = (at.offset as usize + reference.bytes).clamp(offset + size, end);
                        self.data_without_labels(section, offset as u64..stop as u64);
                        offset = stop;
                        continue;
                    }
                    operand = Some(self.reference(reference));
                }
                let next = labels
                    .peek()
                    .map(|next| next.0)
                    .into_iter()
                    .chain(references.peek().map(|next| next.0))
                    .min();
                next_event = next.map_or(usize::MAX, |next| next.offset as usize);
            }
            match decoded {
                Some(instruction) => {
                    let destination = instruction.branch_offset().and_then(|distance| {
                        outline.name(place(offset.checked_add_signed(distance as isize)?))
                    });
                    self.instruction(
                        &instruction.with_vgpr_banks(self.banks),
                        destination.or(operand.as_deref()),
                        section.address.wrapping_add(offset as u64),
                    );
                    if has_banks
                        && instruction.encoding() == Encoding::Sopp
                        && instruction.mnemonic() == "s_set_vgpr_msb"
                    {
                        self.banks = instruction.field(Field::Simm16).unwrap_or(0) as u8;
                    }
                }
                None => {
                    self.summary.unknown_words += 1;
                    self.bytes(&bytes[..size]);
                }
            }
            offset += size;
            self.flush_if_full()?;
        }
        Ok(())
    }

    #[inline]
    fn instruction(&mut self, instruction: &Instruction, label: Option<&str>, address: u64) {
        let mut usual = *instruction;
        let (meaningless, flipped) = instruction.padding();
        if self.padding | flipped != 0 && takes_padding(instruction) {
            if self.padding & meaningless != flipped {
                self.padding = self.padding & !meaningless | flipped;
                writeln!(self.out, "\t.set {PADDING}, {:#x}", self.padding);
            }
            usual = usual.with_padding_flipped(flipped);
        }
        let start = self.out.0.len();
        self.summary.instructions += 1;
        let is_plain = self.printer.write(self.out.put("\t"), instruction, label);
        let is_exact = usual.has_default_padding()
            && if is_plain { instruction.check().is_ok() } else { self.survives_assembly(&usual) };
        if !is_exact {
            // No text assembles to just these bits, so the text becomes a comment on them.
            self.summary.inexact_instructions += 1;
            let text = self.out.0.split_off(start + 1);
            for (index, &word) in instruction.words().iter().enumerate() {
                self.out
                    .put(if index == 0 { ".long 0x" } else { ", 0x" })
                    .hex_digits(word.into(), 8);
            }
            self.out.put(" ; ").0.extend(text);
        }
        if self.listing.shows_encodings {
            self.out.0.resize(self.out.0.len().max(start + COMMENT_COLUMN), b' ');
            self.out.put(" // ").hex_digits(address, 12).put(":");
            instruction
                .words()
                .iter()
                .for_each(|&word| _ = self.out.put(" ").hex_digits(word.into(), 8));
        }
        self.out.put("\n");
    }

    fn survives_assembly(&mut self, instruction: &Instruction) -> bool {
        self.scratch.0.clear();
        self.printer.write(&mut self.scratch, &instruction.with_vgpr_banks(0), None);
        self.parser.assembles_to(self.scratch.as_str(), instruction)
    }
}
