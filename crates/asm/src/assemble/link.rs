//! Lays the sections out, fills in what depended on that, and writes the code object.

use rustc_hash::FxHashMap;
use wavesmith_isa::Feature;
use wavesmith_object::relocation::{self, Referent, Relocation};
use wavesmith_object::write::{Image, ImageSection, ImageSymbol, SectionKind};
use wavesmith_object::{
    CodeObject, KernelDescriptor, LineTable, Linkage, MAX_OBJECT_BYTES, SymbolKind, TargetId,
};

use super::{Assembler, Place, data, sections};
use crate::expression::Specifier;
use crate::parse::Hole;
use crate::symbols::{Address, Expr, Resolved, SymbolId};

/// A symbol with this prefix and a section's name asks that section to start no lower. With them a
/// disassembly keeps the distances between its sections, and so the literals that span them.
pub const ADDRESS_HINT: &str = ".Lstart";

const KERNEL_ALIGNMENT: i64 = 256;

#[derive(Clone, Copy)]
pub enum Patch {
    Instruction(Hole),
    /// So many bytes of data.
    Data(u8),
}

/// Bytes that wait for the value of an expression.
pub struct Fixup {
    /// The start of the instruction or datum.
    pub address: Address,
    pub patch: Patch,
    pub expr: Expr,
    pub specifier: Option<Specifier>,
    pub place: Place,
}

