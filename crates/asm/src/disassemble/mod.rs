//! From a code object to assembly that assembles to the same code.

mod code;
mod outline;
mod references;

use std::io;
use std::ops::Range;

use rmpv::Value;
use rustc_hash::FxHashMap;
use wavesmith_isa::{Target, WaveSize};
use wavesmith_object::relocation::{Place, Referent};
use wavesmith_object::{
    CodeObject, Error, Kernel, KernelDescriptor, Result, Section, SymbolKind, demangle,
};

use self::outline::{Label, Outline, Piece, spell};
use self::references::Reference;
use crate::assemble::ADDRESS_HINT;
use crate::parse::Parser;
use crate::print::Printer;
use crate::text::Text;
use crate::{descriptor, metadata};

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
        summary: Summary::default(),
    };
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
            && outline.references.by_place.values().any(|reference| reference.is_distance);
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

    /// Defines `labels` at `distance` bytes from here.
    fn labels(&mut self, labels: &[Label], distance: u64) {
        labels.iter().for_each(|label| self.label(label, distance));
    }

    fn declare(&mut self, label: &Label) {
        let (name, linkage) = (&label.name, label.linkage());
        if linkage.is_global {
            writeln!(self.out, "\t{} {name}", if linkage.is_weak { ".weak" } else { ".globl" });
        }
        if linkage.is_protected {
            writeln!(self.out, "\t.protected {name}");
        }
        if let Some(symbol) =
            label.symbol.as_ref().filter(|symbol| symbol.kind != SymbolKind::Label)
        {
            let kind = if symbol.kind == SymbolKind::Function { "function" } else { "object" };
            writeln!(self.out, "\t.type {name},@{kind}\n\t.size {name}, {}", symbol.size);
        }
    }

    fn label(&mut self, label: &Label, distance: u64) {
        self.declare(label);
        self.out.put(&label.name);
        if distance == 0 {
            write!(self.out, ":")
        } else {
            write!(self.out, " = . + {distance}")
        }
        if let Some(symbol) = label.symbol.as_ref().filter(|symbol| symbol.name.starts_with("_Z")) {
            write!(self.out, " ; {}", demangle(&symbol.name).escape_debug());
        }
        self.out.put("\n");
    }

    fn descriptor(
        &mut self,
        object: &CodeObject,
        section: &Section,
        place: Place,
        kernel: &Kernel,
        code: Option<Place>,
    ) {
        let (outline, name) = (self.outline, spell(&kernel.name));
        let labels = &outline.labels[&place];
        let is_own = |label: &&Label| label.name == spell(&format!("{}.kd", kernel.name));
        labels.iter().filter(|label| !is_own(label)).for_each(|label| self.label(label, 0));
        for (at, labels) in outline.labels.range(
            Place { offset: place.offset + 1, ..place }..Place {
                offset: place.offset + KernelDescriptor::SIZE as u64,
                ..place
            },
        ) {
            self.labels(labels, at.offset - place.offset);
        }
        let start = self.out.0.len();
        writeln!(self.out, "\t.amdhsa_kernel {name}");
        let is_aligned = code.is_some_and(|code| code.offset % 256 == 0) && place.offset % 64 == 0;
        if descriptor::print(&mut self.out, "\t\t", &kernel.descriptor, self.target) && is_aligned {
            self.out.put("\t.end_amdhsa_kernel\n");
            return;
        }
        self.out.0.truncate(start);
        self.out.put("\t; No .amdhsa_kernel block gives exactly these bits. They include:\n");
        descriptor::print(&mut self.out, "\t;\t", &kernel.descriptor, self.target);
        labels.iter().filter(is_own).for_each(|label| self.label(label, 0));
        let bytes = &section.bytes[place.offset as usize..][..KernelDescriptor::SIZE];
        self.bytes(&bytes[..16]);
        let entry = code.or(object.place_of(kernel.entry())).and_then(|entry| outline.name(entry));
        match entry {
            Some(entry) => writeln!(self.out, "\t.quad {entry}@rel64+16"),
            None => self.bytes(&bytes[16..24]),
        }
        self.bytes(&bytes[24..]);
    }

    fn reference(&mut self, reference: &Reference) -> String {
        let name = match &reference.referent {
            Referent::Place(place) => {
                self.outline.name(*place).expect("every referent has a label").to_owned()
            }
            Referent::Import(name, is_weak) => {
                if *is_weak {
                    writeln!(self.out, "\t.weak {}", spell(name));
                }
                spell(name)
            }
        };
        let addend = (reference.addend != 0).then(|| format!("{:+}", reference.addend));
        format!("{name}{}{}", reference.specifier, addend.unwrap_or_default())
    }

    fn data(
        &mut self,
        section: &Section,
        range: Range<u64>,
        has_first_label: bool,
    ) -> io::Result<()> {
        let place = |offset| Place { section: section.index, offset };
        let mut start = range.start;
        let labels = self.outline.labels.range(place(range.start)..place(range.end));
        for (at, labels) in labels.filter(|(at, _)| has_first_label || at.offset != range.start) {
            self.data_without_labels(section, start..at.offset);
            self.labels(labels, 0);
            start = at.offset;
        }
        self.data_without_labels(section, start..range.end);
        self.flush_if_full()
    }

    fn data_without_labels(&mut self, section: &Section, Range { mut start, end }: Range<u64>) {
        if section.bytes.is_empty() {
            return if start < end {
                writeln!(self.out, "\t.zero {}", end - start)
            };
        }
        let place = |offset| Place { section: section.index, offset };
        for (at, reference) in self.outline.references.by_place.range(place(start)..place(end)) {
            if at.offset >= start && at.offset + reference.bytes as u64 <= end {
                self.bytes(&section.bytes[start as usize..at.offset as usize]);
                let text = self.reference(reference).replace("@abs64", "");
                writeln!(
                    self.out,
                    "\t{} {text}",
                    if reference.bytes == 8 { ".quad" } else { ".long" }
                );
                start = at.offset + reference.bytes as u64;
            }
        }
        self.bytes(&section.bytes[start as usize..end as usize]);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        let (mut words, tail) = bytes.as_chunks();
        while let Some(first) = words.first() {
            let run = words.iter().take_while(|word| *word == first).count();
            let count = if run >= MIN_RUN { run } else { words.len().min(MIN_RUN) };
            if run >= MIN_RUN {
                write!(self.out, "\t.fill {run}, 4, {:#x}", u32::from_le_bytes(*first));
            } else {
                for (index, &word) in words[..count].iter().enumerate() {
                    self.out
                        .put(if index == 0 { "\t.long 0x" } else { ", 0x" })
                        .hex_digits(u32::from_le_bytes(word).into(), 8);
                }
            }
            self.out.put("\n");
            words = &words[count..];
        }
        tail.iter().for_each(|byte| writeln!(self.out, "\t.byte {byte:#04x}"));
    }
}
