//! The labels, descriptors and data of a listing.

use std::io;
use std::ops::Range;

use wavesmith_object::relocation::{Place, Referent};
use wavesmith_object::{CodeObject, Kernel, KernelDescriptor, Section, SymbolKind, demangle};

use super::outline::{Label, spell};
use super::references::Reference;
use super::{MIN_RUN, Writer};
use crate::descriptor;

impl Writer<'_, '_> {
    /// Defines `labels` at `distance` bytes from here.
    pub(super) fn labels(&mut self, labels: &[Label], distance: u64) {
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

    pub(super) fn descriptor(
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
        let is_aligned = code.is_some_and(|code| code.offset.is_multiple_of(256))
            && place.offset.is_multiple_of(64);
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

    pub(super) fn reference(&mut self, reference: &Reference) -> String {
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

    pub(super) fn data(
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

    pub(super) fn data_without_labels(
        &mut self,
        section: &Section,
        Range { mut start, end }: Range<u64>,
    ) {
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

    pub(super) fn bytes(&mut self, bytes: &[u8]) {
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
