//! From a code object to assembly that assembles to the same code.

mod code;
mod data;
mod outline;
mod references;

use std::io;

use rmpv::Value;
use rustc_hash::FxHashMap;
use wavesmith_isa::{Target, WaveSize};
use wavesmith_object::relocation::Place;
use wavesmith_object::{CodeObject, Error, KernelDescriptor, Result, Section, SymbolKind};

use self::outline::{Outline, Piece, spell};

use crate::assemble::ADDRESS_HINT;
use crate::metadata;
use crate::parse::Parser;
use crate::print::Printer;
use crate::text::Text;

/// How much text is gathered before it is written.
const BUFFER_BYTES: usize = 64 << 10;
/// The shortest run of equal dwords that is written as one `.fill`.
const MIN_RUN: usize = 4;

/// What to show of a code object.
#[derive(Clone, Copy, Debug, Default)]
pub struct Listing<'a> {
    /// The symbols of the only kernels to show, with whatever they call or refer to.
    pub kernels: Option<&'a [&'a str]>,
    /// Whether each instruction has a comment with its address and its dwords.
    pub shows_encodings: bool,
}

/// What a listing held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The instructions that were decoded.
    pub instructions: u64,
    /// Those of them that no text assembles to exactly. They are `.long`, with the text as a comment.
    pub inexact_instructions: u64,
    /// The dwords of code that are no instruction.
    pub unknown_words: u64,
}

/// Writes `object` as assembly, with its labels, descriptors and metadata.
pub fn disassemble(
    object: &CodeObject,
    listing: &Listing,
    sink: &mut dyn io::Write,
) -> Result<Summary> {
    let mut outline = Outline::new(object)?;
    // Jumps between sections have no labels, so such code holds together only as a whole.
    let must_be_whole = listing.kernels.is_some() && outline.has_scattered_code();
    let listing = &Listing { kernels: listing.kernels.filter(|_| !must_be_whole), ..*listing };
    let is_wanted = |name: &str| listing.kernels.is_none_or(|names| names.contains(&name));
    if listing.kernels.is_some() {
        let wanted = outline.kernels.iter().filter(|(_, (kernel, _))| is_wanted(&kernel.name));
        let roots = wanted
            .flat_map(|(&place, (kernel, _))| {
                [Some(place), object.place_of(kernel.entry()).filter(|_| object.is_linked())]
            })
            .flatten()
            .collect();
        outline.keep_reachable(roots);
    }
    let mut documents = Vec::new();
    for note in object.metadata_notes()? {
        let mut document = metadata::from_note(note)
            .map_err(|error| Error::Corrupt { what: "metadata", detail: error.to_string() })?;
        let mut is_empty = false;
        if let Value::Map(entries) = &mut document
            && let Some((_, Value::Array(kernels))) =
                entries.iter_mut().find(|entry| entry.0.as_str() == Some("amdhsa.kernels"))
        {
            kernels.retain(|kernel| {
                is_wanted(kernel[".symbol"].as_str().unwrap_or_default().trim_end_matches(".kd"))
            });
            is_empty = kernels.is_empty() && listing.kernels.is_some();
        }
        documents.extend((!is_empty).then_some(document));
    }

    let target = object.target();
    let mut writer = Writer {
        outline: &outline,
        listing,
        target,
        sink,
        out: Text(Vec::with_capacity(2 * BUFFER_BYTES)),
        scratch: Text::default(),
        parser: Parser::new(target),
        printer: Printer::new(),
        banks: 0,
        padding: 0,
        summary: Summary::default(),
    };
    if must_be_whole {
        writer
            .out
            .put("; Its kernels may jump between sections, so this is the whole code object.\n");
    }
    writeln!(writer.out, "\t.amdgcn_target \"amdgcn-amd-amdhsa--{}\"", object.target_id());
    writeln!(writer.out, "\t.amdhsa_code_object_version {}", object.version().max(4));
    writer.pieces(object)?;
    for document in &documents {
        metadata::print(writer.out.put("\n\t.amdgpu_metadata\n---\n"), document, 0);
        writer.out.put("...\n\t.end_amdgpu_metadata\n");
        writer.flush_if_full()?;
    }
    writer.sink.write_all(&writer.out.0)?;
    Ok(writer.summary)
}

struct Writer<'w, 'a> {
    outline: &'w Outline<'a>,
    listing: &'w Listing<'w>,
    target: Target,
    sink: &'w mut dyn io::Write,
    out: Text,
    scratch: Text,
    parser: Parser,
    printer: Printer,
    /// What the last `s_set_vgpr_msb` selected.
    banks: u8,
    /// The last value given to the padding symbol.
    padding: u64,
    summary: Summary,
}

impl Writer<'_, '_> {
    #[inline]
    fn flush_if_full(&mut self) -> io::Result<()> {
        if self.out.0.len() >= BUFFER_BYTES {
            self.sink.write_all(&self.out.0)?;
            self.out.0.clear();
        }
        Ok(())
    }

