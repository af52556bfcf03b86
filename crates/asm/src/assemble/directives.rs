//! The directives about sections, symbols and the target.

use wavesmith_isa::{Feature, Target};
use wavesmith_object::write::SectionKind;
use wavesmith_object::{SymbolKind, TargetId};

use super::lines::{Line, Lines};
use super::{Assembler, Attributes, StatementKind};
use crate::cursor::{Cursor, Parsed, fault};
use crate::symbols::{Expr, SymbolId};

/// These feed debuggers and linkers, and change nothing that is loaded.
const IGNORED: [&str; 6] = [".file", ".loc", ".ident", ".addrsig", ".addrsig_sym", ".loc_label"];

/// For suggestions only.
const COMMON: &str = ".text .data .bss .rodata .section .globl .weak .hidden .protected .type .size .set .byte .short \
    .long .quad .ascii .asciz .zero .fill .align .p2align .macro .endm .rept .endr .irp .if .ifdef .else .elseif .endif \
    .include .amdgcn_target .amdhsa_code_object_version .amdhsa_kernel .amdgpu_metadata";

impl Assembler<'_> {
    pub(super) fn directive(
        &mut self,
        spelled: &str,
        at: usize,
        cursor: &mut Cursor,
        line: &Line,
        lines: &mut Lines,
    ) -> Parsed<()> {
        let lowered;
        let name = if spelled.bytes().any(|byte| byte.is_ascii_uppercase()) {
            lowered = spelled.to_ascii_lowercase();
            &lowered
        } else {
            spelled
        };
        let before = self.sections.here();
        if let Some(outcome) = self.data_directive(name, cursor, line) {
            outcome?;
            let (is_code, size) = (
                self.sections.current().kind == Some(SectionKind::Code),
                self.sections.here().offset - before.offset,
            );
            cursor.expect_end()?;
            self.record(|| {
                if is_code { StatementKind::Data(size as usize) } else { StatementKind::Directive }
            });
            return Ok(());
        }
        match self.control_directive(name, at, cursor, line, lines) {
            Some(outcome) => outcome?,
            None => self.plain_directive(name, at, cursor, line, lines)?,
        }
        cursor.expect_end()?;
        // What a repetition or an inclusion gave stands in its place.
        if !matches!(name, ".rept" | ".rep" | ".irp" | ".irpc" | ".include") {
            self.record(|| StatementKind::Directive);
        }
        Ok(())
    }

    fn plain_directive(
        &mut self,
        name: &str,
        at: usize,
        cursor: &mut Cursor,
        line: &Line,
        lines: &mut Lines,
    ) -> Parsed<()> {
        match name {
            ".set" | ".equ" | ".equiv" => {
                let (at, symbol) = (cursor.at, cursor.symbol_name()?);
                if name == ".equiv" && self.symbols.is_defined(&symbol) {
                    return fault(at, format!("`{symbol}` is already defined"));
                }
                cursor.expect(b',')?;
                self.assign(&symbol, at, cursor)?;
            }
            ".text" | ".data" | ".bss" | ".rodata" => self.sections.switch(name, None),
            ".section" => self.section(cursor)?,
            ".pushsection" => {
                self.sections.push();
                self.section(cursor)?;
            }
            ".popsection" if self.sections.pop() => {}
            ".popsection" => return fault(at, "there is no .pushsection to undo"),
            ".previous" => self.sections.switch_back(),
            ".globl" | ".global" => {
                self.each_symbol(cursor, |symbol| symbol.linkage.is_global = true)?
            }
            ".weak" => self.each_symbol(cursor, |symbol| {
                (symbol.linkage.is_global, symbol.linkage.is_weak) = (true, true)
            })?,
            ".local" => self.each_symbol(cursor, |symbol| symbol.is_hidden = true)?,
            ".hidden" | ".internal" => {
                self.each_symbol(cursor, |symbol| symbol.is_hidden = true)?
            }
            ".protected" => {
                self.each_symbol(cursor, |symbol| symbol.linkage.is_protected = true)?
            }
            ".type" => self.symbol_type(cursor)?,
            ".size" => {
                let id = self.symbol_and_comma(cursor)?;
                let (place, size) = (
                    self.place(line, cursor.at),
                    self.with_reader(cursor, |reader| reader.expression())?,
                );
                self.attributes.entry(id).or_default().size = Some((size, place));
            }
            ".comm" | ".lcomm" => self.common(cursor, line, name == ".comm")?,
            ".amdgcn_target" => self.target_directive(cursor)?,
            ".amdhsa_code_object_version" => {
                self.version =
                    Some(self.with_reader(cursor, |reader| reader.number_in(4..=6))? as u8)
            }
            ".amdhsa_kernel" => self.kernel_block(at, cursor, line, lines)?,
            ".amdgpu_metadata" => self.metadata_block(at, line, lines)?,
            ".error" | ".err" | ".warning" | ".print" => {
                let message = if cursor.is_done() {
                    format!("{name} was reached")
                } else {
                    String::from_utf8_lossy(&cursor.string()?).into_owned()
                };
                if name.starts_with(".err") {
                    return fault(at, message);
                }
                self.report(false, line, at, message);
            }
            ".end" => self.is_stopped = true,
            _ if IGNORED.contains(&name) || name.starts_with(".cfi_") => _ = cursor.take_rest(),
            ".amd_kernel_code_t"
            | ".hsa_code_object_version"
            | ".hsa_code_object_isa"
            | ".amdgpu_hsa_kernel" => {
                return fault(
                    at,
                    format!(
                        "{name} belongs to code object version 2, which ROCm no longer loads; use .amdhsa_kernel"
                    ),
                );
            }
            _ if name.starts_with(".amdhsa_")
                && self.symbols.target.is_some_and(|target| {
                    crate::descriptor::Setting::find(name, target).is_ok()
                }) =>
            {
                return fault(at, format!("{name} belongs inside an .amdhsa_kernel block"));
            }
            _ => {
                let near = COMMON
                    .split_whitespace()
                    .min_by_key(|known| strsim::osa_distance(&name[..name.len().min(40)], known));
                let hint = near
                    .filter(|near| name.len() < 40 && strsim::osa_distance(name, near) <= 2)
                    .map(|near| format!("; did you mean `{near}`?"));
                return fault(
                    at,
                    format!("unknown directive `{name}`{}", hint.unwrap_or_default()),
                );
            }
        }
        Ok(())
    }

    /// `.section NAME[, "FLAGS"[, @TYPE ...]]`
    fn section(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let name = if cursor.peek() == b'"' {
            cursor.symbol_name()?
        } else {
            let name = cursor.rest().split([',', ' ', '\t']).next().filter(|name| !name.is_empty());
            let name = name.map_or_else(|| cursor.fail("expected the name of a section"), Ok)?;
            cursor.advance(name.len());
            name.into()
        };
        let mut flags = Vec::new();
        if cursor.eat(b',') && cursor.peek() == b'"' {
            flags = cursor.string()?;
        }
        let rest = cursor.take_rest();
        let has = |letter, word| flags.contains(&letter) || rest.contains(word);
        let kind = match (has(b'x', "#execinstr"), has(b'w', "#write")) {
            _ if rest.contains("nobits") => SectionKind::Zeroed,
            (true, _) => SectionKind::Code,
            (_, true) => SectionKind::Writable,
            _ => SectionKind::ReadOnly,
        };
        // A standard name says more than flags that leave something out.
        let is_plain_data =
            kind == SectionKind::ReadOnly && super::sections::family(&name).is_some();
        self.sections.switch(&name, (has(b'a', "#alloc") && !is_plain_data).then_some(kind));
        Ok(())
    }

    fn symbol_and_comma(&mut self, cursor: &mut Cursor) -> Parsed<SymbolId> {
        let id = self.symbols.id(&cursor.symbol_name()?);
        cursor.expect(b',').map(|()| id)
    }

    fn each_symbol(&mut self, cursor: &mut Cursor, change: fn(&mut Attributes)) -> Parsed<()> {
        loop {
            let id = self.symbols.id(&cursor.symbol_name()?);
            change(self.attributes.entry(id).or_default());
            if !cursor.eat(b',') {
                return Ok(());
            }
        }
    }

    fn symbol_type(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let id = self.symbols.id(&cursor.symbol_name()?);
        cursor.eat(b',');
        let at = cursor.at;
        let kind =
            match &*cursor.take_rest().trim_matches(['@', '%', '#', '"']).to_ascii_lowercase() {
                "function" | "stt_func" => SymbolKind::Function,
                "object" | "stt_object" => SymbolKind::Data,
                "notype" | "stt_notype" => SymbolKind::Label,
                _ => return fault(at, "expected @function, @object or @notype"),
            };
        self.attributes.entry(id).or_default().kind = Some(kind);
        Ok(())
    }

    /// `.comm NAME, SIZE[, ALIGNMENT]`: zeroed data.
    fn common(&mut self, cursor: &mut Cursor, line: &Line, is_global: bool) -> Parsed<()> {
        let (at, id) = (cursor.at, self.symbol_and_comma(cursor)?);
        let size = self.with_reader(cursor, |reader| reader.number_in(0..=i64::MAX))?;
        let alignment = self.optional_number(cursor, 1..=1 << 24)?.unwrap_or(1) as u64;
        self.sections.push();
        self.sections.switch(".bss", None);
        let outcome = self.align(alignment.next_power_of_two(), None, at).and_then(|()| {
            self.symbols
                .define(id, Expr::Address(self.sections.here()), true)
                .or_else(|message| fault(at, message))?;
            self.emit(&[0], size, at)
        });
        self.sections.pop();
        let place = self.place(line, at);
        let attributes = self.attributes.entry(id).or_default();
        attributes.linkage.is_global |= is_global;
        (attributes.kind, attributes.size) =
            (Some(SymbolKind::Data), Some((Expr::Number(size), place)));
        outcome
    }

    fn target_directive(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let (at, text) =
            (cursor.at, String::from_utf8_lossy(&cursor.string()?).to_ascii_lowercase());
        let Some(id) = TargetId::in_triple(&text) else {
            return fault(at, "expected a target such as \"amdgcn-amd-amdhsa--gfx942\"");
        };
        let named =
            id.processor.parse::<Target>().map_err(|error| error.to_string()).and_then(|target| {
                let unsupported = [
                    (id.xnack, Feature::Xnack, "xnack"),
                    (id.sramecc, Feature::SramEcc, "sramecc"),
                ];
                match (
                    unsupported
                        .iter()
                        .find(|setting| setting.0.is_some() && !target.has(setting.1)),
                    self.symbols.target,
                ) {
                    (Some(setting), _) => Err(format!("{target} has no {} setting", setting.2)),
                    (_, Some(current)) if self.id.is_some() && current != target => {
                        Err(format!("the target is {current} already"))
                    }
                    (_, Some(gpu)) if !gpu.runs(target) => {
                        Err(format!("this code is for {target}, but the GPU is {gpu}"))
                    }
                    _ => self.set_target(target),
                }
            });
        // Every instruction would be wrong too.
        self.is_stopped |= named.is_err() && self.statements.is_none();
        self.id = Some(id);
        named.or_else(|message| fault(at, message))
    }
}
