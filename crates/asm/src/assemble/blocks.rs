//! The blocks that describe kernels: `.amdhsa_kernel` and `.amdgpu_metadata`.

use wavesmith_isa::{Feature, WaveSize};
use wavesmith_object::metadata::Metadata;
use wavesmith_object::{KernelDescriptor, SymbolKind};

use super::lines::{Line, Lines, Origin};
use super::{Assembler, Attributes, Place};
use crate::cursor::{Cursor, Parsed, fault};
use crate::descriptor::{self, Setting};
use crate::metadata;
use crate::symbols::{Address, Expr, SymbolId};

/// A descriptor whose values may depend on symbols that come later.
pub struct KernelBlock {
    pub name: SymbolId,
    pub address: Address,
    pub place: Place,
    settings: Vec<(Setting, Expr, Place)>,
}

impl Assembler<'_> {
    pub(super) fn kernel_block(
        &mut self,
        at: usize,
        cursor: &mut Cursor,
        line: &Line,
        lines: &mut Lines,
    ) -> Parsed<()> {
        let target = self.target(at)?;
        let (place, name) = (self.place(line, cursor.at), cursor.symbol_name()?);
        let mut block = KernelBlock {
            name: self.symbols.id(&name),
            address: self.sections.here(),
            place,
            settings: Vec::new(),
        };
        loop {
            let Some(line) = lines.next() else {
                return fault(at, "the block has no .end_amdhsa_kernel");
            };
            let mut cursor = Cursor::new(&line.code);
            if cursor.eat_word(".end_amdhsa_kernel") {
                break;
            }
            if cursor.is_done() || cursor.peek() == b'#' {
                continue;
            }
            let (at, word) = (cursor.at, cursor.name().unwrap_or_default().to_ascii_lowercase());
            let read = Setting::find(&word, target).or_else(|message| fault(at, message)).and_then(
                |setting| {
                    if block.settings.iter().any(|known| known.0 == setting) {
                        return fault(at, format!("{word} is given twice"));
                    }
                    let (place, value) = (
                        self.place(&line, cursor.at),
                        self.with_reader(&mut cursor, |reader| reader.expression())?,
                    );
                    block.settings.push((setting, value, place));
                    cursor.expect_end()
                },
            );
            if let Err(fault) = read {
                self.report(true, &line, fault.at, fault.message);
            }
        }
        if block.address.offset % KernelDescriptor::SIZE as i64 != 0 {
            return fault(at, "a kernel descriptor must be aligned: put `.p2align 6` before it");
        }
        let section = self.sections.current();
        section.alignment = section.alignment.max(KernelDescriptor::SIZE as u64);
        self.sections
            .bytes()
            .or_else(|message| fault(at, message))?
            .extend([0; KernelDescriptor::SIZE]);
        let symbol = self.symbols.id(&format!("{name}.kd"));
        self.symbols
            .define(symbol, Expr::Address(block.address), true)
            .or_else(|message| fault(at, message))?;
        self.kernels.push(block);
        Ok(())
    }

    /// Gives a kernel's descriptor the linkage of its code, which no other object may override.
    pub(super) fn declare_descriptor(&mut self, block: &KernelBlock) {
        let code = self.attributes.entry(block.name).or_default();
        let size = Some((Expr::Number(KernelDescriptor::SIZE as i64), block.place));
        let descriptor = Attributes { kind: Some(SymbolKind::Data), size, ..*code };
        code.linkage.is_protected = true;
        let symbol = self.symbols.id(&format!("{}.kd", self.symbols.get(block.name).name));
        self.attributes.insert(symbol, descriptor);
    }

    /// The descriptor of a block, but for its entry offset. Reports why, if there is none.
    pub(super) fn descriptor(&mut self, block: &KernelBlock) -> Option<KernelDescriptor> {
        let target = self.symbols.target?;
        let mut settings = Vec::new();
        for &(setting, expr, place) in &block.settings {
            match self.symbols.evaluate(expr) {
                Ok(Expr::Number(value)) => settings.push((setting, value)),
                Ok(_) => self.report_later(place, "expected a number, not an address".into()),
                Err(unknown) => self.report_later(place, self.symbols.explain(unknown)),
            }
        }
        if settings.len() < block.settings.len() {
            return None;
        }
        let size32 = Setting::find(".amdhsa_wavefront_size32", target)
            .ok()
            .filter(|size32| settings.iter().all(|given| given.0 != *size32));
        settings.extend(
            size32
                .zip(self.options.wave_size)
                .map(|(setting, size)| (setting, (size == WaveSize::Wave32).into())),
        );
        let uses_xnack =
            target.has(Feature::Xnack) && self.id.as_ref().is_none_or(|id| id.xnack != Some(false));
        let built =
            descriptor::build(&settings, target, uses_xnack).map_err(|(culprit, message)| {
                let setting = block.settings.iter().find(|setting| Some(setting.0) == culprit);
                self.report_later(setting.map_or(block.place, |setting| setting.2), message);
            });
        let descriptor = built.ok()?;
        let size = descriptor.wave_size(target);
        let other = if size == WaveSize::Wave32 { WaveSize::Wave64 } else { WaveSize::Wave32 };
        if let Some(&place) = self.wave_needs.get(&(block.name, other)) {
            let message = format!(
                "these operands are for wave{}, but .amdhsa_wavefront_size32 makes the kernel wave{}",
                other.lanes(),
                size.lanes()
            );
            self.report_later(place, message);
        }
        Some(descriptor)
    }

    pub(super) fn metadata_block(
        &mut self,
        at: usize,
        line: &Line,
        lines: &mut Lines,
    ) -> Parsed<()> {
        let first = lines.origin;
        let (mut yaml, mut next) = (String::new(), first.line);
        loop {
            let Some(line) = lines.next() else {
                return fault(at, "the block has no .end_amdgpu_metadata");
            };
            if Cursor::new(&line.code).eat_word(".end_amdgpu_metadata") {
                break;
            }
            // Keep the line numbers true across long comments.
            yaml.extend(std::iter::repeat_n('\n', (line.origin.line - next) as usize));
            yaml += line.code.trim_end();
            next = line.origin.line;
        }
        let document = match metadata::parse(&yaml) {
            Ok(document) => document,
            Err(flaw) => {
                let origin = Origin { line: first.line + flaw.line as u32, ..first };
                let order =
                    if self.expansion.callers.is_empty() { origin.line } else { self.outer.1 };
                self.report_later(
                    Place { origin, order, ..self.place(line, flaw.column) },
                    flaw.message,
                );
                return Ok(());
            }
        };
        let note = metadata::to_note(&document);
        Metadata::parse(&note).or_else(|error| fault(at, error.to_string()))?;
        self.metadata_version =
            document["amdhsa.version"][1].as_u64().map(|minor| if minor < 2 { 4 } else { 5 });
        self.notes.push(note);
        Ok(())
    }
}