/// The image, and where each of the assembler's sections went in it.
struct Layout {
    image: Image,
    starts: Vec<Option<relocation::Place>>,
    bases: Vec<u64>,
    /// The section of the global offset table, and the offset of each entry by what it holds.
    table: (u32, FxHashMap<TableKey, i64>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TableKey {
    Defined(u32, i64),
    Import(SymbolId),
}

impl Layout {
    fn place(&self, address: Address) -> Result<relocation::Place, String> {
        let start = self.starts[address.section as usize]
            .ok_or("this is in a section that is not loaded")?;
        Ok(relocation::Place { offset: start.offset.wrapping_add_signed(address.offset), ..start })
    }

    fn address(&self, address: Address) -> i64 {
        address.offset.wrapping_add_unsigned(self.bases[address.section as usize])
    }

    fn write(&mut self, address: Address, bytes: &[u8]) {
        if let Ok(place) = self.place(address) {
            self.image.sections[place.section].bytes[place.offset as usize..][..bytes.len()]
                .copy_from_slice(bytes);
        }
    }
}

impl Assembler<'_> {
    /// The code object, which is of no use if there were errors.
    pub(super) fn link(&mut self) -> Option<(Vec<u8>, LineTable)> {
        // What comes after a fatal error is unread, so its labels would all seem undefined.
        if self.is_stopped && self.diagnostics.iter().any(|entry| entry.1.is_error) {
            return None;
        }
        let target = self
            .target(0)
            .map_err(|fault| self.report_later(Place::default(), fault.message))
            .ok()?;
        let default_version =
            if target.has(Feature::Generic) { 6 } else { self.metadata_version.unwrap_or(5) };
        let image = Image {
            id: self.id.clone().unwrap_or(TargetId {
                processor: target.name().into(),
                sramecc: None,
                xnack: None,
            }),
            version: self.version.unwrap_or(default_version),
            sections: Vec::new(),
            symbols: Vec::new(),
            relocations: Vec::new(),
            notes: std::mem::take(&mut self.notes),
        };
        let table = self.offset_table();
        let mut layout = self.lay_out(image, table);
        for fixup in std::mem::take(&mut self.fixups) {
            if let Err(message) = self.apply(&fixup, &mut layout) {
                self.report_later(fixup.place, message);
            }
        }
        for block in std::mem::take(&mut self.kernels) {
            self.declare_descriptor(&block);
            let Some(descriptor) = self.descriptor(&block) else { continue };
            if let Err(message) =
                self.write_descriptor(descriptor, block.name, block.address, &mut layout)
            {
                self.report_later(block.place, message);
            }
        }
        for id in self.symbols.ids() {
            layout.image.symbols.extend(self.image_symbol(id, &layout));
        }
        let object = layout
            .image
            .write()
            .map_err(|error| self.report_later(Place::default(), error.to_string()))
            .ok()?;
        let lines = self.line_table(&layout, &object).unwrap_or_default();
        Some((object, lines))
    }

    fn line_table(&self, layout: &Layout, object: &[u8]) -> Option<LineTable> {
        let placed = &layout.image.sections[layout.place(self.origins.first()?.0).ok()?.section];
        // Writing has moved all sections by the same distance.
        let sections = CodeObject::parse(object).ok()?.sections().ok()?;
        let written = sections.iter().find(|section| section.name == placed.name.as_bytes())?;
        let shift = written.address - placed.address;
        let rows = self.origins.iter().map(|&(address, origin)| {
            (shift.wrapping_add_signed(layout.address(address)), origin.file, origin.line)
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| row.0);
        let files = self.files.iter().map(|file| file.path.display().to_string()).collect();
        Some(LineTable { files, rows })
    }

    /// The symbol whose table entry an indirect reference means, and what is added to the distance.
    fn table_key(&mut self, expr: Expr) -> Option<(TableKey, Expr, i64)> {
        let (symbol, addend) = self.symbols.split_addend(expr);
        let key = match self.symbols.evaluate(symbol) {
            Ok(Expr::Address(address)) => TableKey::Defined(address.section, address.offset),
            _ => TableKey::Import(self.symbols.as_import(symbol)?),
        };
        Some((key, symbol, addend))
    }

    /// Makes a table entry for each address that code loads indirectly.
    fn offset_table(&mut self) -> (u32, FxHashMap<TableKey, i64>) {
        self.sections.switch(".got", Some(SectionKind::Writable));
        let mut entries = FxHashMap::default();
        for index in 0..self.fixups.len() {
            let Fixup { expr, specifier: Some(Specifier::Indirect(_)), place, .. } =
                self.fixups[index]
            else {
                continue;
            };
            let Some((key, symbol, _)) = self.table_key(expr) else { continue };
            entries.entry(key).or_insert_with(|| {
                let section = self.sections.current();
                (section.alignment, section.kind) = (8, Some(SectionKind::Writable));
                section.bytes.resize(section.bytes.len().next_multiple_of(8) + 8, 0);
                let address =
                    Address { offset: section.bytes.len() as i64 - 8, ..self.sections.here() };
                self.fixups.push(Fixup {
                    address,
                    patch: Patch::Data(8),
                    expr: symbol,
                    specifier: None,
                    place,
                });
                address.offset
            });
        }
        (self.sections.here().section, entries)
    }

    /// Merges the sections as a linker would, and places them.
    fn lay_out(&mut self, mut image: Image, table: (u32, FxHashMap<TableKey, i64>)) -> Layout {
        let mut is_named = vec![false; self.sections.all.len()];
        for id in self.symbols.ids() {
            if let Some(Expr::Address(address)) = self.symbols.value(id) {
                is_named[address.section as usize] = true;
            }
        }
        let mut order: Vec<_> = (0..self.sections.all.len()).collect();
        order.sort_by_key(|&index| self.sections.all[index].kind);
        let mut starts = vec![None; order.len()];
        let mut outputs = FxHashMap::default();
        for index in order {
            let section = &mut self.sections.all[index];
            let Some(kind) = section.kind.filter(|_| section.size() != 0 || is_named[index]) else {
                continue;
            };
            let name = sections::family(&section.name).map_or(&*section.name, |family| family.0);
            let output = *outputs.entry((name.to_owned(), kind as u8)).or_insert_with(|| {
                let hint = format!("{ADDRESS_HINT}{name}");
                let address =
                    match self.symbols.is_defined(&hint).then(|| self.symbols.lookup(&hint)) {
                        Some(Expr::Number(address)) => (address as u64).min(MAX_OBJECT_BYTES / 4),
                        _ => 0,
                    };
                image.sections.push(ImageSection {
                    name: name.into(),
                    kind,
                    alignment: 1,
                    bytes: Vec::new(),
                    zeros: 0,
                    address,
                });
                image.sections.len() - 1
            });
            let merged = &mut image.sections[output];
            let offset = merged.size().next_multiple_of(section.alignment);
            merged.alignment = merged.alignment.max(section.alignment);
            if kind == SectionKind::Zeroed {
                merged.zeros = offset + section.zeros;
            } else if offset == 0 {
                merged.bytes = std::mem::take(&mut section.bytes);
            } else {
                merged.bytes.resize(offset as usize, 0);
                merged.bytes.append(&mut section.bytes);
            }
            starts[index] = Some(relocation::Place { section: output, offset });
        }
        image.place();
        let bases = starts
            .iter()
            .map(|start| {
                start.map_or(0, |start| image.sections[start.section].address + start.offset)
            })
            .collect();
        Layout { image, starts, bases, table }
    }

    fn resolve(&mut self, expr: Expr, layout: &Layout) -> Result<Resolved, String> {
        let resolved = self
            .symbols
            .resolve(expr, &layout.bases)
            .map_err(|unknown| self.symbols.explain(unknown))?;
        resolved.address.map(|address| layout.place(address)).transpose().map(|_| resolved)
    }

    fn apply(&mut self, fixup: &Fixup, layout: &mut Layout) -> Result<(), String> {
        let (offset, bytes) = match fixup.patch {
            Patch::Instruction(Hole::Branch | Hole::Immediate) => (0, 2),
            Patch::Instruction(Hole::Literal { offset, bytes, .. }) => (offset, bytes),
            Patch::Data(bytes) => (0, bytes),
        };
        let address = Address { offset: fixup.address.offset + i64::from(offset), ..fixup.address };
        let here = layout.address(address);
        if let Some(Specifier::Indirect(shift)) = fixup.specifier {
            let (key, _, addend) =
                self.table_key(fixup.expr).ok_or("expected a symbol before @gotpcrel")?;
            let entry =
                layout.address(Address { section: layout.table.0, offset: layout.table.1[&key] });
            layout.write(
                address,
                &(entry.wrapping_add(addend).wrapping_sub(here) >> shift).to_le_bytes()
                    [..bytes.into()],
            );
            return Ok(());
        }
        let (symbol, addend) = self.symbols.split_addend(fixup.expr);
        let is_absolute = matches!(
            (fixup.patch, fixup.specifier),
            (Patch::Data(_), None) | (_, Some(Specifier::Absolute(_)))
        );
        if is_absolute
            && let Some(import) = self
                .symbols
                .as_import(symbol)
                .filter(|&id| !self.symbols.get(id).name.starts_with(".L"))
        {
            let kind = match (bytes, fixup.specifier) {
                (8, _) => relocation::ABS64,
                (4, Some(Specifier::Absolute(32))) => relocation::ABS32_HI,
                (4, Some(_)) => relocation::ABS32_LO,
                _ => return self.resolve(fixup.expr, layout).map(drop),
            };
            let is_weak = self.attributes.get(&import).is_some_and(|known| known.linkage.is_weak);
            let referent = Referent::Import(self.symbols.get(import).name.to_string(), is_weak);
            layout.image.relocations.push(Relocation {
                place: layout.place(address)?,
                kind,
                referent,
                addend,
            });
            return Ok(());
        }

        let resolved = self.resolve(fixup.expr, layout)?;
        let value = match (fixup.patch, fixup.specifier, resolved.address) {
            (Patch::Instruction(Hole::Branch), _, Some(_)) => {
                let distance = resolved.value.wrapping_sub(here + 4);
                if distance % 4 != 0 || i16::try_from(distance / 4).is_err() {
                    return Err(format!(
                        "a branch cannot go {distance} bytes; it reaches whole dwords within 128 KiB"
                    ));
                }
                distance / 4
            }
            (_, Some(Specifier::Relative(shift)), Some(_)) => {
                resolved.value.wrapping_sub(here) >> shift
            }
            (_, Some(Specifier::Absolute(shift)), None) => resolved.value >> shift,
            // As in LLVM, a bare address in a literal counts from the literal.
            (Patch::Instruction(Hole::Literal { .. }), None, Some(_)) => {
                resolved.value.wrapping_sub(here)
            }
            (_, None | Some(Specifier::Absolute(0)), Some(referent)) if bytes == 8 => {
                let (place, referent) =
                    (layout.place(address)?, Referent::Place(layout.place(referent)?));
                layout.image.relocations.push(Relocation {
                    place,
                    kind: relocation::RELATIVE64,
                    referent,
                    addend: 0,
                });
                0
            }
            (Patch::Instruction(Hole::Literal { is_widened: true, .. }), None, None)
                if resolved.value < 0 =>
            {
                return Err(format!(
                    "a literal would lose the sign of {} in a 64-bit operand; define it before this line",
                    resolved.value
                ));
            }
            (_, None, None) if data::fits(resolved.value, bytes) => resolved.value,
            (_, None, None) => {
                return Err(format!("{} does not fit in {} bits", resolved.value, 8 * bytes));
            }
            (_, _, Some(_)) => {
                return Err("an address needs 64 bits, or @rel32@lo and @rel32@hi".into());
            }
            _ => return Err("expected an address, not a number".into()),
        };
        layout.write(address, &value.to_le_bytes()[..bytes.into()]);
        Ok(())
    }

    fn write_descriptor(
        &mut self,
        mut descriptor: KernelDescriptor,
        kernel: SymbolId,
        address: Address,
        layout: &mut Layout,
    ) -> Result<(), String> {
        let entry = self.symbols.reference(kernel);
        let entry = self.resolve(entry, layout)?;
        let Some(start) = entry.address else {
            return Err("a kernel's name must be a label".into());
        };
        if entry.value % KERNEL_ALIGNMENT != 0
            || self.sections.all[start.section as usize].alignment < KERNEL_ALIGNMENT as u64
        {
            return Err("a kernel's code must be aligned: put `.p2align 8` before its label".into());
        }
        descriptor.set_entry_offset(entry.value.wrapping_sub(layout.address(address)));
        layout.place(address).map(|_| layout.write(address, &descriptor.to_bytes()))
    }

    /// The entry of a symbol that names a loaded address and is no temporary.
    fn image_symbol(&mut self, id: SymbolId, layout: &Layout) -> Option<ImageSymbol> {
        let value =
            self.symbols.value(id).filter(|_| !self.symbols.get(id).name.starts_with(".L"))?;
        let place = layout.place(self.resolve(value, layout).ok()?.address?).ok()?;
        let attributes = self.attributes.get(&id).copied().unwrap_or_default();
        let size = attributes.size.and_then(|(size, place)| {
            self.resolve(size, layout).map_err(|message| self.report_later(place, message)).ok()
        });
        Some(ImageSymbol {
            name: self.symbols.get(id).name.to_string(),
            place,
            size: size.map_or(0, |size| size.value as u64),
            kind: attributes.kind.unwrap_or(SymbolKind::Label),
            linkage: if attributes.is_hidden { Linkage::default() } else { attributes.linkage },
        })
    }
}
