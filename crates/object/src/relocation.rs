//! Relocations as they are written, for tools that show or keep them.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{Rela, SectionHeader, Sym};

use crate::{CodeObject, Result};

/// `R_AMDGPU_ABS32_LO`
pub const ABS32_LO: u32 = 1;
/// `R_AMDGPU_ABS32_HI`
pub const ABS32_HI: u32 = 2;
/// `R_AMDGPU_ABS64`
pub const ABS64: u32 = 3;
/// `R_AMDGPU_REL32`
pub const REL32: u32 = 4;
/// `R_AMDGPU_REL64`
pub const REL64: u32 = 5;
/// `R_AMDGPU_ABS32`
pub const ABS32: u32 = 6;
/// `R_AMDGPU_GOTPCREL32_LO`
pub const GOTPCREL32_LO: u32 = 8;
/// `R_AMDGPU_GOTPCREL32_HI`
pub const GOTPCREL32_HI: u32 = 9;
/// `R_AMDGPU_REL32_LO`
pub const REL32_LO: u32 = 10;
/// `R_AMDGPU_REL32_HI`
pub const REL32_HI: u32 = 11;
/// `R_AMDGPU_RELATIVE64`
pub const RELATIVE64: u32 = 13;

/// A byte of a section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The section's index.
    pub section: usize,
    /// The distance from its start.
    pub offset: u64,
}

/// What a relocation takes the address of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Referent {
    /// A place in the same code object.
    Place(Place),
    /// A symbol that the loader supplies, and whether it may be missing.
    Import(String, bool),
}

/// Bytes that a linker or a loader fills in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// Where they are.
    pub place: Place,
    /// One of this module's constants, or another `R_AMDGPU` number.
    pub kind: u32,
    /// Whose address they are made from.
    pub referent: Referent,
    /// What is added to that address.
    pub addend: i64,
}

impl CodeObject<'_> {
    /// The place of a linked object's `address`. The end of a section belongs to it, unless another
    /// starts there.
    pub fn place_of(&self, address: u64) -> Option<Place> {
        let loaded = self
            .sections
            .enumerate()
            .filter(|(_, section)| section.sh_flags(LE).contains(elf::SHF_ALLOC));
        let places = loaded.filter_map(|(index, section)| {
            let offset = address
                .checked_sub(section.sh_addr(LE))
                .filter(|&offset| offset <= section.sh_size(LE))?;
            Some((offset == section.sh_size(LE), Place { section: index.0, offset }))
        });
        places.min().map(|found| found.1)
    }

    /// The relocations of the loaded sections: a linked object's dynamic ones, or else the static.
    pub fn relocations(&self) -> Result<Vec<Relocation>> {
        let mut all = Vec::new();
        for section in self.sections.iter() {
            let Some((table, link)) = section.rela(LE, self.bytes)? else { continue };
            let patched = if self.is_linked() {
                section
            } else {
                self.sections.section(section.info_link(LE))?
            };
            if !patched.sh_flags(LE).contains(elf::SHF_ALLOC) || table.is_empty() {
                continue;
            }
            let symbols = self.sections.symbol_table_by_index(LE, self.bytes, link)?;
            let place = |section: usize, value| match self.is_linked() {
                true => self.place_of(value),
                false => Some(Place { section, offset: value }),
            };
            for entry in table {
                let (kind, mut addend) = (entry.r_type(LE, false).0, entry.r_addend(LE));
                let referent =
                    match entry.symbol(LE, false).map(|index| symbols.symbol(index)).transpose()? {
                        None => place(0, std::mem::take(&mut addend) as u64).map(Referent::Place),
                        Some(symbol) if symbol.is_undefined(LE) => {
                            let name = String::from_utf8_lossy(symbols.symbol_name(LE, symbol)?);
                            Some(Referent::Import(name.into_owned(), symbol.is_weak()))
                        }
                        Some(symbol) => place(symbol.st_shndx(LE).0.into(), symbol.st_value(LE))
                            .map(Referent::Place),
                    };
                let place = place(section.info_link(LE).0, entry.r_offset(LE));
                all.extend(place.zip(referent).map(|(place, referent)| Relocation {
                    place,
                    kind,
                    referent,
                    addend,
                }));
            }
        }
        Ok(all)
    }
}