    fn pieces(&mut self, object: &CodeObject) -> io::Result<()> {
        let outline = self.outline;
        let sizes = || {
            outline.kernels.values().map(|(kernel, code)| {
                (
                    code.or(object.place_of(kernel.entry())),
                    kernel.descriptor.wave_size(object.target()),
                )
            })
        };
        let entries: FxHashMap<_, _> =
            sizes().filter_map(|(code, size)| code.zip(Some(size))).collect();
        // A function has no descriptor, but is called by kernels.
        let usual_size = sizes().next().map_or(self.target.default_wave_size(), |first| first.1);
        let is_whole = self.listing.kernels.is_none();
        let keeps_addresses = is_whole
            && object.is_linked()
            && (outline.has_scattered_code()
                || outline.references.by_place.values().any(|reference| reference.is_distance));
        let shown: Vec<_> = outline.pieces.iter().filter(|piece| piece.is_shown).collect();
        // Code comes first, as that is what readers came for.
        let mut groups: Vec<_> = shown.chunk_by(|a, b| a.section == b.section).collect();
        groups.sort_by_key(|pieces| !outline.sections[pieces[0].section].executable);
        for pieces in groups {
            let section = &outline.sections[pieces[0].section];
            self.section_header(section, keeps_addresses);
            let mut end = 0;
            for piece in pieces {
                let start = outline.start(piece);
                let alignment = if outline.kernels.contains_key(&start) {
                    64
                } else if entries.contains_key(&start) {
                    256
                } else {
                    1
                };
                // After a gap, keep whatever alignment the piece may have relied on.
                let needed =
                    if piece.range.start == end { alignment } else { section.alignment.min(256) };
                let power = needed
                    .min(section.alignment)
                    .trailing_zeros()
                    .min(piece.range.start.trailing_zeros());
                self.out.put("\n");
                if power != 0 && piece.range.start != 0 {
                    writeln!(self.out, "\t.p2align {power}");
                }
                self.piece(
                    object,
                    section,
                    piece,
                    entries.get(&start).copied().unwrap_or(usual_size),
                )?;
                end = piece.range.end;
            }
            if let Some(labels) = outline
                .labels
                .get(&Place { section: section.index, offset: end })
                .filter(|_| end == section.size && end != 0)
            {
                self.labels(labels, 0);
            }
        }
        Ok(())
    }

    fn section_header(&mut self, section: &Section, keeps_address: bool) {
        let name = String::from_utf8_lossy(section.name);
        let flags = if section.executable {
            "ax"
        } else if section.writable {
            "aw"
        } else {
            "a"
        };
        let kind = if section.bytes.len() as u64 == section.size { "progbits" } else { "nobits" };
        writeln!(self.out, "\n\t.section {},\"{flags}\",@{kind}", spell(&name));
        if keeps_address {
            writeln!(
                self.out,
                "\t.set {}, {:#x}",
                spell(&format!("{ADDRESS_HINT}{name}")),
                section.address
            );
        }
        writeln!(self.out, "\t.p2align {}", section.alignment.ilog2());
    }

    fn piece(
        &mut self,
        object: &CodeObject,
        section: &Section,
        piece: &Piece,
        wave_size: WaveSize,
    ) -> io::Result<()> {
        let (outline, mut range) = (self.outline, piece.range.clone());
        let start = outline.start(piece);
        let labels = outline.labels.get(&start).map_or(&[][..], Vec::as_slice);
        if let Some((kernel, code)) = outline.kernels.get(&start)
            && range.end - range.start >= KernelDescriptor::SIZE as u64
        {
            self.descriptor(object, section, start, kernel, *code);
            range.start += KernelDescriptor::SIZE as u64;
            return self.data(section, range, true);
        }
        self.labels(labels, 0);
        if !section.executable
            || section.bytes.is_empty()
            || labels.iter().any(|label| label.kind() == SymbolKind::Data)
        {
            return self.data(section, range, false);
        }

        // What repeats between a function's end and the next is padding.
        let size = labels
            .iter()
            .filter_map(|label| label.symbol.as_ref())
            .map(|symbol| symbol.size)
            .max()
            .unwrap_or(0);
        let words = section.bytes
            [range.start.saturating_add(size).min(range.end) as usize..range.end as usize]
            .as_rchunks::<4>()
            .1;
        let is_padding = |word: &&[u8; 4]| {
            Some(*word) == words.last()
                && matches!(u32::from_le_bytes(**word), 0 | 0xbf80_0000 | 0xbf9f_0000)
        };
        let run = words.iter().rev().take_while(is_padding).count();
        // With no size to go by, the first of them could be the end of an instruction.
        let padding = if run >= MIN_RUN && size != 0 {
            run
        } else if run >= 2 * MIN_RUN {
            run - MIN_RUN
        } else {
            0
        };
        let end = range.end - 4 * padding as u64;
        self.banks = 0;
        self.code(section, range.start..end, wave_size)?;
        self.data(section, end..range.end, end != range.start)
    }
}
